//! The promises, checked against what the nodes, the database and the controller saw.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::playbook::PlaybookEvent;
use drover_model::{CommandKind, Event, NodeIx, NodeState, PartKind, Program, Recipient, Reporter, Verdict};
use drover_nailgun::Reports;
use drover_testkit::graphs::Audit;
use serde_json::Value;

use crate::playbooks::TAKEN;
use crate::world::{State, World};

pub(crate) fn judge(world: &World) {
    let state = world.state();
    // The audit takes a task that could start, and does not, for a fault.
    if let (Program::Graph(_), false) = (&world.plan.program, world.is_guarded()) {
        let mut audit = Audit::new(Arc::clone(&world.plan));
        state.tables.events().for_each(|event| audit.see(event));
    }
    assert!(state.tables.has_ended());
    a_node_whose_command_may_be_alive_fails_and_runs_no_other(&state);
    each_attempt_ran_at_most_once_and_its_result_is_true(&state);
    no_task_started_after_a_stop_was_stored(&state);
    an_added_host_that_another_holds_runs_nothing(&state);
    if world.climate.has_controller {
        the_controller_got_every_entry_once_and_one_final_report(&state);
    }
}

fn each_attempt_ran_at_most_once_and_its_result_is_true(state: &State) {
    let (mut started, mut in_flight) = (0, BTreeMap::new());
    for event in state.tables.events() {
        match event {
            Event::AttemptStarted { node, .. } => {
                started += 1;
                in_flight.insert(node, started);
            }
            Event::AttemptEnded { node, outcome } => {
                let number = in_flight.remove(node).unwrap();
                let runs = state.machines.runs.get(&number).map_or(&[][..], Vec::as_slice);
                match outcome.verdict {
                    Verdict::Passed | Verdict::Failed => {
                        assert_eq!(runs, [outcome.exit_status.unwrap()], "attempt {number}")
                    }
                    Verdict::Cancelled | Verdict::WrongBoot => {
                        assert!(runs.is_empty(), "attempt {number} did run")
                    }
                    Verdict::Unreachable if !outcome.may_be_alive => {
                        assert!(runs.is_empty(), "attempt {number} did run")
                    }
                    _ => assert!(runs.len() <= 1, "attempt {number} ran twice"),
                }
            }
            _ => {}
        }
    }
    assert!(in_flight.is_empty(), "an attempt's result was never collected");
}

fn a_node_whose_command_may_be_alive_fails_and_runs_no_other(state: &State) {
    let mut doubtful = BTreeSet::new();
    for event in state.tables.events() {
        match event {
            Event::AttemptEnded { node, outcome } if outcome.may_be_alive => _ = doubtful.insert(node),
            Event::AttemptStarted { node, .. } => assert!(!doubtful.contains(node), "{node:?} went on"),
            Event::NodeEnded { node, state, .. } if doubtful.contains(node) => {
                assert_eq!(*state, NodeState::Error)
            }
            _ => {}
        }
    }
}

fn an_added_host_that_another_holds_runs_nothing(state: &State) {
    let mut taken = BTreeSet::<&NodeIx>::new();
    for event in state.tables.events() {
        match event {
            Event::Playbook(PlaybookEvent::Batching(batching)) => {
                taken.extend(batching.joining.iter().filter(|(_, node)| node.uid == TAKEN).map(|(ix, _)| ix));
            }
            Event::TaskStarted { node, .. } => assert!(!taken.contains(node), "a host ran without its claim"),
            _ => {}
        }
    }
}

fn no_task_started_after_a_stop_was_stored(state: &State) {
    let stops = state
        .tables
        .commands
        .iter()
        .filter(|(_, it)| matches!(it.kind, CommandKind::Stop | CommandKind::Kill));
    for &(commits_before, _) in stops {
        let mut later = state.tables.journal[commits_before..].iter().flat_map(|entry| &entry.events);
        assert!(
            !later.any(|event| matches!(event, Event::TaskStarted { .. })),
            "a task started after a stop"
        );
        let mut firsts = state.tables.first_attempts().into_values();
        assert!(firsts.all(|before| before < commits_before), "a task got its first attempt after a stop");
    }
}

fn the_controller_got_every_entry_once_and_one_final_report(state: &State) {
    let arguments = |report: &[u8]| serde_json::from_slice::<Value>(report).unwrap()["args"].take();
    let mut reports: Vec<Value> = Vec::new();
    for report in state.reports.iter().map(|report| arguments(report)) {
        let place = report["seq"].as_u64().unwrap() as usize - 1;
        assert!(place <= reports.len(), "a report overtook another");
        match reports.get(place) {
            Some(first) => assert_eq!(*first, report, "a repeated report differs"),
            None => reports.push(report),
        }
    }
    let statuses: Vec<_> = reports.iter().filter_map(|report| report["status"].as_str()).collect();
    let has_failed = matches!(state.tables.events().last(), Some(Event::Ended { error: Some(_) }));
    assert_eq!(statuses, ["running", if has_failed { "error" } else { "ready" }]);
    assert_eq!(reports.last().unwrap()["progress"], 100);

    let entries = |report: &Value| report["nodes"].as_array().cloned().unwrap_or_default();
    let recipient = Recipient { respond_to: String::new(), task_uuid: String::new() };
    let committed = state.tables.parts.iter().filter(|part| part.kind == PartKind::Entries);
    let committed = committed
        .flat_map(|part| entries(&arguments(&Reports.compose(&recipient, 1, std::slice::from_ref(part)))));
    assert_eq!(reports.iter().flat_map(entries).collect::<Vec<_>>(), committed.collect::<Vec<_>>());
}
