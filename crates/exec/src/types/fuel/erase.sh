# shellcheck shell=sh

hide_from_discovery() {
    try 'cannot create /etc/nailgun-agent' mkdir -p /etc/nailgun-agent
    try 'cannot create /etc/nailgun-agent/nodiscover' touch /etc/nailgun-agent/nodiscover
}

# By major number: IDE, SCSI, Smart Array, Xen, virtio and NVMe. A mapped device has no `device` of its own.
fixed_disks() {
    for folder in /sys/block/*; do
        if [ ! -e "$folder/device" ] || [ "$(cat "$folder/removable")" != 0 ] || [ "$(cat "$folder/size")" = 0 ]; then
            continue
        fi
        case $(cat "$folder/dev") in
            3:* | 8:* | 6[5-9]:* | 7[01]:* | 10[4-9]:* | 11[01]:* | 202:* | 25[2-4]:* | 259:*)
                echo "/dev/${folder##*/}" | tr ! /
                ;;
        esac
    done
}

# zero DISK OFFSET COUNT
zero() {
    try "cannot erase $1" dd if=/dev/zero of="$1" bs=1 seek="$2" count="$3" conv=notrunc,fsync status=none
}

# erase RESET_COMMAND: the reset waits, so that the result can leave the node first.
erase() {
    disks=$(fixed_disks)
    [ -n "$disks" ] || fail 'it has no fixed disk to erase'
    for disk in $disks; do
        [ -w "$disk" ] || fail "cannot erase $disk: it is missing, or not writable"
    done
    hide_from_discovery
    for disk in $disks; do
        zero "$disk" 0 446
        zero "$disk" 510 2
        echo "erased the boot code of $disk"
    done
    # shellcheck disable=SC2016
    setsid sh -c 'sleep 5; eval "$1"' reset "$1" </dev/null >/dev/null 2>&1 &
}
