# shellcheck shell=sh disable=SC2154

[ -n "$arg_path" ] || { value stat.exists false && exit 0; }
set_path "$arg_path"
follow=''
[ "$arg_follow" != true ] || follow=-L
if ! found=$(LC_ALL=C stat $follow -c '%f %u %g %s %i %d %h %X %Y %Z %U %G' "$path" 2>&1); then
    case $found in
    *'No such file or directory') value stat.exists false && exit 0 ;;
    *) fail "cannot examine $path: ${found##*: }" ;;
    esac
fi

value stat.exists true
text stat.path "$arg_path"
# shellcheck disable=SC2086
set -- $found
bits=$((0x$1))
text stat.mode "$(printf %04o $((bits & 07777)))"
for key in uid gid size inode dev nlink atime mtime ctime; do
    shift
    value "stat.$key" "$1"
done
[ "$2" = UNKNOWN ] || text stat.pw_name "$2"
[ "$3" = UNKNOWN ] || text stat.gr_name "$3"

kind=$((bits >> 12))
for each in isfifo:1 ischr:2 isdir:4 isblk:6 isreg:8 islnk:10 issock:12; do
    flag "stat.${each%:*}" [ $kind = "${each#*:}" ]
done
for key in xoth woth roth xgrp wgrp rgrp xusr wusr rusr sticky isgid isuid; do
    [ $key = sticky ] || flag "stat.$key" [ $((bits & 1)) = 1 ]
    bits=$((bits >> 1))
done
flag stat.readable [ -r "$path" ]
flag stat.writeable [ -w "$path" ]
flag stat.executable [ -x "$path" ]

if [ $kind = 10 ]; then
    text stat.lnk_target "$(readlink "$path")"
    text stat.lnk_source "$(readlink -f "$path")"
elif [ $kind = 8 ] && [ "$arg_get_checksum" != false ] && [ -r "$path" ]; then
    sum=$("${arg_checksum_algorithm:-sha1}sum" <"$path") || fail "cannot compute the checksum of $path"
    text stat.checksum "${sum%% *}"
fi
