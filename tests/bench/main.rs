//! `make bench`. docs/design/performance.md describes each row.
//!
//! Arguments pick rows by name. `BENCH_SHRINK=10` divides every fleet by ten, to try the rows out.

mod actions;
#[allow(dead_code, reason = "the tests use the rest")]
#[cfg(test)]
#[path = "../operators/browser.rs"]
mod browser;
mod dashboard;
mod delay;
mod fleet;
#[allow(dead_code, reason = "the tests use the rest")]
#[cfg(test)]
#[path = "../operators/http.rs"]
mod http;
mod inputs;
mod jobs;
mod playbooks;
mod quiet;
mod scale;
mod ssh;
mod usage;
mod workers;

use std::env;
use std::process::ExitCode;
use std::sync::LazyLock;

use drover_testkit::{Postgres, RabbitMq, Site};

const DROVER: &str = env!("CARGO_BIN_EXE_drover");

const ROWS: [(&str, &str, fn()); 32] = [
    ("openstack", "a request shaped like Nailgun's for 200 nodes", scale::openstack),
    ("openstack-1000", "the same for 1,000 nodes", scale::openstack_1000),
    ("grid", "100 nodes x 100 tasks", scale::grid),
    ("fleet", "1,000 and 10,000 nodes x 100 tasks", scale::fleet),
    ("stop", "from a stop to the last start, with 10,000 nodes", scale::stop),
    ("crowd", "200 small deployments beside one of 10,000 nodes", scale::crowd),
    ("takeover", "taking over 10,000 nodes half-way", scale::takeover),
    ("whereabouts", "drover fleet, after 1,000 deployments to 10,000 hosts", scale::whereabouts),
    ("playbook", "100 tasks that read hostvars and groups, on 1,000 and 10,000 hosts", playbooks::hostvars),
    ("includes", "10 includes that each host chooses, on as many", playbooks::includes),
    ("helper", "2 tasks with a filter in Python, on as many", playbooks::helper),
    ("roles", "checking and starting a repository of 100 roles", playbooks::roles),
    ("launch", "from the launch of an unchanged project of 5,000 files to its first task", jobs::launch),
    ("schedules", "an idle daemon with 1,000 schedules", jobs::schedules),
    ("dashboard", "the dashboard with 10,000 nodes", dashboard::watch_a_fleet),
    ("latency", "from a task's end to its successor's start", quiet::latency),
    ("idle", "waiting on 500 long SSH tasks", quiet::idle),
    ("ssh", "50 hosts x 20 commands, beside bare shells and pyinfra", ssh::silent),
    ("chatty", "the same with commands that print", ssh::chatty),
    ("files", "large files, beside ssh cat", ssh::files),
    ("ansible", "50 hosts x 20 modules, beside Mitogen and Ansible, which take minutes", ssh::modules),
    ("role", "20 hosts with facts and a role, twice, beside Mitogen", ssh::role),
    ("distant-role", "the same with a round trip of 30 ms", ssh::distant_role),
    (
        "actions",
        "each of the most used modules and actions, on 1 and 50 hosts, beside Mitogen",
        actions::each,
    ),
    ("folder", "a copy of 1,000 small files, twice, beside Mitogen", ssh::folder),
    ("zone-graph", "100,000 nodes x 10 tasks, through four workers and without", workers::graph),
    ("zone-playbook", "the same as a playbook", workers::playbook),
    ("zone-faults", "a stop and a takeover of that graph", workers::stop_and_takeover),
    ("zone-dashboard", "the dashboard with 100,000 nodes", dashboard::watch_a_huge_fleet),
    ("zone-latency", "from a task's end to its successor's start, through a worker", workers::latency),
    ("zone-role", "the row `role`, through a worker and without", workers::role),
    ("zone-ssh", "2,000 connections over two workers, of which one dies", workers::connections),
];

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let chosen: Vec<_> = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if !chosen.iter().all(|name| ROWS.iter().any(|row| row.0 == name)) {
        ROWS.iter().for_each(|(name, about, _)| println!("{name:<16}{about}"));
        return if chosen == ["list"] { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    if shrunk(1000) != 1000 {
        println!("BENCH_SHRINK is set, so these figures say nothing about the targets.");
    }
    for (name, about, measure) in ROWS {
        if chosen.is_empty() || chosen.iter().any(|choice| choice == name) {
            println!("\n{name}: {about}");
            measure();
        }
    }
    ExitCode::SUCCESS
}

fn shrunk(nodes: usize) -> usize {
    let divisor = env::var("BENCH_SHRINK").map_or(1, |text| text.parse().expect("BENCH_SHRINK is a number"));
    nodes.div_ceil(divisor)
}

/// A new site on servers that flush to the disk.
fn site() -> Site {
    static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::durable);
    let site = Site::on(DROVER, &POSTGRES, RabbitMq::shared());
    // Or this row would pay for writing out the one before it.
    site.database.query("CHECKPOINT");
    site
}

/// Prints a figure, and whether it is within `target` where there is one.
fn figure(what: &str, value: f64, unit: &str, target: Option<f64>) {
    show(what, value, unit, target.map(|most| (value <= most, format!("at most {most}"))));
}

/// The same, for a figure that should be large.
fn floor(what: &str, value: f64, unit: &str, least: f64) {
    show(what, value, unit, Some((value >= least, format!("at least {least}"))));
}

fn show(what: &str, value: f64, unit: &str, target: Option<(bool, String)>) {
    let verdict =
        target.map(|(is_met, target)| format!("{} {target}", if is_met { "met:" } else { "MISSED:" }));
    let decimals = if value.fract() == 0.0 { 0 } else { 2 };
    let line = format!("  {what:<44}{value:>10.decimals$} {unit:<6}{}", verdict.unwrap_or_default());
    println!("{}", line.trim_end());
}

/// The value that `percent` of the samples do not exceed.
fn percentile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}
