# shellcheck shell=sh disable=SC2034,SC2154
# Moves files to and from the node, a piece at a time.

# receive NAME SIZE: appends the bytes that follow to a file. None may be left over, for this shell would run them.
receive() {
    locate "$1"
    make_folders
    say go
    { take "$2" || kill -9 $$; } | { cat >>"$files" || { cat >/dev/null && false; }; } && answer=stored
}

# take SIZE: head is everywhere, but moves 8 KiB at a time.
take() {
    if [ "$1" -gt 1048576 ] && dd count=0 iflag=fullblock,count_bytes </dev/null; then
        dd bs=65536 count="$1" iflag=fullblock,count_bytes
    else
        head -c "$1"
    fi
}

# probe NAME COMMAND: tells the status of a command that may take long, and that may leave files beside the input NAME.
probe() {
    locate "$1"
    make_folders
    {
        exec 6>&-
        (drover_input=${files%.*} && eval "$2") 9>&-
        say exit "$1" $?
    } </dev/null >/dev/null &
}

# has_code DIGEST SIZE: a power cut can leave an archive short. The sweep goes by the time of the last use.
has_code() {
    [ -f "$root/code/$1.zip" ] && [ "$(wc -c <"$root/code/$1.zip")" -eq "$2" ] || return
    touch "$root/code/$1.zip"
    answer=kept
}

# keep_code DIGEST NAME: makes a file that was received the archive with this digest.
keep_code() {
    locate "$2"
    mkdir -p "$root/code" && mv -f "$files" "$root/code/$1.zip" && answer=kept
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
