//! Random graphs in a random world, held to the promises by an independent audit.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_engine::Input;
use drover_model::{CommandKind, DeploymentState, NodeIx, Outcome, Verdict};
use drover_testkit::graphs::{Audit, random_plan};
use fastrand::Rng;

use crate::run::{Run, boot};

const SEEDS: u64 = 3000;
/// Far more than the largest random plan needs, with every retry.
const MAX_STEPS: usize = 2000;

fn outcome(chance: &mut Rng) -> Outcome {
    match chance.u8(..40) {
        0 => Outcome::new(Verdict::TimedOut),
        1 => Outcome::new(Verdict::Lost),
        2 => Outcome { may_be_alive: true, ..Outcome::new(Verdict::Unreachable) },
        3 => Outcome { boot: Some(Arc::new(boot("another"))), ..Outcome::new(Verdict::WrongBoot) },
        4..10 => Outcome::exited(1),
        _ => Outcome::exited(0),
    }
}

/// Some of the news that the engine is waiting for, and now and then a command.
fn news(run: &Run, chance: &mut Rng) -> Vec<Input> {
    let probe = |node: NodeIx, chance: &mut Rng| Input::Probed {
        node,
        found: if chance.u8(..15) == 0 { Err("refused".into()) } else { Ok(boot("first")) },
    };
    let mut inputs: Vec<_> = run.unprobed_nodes.iter().copied().map(|node| probe(node, chance)).collect();
    inputs.extend(run.busy().iter().map(|uid| run.result(uid, outcome(chance))));
    inputs.push(Input::Admit);
    inputs.retain(|_| chance.bool());
    inputs.extend(match chance.u8(..120) {
        0 => Some(run.order(CommandKind::Stop)),
        1 => Some(run.order(CommandKind::Kill)),
        2..6 => Some(run.order(CommandKind::Pause)),
        6..60 if run.ledger().state() == DeploymentState::Paused => Some(run.order(CommandKind::Resume)),
        _ => None,
    });
    chance.shuffle(&mut inputs);
    inputs
}

/// Returns how the deployment and its nodes ended.
fn play(seed: u64) -> String {
    let chance = &mut Rng::with_seed(seed);
    let mut run = Run::waiting(random_plan(chance));
    let (mut audit, mut past) = (Audit::new(Arc::clone(run.ledger().plan())), Vec::<Input>::new());
    for _ in 0..MAX_STEPS {
        let audited = run.journal.len();
        match chance.u8(..5) {
            0 => run.crash(),
            1 => run.restore(),
            _ => {}
        }
        let mut inputs = news(&run, chance);
        inputs.extend(chance.choice(&past).cloned());
        run.give_all(&inputs);
        run.wait(chance.u64(..3));
        past.extend(inputs);
        run.journal[audited..].iter().for_each(|(_, event)| audit.see(event));
        if audit.has_ended() {
            return run.states();
        }
        assert_eq!(audit.startable(), [], "a task that could start was left waiting");
    }
    panic!("it did not end: {}", run.states());
}

/// No start after a breach or a stop, dependencies and limits respected, nothing left idle, one true final state a
/// node, and an end: through crashes, snapshots, and results that come late or twice.
#[test]
fn every_run_keeps_the_promises() {
    let play =
        |seed| std::panic::catch_unwind(|| play(seed)).unwrap_or_else(|_| panic!("seed {seed} failed"));
    let endings: BTreeSet<_> = (0..SEEDS).map(play).collect();
    for expected in ["ready: 1=ready", "ready: 1=error", "error: 1=error", "error: 1=stopped"] {
        assert!(endings.contains(expected), "no seed ended {expected}, so the world is too tame");
    }
}
