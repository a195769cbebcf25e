//! Small random plans that use every feature of a graph.

use std::time::Duration;

use drover_model::{MASTER, Place, Plan, Role, Work};
use fastrand::Rng;

use super::Sketch;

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

    let mut sketch = Sketch::of(&chains).max_busy(chance.u32(0..4)).with_node(MASTER, Role::Auxiliary);
    for label in labels.iter().filter(|label| !label.starts_with('/')) {
        sketch = vary_task(sketch, label, chance);
    }
    for name in NAMES {
        sketch = sketch.limit(name, chance.u32(0..3));
    }
    for name in ["first", "second"] {
        let members: Vec<_> = uids.iter().filter(|_| chance.bool()).collect();
        sketch = sketch.group(name, &members, Some(chance.u32(0..5)));
    }
    sketch.plan()
}

fn vary_task(sketch: Sketch, label: &str, chance: &mut Rng) -> Sketch {
    let sketch = if chance.u8(..6) == 0 { sketch.lenient(label) } else { sketch };
    match chance.u8(..8) {
        0 => sketch.work(label, Work::Nothing),
        1 => sketch.work(label, Work::Pretend),
        _ => sketch.job(label, |job| {
            job.retries = chance.u32(0..3);
            job.repeats = (chance.u8(..8) == 0).into();
            job.interval = Duration::from_secs(chance.u64(0..3));
            job.timeout = Duration::from_secs(chance.u64(5..120));
            job.place = if chance.u8(..8) == 0 { Place::Master } else { Place::Node };
        }),
    }
}
