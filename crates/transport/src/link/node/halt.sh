# shellcheck shell=sh disable=SC2154
# Keeps an attempt from beginning, or ends it.

# Prints none, or ours, the time and the process groups in the command's session, or nothing if it cannot tell.
# While a session has a member its id is not reused, so
# the session is ours if its leader has the recorded start time, or if a member dates from when it was last seen.
survivors() {
    cat /proc/[0-9]*/stat | awk -v session="$group" -v born="$born" -v seen="$seen" '
        { pid = $1; sub(/.*\) /, ""); if ($20 > now + 0) now = $20 }
        pid == session && born != "" { if ($20 == born) ours = 1; else reused = 1 }
        $4 == session && $1 != "Z" && $3 > 1 { if (!listed[$3]++) groups = groups " " $3; if (seen != "" && $20 <= seen + 1000) ours = 1 }
        END {
            if (NR > 0 && (reused || groups == "")) print "none"
            else if (ours) print "ours " now groups
        }'
}

# cancel ID: claims the id so that it never runs. It answers cancelled, claimed (by another) or unwritable.
cancel() {
    locate "$1"
    if [ ! -e "$claim" ] && make_folders && take_claim; then
        echo cancelled >>"$claim"
        answer=cancelled
    elif [ -e "$claim" ]; then
        answer=claimed
    else
        answer=unwritable
    fi
}

# halt ID WHY SIGNAL: sees to it that the attempt never begins, or signals what is left of it. It answers cancelled,
# ended STATUS (by itself), dead or alive.
halt() {
    cancel "$1"
    [ "$answer" != cancelled ] || return
    answer=alive
    rm -f "$files".*.sh && recall "$1" || return
    if [ -n "$cancelled" ]; then
        answer=cancelled
    elif [ -n "$status" ] && [ -z "$halted" ]; then
        answer="ended $status"
    elif [ "$made_on" != "$boot" ]; then
        answer=dead
    elif [ -z "$group" ]; then
        echo "halted $2 0" >>"$claim"
        answer=dead
    elif [ "$group" -gt 1 ]; then
        signal "$2" "$3"
    fi
}

signal() {
    note_birth
    found=$(survivors)
    case $found in
    none)
        # It may have ended by itself just now, and then its status is on its way.
        if [ -n "$halted" ] || ! holds_claim "$parent"; then answer=dead; fi
        recall "$id"
        if [ -n "$status" ] && [ -z "$halted" ]; then answer="ended $status"; fi
        ;;
    ours*)
        found=${found#ours }
        echo "halted $1 ${found%% *}" >>"$claim"
        for each in ${found#* }; do kill "-$2" "-$each"; done
        ;;
    esac
}
