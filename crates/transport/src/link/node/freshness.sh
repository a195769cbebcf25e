# shellcheck shell=sh disable=SC2154,SC3013
# Tells whether a new login would differ from this one. Descriptor 4 has the time at which that was last ruled out.

mark_time() {
    exec 4<<END
.
END
}

# The user's entry and groups. Most changes to those files concern other users.
account() {
    awk -F: -v uid="$uid" 'NR == FNR { if ($3 == uid) { name = $1; print } next }
        index("," $4 ",", "," name ",") { print $3 }' /etc/passwd /etc/group
}

# Lists in $present the files that sshd, PAM, sudo and the login shell read, and in $newer those that have changed.
survey() {
    present='' newer=''
    for each in /etc/security/limits.conf /etc/security/limits.d/* /etc/security/pam_env.conf /etc/environment \
        /etc/default/locale /etc/locale.conf /etc/login.defs /etc/pam.d /etc/sudoers /etc/sudoers.d /etc/bash.bashrc \
        /etc/bashrc /etc/profile.d /etc/zshenv /etc/zsh/zshenv "$login_home/.bashrc" "$login_home/.zshenv" \
        "$login_home/.cshrc" "$login_home/.pam_environment" "$login_home/.ssh/environment"; do
        [ -e "$each" ] || continue
        present="$present $each"
        [ /proc/self/fd/4 -nt "$each" ] || newer=$each
    done
}

note_login() {
    mark_time
    survey
    at_login=$present own_account=$(account)
    # A file from the future would make every login look outdated.
    [ -z "$newer" ] || [ ! "$newer" -nt /proc/self/fd/4 ] || keep_login
}

# From now on the login counts as current.
keep_login() { at_login=''; }

# is_current ID: fails, and says so, if the attempt should have a new login.
is_current() {
    [ -n "$at_login" ] || return 0
    survey
    if [ -z "$newer" ] && [ "$present" = "$at_login" ]; then
        [ /proc/self/fd/4 -nt /etc/passwd ] && [ /proc/self/fd/4 -nt /etc/group ] && return
        [ "$(account)" != "$own_account" ] || { mark_time && return; }
    fi
    say outdated "$1"
    return 1
}
