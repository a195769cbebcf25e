//! `dump_environment`.

use drover_testkit::Host;
use drover_testkit::request::envelope;
use serde_json::json;

use crate::cluster::{Cluster, install};
use crate::{assert_fails, last};

const TOKEN: &str = "the-keystone-token";

#[test]
fn a_dump_is_packed_on_master_and_only_timmy_sees_its_token() {
    let master = Host::start();
    let mut cluster = Cluster::new(&master, 0);
    install(&master, "timmy", include_str!("tools/timmy.sh"));
    let daemon = cluster.serve();
    let settings = json!({
        "target": "/var/dump/a snapshot", "timestamp": true, "lastdump": "/var/dump/last", "timeout": 600,
        "auth-token": TOKEN,
    });
    let request = || envelope("dump_environment", "dump_environment_resp", json!({"settings": settings}));

    master.write("/etc/timmy-status", "0");
    let passed = cluster.site.controller.deploy(&request());
    let archive = last(&passed)["msg"].as_str().unwrap_or_else(|| panic!("{}", passed.error()));
    assert!(archive.starts_with("/var/dump/a snapshot-2"), "{archive}");
    assert_eq!(master.read("/var/dump/last").unwrap().trim_end(), archive);
    assert_eq!(master.run("find /var/dump -mindepth 1 -type d"), "");
    let member = |name| master.run(&format!("tar -xOf '{archive}' --wildcards '*/{name}'"));
    assert!(member("settings").contains(TOKEN));
    assert!(member("processes").contains("timmy") && !member("processes").contains(TOKEN));

    master.write("/etc/timmy-status", "28");
    let failed = cluster.site.controller.deploy(&request());
    assert_fails(&failed, "too little disk space");
    assert_eq!(last(&failed).get("msg"), None);

    let id = cluster.site.database.query("SELECT id FROM deployments WHERE state = 'error'").remove(0);
    let output = cluster.site.ask(&daemon, &["logs", &id, "master"]);
    assert!(output.contains("fuel_api_token"), "{output}");
    assert!(!format!("{output}{}{passed:?}{failed:?}", daemon.log()).contains(TOKEN));
}
