#!/bin/sh
# Reboots into the provisioned system if there is one, and else into the bootstrap. Each has a host key of its own.
set -eu
cat /etc/nailgun_systemtype >> /var/log/systems-left
if [ -e /var/tmp/provision ]; then echo target; else echo bootstrap; fi > /etc/nailgun_systemtype
ssh-keygen -q -t ed25519 -N '' -f /run/host_key
cp /run/host_key /etc/ssh/host_key
reboot
