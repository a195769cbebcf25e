//! The real engine and runner in a simulated world: a database, nodes and a broker that fail, and daemons that
//! crash and freeze. Time is simulated too, so a seed gives the same run every time.
//!
//! `SEEDS=100000` runs more seeds, and `SEED=7` only that one. `FIRST_SEED` says where they begin.
#![cfg(test)]

mod broker;
mod conductor;
mod database;
mod day;
mod fleet;
mod guarded;
mod nodes;
mod playbooks;
mod verdict;
mod world;
mod zones;

use std::collections::BTreeSet;
use std::ops::Range;

use crate::conductor::{Scenario, simulate};
use crate::fleet::Flaw;
use crate::world::Fault;
use crate::zones::WorkerFlaw;

fn seeds(default_count: u64) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let first = number("FIRST_SEED").unwrap_or(0);
    number("SEED").map_or(first..first + number("SEEDS").unwrap_or(default_count), |seed| seed..seed + 1)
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
fn the_promises_hold_through_workers_that_fail_behind_a_broker_that_does() {
    let seeds = seeds(200);
    let fired = BTreeSet::from_iter(
        seeds.clone().flat_map(|seed| simulate(seed, Scenario::StormWithWorkers(None)).faults),
    );
    if seeds.count() >= 100 {
        assert_eq!(Vec::from_iter(fired), Fault::WITH_WORKERS, "a kind of fault never fired");
    }
}

#[test]
#[should_panic(expected = "did run")]
fn a_start_that_is_sent_twice_is_caught() {
    (0..2000)
        .for_each(|seed| _ = simulate(seed, Scenario::StormWithWorkers(Some(WorkerFlaw::StartIsSentTwice))));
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
        for scenario in [Scenario::Storm, Scenario::StormWithWorkers(None)] {
            assert_eq!(simulate(seed, scenario).journal, simulate(seed, scenario).journal, "seed {seed}");
        }
    }
    (0..3).for_each(|seed| assert!(day::simulate(seed, None).0 == day::simulate(seed, None).0, "day {seed}"));
}

#[test]
fn no_more_hosts_are_down_than_a_guard_allows_and_every_deployment_ends_or_says_why_it_waits() {
    let seeds = seeds(600);
    let waited = seeds.clone().step_by(4).filter(|&seed| guarded::simulate(seed, None)).count();
    assert!(waited > 0 || seeds.count() < 100, "no deployment ever had to wait for room");
}

#[test]
#[should_panic(expected = "more hosts are down than the guard allows")]
fn a_guard_that_overlooks_other_deployments_is_caught() {
    (0..50).for_each(|seed| _ = guarded::simulate(seed, Some(Flaw::GuardOverlooksOthers)));
}

#[test]
fn on_a_day_of_operation_every_limit_holds_the_record_is_true_and_everything_ends() {
    let (seeds, mut rarities, mut failed) = (seeds(50), BTreeSet::new(), Vec::new());
    for seed in seeds.clone() {
        match std::panic::catch_unwind(|| day::simulate(seed, None)) {
            Ok((_, seen)) => rarities.extend(seen),
            Err(_) => {
                println!("that was the day of SEED={seed}");
                failed.push(seed);
            }
        }
    }
    assert!(failed.is_empty(), "days went wrong; run one again with SEED set to one of {failed:?}");
    if seeds.count() >= 50 {
        assert_eq!(Vec::from_iter(rarities), day::RARITIES, "something never happened");
    }
}

/// Days go by until the audit objects.
fn live_with(flaw: Flaw) {
    for seed in 0..2000 {
        println!("SEED={seed}");
        day::simulate(seed, Some(flaw));
    }
}

#[test]
#[should_panic(expected = "went past a canary")]
fn a_retry_that_forgets_a_canary_is_caught() {
    live_with(Flaw::RetryForgetsCanary);
}

#[test]
#[should_panic(expected = "overwrote a newer release")]
fn a_retry_that_is_judged_only_when_it_is_accepted_is_caught() {
    live_with(Flaw::RetryIsJudgedOnlyOnAcceptance);
}

#[test]
#[should_panic(expected = "are down than")]
fn an_exec_that_repairs_is_caught() {
    live_with(Flaw::ExecRepairs);
}

#[test]
#[should_panic(expected = "touched during a freeze")]
fn a_delegate_that_writes_through_a_freeze_is_caught() {
    live_with(Flaw::DelegatePassesFreeze);
}
