# shellcheck shell=sh disable=SC2154

# Unlike `mv`, `ln` fails if the file exists, or if it would have to be copied.
if may_move "$(dirname "$path")" && chmod "$(printf %o $((0666 & ~$(umask))))" "$drover_input.0" 2>/dev/null &&
    ln -T "$drover_input.0" "$path" 2>/dev/null; then
    rm -f "$drover_input.0"
else
    cat >"$path"
fi
