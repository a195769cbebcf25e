#!/bin/sh
# Stands in for systemctl on a test host. It knows the units in /etc/systemd/system, really runs their ExecStart,
# and notes each change in /var/log/systemctl.
verb='' unit='' now=''
for word; do
    case $word in
        --now) now=1 ;;
        -*) ;;
        *) if [ -z "$verb" ]; then verb=$word; else unit=${word%.service}; fi ;;
    esac
done
file=/etc/systemd/system/$unit.service
enabled=/etc/systemd/system/multi-user.target.wants/$unit.service
active=/run/systemd/$unit.active

say() {
    if [ -e "$1" ]; then echo "$2"; else echo "$3"; return "$4"; fi
}

start() {
    [ ! -e "$active" ] || return 0
    setsid sh -c "$(sed -n 's/^ExecStart=//p' "$file"); exec sleep infinity" < /dev/null > /dev/null 2>&1 &
    echo $! > "$active"
}

stop() {
    [ -e "$active" ] || return 0
    read -r group < "$active"
    kill -s KILL -- "$group" "-$group" 2> /dev/null
    while kill -s 0 -- "-$group" 2> /dev/null; do sleep 0.02; done
    rm "$active"
}

case $verb in
    reboot) exec reboot ;;
    daemon-reload) echo "$verb" >> /var/log/systemctl; exit ;;
    is-active | status) say "$active" active inactive 3; exit ;;
    show)
        say "$file" LoadState=loaded LoadState=not-found 0
        say "$active" ActiveState=active ActiveState=inactive 0
        say "$enabled" UnitFileState=enabled UnitFileState=disabled 0
        exit ;;
esac

if [ ! -e "$file" ]; then
    echo "Failed to $verb $unit.service: Unit $unit.service not found." >&2
    exit 5
fi

case $verb in
    cat) exec cat "$file" ;;
    is-enabled) say "$enabled" enabled disabled 1; exit ;;
    start) start ;;
    stop) stop ;;
    restart) stop && start ;;
    reload) [ -e "$active" ] || { echo "$unit.service is not active, cannot reload." >&2; false; } ;;
    enable) mkdir -p "${enabled%/*}" && ln -sf "$file" "$enabled" && { [ -z "$now" ] || start; } ;;
    disable) rm -f "$enabled" && { [ -z "$now" ] || stop; } ;;
    *) echo "Unknown command verb $verb." >&2; false ;;
esac && echo "$verb $unit" >> /var/log/systemctl
