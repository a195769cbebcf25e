# shellcheck shell=sh disable=SC2154

# apply FOLDER MANIFEST MODULES PREFIX FLAG...: the summary goes to a file of this attempt's, so it is no other run's.
apply() {
    enter "$1"
    manifest=$2 modules=$3 prefix=$4 summary=$drover_input.summary
    shift 4
    # A prefix may be what makes Puppet and its manifest visible.
    if [ -z "$prefix" ]; then
        need puppet
        [ -r "$manifest" ] || fail "cannot read the manifest $manifest"
    fi
    # Nailgun shows a node's Puppet log from these.
    if [ -e /etc/nailgun_uid ] && [ -w /var/log ]; then
        set -- --logdest console --logdest syslog --logdest /var/log/puppet.log "$@"
    fi
    set -- puppet apply --detailed-exitcodes --color=false --modulepath="$modules" --lastrunfile="$summary" "$@" "$manifest"
    eval "$prefix"' "$@"'
    status=$?
    [ ! -f "$summary" ] || report summary "$(cat "$summary")"
    exit $status
}
