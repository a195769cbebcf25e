# shellcheck shell=sh disable=SC2034,SC2154
# Moves files to and from the node, a piece at a time.

# receive NAME SIZE: appends the bytes that follow to a file. None may be left over, for this shell would run them.
receive() {
    locate "$1"
    make_folders
    if [ "$2" -gt 1048576 ] && dd count=0 iflag=fullblock,count_bytes </dev/null >>"$files"; then
        say go
        receive_in_blocks "$2"
    else
        say go
        { head -c "$2" || kill -9 $$; } | { cat >>"$files" || { cat >/dev/null && false; }; } && answer=stored
    fi
}

# With no pipe between, this takes half the time. If the disk fills up, dd's message tells how much it has left unread.
receive_in_blocks() {
    counts=$(LC_ALL=C dd bs=65536 count="$1" iflag=fullblock,count_bytes 2>&1 >>"$files") && answer=stored && return
    case $counts in *+[01]" records in"*) counts=${counts%% records in*} ;; *) kill -9 $$ ;; esac
    counts=${counts##*[!0-9+]}
    [ "${counts#*+}" = 1 ] || head -c $(($1 - ${counts%+*} * 65536)) >/dev/null || kill -9 $$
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
