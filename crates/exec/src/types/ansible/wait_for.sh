# shellcheck shell=sh disable=SC2154

host=${arg_host:-127.0.0.1} port=$arg_port state=${arg_state:-started} regex=$arg_search_regex
limit=${arg_timeout:-300} patience=${arg_connect_timeout:-5}
[ -z "$port" ] || [ -z "$arg_path" ] || fail "port and path parameter can not both be passed to wait_for"
[ "$state" != drained ] || [ -n "$port" ] || fail "state=drained should only be used for checking a port"
text state "$state"

# Seconds on a clock that is never set.
clock() { read -r now _ </proc/uptime && now=${now%.*}; }

dialect=-E
if echo | grep -qP '' 2>/dev/null; then dialect=-P; fi

matches() { line=$(grep -m 1 "$dialect" -e "$regex") && report matched "$line"; }

# A match in a file may span lines, if this grep can take the file whole.
file_matches() {
    if [ "$dialect" = -E ]; then
        matches <"$path"
    else
        grep -qzP -e "(?m)$regex" <"$path" &&
            report matched "$(grep -azoP -e "(?m)$regex" <"$path" | tr '\n\0' '\0\n' | head -n 1 | tr '\0' '\n')"
    fi
}

# shellcheck disable=SC2016
port_answers() {
    if command -v bash >/dev/null; then
        if [ -n "$1" ]; then
            timeout "$patience" bash -c 'cat <"/dev/tcp/$0/$1"' "$host" "$port" | matches
        else
            timeout "$patience" bash -c ': <"/dev/tcp/$0/$1"' "$host" "$port"
        fi
    elif [ -n "$1" ]; then
        sleep "$patience" | timeout "$patience" nc "$host" "$port" | matches
    elif nc -h 2>&1 | grep -q -e '-z'; then
        nc -z -w "$patience" "$host" "$port"
    else
        nc -w "$patience" "$host" "$port" -e true
    fi
} 2>/dev/null

# The kernel lists an IPv4 address in hex, with its bytes reversed. The states from 01 to 06 are live connections.
has_connections() {
    address=$(echo "$host" | awk -F. 'NF == 4 && $1 + 0 > 0 { printf "%02X%02X%02X%02X", $4, $3, $2, $1 }')
    cat /proc/net/tcp /proc/net/tcp6 2>/dev/null |
        grep -qE "^ *[0-9]+: [0-9A-F]*$address:$(printf %04X "$port") [^ ]+ 0[1-6] "
}

if [ -n "$port" ]; then
    subject=$host:$port
    value port "$port"
    command -v bash >/dev/null || need nc
    is_there() { port_answers "$1"; }
elif [ -n "$arg_path" ]; then
    set_path "$arg_path"
    subject="file $arg_path"
    text path "$arg_path"
    is_there() { [ -e "$path" ] && { [ -z "$1" ] || file_matches; }; }
fi

case $state in
started | present)
    complaint="Timeout when waiting for ${regex:+search string $regex in }$subject"
    is_done() { is_there "$regex"; }
    ;;
stopped | absent)
    complaint="Timeout when waiting for $subject to ${port:+stop}${arg_path:+be absent}"
    is_done() { ! is_there "${arg_path:+$regex}"; }
    ;;
drained)
    complaint="Timeout when waiting for $subject to drain"
    is_done() { ! has_connections; }
    ;;
esac

clock
began=$now
trap 'clock; value elapsed $((now - began))' EXIT
sleep "${arg_delay:-0}"
if [ -z "$subject" ]; then
    sleep "$limit"
    exit 0
fi
until is_done; do
    clock
    [ $((now - began)) -lt "$limit" ] || fail "${arg_msg:-$complaint}"
    sleep "${arg_sleep:-1}"
done
