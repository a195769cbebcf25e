# shellcheck shell=sh

end_without_ceph() {
    if command -v ceph >/dev/null && [ -e /etc/ceph/ceph.conf ]; then return; fi
    report absent ceph
    exit 0
}

ask() { ceph -f json "$@" || fail "ceph $* ended with status $?"; }

show_placement() {
    end_without_ceph
    echo '['
    ask osd tree
    echo ,
    ask pg dump pgs_brief
    echo ']'
}

# remove_monitor NAME: prints the map first, because a monitor that is out may get no more answers.
remove_monitor() {
    end_without_ceph
    ask mon dump
    ask mon remove "$1" >&2
}

# list_monitors NAMES ADDRESSES
list_monitors() {
    listed=$(names=$1 hosts=$2 awk '
        /^[ \t]*mon[ _]initial[ _]members[ \t]*=/ { $0 = "mon_initial_members = " ENVIRON["names"] }
        /^[ \t]*mon[ _]host[ \t]*=/ { $0 = "mon_host = " ENVIRON["hosts"] }
        { print }' /etc/ceph/ceph.conf) || fail 'cannot read /etc/ceph/ceph.conf'
    try 'cannot write /etc/ceph/ceph.conf' cp -p /etc/ceph/ceph.conf /etc/ceph/.ceph.conf.new
    printf '%s\n' "$listed" >/etc/ceph/.ceph.conf.new || fail 'cannot write /etc/ceph/ceph.conf'
    try 'cannot write /etc/ceph/ceph.conf' mv -f /etc/ceph/.ceph.conf.new /etc/ceph/ceph.conf
}
