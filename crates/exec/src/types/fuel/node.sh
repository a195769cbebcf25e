# shellcheck shell=sh

# Nailgun's agent writes the uid to both files.
claimed_uid() {
    {
        cat /etc/nailgun_uid && echo
        sed -n 's/^identity *= *//p' /etc/mcollective/server.cfg
    } 2>/dev/null | awk 'NF { print $1; exit }'
}

# identify UID MASTERS_BOOT PATIENCE
identify() {
    [ -n "$2" ] || fail "master does not answer, so this machine cannot be told from it"
    [ "$(cat /proc/sys/kernel/random/boot_id)" != "${2%.*}" ] || fail "this machine is master, not node $1"
    waited=0
    while claimed=$(claimed_uid) && [ -z "$claimed" ]; do
        [ $waited -lt "$3" ] || fail "this machine has no uid in /etc/nailgun_uid, so it may not be node $1"
        sleep 1
        waited=$((waited + 1))
    done
    [ "$claimed" = "$1" ] || fail "this machine is node $claimed, not node $1"
}
