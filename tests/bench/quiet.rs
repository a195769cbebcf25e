//! A daemon with little to do, and real tasks.

use std::fs;
use std::time::Duration;

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Marks, Site, wait_within};
use serde_json::{Map, json};

use crate::fleet::Fleet;
use crate::{figure, percentile, shrunk, site};

pub(crate) fn latency() {
    let mut site = site();
    site.list_local(["1"]);
    let _daemon = site.serve(&[]);
    let gaps = gaps_in_a_chain(&mut site);
    figure("median", percentile(gaps.clone(), 50), "ms", Some(10.0));
    figure("99th percentile", percentile(gaps, 99), "ms", Some(50.0));
}

/// In milliseconds, on the node 1.
pub(crate) fn gaps_in_a_chain(site: &mut Site) -> Vec<f64> {
    // Reading the clock is all that a task does, so two readings are an end and the next start.
    let stamp = format!("echo $EPOCHREALTIME >> {}/clock", site.home.folder());
    let tasks = chain("1", (0..shrunk(1000)).map(|step| shell(&step.to_string(), &stamp)));
    assert_eq!(site.controller.deploy(&deploy(json!({"1": tasks}))).outcome(), "ready: 1=ready");

    let read = |line: &str| line.replace(',', ".").parse().expect("a time");
    let times: Vec<f64> = site.home.read("clock").lines().map(read).collect();
    times.windows(2).map(|pair| (pair[1] - pair[0]) * 1e3).collect()
}

pub(crate) fn idle() {
    const WINDOW: Duration = Duration::from_secs(30);
    let (site, fleet) = (site(), Fleet::start(shrunk(500)));
    site.list([fleet.inventory()]);
    let daemon = site.serve(&["--max-busy", "0"]);
    let tasks = json!([shell("wait", fleet.host.mark("began") + "; exec sleep 600")]);
    site.controller
        .send(&deploy(fleet.names().map(|name| (name, tasks.clone())).collect::<Map<_, _>>().into()));
    wait_within(Duration::from_secs(300), "all tasks to start", || fleet.host.count("began") == fleet.size);
    // The last starts are still being reported.
    std::thread::sleep(Duration::from_secs(2));

    let before = cpu_time(&daemon.id().to_string());
    std::thread::sleep(WINDOW);
    let used = cpu_time(&daemon.id().to_string()).saturating_sub(before);
    figure(
        "share of one core, with the ssh processes",
        used.div_duration_f64(WINDOW) * 100.0,
        "%",
        Some(2.0),
    );
}

/// The time that the threads of a process and of its descendants have run, to the nanosecond.
fn cpu_time(process: &str) -> Duration {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let of_thread = |thread: fs::DirEntry| {
        let read =
            |name| fs::read_to_string(thread.path().join(name)).expect("the kernel's account of a thread");
        let nanoseconds = read("schedstat").split(' ').next().and_then(|field| field.parse().ok());
        let children: Duration = read("children").split_whitespace().map(cpu_time).sum();
        Duration::from_nanos(nanoseconds.expect("a number")) + children
    };
    threads.map(of_thread).sum()
}
