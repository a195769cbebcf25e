//! Holds drover against the real ansible-core: on projects that a seed generates, and on what its loader makes of any.
//!
//! `SEEDS=5000` tries more projects, and `SEED=7` only that one. `FIRST_SEED` says where they begin.
#![cfg(test)]

mod generator;
mod keywords;
mod loader;
#[path = "../playbooks/recap.rs"]
mod recap;
mod settings;
mod shrink;
mod trial;

use std::ops::Range;
use std::sync::Mutex;

use drover_testkit::Ansible;

use crate::trial::Bench;

fn seeds(default_count: u64) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let first = number("FIRST_SEED").unwrap_or(0);
    number("SEED").map_or(first..first + number("SEEDS").unwrap_or(default_count), |seed| seed..seed + 1)
}

/// Only a seed that is run by itself is shrunk, since that takes many runs.
fn agree_on_generated_projects(ansible: Ansible, seeds: Range<u64>) {
    let (shrinks, seeds, differing) =
        (std::env::var_os("SEED").is_some(), Mutex::new(seeds), Mutex::new(Vec::new()));
    let work = || {
        let bench = Bench::new(ansible);
        while let Some(seed) = { seeds.lock().unwrap().next() } {
            let project = generator::project(seed, ansible);
            if shrinks {
                println!("{project}");
            }
            let Some(difference) = bench.compare(&project) else { continue };
            println!("SEED={seed} with ansible-core {}: {difference}", ansible.0);
            differing.lock().unwrap().push(seed);
            if shrinks {
                let small = shrink::shrink(project, |smaller| bench.differs_though_it_loads(smaller));
                println!("It shrinks to this:\n{small}{}", bench.compare(&small).unwrap_or_default());
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    let differing = differing.into_inner().unwrap();
    assert!(differing.is_empty(), "projects differ; shrink one with SEED set to one of {differing:?}");
}

#[test]
fn generated_projects_run_alike_with_2_19() {
    agree_on_generated_projects(Ansible::MIDDLE, seeds(24));
}

#[test]
fn generated_projects_run_alike_with_the_newest() {
    agree_on_generated_projects(Ansible::NEWEST, seeds(8));
}
