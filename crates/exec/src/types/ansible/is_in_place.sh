# shellcheck shell=sh disable=SC2154
# Passes if copy.sh will not need its content. It leaves word of what it has compared, since that may have taken long.

set_path "$arg_dest"
[ ! -d "$path" ] || path=${path%/}/${arg_src##*/}
if [ "$arg_force" = false ] && exists "$path"; then exit 0; fi
version=$(version_of "$path") && has_sum "$path" && echo "$version" >"$drover_input.same"
