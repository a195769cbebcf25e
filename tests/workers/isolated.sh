#!/bin/bash
# Runs a program in a network of its own, from which only the given addresses can be reached. The address in its last
# argument can be reached from outside.
#
# Usage: isolated.sh 'IP:PORT...' PROGRAM... IP:PORT
set -euo pipefail

listen() {
    echo "TCP-LISTEN:${1#*:},bind=${1%:*},fork,reuseaddr,nodelay"
}

if [ -z "${DOORS-}" ]; then
    DOORS=$(mktemp -d "$HOME/doors.XXXXXX")
    for address in $1; do
        socat "UNIX-LISTEN:$DOORS/${address#*:},fork" "TCP:$address,nodelay" &
    done
    socat "$(listen "${!#}")" "UNIX-CONNECT:$DOORS/in" 2> /dev/null &
    DOORS=$DOORS exec unshare --map-root-user --net bash "$0" "$@"
fi

ip link set lo up
for address in $1; do
    socat "$(listen "$address")" "UNIX-CONNECT:$DOORS/${address#*:}" &
done
socat "UNIX-LISTEN:$DOORS/in,fork" "TCP:${!#}" 2> /dev/null &
exec "${@:2}"
