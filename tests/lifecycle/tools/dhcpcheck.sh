#!/bin/sh
# Fuel 10's, or with /etc/fuel-9 the one before it, whose `discover` takes no VLANs.
if [ -e /etc/fuel-9 ]; then own=vlans; else own=discover; fi
if [ "$1" = --help ]; then
    printf 'Commands:\n  request  Asks a server\n  %s  Checks a list of vlans on each interface\n' $own
    exit
elif [ "$1" != $own ]; then
    echo "dhcpcheck: '$1' is not a command that takes these arguments" >&2
    exit 2
fi
echo "$@" > /var/log/dhcpcheck
cat /etc/dhcp-offers
