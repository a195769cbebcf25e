//! `verify_networks` and its subtasks.

use drover_testkit::request::envelope;
use drover_testkit::{Host, Site, Transcript};
use serde_json::{Value, json};

use crate::cluster::{Cluster, install};
use crate::{assert_fails, last, state};

const URL: &str = "http://127.0.0.1/mirror";

pub(crate) fn verification(uids: &[usize]) -> Value {
    let part = |method: &str, args| envelope(method, &format!("{method}_resp"), args);
    let node = |uid| json!({"uid": uid, "networks": [{"iface": "eth0", "vlans": [0, 101, 102]}]});
    let nodes = Value::from_iter(uids.iter().map(node));
    let public = json!({"uid": 1, "iface": "eth1", "vlan": 7, "addr": "127.0.7.2/24", "gateway": "127.0.7.1", "urls": [URL]});
    let mut request = part("verify_networks", json!({"nodes": nodes}));
    request["subtasks"] = json!([
        part("check_dhcp", json!({"nodes": nodes})),
        part("check_repositories", json!({"nodes": [{"uid": "master"}, {"uid": 2}], "urls": [URL]})),
        part("check_repositories_with_setup", json!({"nodes": [public]})),
    ]);
    request
}

/// The reports on the three subtasks, and on the check itself.
pub(crate) fn verify(site: &mut Site, request: &Value) -> [Transcript; 4] {
    site.controller.send(request);
    let subtasks = &request["subtasks"];
    [&subtasks[0], &subtasks[1], &subtasks[2], request].map(|part| site.controller.await_end(part))
}

fn equipped(master: &Host) -> Cluster {
    let cluster = Cluster::new(master, 2);
    for host in [master, cluster.node(1), cluster.node(2)] {
        install(host, "dhcpcheck", include_str!("tools/dhcpcheck.sh"));
        install(host, "urlaccesscheck", include_str!("tools/urlaccesscheck.sh"));
        install(host, "net_probe.py", include_str!("tools/net_probe.py"));
        host.write("/etc/dhcp-offers", "[]");
        host.write("/etc/frames", "{}");
    }
    cluster
}

#[test]
fn each_part_of_a_verification_reports_what_the_nodes_found() {
    let master = Host::start();
    let mut cluster = equipped(&master);
    let offers = json!([{"iface": "eth0", "mac": "02:00:00:00:00:99", "server_id": "127.0.0.9"}]);
    cluster.node(1).write("/etc/dhcp-offers", offers.to_string());
    // Its own frame, and that of a node outside the request, prove nothing.
    let frames = json!({"eth0": {"0": {"2": ["eth0"]}, "101": {"1": ["eth0"]}, "102": {"9": ["eth0"]}}});
    cluster.node(1).write("/etc/frames", frames.to_string());
    cluster.node(2).write("/etc/frames", frames.to_string());
    cluster.node(2).write("/etc/fuel-9", "");
    cluster.node(2).write("/etc/failed-urls", json!({"failed_urls": [URL]}).to_string());
    let _daemon = cluster.serve();

    let [dhcp, repositories, with_setup, networks] = verify(&mut cluster.site, &verification(&[1, 2]));
    let found =
        json!([{"uid": "1", "status": "ready", "data": offers}, {"uid": "2", "status": "ready", "data": []}]);
    assert_eq!((dhcp.status(), &last(&dhcp)["nodes"]), (Some("ready"), &found));
    for (node, command) in [(1, "discover"), (2, "vlans")] {
        let called = cluster.node(node).read("/var/log/dhcpcheck").unwrap();
        assert!(called.starts_with(&format!(r#"{command} {{"eth0":[0,101,102]}}"#)), "{called}");
    }

    let fetched = json!([
        {"uid": "master", "status": 0, "out": {}, "err": ""},
        {"uid": "2", "status": 3, "out": {"failed_urls": [URL]}, "err": "no route"},
    ]);
    assert_eq!((repositories.reports.len(), &last(&repositories)["nodes"]), (1, &fetched));
    assert_eq!((with_setup.reports.len(), with_setup.status()), (1, Some("ready")));
    assert_eq!(
        cluster.node(1).read("/var/log/urlaccesscheck").unwrap(),
        format!("with setup -i eth1 -a 127.0.7.2/24 -g 127.0.7.1 --vlan=7 --timeout=5 -- {URL}\n")
    );

    let heard = |uid, vlan| json!({"uid": uid, "networks": [{"iface": "eth0", "vlans": [vlan]}]});
    assert_eq!(last(&networks)["nodes"], json!([heard("1", 0), heard("2", 101)]), "{}", networks.error());
    assert_eq!(Vec::from_iter(networks.reports.iter().map(|report| &report["progress"])), [0, 30, 60, 100]);
    let sent: Value = serde_json::from_str(&cluster.node(2).read("/var/log/frames-sent").unwrap()).unwrap();
    assert_eq!(sent, json!({"action": "generate", "uid": "2", "interfaces": {"eth0": "0,101,102"}}));
    assert_eq!(cluster.node(1).run("ls /run/net_probe"), "");
}

#[test]
fn a_node_that_is_offline_fails_each_part_that_names_it_and_leaves_no_listener_behind() {
    let master = Host::start();
    let mut cluster = equipped(&master);
    cluster.node(2).stop_sshd();
    let _daemon = cluster.serve();

    let request = verification(&[1, 2]);
    let [dhcp, repositories, with_setup, networks] = verify(&mut cluster.site, &request);
    assert_eq!(state(&cluster.site, &request), "error");
    for failed in [&dhcp, &repositories, &networks] {
        assert_fails(failed, "node 2");
    }
    assert_eq!(last(&dhcp)["nodes"][1]["status"], "error");
    assert_eq!(last(&repositories)["nodes"][1]["status"], 1);
    assert_eq!((with_setup.status(), last(&networks).get("nodes")), (Some("ready"), None));
    assert_eq!(cluster.node(1).run("ls /run/net_probe"), "");

    let [.., alone] = verify(&mut cluster.site, &verification(&[1]));
    assert_eq!(last(&alone)["nodes"][0]["networks"], json!([{"iface": "eth0", "vlans": [0, 101, 102]}]));
}
