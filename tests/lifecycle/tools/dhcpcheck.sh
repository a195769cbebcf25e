#!/bin/sh
echo "$@" > /var/log/dhcpcheck
cat /etc/dhcp-offers
