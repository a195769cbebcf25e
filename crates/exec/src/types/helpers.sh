# shellcheck shell=sh
# What the scripts of all task types but the shells may use.

PATH=$PATH:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:/opt/puppetlabs/bin

# report KEY VALUE: tells the task type, and stays out of the output.
report() { printf '\036drover %s %s\036\n' "$1" "$2"; }

fail() {
    report cause "$1"
    exit "${2:-1}"
}

need() { command -v "$1" >/dev/null || fail "$1 is not installed" 127; }

# try WHAT COMMAND...: if the command fails, so does the script, with WHAT and the reason that the command gave.
try() {
    what=$1
    shift
    complaint=$("$@" 2>&1) || fail "$what: ${complaint##*: }"
}

enter() { cd "$1" 2>/dev/null || fail "cannot enter the folder $1"; }

# Sets $parent. Unlike dirname, it keeps a newline at the end of a name.
find_parent() {
    parent=$1
    while [ "$parent" != "${parent%/}" ]; do parent=${parent%/}; done
    parent=${parent%/*}
    parent=${parent:-/}
}

# begin_draft SOURCE FOLDER PATH: sets $draft to a copy that nobody else can read, beside PATH and safe on the disk.
# The caller gives it its attributes, and renames it.
begin_draft() {
    draft=$(mktemp "$2/.drover.XXXXXX" 2>&1) || fail "cannot write $3: ${draft##*: }"
    # No trap runs after KILL, so the draft also goes with the attempt's record.
    # shellcheck disable=SC2154
    { printf '%s\n' "$draft" >>"$drover_input.made"; } 2>/dev/null
    trap 'rm -f "$draft"' EXIT
    trap 'exit 143' TERM
    complaint=$(dd if="$1" of="$draft" bs=1048576 conv=fsync 2>&1) || {
        complaint=$(echo "$complaint" | head -n 1)
        fail "cannot write $3: ${complaint##*: }"
    }
}
