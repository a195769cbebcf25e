# shellcheck shell=sh

heard=/var/tmp/net-probe-dump

discover_dhcp() {
    need dhcpcheck
    # Fuel 10 has renamed the command. Before that, `discover` was another one.
    if dhcpcheck --help 2>&1 | grep -q '^ *vlans '; then command=vlans; else command=discover; fi
    dhcpcheck $command "$1" --timeout=10 --repeat=3 --format=json || fail "dhcpcheck ended with status $?"
}

fetch_urls() {
    need urlaccesscheck
    urlaccesscheck "$@" || {
        status=$?
        fail "urlaccesscheck ended with status $status" $status
    }
}

is_listening() { tr '\0' ' ' 2>/dev/null <"/proc/$1/cmdline" | grep -q net_probe; }

# An interrupt makes a listener write what it has heard.
stop_listeners() {
    for file in /var/run/net_probe/*; do
        if is_listening "${file##*/}"; then kill -s INT "${file##*/}"; fi
        while is_listening "${file##*/}"; do sleep 1; done
        rm -f "$file"
    done
}

# listen SETTINGS PROGRAM
listen() {
    need net_probe.py
    need timeout
    python=$(command -v python3 || command -v python || command -v python2) || fail 'python is not installed' 127
    stop_listeners
    rm -f "$heard"
    "$python" -c "$2" "$1" "$heard" || fail 'net_probe.py did not begin to listen; see /var/log/netprobe_listener.log'
}

generate() {
    printf '%s\n' "$1" | net_probe.py -c - || fail "net_probe.py ended with status $?"
}

collect() {
    stop_listeners
    cat "$heard" || fail 'net_probe.py left no record of what it heard; see /var/log/netprobe_listener.log'
}
