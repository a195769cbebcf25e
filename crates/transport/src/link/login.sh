# shellcheck shell=sh disable=SC2154
# The first thing that a connection runs, as the login user. drover sets $tag before it.

# A container that restarts keeps its kernel's boot id, but gets a new init.
boot='' machine='' init=''
{ read -r boot </proc/sys/kernel/random/boot_id; } 2>/dev/null
{ read -r init </proc/1/stat; } 2>/dev/null
{ read -r machine </etc/machine-id; } 2>/dev/null || { read -r machine </proc/sys/kernel/hostname; } 2>/dev/null
# shellcheck disable=SC2086
set -- ${init##*) }
printf '\036hello %s %s %s %s\n' "${boot:-unknown}.${20:-0}" "${machine:-unknown}" "$HOME" "$tag"
