# shellcheck shell=sh disable=SC2154
# Reports raw findings, and leaves their meaning to facts.rs.

exec 2>/dev/null

# contents KEY FILE...: the first of the files that can be read.
contents() {
    key=$1
    shift
    for file; do
        [ ! -r "$file" ] || { report "$key" "$(cat "$file")" && return; }
    done
}

read -r found </proc/sys/kernel/ostype && report system "$found"
read -r found </proc/sys/kernel/osrelease && report kernel "$found"
read -r found </proc/sys/kernel/hostname && report nodename "$found"
report machine "$(uname -m)"
report fqdn "$(timeout 5 hostname -f)"
contents machine_id /etc/machine-id
contents os_release /etc/os-release /usr/lib/os-release
contents debian_version /etc/debian_version
read -r _ found _ </proc/meminfo && report memory "$found"
report processors "$(grep -c '^cpu[0-9]' /proc/stat)"
report user "$(id -un)"
report uid "$(id -u)"
report gid "$(id -g)"
report env "$(tr '\000' '\037' </proc/$$/environ)"
report date "$(LC_ALL=C date '+%Y %m %d %H %M %S %A %w %W %s %Y-%m-%d %H:%M:%S %Z %z %Y%m%dT%H%M%S') $(date -u +%Y-%m-%dT%H:%M:%SZ)"
report interfaces "$(sed -n 's/^ *\([^ :]*\):.*/\1/p' /proc/net/dev)"
report addresses "$(ip -o addr)"
report route4 "$(ip -4 route | grep ^default)"
report route6 "$(ip -6 route | grep ^default)"

if [ -d /run/systemd/system ]; then found=systemd; elif [ -d /run/openrc ]; then found=openrc; else found=sysvinit; fi
report service_mgr $found
found=unknown
for each in apk pacman zypper yum dnf apt-get; do ! command -v $each >/dev/null || found=${each%-get}; done
report pkg_mgr "$found"
