#!/bin/sh
# Its snapshot holds its settings, and the list of processes while it ran.
while [ $# -gt 0 ]; do
    case $1 in
        --config) settings=$2 ;;
        --dest-file) folder=${2%/*} ;;
    esac
    shift
done
tee "$folder/settings" < "$settings"
ps -ewwo args > "$folder/processes"
exit "$(cat /etc/timmy-status)"
