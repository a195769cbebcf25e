# shellcheck shell=sh disable=SC2154

if [ "$arg_path$arg_state" = absent ] && [ -z "$arg_path" ]; then text state absent && exit 0; fi
set_path "$arg_path"
state=$arg_state
if [ -z "$state" ] && [ -L "$path" ] && [ -n "$arg_src" ]; then
    state='link'
elif [ -z "$state" ]; then
    if [ -d "$path" ] || { [ "$arg_recurse" = true ] && ! exists "$path"; }; then state=directory; else state='file'; fi
fi
[ "$arg_recurse" != true ] || [ "$state" = directory ] || fail "recurse option requires state to be 'directory'"
case $state in link | hard | touch) text dest "$arg_path" ;; *) text path "$arg_path" ;; esac

# link KIND OPTION: makes the link under another name first, so that the path is never missing.
link() {
    if [ -d "$path" ] && [ ! -L "$path" ]; then
        [ "$arg_force" = true ] || fail "refusing to convert from directory to $1 for $path"
        rmdir "$path" 2>/dev/null || fail "the directory $path is not empty, refusing to convert it"
    elif [ -e "$path" ] && [ ! -L "$path" ] && [ "$arg_force" != true ]; then
        fail "refusing to convert from file to $1 for $path"
    fi
    try "cannot create the link $path" ln ${2:+"$2"} -- "$arg_src" "$path.drover.$$"
    # An older BusyBox has no -T, and without it mv would move into a folder that the old link leads to.
    if ! mv -fT "$path.drover.$$" "$path" 2>/dev/null; then
        rm -f "$path"
        try "cannot create the link $path" mv -f "$path.drover.$$" "$path"
    fi
    changed
}

# adjust_tree FOLDER DEPTH: as in Ansible, it follows the links within.
adjust_tree() {
    [ "$2" -lt 20 ] || fail "cannot set the attributes of $path: its links lead in a circle"
    adjust "$1/" -R
    find "$1/" -type l | while IFS= read -r found; do
        if [ -d "$found" ]; then
            adjust_tree "$found" $(($2 + 1))
        elif [ -e "$found" ]; then
            adjust "$found"
        fi
    done || exit
}

case $state in
absent)
    if exists "$path"; then
        try "cannot remove $path" rm -rf "$path"
        ! exists "$path" || fail "cannot remove $path: Not a directory"
        changed
    fi
    text state absent
    exit 0
    ;;
file)
    [ -e "$path" ] || fail "file ($arg_path) is absent, cannot continue"
    [ ! -d "$path" ] || fail "file ($arg_path) is directory, cannot continue"
    ;;
directory)
    [ -d "$path" ] || [ ! -e "$path" ] || fail "$arg_path already exists as a file"
    make_folders "$path" adjusted
    ;;
touch)
    [ -e "$path" ] || [ ! -L "$path" ] || fail "cannot touch $path: it is a link to nothing"
    try "cannot touch $path" touch "$path"
    changed
    ;;
link)
    [ -n "$arg_src" ] || fail "src is required for creating links"
    text src "$arg_src"
    case $path in */*) find_parent "$path" ;; *) parent=. ;; esac
    case $arg_src in /*) target=$arg_src ;; *) target=$parent/$arg_src ;; esac
    if [ ! -e "$target" ] && [ "$arg_force" != true ]; then
        fail "src file does not exist, use \"force=yes\" if you really want to create the link: $target"
    fi
    [ "$(readlink "$path")" = "$arg_src" ] || link symlink -s
    ;;
hard)
    [ -e "$arg_src" ] || fail "src does not exist: $arg_src"
    text src "$arg_src"
    # shellcheck disable=SC3013
    if [ -L "$path" ] || [ ! "$path" -ef "$arg_src" ]; then link "hard link"; fi
    ;;
esac

if [ "$arg_recurse" = true ]; then
    [ -z "$arg_mode$arg_owner$arg_group" ] || adjust_tree "$path" 0
elif [ -e "$path" ]; then
    adjust "$path"
fi
describe "$path"
