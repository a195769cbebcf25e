# shellcheck shell=sh disable=SC2154
# Starts launcher.py, and hands attempts to it. It ends once nobody holds descriptor 6, so every lasting child closes that.

# start_launcher PYTHON SOURCE [FLAGS]: replaces the launcher, which sees its attempts through. With its end, requests may be lost.
start_launcher() {
    exec 6>&-
    locate "$$.$boot"
    # Open for reading too, it cannot end this shell with SIGPIPE.
    # shellcheck disable=SC2094
    if [ -x "$1" ] && make_folders && mkfifo "$files" && command exec 6<>"$files" 5<"$files"; then
        {
            exec 4<&- 6>&-
            printf %s "$2" | "$1" ${3:+"$3"} -c 'exec(open(0, closefd=False).read())' "$root" "$1" || {
                say failed "$1"
                exec cat <&5 9>&-
            }
        } >/dev/null &
        exec 5<&-
        request "$tag $boot $ender"
        rm -f "$files"
    else
        say failed "$1"
    fi
}

request() { printf '%04d%s' ${#1} "$1" >&6; }

# hand_over ID TOKEN KIND OUT ERR HALF_CAP SCRIPT: as `start`. KIND is spawn, or fork if the attempt has a job file.
hand_over() { ! write_script "$1" "$2" "$7" || request "$1 $2 $3 $6 $4 $5"; }
