#!/bin/sh
# Installs a test host on a bounded tmpfs. It sees the machine's programs through overlays, and nothing else of it.
#
# Usage: disk.sh NAME
set -eu
name=$1
root=disk/root

mkdir disk
mount -t tmpfs -o size=1g,mode=755 disk disk
mkdir -p $root

for top in usr etc bin sbin lib lib64; do
    if [ -L /$top ]; then
        cp -P /$top $root/
    elif [ -d /$top ]; then
        mkdir -p disk/upper/$top disk/work/$top $root/$top
        mount -t overlay -o "lowerdir=/$top,upperdir=$PWD/disk/upper/$top,workdir=$PWD/disk/work/$top" \
            overlay $root/$top
    fi
done
(
    cd $root
    mkdir -p dev proc sys run opt srv mnt home var/lib/puppet var/log var/cache etc/systemd/system etc/sudoers.d
    mkdir -m 1777 tmp var/tmp
    mkdir -m 700 root
    ln -s /run var/run
    ln -s /run/lock var/lock
)

# Replaces a file, and never writes through a link: an absolute one would lead out of the host.
put() {
    rm -f "$root/$1"
    cat > "$root/$1"
    chmod "${2:-644}" "$root/$1"
}

tr -d - < /proc/sys/kernel/random/uuid | put etc/machine-id
echo "$name" | put etc/hostname
echo "127.0.0.1 localhost $name" | put etc/hosts
put etc/resolv.conf < /dev/null
put etc/environment < /dev/null

accounts() {
    echo 'root:x:0:0::/root:/bin/sh'
    awk -F: '$3 > 0 && ($3 < 1000 || $3 == 65534) && $1 != "deploy" && $1 != "app"' /etc/passwd
    echo 'deploy:x:2000:2000::/home/deploy:/bin/sh'
    echo 'app:x:2001:2001::/home/app:/bin/sh'
}
accounts | put etc/passwd
accounts | sed 's/:.*/:*:::::::/' | put etc/shadow 600
{ awk -F: '($3 < 1000 || $3 == 65534) && $1 != "deploy" && $1 != "app"' /etc/group
  printf 'deploy:x:2000:\napp:x:2001:\n'; } | put etc/group
install -d -o 2000 -g 2000 $root/home/deploy
install -d -o 2001 -g 2001 $root/home/app
put etc/sudoers 440 <<'SUDOERS'
Defaults env_reset, secure_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
root, deploy ALL = (ALL:ALL) NOPASSWD: ALL
SUDOERS

rm -rf $root/etc/ssh
mkdir $root/etc/ssh
put etc/ssh/host_key 600 < host_key
put etc/ssh/authorized_keys < client_key.pub
put etc/ssh/sshd_config < sshd_config

for command in reboot shutdown poweroff halt; do
    put usr/sbin/$command 755 < reboot.sh
done
put usr/bin/systemctl 755 < systemctl.sh
put usr/sbin/service 755 <<'SERVICE'
#!/bin/sh
exec systemctl "$2" "$1"
SERVICE
put etc/rc 755 < init.sh
