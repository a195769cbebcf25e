//! Large deployments of simulated tasks: what is left is drover's own work, with its broker and its database.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use drover_testkit::request::{chain, deploy, shell, uuid_of};
use drover_testkit::{Daemon, Queue, Site, wait_within};
use serde_json::{Value, json};

use crate::inputs::{self, Request};
use crate::{figure, floor, percentile, shrunk, site};

const SIMULATE: [&str; 3] = ["--simulate", "--max-busy", "0"];
pub(crate) const LIMIT: Duration = Duration::from_secs(900);

struct Run {
    seconds: f64,
    peak_mib: f64,
    reports: f64,
}

/// The median of `times` runs, each with a new daemon and database.
fn measure(request: &Request, times: usize) -> Run {
    let Request { nodes, tasks, edges, bytes, .. } = request;
    println!("  {nodes} nodes, {tasks} tasks, {edges} edges, {:.1} MB", *bytes as f64 / 1e6);
    let once = |_| {
        let site = site();
        let daemon = site.serve(&SIMULATE);
        let began = Instant::now();
        site.controller.send_bytes(Queue::Requests, &request.deflated, true);
        let (ended, last) = next_final(&site);
        assert_eq!(last["args"]["status"], "ready", "{last}");
        assert_eq!(number(&site, "SELECT count(*) FROM nodes WHERE state = 'ready'"), *nodes as f64);
        let reports = last["args"]["seq"].as_f64().expect("a report has a seq");
        Run { seconds: (ended - began).as_secs_f64(), peak_mib: daemon.peak_mib() as f64, reports }
    };
    let mut runs: Vec<_> = (0..times).map(once).collect();
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    runs.swap_remove(times / 2)
}

/// Skips to the next final report. Those are small, so the large ones need not be parsed.
pub(crate) fn next_final(site: &Site) -> (Instant, Value) {
    loop {
        let arrival = site.controller.next_unread();
        if arrival.body.len() < 1000 {
            let report: Value = serde_json::from_slice(&arrival.body).expect("a report is JSON");
            if matches!(report["args"]["status"].as_str(), Some("ready" | "error")) {
                return (arrival.at, report);
            }
        }
    }
}

pub(crate) fn number(site: &Site, sql: &str) -> f64 {
    site.database.query(sql).concat().parse().unwrap_or_else(|_| panic!("no number came of: {sql}"))
}

pub(crate) fn openstack() {
    let run = measure(&inputs::openstack(shrunk(200).max(5)), 3);
    figure("from request to final report", run.seconds, "s", Some(0.61));
    figure("peak memory", run.peak_mib, "MiB", Some(100.0));
    figure("reports", run.reports, "", Some(1000.0));
}

pub(crate) fn openstack_1000() {
    let run = measure(&inputs::openstack(shrunk(1000).max(5)), 1);
    figure("from request to final report", run.seconds, "s", None);
    figure("peak memory", run.peak_mib, "MiB", None);
}

pub(crate) fn grid() {
    figure("from request to final report", measure(&inputs::grid(shrunk(100)), 3).seconds, "s", Some(1.1));
}

pub(crate) fn fleet() {
    let small = measure(&inputs::grid(shrunk(1000)), 3);
    figure("from request to final report", small.seconds, "s", None);
    let large = measure(&inputs::grid(shrunk(10_000)), 1);
    figure("from request to final report", large.seconds, "s", None);
    floor("tasks a second", (shrunk(10_000) as f64 * 100.0 / large.seconds).round(), "", 50_000.0);
    figure("peak memory", large.peak_mib, "MiB", Some(512.0));
    figure("time of the larger over the smaller", large.seconds / small.seconds, "times", Some(12.0));
}

/// Starts the largest deployment, and returns once it has made `percent` of its progress.
fn under_load(percent: u32) -> (Site, Daemon, Request) {
    let (site, request) = (site(), inputs::grid(shrunk(10_000)));
    let daemon = site.serve(&SIMULATE);
    begin(&site, &request, percent);
    (site, daemon, request)
}

pub(crate) fn begin(site: &Site, request: &Request, percent: u32) {
    site.controller.send_bytes(Queue::Requests, &request.deflated, true);
    wait_within(LIMIT, "the deployment to get going", || {
        // Each look costs a process and a connection, so it must be rare enough not to disturb.
        std::thread::sleep(Duration::from_millis(100));
        site.stored(&request.envelope, "progress")
            .is_some_and(|progress| progress.parse().is_ok_and(|made: u32| made >= percent))
    });
}

/// A query for the time, in seconds since the epoch, at which the first row of the journal in `choice` was committed.
fn commit_time(choice: &str) -> String {
    format!("SELECT extract(epoch FROM pg_xact_commit_timestamp(xmin)) FROM journal {choice} LIMIT 1")
}

pub(crate) fn stop() {
    let (site, _daemon, request) = under_load(15);
    time_a_stop(&site, &request, 250.0);
}

pub(crate) fn time_a_stop(site: &Site, request: &Request, target_ms: f64) {
    let sent = jiff::Timestamp::now().as_microsecond() as f64 / 1e6;
    site.controller.stop(&request.envelope);
    assert_eq!(next_final(site).1["args"]["status"], "error", "the deployment ended before the stop");

    let last_start = "WHERE decided_at <= (SELECT max(started_at) FROM attempts WHERE number IS NOT NULL)";
    let committed = number(site, &commit_time(&format!("{last_start} ORDER BY position DESC")));
    figure(
        "from sending the stop to the last start",
        (committed - sent).max(0.0) * 1e3,
        "ms",
        Some(target_ms),
    );
}

pub(crate) fn crowd() {
    let (site, _daemon, huge) = under_load(1);
    let tasks = |uid| chain(uid, (0..5).map(|step| shell(&step.to_string(), "true")));
    let mut sent = HashMap::new();
    for _ in 0..200 {
        let request = deploy(json!({"a": tasks("a"), "b": tasks("b"), "c": tasks("c")}));
        sent.insert(uuid_of(&request).to_owned(), Instant::now());
        site.controller.send(&request);
    }

    let (mut waits, mut behind, mut ended) = (Vec::new(), 0, HashSet::new());
    while ended.len() <= sent.len() {
        let (at, report) = next_final(&site);
        assert_eq!(report["args"]["status"], "ready", "{report}");
        if let Some(&since) = sent.get(uuid_of(&report)) {
            waits.push((at - since).as_secs_f64());
            behind += u32::from(ended.contains(uuid_of(&huge.envelope)));
        }
        ended.insert(uuid_of(&report).to_owned());
    }
    figure("a small one, median", percentile(waits.clone(), 50), "s", None);
    figure("a small one, slowest", percentile(waits, 100), "s", None);
    figure("small ones that ended after the large one", behind.into(), "", Some(0.0));
}

pub(crate) fn takeover() {
    let (site, mut owner, _) = under_load(50);
    time_a_takeover(&site, &mut owner, &SIMULATE, 10.0);
}

pub(crate) fn time_a_takeover(site: &Site, owner: &mut Daemon, flags: &[&str], target: f64) {
    owner.crash();
    let lease_end =
        number(site, "SELECT lease_until / 1e6 FROM owners JOIN deployments ON owner = owners.id");
    let _heir = site.serve(flags);
    let position = number(site, "SELECT max(position) FROM journal");
    assert_eq!(site.database.query("SELECT state, epoch FROM deployments"), ["running|1"]);

    assert_eq!(next_final(site).1["args"]["status"], "ready");
    let resumed = number(site, &commit_time(&format!("WHERE position > {position} ORDER BY position")));
    figure("from the lease's end to the next commit", resumed - lease_end, "s", Some(target));
}

pub(crate) fn whereabouts() {
    let (site, hosts) = (site(), shrunk(10_000));
    site.list([format!("host[1:{hosts}] ansible_connection=local")]);
    let daemon = site.serve(&[]);
    // The fleet's record has only the hosts on which something really ran.
    let node = |number: usize| (format!("host{}", number % hosts + 1), json!([shell("mark", "true")]));
    for first in (0..shrunk(1000)).map(|deployment| deployment * 10) {
        site.controller.send(&deploy((first..first + 20).map(node).collect()));
    }
    (0..shrunk(1000)).for_each(|_| assert_eq!(next_final(&site).1["args"]["status"], "ready"));
    let began = Instant::now();
    let table = site.ask(&daemon, &["fleet"]);
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!(table.matches(" ready ").count(), hosts);
    figure("drover fleet", seconds, "s", Some(1.0));
}
