#!/bin/sh
# The nodes 1 and 2 are monitors, and node 3 has OSD 7. /etc/ceph/osds names those that hold the one placement group.
shift 2
case $* in
    'osd tree') echo '{"nodes": [{"name": "node-3", "children": [7]}, {"name": "node-4", "children": [8]}, {"name": "osd.7"}]}' ;;
    'pg dump pgs_brief') echo "[{\"up\": [8], \"acting\": [$(cat /etc/ceph/osds)]}]" ;;
    'mon dump') echo '{"mons": [{"name": "node-1", "addr": "127.0.0.11:6789/0"}, {"name": "node-2", "addr": "127.0.0.12:6789/0"}]}' ;;
    'mon remove node-1') echo >> /var/tmp/monitor-removed ;;
    *) exit 22 ;;
esac
