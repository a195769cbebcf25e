# shellcheck shell=sh disable=SC2034,SC2154,SC3013
# An attempt's record is claims/ID, which outlives it, and work/N/ID.*, which `forget` removes. A claim has these lines:
#   boot BOOT PID           the shell or the launcher that made it, and on which boot
#   reader PID STREAM       the process that stores the output, or the last of its two streams
#   group PID PARENT STAT   the command, which leads a session, the process that awaits it, and the command's
#                           /proc/PID/stat from the third field on, whose start time tells it from an heir to its pid
#   halted WHY TIME         it was signalled at this time, in clock ticks, before it had ended
#   exit STATUS
#   cancelled               the id was claimed so that it never runs
# One of format 1 has no STAT, and may have these:
#   born TIME               the command's start time
#   silent                  the command printed nothing to the reader's stream, which therefore has no file

take_claim() {
    set -C
    true >"$claim"
    taken=$?
    set +C
    return $taken
}

# One line for each of the watchers that connections may have left.
wake() { [ ! -p "$files.wake" ] || printf '%064d' 0 | tr 0 '\n' 1<>"$files.wake"; }

# watch ID: tells when an attempt that another connection started may have ended.
watch() {
    locate "$1"
    mkfifo "$files.wake" || [ -p "$files.wake" ] || { answer=unwatched && return; }
    {
        exec 6>&-
        look "$id"
        [ "$answer" != running ] || read -r _ <&7
        say changed "$id"
    } 7<>"$files.wake" </dev/null >/dev/null &
}

recall() {
    locate "$1"
    made_on='' maker='' reader='' stream='' group='' born='' parent='' seen='' halted='' status='' silent='' cancelled=''
    [ -e "$claim" ] || return
    while read -r key first second rest; do
        case $key in
        boot) made_on=$first maker=$second ;;
        reader) reader=$first stream=$second ;;
        group)
            # shellcheck disable=SC2086
            set -- $rest
            group=$first parent=$second born=${20} seen=${seen:-${20}}
            ;;
        born) born=$first seen=${seen:-$first} ;;
        halted) if [ -n "$halted" ] || [ -z "$status" ]; then halted=${halted:-$first} seen=$second; fi ;;
        exit) status=$first ;;
        silent) silent=yes ;;
        cancelled) cancelled=yes ;;
        esac
    done <"$claim"
    return 0
}

# Our own processes keep the claim open, which no stranger with a reused pid does.
holds_claim() {
    for descriptor in "/proc/$1/fd/"*; do [ ! "$descriptor" -ef "$claim" ] || return 0; done
    return 1
}

# Reads the state, the parent and the start time of the process that has the command's pid.
examine_leader() {
    read -r line <"/proc/$group/stat" || return
    # shellcheck disable=SC2086
    set -- ${line##*) }
    leader_state=$1 leader_parent=$2 leader_born=${20}
}

leader_lives() { examine_leader && [ "$leader_born" = "$born" ] && [ "$leader_state" != Z ]; }

# For a record of format 1 that lacks it. While its parent is ours, so is the process.
note_birth() {
    [ -z "$born$status" ] && [ -n "$group" ] && examine_leader || return
    [ "$leader_parent" = "$parent" ] && holds_claim "$parent" || return
    born=$leader_born seen=$leader_born
    echo "born $born" >>"$claim"
}

lives() {
    [ "$made_on" = "$boot" ] || return
    if [ -n "$group" ]; then holds_claim "$parent" || leader_lives; else holds_claim "$reader" || holds_claim "$maker"; fi
}

# look ID: absent, cancelled, running, ended STATUS, halted WHY, forgotten or vanished.
look() {
    recall "$1" || { answer=absent && return; }
    # The claim is read again because it may have grown, just before its processes left.
    if [ -z "$status$halted" ] && { lives || { recall "$1" && [ -z "$status" ] && lives; }; }; then
        answer=running
    elif [ -n "$cancelled" ]; then
        answer=cancelled
    elif [ -n "$halted" ]; then
        answer="halted $halted"
    elif [ -n "$status" ]; then
        answer="ended $status"
    else
        # A script is written before its claim, and only `forget` takes both.
        set -- "$files".*.sh
        if [ -s "$claim" ] || [ -e "$1" ]; then answer=vanished; else answer=forgotten; fi
    fi
}

# show ID STREAM
show() {
    locate "$1"
    if [ -e "$files.$2" ]; then
        if [ $# = 3 ]; then head -c "$3" "$files.$2"; else cat "$files.$2"; fi
    elif recall "$1" && [ -n "$silent" ] && [ "$2" = "$stream" ]; then
        printf '%s\n' "$ender$1"
    fi
}

# remove_made FILE: it names an attempt's temporary files and folders. Only one that was cut off has left them.
remove_made() {
    while read -r made; do
        case $made in /*) ;; *) continue ;; esac
        case ${made##*/} in
        ansible-tmp-?????? | ansible-moduletmp-* | .drover.??????) [ ! -e "$made" ] || rm -rf "$made" ;;
        esac
    done <"$1"
}

# forget ID...: for attempts that are certainly over. An empty claim takes no block on the disk.
forget() {
    for each; do
        shift
        locate "$each"
        true >"$claim"
        wake
        set -- "$@" "$files"[.-]*
    done
    for each; do case $each in *.made) remove_made "$each" ;; esac; done
    rm -rf "$@"
    # Some shells keep every finished job until it has been listed.
    jobs >/dev/null
}
