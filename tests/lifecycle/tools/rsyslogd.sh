#!/bin/sh
trap 'echo >> /var/tmp/logs-reopened' HUP
echo >> /var/tmp/logging
while :; do sleep 0.1; done
