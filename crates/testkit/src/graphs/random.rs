//! Small random plans that use every feature of a graph.

use std::time::Duration;

use drover_model::{MASTER, Place, Plan, Role, Work};
use fastrand::Rng;

use super::PlanBuilder;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

pub fn random_plan(chance: &mut Rng) -> Plan {
    let uids: Vec<_> = (1..=chance.u32(1..=5)).map(|number| number.to_string()).collect();
    let owners = uids.iter().map(String::as_str).chain([""]);
    let mut labels: Vec<_> = owners.flat_map(|uid| NAMES.map(|name| format!("{uid}/{name}"))).collect();
    chance.shuffle(&mut labels);
    labels.truncate(chance.usize(1..=labels.len()));
    // Edges only point forward in this order, so there is no cycle.
    let mut chains = labels.clone();
    for _ in 0..chance.usize(..=2 * labels.len()) {
        let (one, other) = (chance.usize(..labels.len()), chance.usize(..labels.len()));
        chains.push(format!("{} > {}", labels[one.min(other)], labels[one.max(other)]));
    }
    chance.shuffle(&mut chains);

    let mut plan_builder =
        PlanBuilder::of(&chains).max_busy(chance.u32(0..4)).with_node(MASTER, Role::Auxiliary);
    for label in labels.iter().filter(|label| !label.starts_with('/')) {
        plan_builder = vary_task(plan_builder, label, chance);
    }
    for name in NAMES {
        plan_builder = plan_builder.limit(name, chance.u32(0..3));
    }
    for name in ["first", "second"] {
        let members: Vec<_> = uids.iter().filter(|_| chance.bool()).collect();
        plan_builder = plan_builder.group(name, &members, Some(chance.u32(0..5)));
    }
    plan_builder.plan()
}

fn vary_task(plan_builder: PlanBuilder, label: &str, chance: &mut Rng) -> PlanBuilder {
    let plan_builder = if chance.u8(..6) == 0 { plan_builder.lenient(label) } else { plan_builder };
    match chance.u8(..8) {
        0 => plan_builder.work(label, Work::Nothing),
        1 => plan_builder.work(label, Work::Pretend),
        _ => plan_builder.job(label, |job| {
            job.retries = chance.u32(0..3);
            job.repeats = (chance.u8(..8) == 0).into();
            job.interval = Duration::from_secs(chance.u64(0..3));
            job.timeout = Duration::from_secs(chance.u64(5..120));
            job.place = if chance.u8(..8) == 0 { Place::Master } else { Place::Node };
        }),
    }
}
