# shellcheck shell=sh disable=SC2154,SC3013,SC3067
# The node's half of a connection. drover sends these functions once, and then calls them. It sets $tag, $boot,
# $folder, $half_cap, $ender, $nudge, $keep_minutes and $today before them. Every task pays for each fork and exec in
# `start`, so that path keeps to builtins.
#
# An attempt's record is claims/ID, which outlives it, and work/ID.*, which `forget` removes. A claim has these lines:
#   boot BOOT PID           the connection that made it, and on which boot
#   reader PID STREAM       the process that stores the output, or the last of its two streams
#   group PID START PARENT  the command, which leads a session; its start time; and the process that awaits it
#   halted WHY TIME         it was signalled at this time, in clock ticks, before it had ended
#   exit STATUS
#   silent                  the command printed nothing to the reader's stream, which therefore has no file
#   cancelled               the id was claimed so that it never runs

# A frame is one short write, so it arrives whole even in the middle of another process's bytes.
say() { printf '\036%s %s\n' "$*" "$tag" >&9; }

# The choice must come out the same on every connection, or a claim would be missed.
choose_root() {
    while read -r key uid _ && [ "$key" != Uid: ]; do :; done </proc/self/status
    case $folder in /*) root=$folder/$uid && return ;; esac
    spare=/var/tmp/drover-$uid
    root=$HOME/$folder
    if [ -O "$spare" ] && [ ! -L "$spare" ]; then
        root=$spare
    elif [ ! -d "$root" ] && { [ ! -d "$HOME" ] || [ ! -w "$HOME" ]; }; then
        mkdir -m 700 "$spare"
        if [ -O "$spare" ] && [ ! -L "$spare" ]; then root=$spare; fi
    fi
}

make_folders() {
    # shellcheck disable=SC2174
    { [ -d "$work" ] && [ -d "$claims" ]; } || mkdir -p -m 700 "$root" "$work" "$claims"
}

# Once a day. A claim that is not empty may still be needed, so it gets a month more.
sweep() {
    { [ -d "$claims" ] && [ ! -e "$root/swept.$today" ]; } || return 0
    {
        rm -f "$root"/swept.*
        true >"$root/swept.$today"
        find "$claims" -type f -size 0 -mmin "+$keep_minutes" -exec rm -f {} +
        find "$claims" "$work" ! -type d -mmin "+$((keep_minutes + 43200))" -exec rm -f {} +
    } </dev/null >/dev/null 9>&- &
}

# Runs before the command, in its own shell. `halt` removes the script and then reads the claim; this writes the claim
# and then looks for the script. So a command is either seen or never begins.
# shellcheck disable=SC2016
prologue='drover_() { echo "group $$ ${20} $PPID" >&8; }; read -r drover_ </proc/$$/stat && drover_ ${drover_##*) } &&'
# shellcheck disable=SC2016
prologue=$prologue' [ -e "$1" ] || exit 125; exec 8>&-; drover_input=${1%.sh}; unset -f drover_; unset drover_; set --;'

# start ID TOKEN SHELL OUT ERR SCRIPT: runs the script, unless the id is claimed. OUT and ERR name the files for its
# streams; with an empty ERR both go to OUT.
start() {
    id=$1 claim=$claims/$1 script=$work/$1.$2.sh shell=$3 apart=$5
    if [ -e "$claim" ]; then
        say changed "$id"
    elif ! { make_folders && printf '%s %s\n' "$prologue" "$6" >"$script"; }; then
        say unwritable "$id"
    elif ! take_claim; then
        if [ -e "$claim" ]; then say changed "$id"; else say unwritable "$id"; fi
    else
        { echo "boot $boot $$" >&8 && launch "$4" "$5"; } 8>>"$claim" || say unwritable "$id"
    fi
}

take_claim() {
    set -C
    true >"$claim"
    taken=$?
    set +C
    return $taken
}

launch() {
    if [ -z "$2" ]; then
        supervise 2>&1 </dev/null | doze "$1" >/dev/null &
    else
        { supervise 2>&7 7>&- </dev/null | store "$1" >/dev/null 7>&-; } 7>&1 | doze "$2" >/dev/null &
    fi
    echo "reader $! ${2:-$1}" >&8
    return 0
}

supervise() {
    trap : HUP
    # shellcheck disable=SC2016
    if [ "$shell" = bash ] && command -v bash >/dev/null; then
        setsid bash --norc -c 'drover_=$(<"$1") && eval "$drover_"' bash "$script" 9>&-
    else
        setsid /bin/sh -c '. "$1"' sh "$script" 9>&-
    fi
    status=$?
    trap '' PIPE
    echo "exit $status" >&8
    # A child may hold the streams open for ever, so this marks where the command's own output ends.
    printf '%s\n' "$ender$id"
    [ -z "$apart" ] || printf '%s\n' "$ender$id" >&2
    wake
    say exit "$id" "$status" 2>/dev/null
}

# Starting dd costs more than a short command does, so it is put off until there is a first line to store.
doze() {
    trap '' HUP PIPE
    file=$work/$id.$1 end='\n'
    LC_ALL=C IFS='' read -r line || end=''
    if [ "$line" = "$ender$id" ]; then
        echo silent >&8
        ! read -r _ || cat >/dev/null
        say drained "$id" "$1" none
    else
        printf "%s$end" "$line" >>"$file"
        [ ${#line} -le "$half_cap" ] || trim
        store "$1"
    fi
}

# rouse ID: ends the line that the reader may be waiting on, since `read` has neither a deadline nor a limit.
rouse() {
    recall "$1" && [ ! -e "$work/$1.$stream" ] && holds_claim "$reader" || return 0
    # The pipe may be full.
    printf '%s\n' "$nudge" >>"/proc/$reader/fd/0" 9>&- &
}

# Copies its input to a file that stays near the cap. dd writes what it reads at once, and stops after so many reads.
store() {
    trap '' HUP PIPE
    file=$work/$id.$1 reads=32
    while [ $reads -eq 32 ]; do
        if counts=$(LC_ALL=C dd bs=65536 count=32 2>&1 >>"$file") && [ -e "$file" ]; then
            # Its message has "FULL+PARTIAL records in", perhaps after a warning.
            counts=${counts%% records in*}
            reads=$((${counts##*[!0-9+]}))
            [ $reads -le 2 ] || trim
        else
            # The disk is full or the attempt is forgotten. Whoever still writes must not be hurt by it.
            cat >/dev/null
            reads=0
        fi
    done
    wake
    say drained "$id" "$1" some
}

trim() {
    [ "$(wc -c <"$file")" -gt $((2 * half_cap + 256)) ] || return 0
    {
        head -c "$half_cap" "$file" && printf '\n[... output cut ...]\n' && tail -c $((half_cap + 128)) "$file"
    } >"$file.cut" && mv -f "$file.cut" "$file"
}

# One line for each of the watchers that connections may have left.
wake() { [ ! -p "$work/$id.wake" ] || printf '%064d' 0 | tr 0 '\n' 1<>"$work/$id.wake"; }

# watch ID: tells when an attempt that another connection started may have ended.
watch() {
    id=$1
    mkfifo "$work/$id.wake" || [ -p "$work/$id.wake" ] || { answer=unwatched && return; }
    {
        look "$id"
        [ "$answer" != running ] || read -r _ <&7
        say changed "$id"
    } 7<>"$work/$id.wake" </dev/null >/dev/null &
}

recall() {
    id=$1 claim=$claims/$1
    made_on='' maker='' reader='' stream='' group='' born='' parent='' seen='' halted='' status='' silent='' cancelled=''
    [ -e "$claim" ] || return
    while read -r key first second third; do
        case $key in
        boot) made_on=$first maker=$second ;;
        reader) reader=$first stream=$second ;;
        group) group=$first born=$second seen=$second parent=$third ;;
        halted) if [ -n "$halted" ] || [ -z "$status" ]; then halted=${halted:-$first} seen=$second; fi ;;
        exit) status=$first ;;
        silent) silent=yes ;;
        cancelled) cancelled=yes ;;
        esac
    done <"$claim"
    return 0
}

# Our own processes keep the claim open, which no stranger with a reused pid does.
holds_claim() { [ "/proc/$1/fd/8" -ef "$claim" ]; }

leader_lives() {
    read -r line <"/proc/$group/stat" || return
    # shellcheck disable=SC2086
    set -- ${line##*) }
    [ "${20}" = "$born" ] && [ "$1" != Z ]
}

lives() {
    [ "$made_on" = "$boot" ] || return
    if [ -n "$group" ]; then holds_claim "$parent" || leader_lives; else holds_claim "$reader" || holds_claim "$maker"; fi
}

# look ID: absent, cancelled, running, ended STATUS, halted WHY or vanished.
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
        answer=vanished
    fi
}

# Prints none, or ours, the time and the process groups in the command's session, or nothing if it cannot tell.
# While a session has a member its id is not reused, so
# the session is ours if its leader has the recorded start time, or if a member dates from when it was last seen.
survivors() {
    cat /proc/[0-9]*/stat | awk -v session="$group" -v born="$born" -v seen="$seen" '
        { pid = $1; sub(/.*\) /, ""); if ($20 > now + 0) now = $20 }
        pid == session { if ($20 == born) ours = 1; else reused = 1 }
        $4 == session && $1 != "Z" && $3 > 1 { if (!listed[$3]++) groups = groups " " $3; if ($20 <= seen + 1000) ours = 1 }
        END {
            if (NR > 0 && (reused || groups == "")) print "none"
            else if (ours) print "ours " now groups
        }'
}

# cancel ID: claims the id so that it never runs. It answers cancelled, claimed (by another) or unwritable.
cancel() {
    claim=$claims/$1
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
    rm -f "$work/$1".*.sh && recall "$1" || return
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

# show ID STREAM
show() {
    if [ -e "$work/$1.$2" ]; then
        cat "$work/$1.$2"
    else
        rouse "$1"
        [ -z "$silent" ] || [ "$2" != "$stream" ] || printf '%s\n' "$ender$1"
    fi
}

# forget ID...: for attempts that are certainly over. An empty claim takes no block on the disk.
forget() {
    for id; do
        shift
        true >"$claims/$id"
        wake
        set -- "$@" "$work/$id"[.-]*
    done
    rm -f "$@"
    # Some shells keep every finished job until it has been listed.
    jobs >/dev/null
}

# receive NAME SIZE: appends the bytes that follow to a file. None may be left over, for this shell would run them.
receive() {
    make_folders
    say go
    { head -c "$2" || kill -9 $$; } | { cat >>"$work/$1" || { cat >/dev/null && false; }; } && answer=stored
}

# send PATH SIZE INDEX: prints one piece of a file, and answers with what tells the file's versions apart.
send() {
    if [ ! -e "$1" ]; then
        answer=missing
    elif [ ! -f "$1" ]; then
        answer=irregular
    elif ! { version=$(stat -Lc %i.%s.%Y /proc/self/fd/0) && dd bs="$2" skip="$3" count=1; } <"$1"; then
        answer=unreadable
    else
        answer="sent $version"
    fi
}

# Prints the record folder, and on a further line why it takes no file. A shell's own message would not say why.
explain() {
    echo "$root"
    { make_folders && cp /proc/self/stat "$work/trial.$$" && answer=writable; } 2>&1
    rm -f "$work/trial.$$"
}

# lacks TOOL...
lacks() { for each; do command -v "$each" >/dev/null || answer="$answer $each"; done; }

leave() {
    for each in "$work"/*.sh; do
        each=${each##*/}
        rouse "${each%.*.sh}"
    done
    # Running attempts hold the connection open. If drover is gone, this write is what makes its ssh notice, and exit.
    say bye
}

exec 9>&1 2>/dev/null
choose_root
claims=$root/claims work=$root/work
trap leave EXIT
[ -r . ] || cd / || exit
hash dd setsid
sweep
