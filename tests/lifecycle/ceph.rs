//! A removal with `check_ceph`.

use drover_testkit::{Cobbler, Marks};
use serde_json::json;

use crate::cluster::{Cluster, install, is_intact, removal};
use crate::{assert_fails, lists};

const CONF: &str = "/etc/ceph/ceph.conf";

#[test]
fn nodes_leave_ceph_first_and_only_once_all_answer_and_none_holds_data() {
    let cobbler = Cobbler::start();
    let mut cluster = Cluster::provisioned(&cobbler, 3);
    for node in [1, 2, 3].map(|uid| cluster.node(uid)) {
        install(node, "ceph", include_str!("tools/ceph.sh"));
        node.write(CONF, "[global]\nmon initial members = node-1 node-2\nmon_host = 127.0.0.11 127.0.0.12\n");
    }
    let (_daemon, syncs) = (cluster.serve(), cobbler.syncs());
    let request = |uids: &[usize]| {
        let mut request = removal(&cobbler.engine(), uids);
        request["args"]["check_ceph"] = true.into();
        request["args"]["nodes"][0]["roles"] = json!(["controller"]);
        request["args"]["nodes"][1]["roles"] = json!(["ceph-osd"]);
        request
    };

    cluster.node(3).write("/etc/ceph/osds", "7, 8");
    let transcript = cluster.site.controller.deploy(&request(&[1, 3]));
    assert_fails(&transcript, "the OSDs of node-3 still hold 1 placement groups");
    assert_eq!(lists(&transcript), "removed:; inaccessible:; failed: 1 3");

    cluster.node(3).write("/etc/ceph/osds", "8");
    cluster.node(2).stop_sshd();
    let transcript = cluster.site.controller.deploy(&request(&[1, 3, 2]));
    assert_fails(&transcript, "node 2");
    assert_eq!(lists(&transcript), "removed:; inaccessible:; failed: 1 3 2");
    assert_eq!((cobbler.syncs(), cluster.node(1).count("monitor-removed")), (syncs, 0));
    assert!(is_intact(cluster.node(1)) && is_intact(cluster.node(3)));

    cluster.node(2).reboot();
    let transcript = cluster.site.controller.deploy(&request(&[1, 3]));
    assert_eq!(lists(&transcript), "removed: 1 3; inaccessible:; failed:", "{}", transcript.error());
    assert_eq!(cluster.node(1).count("monitor-removed"), 1);
    assert_eq!(
        cluster.node(2).read(CONF).unwrap(),
        "[global]\nmon_initial_members = node-2\nmon_host = 127.0.0.12\n"
    );
}
