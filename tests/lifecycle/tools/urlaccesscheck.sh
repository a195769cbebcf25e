#!/bin/sh
echo "$@" >> /var/log/urlaccesscheck
[ -e /etc/failed-urls ] || exit 0
cat /etc/failed-urls
echo 'no route' >&2
exit 3
