//! Things that would grow without end.

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Host, Marks, Site, wait_for};
use serde_json::json;

use crate::{DROVER, site, two_steps};

#[test]
fn of_gigabytes_of_output_only_the_head_and_tail_are_kept() {
    // The host's disk is smaller than the output, so the cap must hold there too.
    let (mut site, host) = (Site::new(DROVER), Host::start());
    site.list_host("1", &host);
    let daemon = site.serve(&[]);
    site.controller.deploy(&deploy(json!({"1": [shell("warm-up", "true")]})));
    let before = daemon.peak_mib();

    let flood = "set -e; echo the head; head -c 2G /dev/zero; echo the tail";
    assert_eq!(
        site.controller.deploy(&deploy(json!({"1": [shell("flood", flood)]}))).outcome(),
        "ready: 1=ready"
    );
    let kept = "SELECT output LIKE 'the head%the tail_', length(output) < 300000 FROM outputs";
    assert_eq!(site.database.query(kept), ["t|t"]);
    assert!(daemon.peak_mib() < before + 50, "{before} MiB grew to {}", daemon.peak_mib());
}

#[test]
fn a_task_that_prints_without_end_does_not_hold_up_a_stop() {
    let mut site = site();
    let _daemon = site.serve_with("drain_seconds = 1");
    let request =
        deploy(json!({"1": [shell("flood", format!("yes | head -c 50M; {}; yes", site.home.mark("loud")))]}));
    site.controller.send(&request);
    site.home.await_mark("loud");
    let stop = site.controller.stop(&request);
    assert_eq!(site.controller.await_end(&stop).status(), Some("ready"));
    assert_eq!(site.controller.transcript(&request).outcome(), "error: 1=error");
}

#[test]
fn finished_deployments_expire_and_running_ones_do_not() {
    let mut site = site();
    let _daemon = site.serve_with("retention_seconds = 1");
    let running = two_steps(&site.home);
    site.controller.send(&running);
    site.home.await_mark("first");
    let finished = deploy(json!({"2": [shell("a", "echo something to keep")]}));
    site.controller.deploy(&finished);
    let last_good = deploy(json!({"2": [shell("a", "true")]}));
    site.controller.deploy(&last_good);

    wait_for("the finished one to expire", || site.stored(&finished, "id").is_none());
    site.home.release("first");
    assert_eq!(site.controller.await_end(&running).outcome(), "ready: 1=ready");

    // What is known of the fleet outlives retention, as do each host's last good deployment and the audit trail.
    assert!(site.stored(&last_good, "id").is_some());
    let audited = "SELECT count(*) FROM audit_trail WHERE deployment_id NOT IN (SELECT id FROM deployments)";
    assert_ne!(site.database.query(audited), ["0"]);
    let tables = "SELECT table_name FROM information_schema.columns WHERE column_name = 'deployment_id' AND table_name NOT IN ('hosts', 'room_changes', 'audit_trail')";
    for table in site.database.query(tables) {
        let rows =
            format!("SELECT count(*) FROM {table} WHERE deployment_id NOT IN (SELECT id FROM deployments)");
        wait_for(&format!("{table} to have nothing of it"), || site.database.query(&rows) == ["0"]);
    }
}
