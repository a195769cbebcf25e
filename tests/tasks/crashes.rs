//! A daemon that is killed in the middle of a task.

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Host, Marks, Site, wait_for};
use serde_json::json;

use crate::{DROVER, task};

#[test]
fn puppet_runs_once_and_its_counters_are_reported() {
    let (mut site, host) = (Site::new(DROVER), Host::start());
    site.list_host("1", &host);
    host.write("/held", host.held("resource"));
    host.write("/site.pp", "exec { '/bin/sh /held': }");
    let mut daemon = site.serve(&["--lease-seconds", "2"]);
    let request = deploy(json!({"1": [task("apply", "puppet", json!({"puppet_manifest": "/site.pp"}))]}));
    site.controller.send(&request);
    host.await_mark("resource");

    daemon.crash();
    // The task still holds the connection's far end, which must not keep the dead daemon's ssh alive.
    wait_for("the session to end", || !host.run("ps -e -o args").contains("root@"));
    daemon.restart();
    host.release("resource");

    let transcript = site.controller.await_end(&request);
    assert_eq!((transcript.outcome().as_str(), host.runs("resource")), ("ready: 1=ready", (1, 1)));
    let summary = &transcript.entries().find(|entry| entry["task_status"] == "ready").unwrap()["summary"];
    assert_eq!(summary["resources"]["changed"], 1, "{summary}");
}

#[test]
fn a_large_copy_is_never_seen_in_part_and_does_not_grow_the_daemon() {
    let (mut site, host) = (Site::new(DROVER), Host::start());
    site.list_host("1", &host);
    host.write("/large", "old");
    let source = site.home.join("large");
    let made = site
        .home
        .command("sh")
        .args(["-c", "head -c 200000000 /dev/urandom | tee large | cksum"])
        .output()
        .unwrap();
    let mut daemon = site.serve(&["--lease-seconds", "2"]);
    let at_rest = daemon.peak_mib();
    let copy = task("copy", "copy_files", json!({"files": [{"src": source, "dst": "/large"}]}));
    let request = deploy(json!({"1": [copy]}));
    let work = "/root/.local/state/drover/records/work";
    site.controller.send(&request);
    wait_for("a first piece", || !host.try_run(&format!("find {work} -type f -size +0")).stdout.is_empty());

    daemon.crash();
    assert_eq!(host.run("wc -c </large"), "3\n", "the copy ended before the crash");
    daemon.restart();

    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
    assert_eq!(host.run("cksum </large").as_bytes(), made.stdout);
    // The allocator keeps freed pieces for a moment, but nothing like the 190 MiB of the file.
    assert!(daemon.peak_mib() < at_rest + 90, "from {at_rest} to {} MiB", daemon.peak_mib());
    wait_for("the pieces to be removed", || host.run(&format!("find {work} ! -type d")).is_empty());
}

#[test]
fn a_node_is_rebooted_once_and_goes_on_with_its_tasks() {
    let (mut site, host) = (Site::new(DROVER), Host::start());
    site.list_host("1", &host);
    let settings =
        format!("lease_seconds = 2\n[nodes]\nreboot_command = \"{}; reboot\"", host.held("reboot"));
    let mut daemon = site.serve_with(&settings);
    let request = deploy(
        json!({"1": chain("1", [task("restart", "reboot", json!({})), shell("after", host.mark("after"))])}),
    );
    site.controller.send(&request);
    host.await_mark("reboot");

    daemon.crash();
    // The reboot may end this very command.
    host.try_run("touch /var/tmp/reboot.released");
    daemon.restart();

    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
    assert_eq!(
        (host.run("wc -l </var/log/boots").trim(), host.count("reboot"), host.count("after")),
        ("2", 1, 1)
    );
}
