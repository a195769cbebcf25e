# shellcheck shell=sh disable=SC2154

# dump FOLDER LASTDUMP: the folder's path is absolute.
dump() {
    need timmy
    try "cannot create the folder $1" mkdir -p "$1"
    timmy --config "$drover_input.0" --logs --days 3 --dest-file "$1/config.tar.gz" --log-file /var/log/timmy.log
    status=$?
    case $status in
        0) ;;
        28 | 100) fail "there is too little disk space for the snapshot: timmy ended with status $status" $status ;;
        *) fail "timmy ended with status $status; see /var/log/timmy.log" $status ;;
    esac
    try "cannot write $1.tar" tar -C "${1%/*}/" -cf "$1.tar" -- "${1##*/}"
    printf '%s\n' "$1.tar" >"$2" || fail "cannot write $2"
    try "cannot remove the folder $1" rm -rf "$1"
}
