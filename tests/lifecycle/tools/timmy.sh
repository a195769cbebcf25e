#!/bin/sh
# Its snapshot holds its settings, and the list of processes while it ran.
while [ $# -gt 0 ]; do
    case $1 in
        --config) settings=$2 && shift ;;
        --dest-file) folder=${2%/*} && shift ;;
        --days | --log-file) shift ;;
        --logs) ;;
        *) echo "unrecognized arguments: $1" >&2 && exit 2 ;;
    esac
    shift
done
tee "$folder/settings" < "$settings"
ps -ewwo args > "$folder/processes"
exit "$(cat /etc/timmy-status)"
