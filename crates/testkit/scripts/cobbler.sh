#!/bin/sh
# Installs Cobbler on a test host from /opt/cobbler.tar, and starts it with the profiles of a Fuel master.
#
# Usage: cobbler.sh PORT PASSWORD
set -eu
export PYTHONPATH=/opt/cobbler

mkdir -p /opt/cobbler /srv/tftpboot /srv/images /var/log/cobbler/tasks /var/lib/cobbler/loaders
tar --extract --no-same-owner --file /opt/cobbler.tar --directory /opt/cobbler
cp -r /opt/cobbler/etc/cobbler /etc/
cp -r /opt/cobbler/var/lib /opt/cobbler/var/www /var/
for kind in distros files images menus mgmtclasses packages profiles repos systems; do
    mkdir -p /var/lib/cobbler/collections/$kind
done
digest=$(printf %s "$2" | python3 -c 'import hashlib, sys; print(hashlib.sha3_512(sys.stdin.buffer.read()).hexdigest())')
echo "cobbler:Cobbler:$digest" > /etc/cobbler/users.digest
touch /srv/images/vmlinuz /srv/images/initrd.img
# Nailgun's nodes have this power type, and Cobbler accepts only those that it finds a program for.
install /bin/false /usr/sbin/fence_ssh

setsid python3 /opt/cobbler/bin/cobblerd --no-daemonize < /dev/null > /var/log/cobblerd.log 2>&1 &
# It listens on the host's own loopback only. On a real master Apache lets others in.
setsid socat "TCP-LISTEN:$1,fork,reuseaddr" TCP:127.0.0.1:25151 < /dev/null > /dev/null 2>&1 &
