#!/bin/sh
printf "%s\n" "$@" >> arguments
