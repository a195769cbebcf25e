# shellcheck shell=sh disable=SC2034,SC2154
# What concerns all records of one deployment.

# latest DEPLOYMENT: prints the last time of a start, and the highest number among the names that have no time.
latest() {
    printf '%s\n' "$claims"/*."$1"* | awk '
        BEGIN { time = number = "0" }
        { sub(/.*\//, ""); found = $0 }
        sub(/.*@/, "", found) { sub(/-.*/, "", found); if (found + 0 > time + 0) time = found; next }
        { sub(/\..*/, "", found); if (found + 0 > number + 0) number = found }
        END { print time, number }'
}

# block_deployment DEPLOYMENT: none of its attempts begins from now on. Prints the names of those that are not forgotten.
block_deployment() {
    locate "0.$1"
    make_folders && true >>"$claim" || return
    answer=blocked
    for each in "$claims"/*."$1"*; do [ ! -s "$each" ] || echo "${each##*/}"; done
}

# `block_deployment` makes its mark and then looks for claims, and `start` writes its claim and then asks this.
is_blocked() {
    set -- "${id#*.}"
    [ -e "$claims/0.${1%@*}" ]
}
