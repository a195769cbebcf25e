#!/bin/sh
# Begins one boot of a test host, as process 1 of new mount and PID namespaces.
set -eu
root=$PWD/disk/root

# /proc is still the machine's, so this is the id by which the tests can enter the host.
read -r process _ < /proc/self/stat
echo "$process" > init.pid

mount --rbind "$root" "$root"
cd "$root"
mount -t tmpfs -o size=32m,mode=755 run run
mkdir -p run/sshd run/lock run/systemd/system
find tmp -mindepth 1 -delete

mount -t tmpfs -o size=32m,mode=755 dev dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev/
mkdir dev/pts
mkdir -m 1777 dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

# The kernel is the machine's own, so its settings are read-only.
mount -t sysfs -o ro sysfs sys
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
[ ! -e proc/sysrq-trigger ] || mount --bind dev/null proc/sysrq-trigger
cat /proc/sys/kernel/random/uuid > run/boot_id
mount --bind -o ro run/boot_id proc/sys/kernel/random/boot_id

pivot_root . mnt
umount --lazy /mnt
# A test that runs under nohup would otherwise pass its ignored signals on to all of the host.
exec env -i --default-signal PATH="$PATH" sh /etc/rc
