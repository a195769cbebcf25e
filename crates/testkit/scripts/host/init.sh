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

# The machine's own units would set up a whole machine, so systemd gets none of them. It sees only a control group of
# its own, which the chassis removes.
if [ -e /etc/rc.systemd ]; then
    rm -rf /etc/systemd/system /lib/systemd/system /lib/systemd/system-generators
    mkdir -p /etc/systemd/system/service.d /lib/systemd/system
    for target in default sysinit basic multi-user; do
        printf '[Unit]\nAllowIsolate=yes\n' > /lib/systemd/system/$target.target
    done
    printf '[Service]\nStandardOutput=append:/var/log/services\n' > /etc/systemd/system/service.d/log.conf
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/$(hostname)
    mkdir -p "$group"
    echo $$ > "$group/cgroup.procs"
    umount /sys/fs/cgroup
    exec unshare --cgroup sh -ec 'mount -t cgroup2 cgroup2 /sys/fs/cgroup
        container=other exec setpriv --bounding-set -sys_boot,-sys_module,-sys_rawio,-sys_time /lib/systemd/systemd'
fi

while :; do
    sleep 3600 &
    wait $! || :
done
