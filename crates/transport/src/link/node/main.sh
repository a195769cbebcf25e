# shellcheck shell=sh disable=SC2034,SC2154,SC3067
# The node's half of a connection. drover sends the functions of this folder once, this file last, and then calls them.
# It sets $tag, $boot, $login_home, $folder, $ender, $keep_minutes and $today before them.

# A frame is one short write, so it arrives whole even in the middle of another process's bytes.
say() { printf '\036%s %s\n' "$*" "$tag" >&9; }

# The choice must come out the same on every connection, or a claim would be missed.
choose_root() {
    while read -r key uid _ && [ "$key" != Uid: ]; do :; done </proc/self/status
    case $folder in /*) root=$folder/$uid && return ;; esac
    spare=/var/tmp/drover-$uid
    root=$HOME/$folder
    [ -d "$root" ] || [ -e "$spare" ] || home_takes_records || mkdir -m 700 "$spare"
    if [ -O "$spare" ] && [ ! -L "$spare" ]; then root=$spare; fi
}

# An empty home of a service may have to stay so, for `git clone` or `initdb`.
home_takes_records() {
    { [ -d "$HOME" ] && [ -w "$HOME" ]; } || return 1
    { [ "$HOME" != "$login_home" ] && [ "$uid" != 0 ]; } || return 0
    set -- "$HOME"/* "$HOME"/.[!.]*
    [ -e "$1" ] || [ -e "$2" ]
}

# locate ID: an id begins with a number. Each pattern reads a whole folder, so the files are spread over several.
locate() { id=$1 claim=$claims/$1 files=$work/$((${1%%.*} % 16))/$1; }

make_folders() {
    # shellcheck disable=SC2174
    { [ -d "${files%/*}" ] && [ -d "$claims" ]; } || mkdir -p -m 700 "$root" "$work" "${files%/*}" "$claims"
}

# Once a day. A claim that is not empty may still be needed, so it gets a month more.
sweep() {
    { [ -d "$claims" ] && [ ! -e "$root/swept.$today" ]; } || return 0
    {
        exec 6>&-
        rm -f "$root"/swept.*
        true >"$root/swept.$today"
        find "$claims" -type f -size 0 -mmin "+$keep_minutes" -exec rm -f {} +
        find "$work" -name '*.made' -mmin "+$((keep_minutes + 43200))" | while read -r each; do remove_made "$each"; done
        find "$claims" "$work" ! -type d -mmin "+$((keep_minutes + 43200))" -exec rm -f {} +
        find "$root/code" -name '*.zip' -mmin +43200 | while read -r each; do rm -rf "${each%.zip}"*; done
    } </dev/null >/dev/null 9>&- &
}

# Prints the record folder, and on a further line why it takes no file. A shell's own message would not say why.
explain() {
    echo "$root"
    locate "$$.trial"
    { make_folders && cp /proc/self/stat "$files" && answer=writable; } 2>&1
    rm -f "$files"
}

# lacks TOOL...
lacks() { for each; do command -v "$each" >/dev/null || answer="$answer $each"; done; }

# Running attempts hold the connection open. If drover is gone, this write is what makes its ssh notice, and exit.
leave() { say bye; }

exec 9>&1 2>/dev/null
choose_root
claims=$root/claims work=$root/work
trap leave EXIT
[ -r . ] || cd / || exit
hash dd setsid
unset revive
note_login
sweep
