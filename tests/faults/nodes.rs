//! Nodes and links that fail.

use std::time::Duration;

use drover_testkit::request::{deploy, shell, tolerating};
use drover_testkit::{Host, Marks, Quirk, Site};
use serde_json::{Map, json};

use crate::{DROVER, assert_both_ran_once, two_steps};

#[test]
fn a_link_cut_for_a_minute_neither_fails_nor_repeats_the_task() {
    let (mut site, host) = (Site::new(DROVER), Host::start());
    site.list_host("1", &host);
    let _daemon = site.serve(&[]);
    let request = two_steps(&host);
    site.controller.send(&request);
    host.await_mark("first");

    host.cut_link();
    host.finish("first");
    // The length of the fault, not a wait for anything.
    std::thread::sleep(Duration::from_secs(60));
    assert_eq!(site.controller.transcript(&request).task("1", "first"), Some("running"));
    host.restore_link();

    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
    assert_both_ran_once(&host);
    assert!(host.logins() > 1, "the connection never broke");
}

#[test]
fn a_node_that_lost_power_gives_a_lost_attempt_which_only_a_retry_repeats() {
    let (mut site, hosts) = (Site::new(DROVER), Host::fleet(2));
    let (once, twice) = (&hosts[0], &hosts[1]);
    site.list_host("once", once);
    site.list_host("twice", twice);
    let _daemon = site.serve(&[]);
    let mut retried = shell("a", twice.held("a"));
    retried["parameters"]["retries"] = 1.into();
    let graph = json!({"once": [shell("a", once.held("a"))], "twice": [retried]});
    let request = tolerating(deploy(graph), "all", &["once", "twice"], 1);
    site.controller.send(&request);

    for host in &hosts {
        host.await_mark("a");
        host.power_cut();
        host.power_on();
        host.release("a");
    }

    let transcript = site.controller.await_end(&request);
    assert_eq!(transcript.outcome(), "ready: once=error twice=ready");
    assert!(transcript.cause("once").contains("lost"), "{}", transcript.cause("once"));
    assert_eq!((once.runs("a"), twice.runs("a")), ((1, 0), (2, 1)));
    assert_eq!(site.database.query("SELECT verdict FROM attempts ORDER BY 1"), ["lost", "lost", "passed"]);
}

#[test]
fn a_node_that_cannot_work_fails_with_its_cause_and_a_banner_does_no_harm() {
    let mut site = Site::new(DROVER);
    let cases = [
        ("banner", Quirk::Banner, ""),
        ("full", Quirk::FullDisk, "space"),
        ("impostor", Quirk::WrongHostKey, "host key"),
        ("locked", Quirk::RefusedLogin, "denied"),
    ];
    let hosts = cases.map(|(uid, quirk, _)| (uid, Host::with(&[quirk])));
    hosts.iter().for_each(|(uid, host)| site.list_host(uid, host));
    let _daemon = site.serve(&[]);
    // /run has room even when the disk has none.
    let graph: Map<_, _> =
        cases.iter().map(|case| (case.0.to_owned(), json!([shell("a", "touch /run/ran")]))).collect();

    let transcript =
        site.controller.deploy(&tolerating(deploy(graph.into()), "all", &cases.map(|case| case.0), 3));
    assert_eq!(transcript.outcome(), "ready: banner=ready full=error impostor=error locked=error");
    for ((uid, _, cause), (_, host)) in cases.iter().zip(&hosts) {
        assert!(transcript.cause(uid).to_lowercase().contains(cause), "{uid}: {}", transcript.cause(uid));
        assert_eq!(host.read("/run/ran").is_some(), cause.is_empty(), "{uid}");
    }
}

#[test]
fn a_silent_node_is_not_awaited_for_ever() {
    let (mut site, hosts) = (Site::new(DROVER), Host::fleet(2));
    let (early, late) = (&hosts[0], &hosts[1]);
    site.list_host("early", early);
    site.list_host("late", late);
    let _daemon = site.serve(&[]);
    let mut task = shell("a", late.held("a"));
    task["parameters"]["timeout"] = 10.into();
    task["fail_on_error"] = false.into();
    let (at_probe, in_task) =
        (deploy(json!({"early": [shell("a", early.mark("a"))]})), deploy(json!({"late": [task]})));

    early.cut_link();
    site.controller.send(&at_probe);
    site.controller.send(&in_task);
    late.await_mark("a");
    late.cut_link();

    assert_eq!(site.controller.await_end(&at_probe).outcome(), "error: early=error");
    assert_eq!(site.controller.await_end(&in_task).outcome(), "error: late=error");
    assert_eq!((early.count("a"), late.count("a")), (0, 1));
}
