//! What a program costs the machine that it runs on.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// Reading memory costs time too, so it is rare.
const SAMPLING: Duration = Duration::from_millis(500);
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) seconds: f64,
    /// Of the program and the children that it has awaited.
    pub(crate) cpu_seconds: f64,
    /// The largest sum of the proportional set sizes of the program and its descendants.
    pub(crate) peak_mib: f64,
    /// The same without its descendants.
    pub(crate) own_mib: f64,
}

/// Runs a command, which must succeed, and gives its output.
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().expect("the program to start");
    let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{printed}{errors}");
    printed.into_owned()
}

pub(crate) fn measure(command: &mut Command) -> Usage {
    let (cpu_before, began) = (awaited_cpu_seconds(), Instant::now());
    let (ended, end) = mpsc::channel::<()>();
    let thread = fs::canonicalize("/proc/thread-self").expect("/proc");
    let others = fs::read_to_string(thread.join("children")).unwrap_or_default();
    let sampler = std::thread::spawn(move || {
        let mut peaks = [0, 0];
        while end.recv_timeout(SAMPLING) == Err(mpsc::RecvTimeoutError::Timeout) {
            let children = fs::read_to_string(thread.join("children")).unwrap_or_default();
            let is_new = |child: &&str| !others.split(' ').any(|other| other == *child);
            for (peak, size) in peaks.iter_mut().zip([family_kib, proportional_kib]) {
                *peak = children.split_whitespace().filter(is_new).map(size).sum::<u64>().max(*peak);
            }
        }
        peaks.map(|kib| kib as f64 / 1024.0)
    });
    succeed(command);
    let (seconds, cpu_seconds) = (began.elapsed().as_secs_f64(), awaited_cpu_seconds() - cpu_before);
    drop(ended);
    let [peak_mib, own_mib] = sampler.join().expect("a sampler cannot fail");
    Usage { seconds, cpu_seconds, peak_mib, own_mib }
}

fn awaited_cpu_seconds() -> f64 {
    cpu_seconds("self", 13..15)
}

/// With the children that it has awaited.
pub(crate) fn total_cpu_seconds(process: u32) -> f64 {
    cpu_seconds(&process.to_string(), 11..15)
}

/// `fields` count from the one after the process's name.
fn cpu_seconds(process: &str, fields: std::ops::Range<usize>) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).expect("/proc");
    let all = Vec::from_iter(stat.rsplit_once(") ").expect("a name").1.split(' '));
    all[fields].iter().filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / TICKS_PER_SECOND
}

fn proportional_kib(process: &str) -> u64 {
    let sizes = fs::read_to_string(format!("/proc/{process}/smaps_rollup")).unwrap_or_default();
    let own =
        sizes.lines().find_map(|line| line.strip_prefix("Pss:")?.trim_end_matches("kB").trim().parse().ok());
    own.unwrap_or(0)
}

fn family_kib(process: &str) -> u64 {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    proportional_kib(process) + children.split_whitespace().map(family_kib).sum::<u64>()
}
