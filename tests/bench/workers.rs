//! The same work through workers, and without.

use std::time::Instant;

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Daemon, Marks, Queue, Site, wait_within};
use serde_json::{Map, json};

use crate::fleet::Fleet;
use crate::scale::{self, LIMIT, next_final, number};
use crate::usage::measure;
use crate::{figure, floor, inputs, percentile, quiet, shrunk, site, ssh};

const TASKS: usize = 10;
const SIMULATE: [&str; 5] = ["--simulate", "--max-busy", "0", "--config", "drover.toml"];

struct Zone {
    daemon: Daemon,
    workers: Vec<Daemon>,
    site: Site,
}

/// The hosts of `inventory` are in a zone if there are any workers.
fn zone(inventory: String, workers: usize, flags: &[&str], settings: &str) -> Zone {
    let site = site();
    let zone = if workers == 0 { String::new() } else { site.zone("eu") };
    site.home.write("drover.toml", zone + settings);
    site.list([inventory].into_iter().chain((workers > 0).then(|| "[all:vars]\ndrover_zone=eu".to_owned())));
    let own_flags =
        if flags.contains(&"--simulate") { &["--simulate"][..] } else { &["--config", "drover.toml"] };
    let daemon = site.serve(flags);
    let started =
        Vec::from_iter((0..workers).map(|number| site.worker("eu", &number.to_string(), own_flags)));
    site.await_workers(&daemon, workers);
    Zone { daemon, workers: started, site }
}

fn simulated(hosts: usize, workers: usize) -> Zone {
    zone(String::from_iter((0..hosts).map(|uid| format!("{uid}\n"))), workers, &SIMULATE, "")
}

/// `deploy` gives the seconds that it has taken.
fn compare(deploy: impl Fn(&Zone, usize) -> f64) {
    let [small, alone, shared] = [(10_000, 4), (100_000, 0), (100_000, 4)].map(|(hosts, workers)| {
        let (zone, hosts) = (simulated(shrunk(hosts), workers), shrunk(hosts));
        let seconds = deploy(&zone, hosts);
        assert_eq!(number(&zone.site, "SELECT count(*) FROM nodes WHERE state = 'ready'"), hosts as f64);
        figure(&format!("{hosts} hosts, {workers} workers"), seconds, "s", None);
        figure("  the daemon's memory", zone.daemon.peak_mib() as f64, "MiB", Some(2048.0));
        seconds
    });
    floor("of the speed without workers", alone / shared, "", 0.5);
    figure("time of the larger over the smaller", shared / small, "times", Some(12.0));
}

pub(crate) fn graph() {
    compare(|Zone { site, .. }, hosts| {
        let (request, began) = (inputs::chains(hosts, TASKS), Instant::now());
        site.controller.send_bytes(Queue::Requests, &request.deflated, true);
        (next_final(site).0 - began).as_secs_f64()
    });
}

pub(crate) fn playbook() {
    compare(|Zone { site, daemon, .. }, _| {
        let tasks = vec![json!({"command": "echo {{ inventory_hostname }}"}); TASKS];
        site.home.write(
            "project/site.yml",
            json!([{"hosts": "all", "gather_facts": false, "tasks": tasks}]).to_string(),
        );
        let began = Instant::now();
        site.ask(daemon, &["submit", "project/site.yml"]);
        wait_within(LIMIT, "its end", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            site.database.query("SELECT 1 FROM deployments WHERE ended_at IS NOT NULL").len() == 1
        });
        began.elapsed().as_secs_f64()
    });
}

pub(crate) fn stop_and_takeover() {
    let (hosts, request) = (shrunk(100_000), inputs::chains(shrunk(100_000), TASKS));
    let stopped = simulated(hosts, 4);
    scale::begin(&stopped.site, &request, 15);
    scale::time_a_stop(&stopped.site, &request, 1000.0);
    drop(stopped);
    let mut orphaned = simulated(hosts, 4);
    scale::begin(&orphaned.site, &request, 50);
    scale::time_a_takeover(&orphaned.site, &mut orphaned.daemon, &SIMULATE, 5.0);
}

pub(crate) fn latency() {
    let [alone, shared] = [0, 1].map(|workers| {
        let mut zone =
            zone("1 ansible_connection=local".to_owned(), workers, &["--config", "drover.toml"], "");
        percentile(quiet::gaps_in_a_chain(&mut zone.site), 50)
    });
    figure("median without a worker", alone, "ms", None);
    figure("what a worker adds", shared - alone, "ms", Some(5.0));
}

pub(crate) fn role() {
    let (fleet, site) = (ssh::fleet_with_a_role(), site());
    site.zone("eu");
    let _worker = site.worker("eu", "one", &[]);
    let time = |is_zoned: bool| {
        let mut run = fleet.drover();
        if is_zoned {
            run.args(["-e", "drover_zone=eu"]).env("DROVER_AMQP_URL", &site.amqp_url);
            run.env("DROVER_ZONES__EU__KEY_FILE", site.home.join("eu.key"));
        }
        fleet.host.run("rm -rf /srv/host*");
        measure(&mut run).seconds
    };
    // The first run builds the modules, and sends them.
    let [_, alone, shared] = [false, false, true].map(time);
    figure("without a worker", alone, "s", None);
    figure("through one, over that", shared / alone, "times", Some(1.2));
}

pub(crate) fn connections() {
    const LEASE: f64 = 10.0;
    let fleet = Fleet::start(shrunk(2000));
    let flags = ["--config", "drover.toml", "--max-busy", "0"];
    let mut zone = zone(fleet.inventory(), 2, &flags, "nodes.max_connections = 2048");
    let tasks = |name: String| {
        let first = shell("first", fleet.host.mark("began") + "; flock -s /var/tmp/lock true");
        let tasks = chain(&name, [first, shell("second", fleet.host.mark("went-on"))]);
        (name, tasks.into())
    };
    fleet.host.run("setsid flock /var/tmp/lock sleep infinity > /dev/null 2>&1 &");
    let request = deploy(Map::from_iter(fleet.names().map(tasks)).into());
    zone.site.controller.send(&request);
    wait_within(LIMIT, "all tasks to start", || fleet.host.count("began") >= fleet.size);

    let connections = |zone: &Zone| {
        let workers = zone.site.read(&zone.daemon, &["workers"]);
        workers
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["name"] == "1")
            .and_then(|it| it["connections"].as_u64())
    };
    wait_within(LIMIT, "the counts", || {
        let workers = zone.site.read(&zone.daemon, &["workers"]);
        workers.as_array().into_iter().flatten().filter_map(|it| it["connections"].as_u64()).sum::<u64>()
            >= fleet.size as u64
    });
    let (before, died) = (connections(&zone), Instant::now());
    zone.workers[0].crash();
    wait_within(LIMIT, "the other to log in", || connections(&zone) > before);
    figure("from a death to the other's first login", died.elapsed().as_secs_f64(), "s", Some(2.0 * LEASE));
    fleet.host.run("pkill -f '^sleep infinity'");
    assert_eq!(next_final(&zone.site).1["args"]["status"], "ready");
    figure("  and to the end", died.elapsed().as_secs_f64(), "s", None);
    assert_eq!(["began", "went-on"].map(|mark| fleet.host.count(mark)), [fleet.size; 2]);
}
