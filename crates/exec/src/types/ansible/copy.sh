# shellcheck shell=sh disable=SC2154

set_path "$arg_dest"
source=$drover_input.0
if [ -z "$has_content" ]; then
    source=$arg_src
    case $source in -*) source=./$source ;; esac
    [ -e "$source" ] || fail "Source $arg_src not found"
    [ ! -d "$source" ] || fail "Source $arg_src is a directory, and only files can be copied"
    [ -r "$source" ] || fail "Source $arg_src not readable"
fi

if [ -d "$path" ] || [ "$path" != "${path%/}" ]; then
    [ -n "$arg_src" ] || fail "can not use content with a dir as dest"
    # New folders get the file's owner, but not its mode.
    file_mode=$arg_mode arg_mode=''
    make_folders "$path" adjusted
    arg_mode=$file_mode
    path=${path%/}/${arg_src##*/}
fi
text dest "$path"
if [ "$arg_force" = false ] && exists "$path"; then exit 0; fi
case $path in */*) find_parent "$path" ;; *) parent=. ;; esac
[ -d "$parent" ] || fail "Destination directory $parent does not exist"
[ ! -d "$path" ] || fail "cannot write $path: it is a folder"

# A large file is moved and not copied again.
move_to_draft() {
    begin_draft /dev/null "$parent" "$path"
    try "cannot write $path" chmod 600 "$source"
    try "cannot write $path" mv -f "$source" "$draft"
    try "cannot write $path" dd if=/dev/null of="$draft" conv=notrunc,fsync
}

replace() {
    if [ -n "$size" ] && may_move "$parent"; then move_to_draft; else begin_draft "$source" "$parent" "$path"; fi
    if [ -f "$path" ]; then
        # Only root can keep another user's ownership.
        chown "$(stat -Lc %u:%g "$path")" "$draft" 2>/dev/null
        [ ! -e /sys/fs/selinux/enforce ] || chcon --reference="$path" "$draft" 2>/dev/null
        inherited=$(stat -Lc %a "$path")
    else
        inherited=$(printf %o $((0666 & ~$(umask))))
    fi
    case $arg_mode in [0-7]*) ;; *) chmod "$inherited" "$draft" ;; esac
    set_attributes "$draft"
    if [ -n "$arg_validate" ]; then
        (eval "$arg_validate") || {
            value exit_status $?
            fail "failed to validate"
        }
    fi
    if [ "$arg_backup" = true ] && [ -f "$path" ]; then
        backup=$path.$$.$(date +%Y-%m-%d@%H:%M:%S)~
        try "cannot back up $path" cp -p "$path" "$backup"
        text backup_file "$backup"
    fi
    try "cannot write $path" mv -f "$draft" "$path"
    changed
}

was_compared() {
    [ -e "$drover_input.same" ] && read -r version <"$drover_input.same" && [ "$version" = "$(version_of "$path")" ]
}

[ -n "$size" ] || sum=$(sha1sum <"$source") || fail "cannot read the source"
sum=${sum%% *}
text checksum "$sum"
if was_compared || has_sum "$path"; then
    text path "$path"
    adjust "$path"
else
    [ -e "$source" ] || fail "$path changed while it was compared"
    replace
fi
describe "$path"
