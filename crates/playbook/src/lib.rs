//! Ansible playbooks: compiles them to plans, and evaluates their expressions while they run.
//!
//! [`compile`] reads every file that a playbook can need, and refuses whatever drover does not support. The plan
//! that it makes is complete in itself, so any daemon can build its [`evaluator`] and carry on with it.

mod actions;
mod compile;
mod connection;
mod context;
mod evaluate;
mod extra_vars;
mod format1;
mod jinja;
mod problems;
mod source;
mod submission;
mod tree;
mod words;
mod world;

use std::sync::Arc;

use drover_model::playbook::Evaluator;
use drover_model::{Plan, Program};

pub use actions::NodeActions;
pub use compile::{Hosts, Options, Selection, compile, is_playbook};
pub use extra_vars::read_extra_vars;
pub use problems::Problems;
pub use submission::Submission;

/// A stored plan whose playbook cannot be read. The parser's own message could quote a secret.
#[derive(Debug, thiserror::Error)]
#[error("the plan's playbook is damaged")]
pub struct DamagedPlan;

/// What the engine needs in order to run the plan, unless that is no playbook.
pub fn evaluator(plan: &Arc<Plan>, actions: NodeActions) -> Result<Option<Box<dyn Evaluator>>, DamagedPlan> {
    let Program::Playbook(playbook) = &plan.program else { return Ok(None) };
    let json = playbook.source.json.get();
    let source = match playbook.source.format {
        1 => serde_json::from_str::<format1::Source>(json).ok().and_then(|old| old.try_into().ok()),
        _ => serde_json::from_str(json).ok(),
    };
    Ok(Some(Box::new(evaluate::Interpreter::new(plan, playbook, source.ok_or(DamagedPlan)?, actions))))
}
