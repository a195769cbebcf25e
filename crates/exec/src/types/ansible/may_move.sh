# shellcheck shell=sh disable=SC2010

# may_move FOLDER: a moved file would lack the label, the group or the ACL that a new one inherits there.
may_move() { [ ! -e /sys/fs/selinux/enforce ] && [ ! -g "$1" ] && ! ls -ld "$1/" | grep -q '^..........+'; }
