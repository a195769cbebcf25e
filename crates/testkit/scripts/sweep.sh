#!/bin/sh
# Waits until standard input closes, which it does however the test ends. Then ends the processes that
# inherited MARK in their environment, first with SIGNAL, and removes FOLDER.
#
# Usage: sweep.sh FOLDER MARK SIGNAL
folder=$1 mark=$2 signal=$3

trap '' HUP INT TERM
read -r _

rounds=0
while marked=$(grep -lszxF "$mark" /proc/[0-9]*/environ | cut -d/ -f3) && [ -n "$marked" ]; do
    for process in $marked; do
        kill -s "$signal" "$process"
    done
    rounds=$((rounds + 1))
    [ "$rounds" -lt 100 ] || signal=KILL
    [ "$rounds" -lt 200 ] || break
    sleep 0.02
done

rm -rf "$folder" || { sleep 1; chmod -R u+rwx "$folder"; rm -rf "$folder"; }
