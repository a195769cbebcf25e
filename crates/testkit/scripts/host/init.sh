#!/bin/sh
# Process 1 of a test host. It exits with 0 to ask for a reboot, which ends every other process of the host.
set -eu
trap 'exit 0' USR1

# Root on the host must not be able to change the kernel that it shares with the machine.
confine() {
    setpriv --bounding-set -sys_admin,-sys_boot,-sys_module,-sys_rawio,-sys_time,-mknod,-net_admin,-dac_read_search "$@"
}

cat /proc/sys/kernel/random/boot_id >> /var/log/boots || :
if [ -e /etc/rc.noexec ]; then
    mount --bind -o noexec /tmp /tmp
    mount --bind -o noexec /var/tmp /var/tmp
fi

if [ -e /etc/rc.busybox ]; then
    mkdir /run/bin /run/empty
    cp "$(command -v busybox)" /run/busybox
    cp /usr/sbin/sshd /usr/sbin/reboot /usr/bin/setpriv /run/bin/
    /run/busybox --install -s /run/bin
    mount --bind /run/empty /usr/local
    for folder in /usr/sbin /sbin /usr/bin /bin; do
        /run/busybox mount -o bind /run/bin $folder
    done
    hash -r
fi

confine /usr/sbin/sshd -E /run/sshd.log
while :; do
    sleep 3600 &
    wait $! || :
done
