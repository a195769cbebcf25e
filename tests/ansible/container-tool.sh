#!/bin/bash
# Stands in for docker, podman, kubectl, lxc and chroot. A command runs on this machine, and finds in BOX and AS
# which container and which user it was meant for.
set -euo pipefail

export BOX='' AS=''
tool=${0##*/}
if [ "$tool" = chroot ]; then
    BOX=${1##*/}
    shift
    exec "$@"
fi

verb=''
while [ $# -gt 0 ] && [ -z "$BOX" ]; do
    case $verb:$1 in
    *:-u | *:--user | *:-n) AS=$2 && shift ;;
    *:-*) ;;
    :version) echo "Server version: 27.0.0" && exit ;;
    :inspect) echo && exit ;;
    :mount | :umount) exit 1 ;;
    :cp | :file) exec cp "$(sed -E 's/^(local:)?[a-z]+[:/]\//\//' <<< "${*: -2:1}")" "$(sed -E 's/^(local:)?[a-z]+[:/]\//\//' <<< "${*: -1}")" ;;
    :exec) verb='exec' ;;
    exec:*) BOX=${1#local:} ;;
    esac
    shift
done
[ "$1" != -- ] || shift
exec "$@"
