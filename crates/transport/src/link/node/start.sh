# shellcheck shell=sh disable=SC2154
# Starts an attempt, and stores its output. Every task pays for each fork and exec here, so this keeps to builtins.

# Runs before the command, in its own shell. `halt` removes the script and then reads the claim; this writes the claim
# and then looks for the script. So a command is either seen or never begins.
# shellcheck disable=SC2016
prologue='read -r drover_ </proc/$$/stat; echo "group $$ $PPID ${drover_##*) }" >&8 && [ -e "$1" ] || exit 125;'
# shellcheck disable=SC2016
prologue=$prologue' exec 8>&-; drover_input=${1%.sh}; unset drover_; if [ $# = 2 ]; then LC_ALL=$2; else unset LC_ALL; fi; set --;'

# start ID TOKEN SHELL OUT ERR HALF_CAP SCRIPT: runs the script, unless the id is claimed. OUT and ERR name the files for
# its streams; with an empty ERR both go to OUT. Of a longer stream, HALF_CAP bytes stay at each end.
start() {
    shell=$3 apart=$5 half_cap=$6
    # What a shell starts in the background ignores these signals, and no shell can undo that.
    [ -n "${revive+known}" ] || { revive='env --default-signal=INT,QUIT' && $revive true; } || revive=''
    if ! write_script "$1" "$2" "$7"; then
        return
    elif ! take_claim; then
        if [ -e "$claim" ]; then say changed "$id"; else say unwritable "$id"; fi
    else
        { echo "boot $boot $$" >&8 && launch "$4" "$5"; } 8>>"$claim" || say unwritable "$id"
    fi
}

# write_script ID TOKEN SCRIPT: fails, and says why, if there is nothing more to do.
write_script() {
    locate "$1"
    script=$files.$2.sh
    if [ -e "$claim" ]; then
        say changed "$id"
        return 1
    fi
    put "$1" "$2.sh" "$prologue $3${IFS#??}"
}

# put ID SUFFIX TEXT: writes one of an attempt's files, or says that it cannot.
put() {
    locate "$1"
    { make_folders && printf %s "$3" >"$files.$2"; } || { say unwritable "$id" && false; }
}

launch() {
    if is_blocked; then
        echo cancelled >&8
        say changed "$id"
        return 0
    elif [ -z "$2" ]; then
        supervise 2>&1 </dev/null | store "$1" >/dev/null &
    else
        { exec 6>&- && supervise 2>&7 7>&- </dev/null | store "$1" >/dev/null 7>&-; } 7>&1 | store "$2" >/dev/null &
    fi
    echo "reader $! ${2:-$1}" >&8
    return 0
}

supervise() {
    exec 4<&- 6>&-
    trap : HUP
    # setsid would spend half its time on loading a locale. The prologue puts the variable back.
    set -- "$script" ${LC_ALL+"$LC_ALL"}
    # shellcheck disable=SC2016,SC2086
    if [ "$shell" = bash ] && command -v bash >/dev/null; then
        LC_ALL=C $revive setsid bash --norc -c 'drover_=$(<"$1") && eval "$drover_"' bash "$@" 9>&-
    else
        LC_ALL=C $revive setsid /bin/sh -c '. "$1"' sh "$@" 9>&-
    fi
    status=$?
    trap '' PIPE
    echo "exit $status" >&8
    # A child may hold the streams open for ever, so this marks where the command's own output ends.
    printf '%s\n' "$ender$id"
    [ -z "$apart" ] || printf '%s\n' "$ender$id" >&2
    exec >/dev/null 2>&1
    wake
    say exit "$id" "$status"
}

# Copies its input to a file that stays near the cap. dd writes what it reads at once, and stops after so many reads.
store() {
    exec 6>&-
    trap '' HUP PIPE
    file=$files.$1 reads=32 amount=''
    while [ $reads -eq 32 ]; do
        if counts=$(LC_ALL=C dd bs=65536 count=32 2>&1 >>"$file") && [ -e "$file" ]; then
            # Its message has "FULL+PARTIAL records in", perhaps after a warning, and mostly "COUNT bytes" too.
            case $counts in *"out${IFS#??}$((${#ender} + ${#id} + 1)) bytes"*) amount=${amount:-none} ;; *) amount=some ;; esac
            counts=${counts%% records in*}
            reads=$((${counts##*[!0-9+]}))
            [ $reads -le 2 ] || trim
        else
            # The disk is full or the attempt is forgotten. Whoever still writes must not be hurt by it.
            cat >/dev/null
            reads=0 amount=some
        fi
    done
    wake
    say drained "$id" "$1" "$amount"
}

trim() {
    [ "$(wc -c <"$file")" -gt $((2 * half_cap + 256)) ] || return 0
    {
        head -c "$half_cap" "$file" && printf '\n[... output cut ...]\n' && tail -c $((half_cap + 128)) "$file"
    } >"$file.cut" && mv -f "$file.cut" "$file"
}
