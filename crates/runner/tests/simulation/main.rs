//! The real engine and runner in a simulated world: a database, nodes and a broker that fail, and daemons that
//! crash and freeze. Time is simulated too, so a seed gives the same run every time.
//!
//! `SEEDS=100000` runs more seeds, and `SEED=7` only that one.
#![cfg(test)]

mod broker;
mod conductor;
mod database;
mod fleet;
mod guarded;
mod nodes;
mod playbooks;
mod verdict;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;

use crate::conductor::{Scenario, simulate};
use crate::world::Fault;

fn seeds(default_count: u64) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    number("SEED").map_or(0..number("SEEDS").unwrap_or(default_count), |seed| seed..seed + 1)
}

#[test]
fn the_promises_hold_under_random_faults_and_every_deployment_ends_once_they_heal() {
    let seeds = seeds(600);
    let fired: BTreeSet<_> = seeds.clone().flat_map(|seed| simulate(seed, Scenario::Storm).faults).collect();
    if seeds.count() >= 100 {
        assert_eq!(Vec::from_iter(fired), Fault::ALL, "a kind of fault never fired");
    }
}

#[test]
fn a_crash_on_either_side_of_any_commit_loses_nothing() {
    for seed in seeds(600).step_by(40) {
        let boundaries = 2 * simulate(seed, Scenario::Calm).journal.len();
        for boundary in 0..boundaries {
            let fired = simulate(seed, Scenario::CrashAt(boundary)).faults;
            assert_eq!(Vec::from_iter(fired), [Fault::Crash], "seed {seed}, boundary {boundary}");
        }
    }
}

#[test]
fn a_seed_gives_the_same_run_every_time() {
    for seed in 0..20 {
        assert_eq!(
            simulate(seed, Scenario::Storm).journal,
            simulate(seed, Scenario::Storm).journal,
            "seed {seed}"
        );
    }
}

#[test]
fn no_more_hosts_are_down_than_a_guard_allows_and_every_deployment_ends_or_says_why_it_waits() {
    let seeds = seeds(600);
    let waited =
        seeds.clone().step_by(4).filter(|&seed| guarded::simulate(seed, guarded::Guarding::Sound)).count();
    assert!(waited > 0 || seeds.count() < 100, "no deployment ever had to wait for room");
}

#[test]
#[should_panic(expected = "more hosts are down than the guard allows")]
fn a_guard_that_overlooks_other_deployments_is_caught() {
    (0..50).for_each(|seed| _ = guarded::simulate(seed, guarded::Guarding::BlindToOthers));
}
