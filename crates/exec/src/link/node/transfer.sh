# shellcheck shell=sh disable=SC2034,SC2154
# Moves files to and from the node, a piece at a time.

# receive NAME SIZE: appends the bytes that follow to a file. None may be left over, for this shell would run them.
receive() {
    locate "$1"
    make_folders
    say go
    { head -c "$2" || kill -9 $$; } | { cat >>"$files" || { cat >/dev/null && false; }; } && answer=stored
}

# send PATH SIZE INDEX: prints one piece of a file, and answers with what tells the file's versions apart.
send() {
    if [ ! -e "$1" ]; then
        answer=missing
    elif [ ! -f "$1" ]; then
        answer=irregular
    elif ! { version=$(stat -Lc %i.%s.%Y /proc/self/fd/0) && dd bs="$2" skip="$3" count=1; } <"$1"; then
        answer=unreadable
    else
        answer="sent $version"
    fi
}
