# shellcheck shell=sh disable=SC2034,SC2154
# What the actions' scripts share.

# Each adds a key to the result: as a string, or as JSON.
text() { report text "$1 $2"; }
value() { report value "$1 $2"; }

changed() { value changed true; }

# flag KEY COMMAND...
flag() {
    key=$1
    shift
    if "$@"; then value "$key" true; else value "$key" false; fi
}

exists() { [ -e "$1" ] || [ -L "$1" ]; }

version_of() { stat -c '%i %s %z' "$1"; }

# has_sum PATH: whether it is a plain file with the SHA-1 $sum, and with $size bytes if that is known.
has_sum() {
    [ -f "$1" ] && [ ! -L "$1" ] && [ -r "$1" ] && { [ -z "$size" ] || [ "$(stat -c %s "$1")" = "$size" ]; } || return
    set -- "$(sha1sum <"$1")"
    [ "${1%% *}" = "$sum" ]
}

# Sets $path to a form of $1 that no program takes for an option.
set_path() {
    case $1 in
    '') fail "the path is empty" ;;
    -*) path=./$1 ;;
    *) path=$1 ;;
    esac
}

# set_attributes PATH [-R]: the owner comes first, because a new one clears the set-id bits. It is only set where it
# differs, for the same reason.
set_attributes() {
    if [ -n "$arg_owner" ] && { [ -n "$2" ] || ! stat -Lc ' %u %U ' "$1" | grep -qF " $arg_owner "; }; then
        try "cannot give $1 to the user $arg_owner" chown ${2:+-Rh} -- "$arg_owner" "$1"
    fi
    if [ -n "$arg_group" ] && { [ -n "$2" ] || ! stat -Lc ' %g %G ' "$1" | grep -qF " $arg_group "; }; then
        try "cannot give $1 to the group $arg_group" chgrp ${2:+-Rh} -- "$arg_group" "$1"
    fi
    case $arg_mode in
    '') return ;;
    # With fewer than five digits, chmod would keep a folder's set-id bits.
    [0-7]*) mode=$(printf %05o "0$arg_mode") ;;
    *) mode=$arg_mode ;;
    esac
    # Only its owner may set a file's mode, even to what it is.
    if [ -z "$2" ] && [ "$mode" = "$(printf %05o "0$(stat -Lc %a "$1")")" ]; then return; fi
    try "cannot set the mode of $1" chmod ${2:+-R} -- "$mode" "$1"
}

attributes() {
    if [ -n "$2" ]; then find "$1/" -exec stat -c '%a %u %g' {} + | md5sum; else stat -Lc '%a %u %g' "$1"; fi
}

# adjust PATH [-R]: sets the attributes of something that existed, and tells whether that changed it.
adjust() {
    [ -n "$arg_mode$arg_owner$arg_group" ] || return 0
    before=$(attributes "$@")
    set_attributes "$@"
    [ "$before" = "$(attributes "$@")" ] || changed
}

# make_folders PATH [adjusted]
make_folders() {
    [ ! -d "$1" ] || return 0
    case $1 in */*) find_parent "$1" && { [ "$parent" = "${1%/}" ] || make_folders "$parent" "$2"; } ;; esac
    complaint=$(mkdir "$1" 2>&1) || [ -d "$1" ] || fail "cannot create the folder $1: ${complaint##*: }"
    changed
    [ -z "$2" ] || set_attributes "$1"
}

describe() {
    if [ -L "$1" ]; then
        text state link
    elif [ -d "$1" ]; then
        text state directory
    else
        text state file
    fi
    # shellcheck disable=SC2046
    set -- $(stat -c '%a %u %g %s %U %G' "$1")
    text mode "$(printf %04o "0$1")"
    value uid "$2"
    value gid "$3"
    value size "$4"
    text owner "$5"
    text group "$6"
}
