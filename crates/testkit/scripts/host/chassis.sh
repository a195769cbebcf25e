#!/bin/sh
# The hardware of a test host: its disk, its network card and its power switch. It starts as root in the folder
# that holds these scripts, obeys one word a line from standard input, and ends with all it made when that closes.
#
# Usage: chassis.sh NAME ADDRESS PEER_ADDRESS
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
name=$1 address=$2 peer=$3
umask 022

if [ $$ != 1 ]; then
    exec 9< /proc/self/ns/net
    exec unshare --mount --net --uts --ipc --pid --fork --kill-child sh "$0" "$@"
fi

outside() {
    nsenter --net=/proc/self/fd/9 "$@"
}

# Both ends have loopback addresses, so no packet for a host can leave the machine, even after the host is gone.
# The route goes into the local table, where it is more specific than 127.0.0.0/8.
# shellcheck disable=SC2016
plug='ip address add "$2/32" dev "$1" scope link
      echo 1 > "/proc/sys/net/ipv4/conf/$1/route_localnet"
      ip link set "$1" up
      ip route add "$3/32" dev "$1" src "$2" table local'
ip link set lo up
ip link add name eth0 type veth peer name "$name" netns /proc/self/fd/9
sh -ec "$plug" plug eth0 "$address" "$peer"
outside sh -ec "$plug" plug "$name" "$peer" "$address"
exec 9<&-

# As process 1 of its namespace, this reaches only the host's own processes.
remove_control_groups() {
    kill -s KILL -- -1 || :
    mkdir cgroup
    mount -t cgroup2 cgroup2 cgroup
    group=cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/$name
    for _ in $(seq 50); do
        [ -d "$group" ] || break
        find "$group" -depth -type d -exec rmdir {} + || sleep 0.1
    done
}
trap 'ip link delete eth0; [ ! -e disk/root/etc/rc.systemd ] || remove_control_groups' EXIT

# The host answers connections, and opens none to the machine.
nft -f - <<'RULES'
table inet chassis {
    set unplugged { type ifname; }
    chain input {
        type filter hook input priority 0
        iifname @unplugged drop
    }
    chain output {
        type filter hook output priority 0
        oifname @unplugged drop
        oifname "eth0" tcp flags & (syn | ack) == syn reject with tcp reset
        oifname "eth0" meta l4proto != tcp drop
    }
}
RULES

hostname "$name"
sh disk.sh "$name"

# Runs one boot after another until the power is cut.
power() {
    trap 'kill -s KILL "$boot" 2> /dev/null; wait; exit' TERM
    while :; do
        unshare --mount --pid --fork --kill-child sh boot.sh &
        boot=$!
        wait "$boot" || { touch halted; exit; }
        sleep 1 &
        boot=$!
        wait "$boot"
    done
}

resize() {
    mount -o "remount,size=$1" disk
}

while read -r order; do
    case $order in
        on) power < /dev/null >&2 & supply=$! ;;
        off) kill "$supply"; wait "$supply" || : ;;
        unplug) nft add element inet chassis unplugged '{ "eth0" }' ;;
        plug) nft flush set inet chassis unplugged ;;
        shrink) resize "$(df --output=used -k disk | tr -dc 0-9)k" ;;
        enlarge) resize 1g ;;
        extend) resize 12g ;;
    esac
    echo "$order"
done
