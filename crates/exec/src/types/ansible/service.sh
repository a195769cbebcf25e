# shellcheck shell=sh disable=SC2154
# `service` and `systemd`. Each init system gives the same functions: knows, is_active, needs_stop, is_enabled and order.

name=$arg_name
if [ -n "$is_systemd" ] || [ -d /run/systemd/system ]; then
    need systemctl
    case $name in *[*?[]*) fail "This module does not currently support using glob patterns, found '$name'" ;; esac
    property() { printf '%s\n' "$properties" | sed -n "s/^$1=//p"; }
    knows() {
        properties=$(systemctl show -- "$name") || fail "cannot ask systemd about $name"
        printf '%s\n' "$properties" | while IFS='=' read -r key setting; do
            case $key in '' | *[!A-Za-z0-9]*) ;; *) text "status.$key" "$setting" ;; esac
        done
        [ "$(property LoadState)" != not-found ]
    }
    is_active() { case $(property ActiveState) in active | activating | reloading) ;; *) false ;; esac }
    # Stopping a unit that is on its way down waits for it.
    needs_stop() { is_active || [ "$(property ActiveState)" = deactivating ]; }
    is_enabled() {
        case $(systemctl is-enabled -- "$name" 2>/dev/null) in
        enabled | generated) ;;
        # `service` goes by the exit status, which is 0 for these too. `systemd` enables them for good.
        alias | indirect | enabled-runtime) [ -z "$is_systemd" ] ;;
        # These cannot be enabled or disabled, so they are as wanted either way.
        static | transient) [ "$arg_enabled" = true ] ;;
        *) false ;;
        esac
    }
    order() { if [ "$arg_no_block" = true ]; then systemctl --no-block "$1" -- "$name"; else systemctl "$1" -- "$name"; fi; }
else
    knows() { [ -x "/etc/init.d/$name" ]; }
    is_active() { "/etc/init.d/$name" status >/dev/null 2>&1; }
    needs_stop() { is_active; }
    is_enabled() {
        for each in /etc/rc[2345].d/S[0-9][0-9]"$name" /etc/runlevels/*/"$name"; do ! exists "$each" || return 0; done
        false
    }
    order() {
        case $1 in enable | disable) ;; *) "/etc/init.d/$name" "$1" && return || return ;; esac
        if command -v rc-update >/dev/null; then
            if [ "$1" = enable ]; then rc-update add "$name" default; else rc-update -a del "$name"; fi
        elif command -v update-rc.d >/dev/null; then
            update-rc.d "$name" defaults && update-rc.d "$name" "$1"
        else
            need chkconfig
            if [ "$1" = enable ]; then chkconfig "$name" on; else chkconfig "$name" off; fi
        fi
    }
fi

# The order's own words go to the output. Capturing them would wait for a daemon that keeps the stream open.
change() {
    order "$1" || fail "Unable to $1 service $name"
    changed
}

[ "$arg_daemon_reload" != true ] || try "cannot reload systemd" systemctl daemon-reload
if [ -z "$name" ]; then
    [ -z "$arg_state$arg_enabled$arg_masked" ] || fail "name is required with state, enabled or masked"
    exit 0
fi
text name "$name"

if [ -n "$arg_masked" ]; then
    if [ "$(systemctl is-enabled -- "$name" 2>/dev/null)" = masked ]; then
        [ "$arg_masked" = true ] || change unmask
    else
        [ "$arg_masked" = false ] || change mask
    fi
fi
knows || [ -z "$arg_state$arg_enabled" ] || fail "Could not find the requested service $name"

case $arg_enabled in
true) is_enabled || change enable ;;
false) ! is_enabled || change disable ;;
esac
[ -z "$arg_enabled" ] || value enabled "$arg_enabled"

case $arg_state in
started) is_active || change start ;;
stopped) ! needs_stop || change stop ;;
restarted) if is_active; then change restart; else change start; fi ;;
reloaded) if is_active; then change reload; else change start; fi ;;
esac
case $arg_state in
stopped) text state stopped ;;
?*) text state started ;;
esac
