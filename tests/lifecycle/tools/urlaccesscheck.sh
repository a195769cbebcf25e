#!/bin/sh
case $* in
    'check '*'-- '?* | 'with setup -i '?*' -a '?*' -g '?*' -- '?*) ;;
    *) echo "usage: urlaccesscheck check | with setup -i I -a A -g G" >&2 && exit 2 ;;
esac
echo "$@" >> /var/log/urlaccesscheck
[ -e /etc/failed-urls ] || exit 0
cat /etc/failed-urls
echo 'no route' >&2
exit 3
