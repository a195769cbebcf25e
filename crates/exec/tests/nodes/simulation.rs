//! Rehearsals.

use std::sync::Arc;
use std::time::Duration;

use drover_exec::Interruptions;
use drover_exec::{Approach, Executor, Rehearsal, Selector, Simulator};
use drover_model::Verdict::{Failed, Killed, Passed, TimedOut, Unreachable};
use drover_model::{Attempt, Group, NodeIx, Target, Verdict};
use serde_json::json;

use crate::rig::*;

/// Four nodes, of which the last two are the group `web`.
fn fleet() -> Rig {
    let mut rig = Rig::new(vec![Target::LOCAL; 4], Target::LOCAL, settings());
    let web = Group { name: "web".to_owned(), members: vec![NodeIx(2), NodeIx(3)], budget: None };
    Arc::make_mut(&mut rig.plan).groups.push(web);
    rig
}

fn attempt(rig: &Rig, node: u32) -> Attempt {
    rig.unprobed(node, rig.action("shell", json!({"cmd": "false"}), PLAIN))
}

fn selectors(texts: &[&str]) -> Vec<Selector> {
    texts.iter().map(|text| text.parse().expect("a selector")).collect()
}

async fn verdicts(rig: &Rig, rehearsal: Rehearsal) -> Vec<Verdict> {
    let (simulator, mut verdicts) = (Simulator::new(rehearsal), Vec::new());
    for node in 0..4 {
        verdicts.push(
            simulator
                .run(&attempt(rig, node), Approach::Start, None, &Interruptions::default())
                .await
                .unwrap()
                .verdict,
        );
    }
    verdicts
}

#[tokio::test]
async fn selectors_pick_nodes_ranges_groups_and_tasks() {
    let rig = fleet();
    for (selector, expected) in [
        ("1, 3-9", [Failed, Passed, Failed, Failed]),
        ("web", [Passed, Passed, Failed, Failed]),
        ("node:web", [Passed; 4]),
        ("task:task", [Failed; 4]),
        ("task:task@2,group:web", [Passed, Failed, Failed, Failed]),
        ("task:other@2", [Passed; 4]),
    ] {
        assert_eq!(
            verdicts(&rig, Rehearsal { fail: selectors(&[selector]), ..Rehearsal::default() }).await,
            expected
        );
    }
}

#[tokio::test]
async fn an_offline_node_fails_its_probe_unless_it_goes_offline_at_a_task() {
    let (rig, rehearsal) =
        (fleet(), Rehearsal { offline: selectors(&["1", "task:task@2"]), ..Rehearsal::default() });
    let simulator = Simulator::new(rehearsal.clone());
    assert!(
        simulator.probe(rig.login(NodeIx(0))).await.is_err()
            && simulator.probe(rig.login(NodeIx(1))).await.is_ok()
    );
    assert_eq!(verdicts(&rig, rehearsal).await, [Unreachable, Unreachable, Passed, Passed]);
}

#[test]
fn a_selector_with_a_part_that_matches_nothing_is_found() {
    let fail = selectors(&["1,web", "1,wbe", "task:task", "task:tsak", "task:task@2"]);
    let rehearsal = Rehearsal { fail, ..Rehearsal::default() };
    let unmatched: Vec<_> = rehearsal.unmatched(&fleet().plan).iter().map(ToString::to_string).collect();
    assert_eq!(unmatched, ["1,wbe", "task:tsak", "task:task@2"]);
    assert!(["", "1,", "task:", "task:a@"].iter().all(|text| text.parse::<Selector>().is_err()));
}

#[tokio::test]
async fn a_slow_simulated_task_obeys_its_deadline_and_a_kill() {
    let (rig, interruptions) = (fleet(), Interruptions::default());
    let simulator =
        Simulator::new(Rehearsal { task_duration: Duration::from_secs(3600), ..Rehearsal::default() });
    assert_eq!(
        simulator
            .run(&due_in(0, attempt(&rig, 0)), Approach::Start, None, &interruptions)
            .await
            .unwrap()
            .verdict,
        TimedOut
    );
    interruptions.kill.cancel();
    assert_eq!(
        simulator.run(&attempt(&rig, 0), Approach::Start, None, &interruptions).await.unwrap().verdict,
        Killed
    );
}
