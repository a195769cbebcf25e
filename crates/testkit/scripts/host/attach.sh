#!/bin/sh
# Shows an image file as the fixed disk sda of a test host, beside a removable sdb that has no file.
#
# Usage: attach.sh IMAGE
set -eu

# Whatever erases disks here must find no real one, and no way to reset the machine.
[ -z "$(find /dev -type b)" ]
[ ! -f /proc/sysrq-trigger ]

mount -t tmpfs block /sys/block
describe() {
    mkdir -p "/sys/block/$1/device"
    echo "$2" > "/sys/block/$1/dev"
    echo "$3" > "/sys/block/$1/removable"
    echo 2048 > "/sys/block/$1/size"
}
describe sda 8:0 0
describe sdb 8:16 1
ln -s "$1" /dev/sda
