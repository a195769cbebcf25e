#!/bin/sh
# Stands in for reboot and its relatives on a test host. Like the real one, it returns before the host goes down.
[ -e /etc/rc ] && [ -e /run/boot_id ] || exit 1
(trap '' HUP TERM; sleep 0.2; kill -s USR1 1) < /dev/null > /dev/null 2>&1 &
