//! The playbook actions that drover itself runs on a node. Their types are `ansible.ACTION`, which no graph can name.
//!
//! Each is one [`NodeAction`], beside its code, and a line in [`ACTIONS`].

mod action;
mod command;
mod facts;
mod files;
mod module;
mod reboot;
mod scripted;
mod secrets;
mod step;
mod system;
mod words;

use std::sync::Arc;

use drover_model::playbook::{ActionSpec, TASK_TYPE_PREFIX, prints_a_result};
use drover_model::{Action, Attempt, Outcome, Parcel, Verdict};
use drover_transport::attempt::{Execution, OrOutcome, failure};
use serde_json::Value;

use self::action::{Call, Data, Files, NodeAction};

const ACTIONS: &[NodeAction] = &[
    command::COMMAND,
    command::RAW,
    command::SCRIPT,
    command::SHELL,
    files::COPY,
    files::FILE,
    files::STAT,
    files::TEMPLATE,
    reboot::REBOOT,
    system::PING,
    system::SERVICE,
    system::SETUP,
    system::SYSTEMD,
    system::WAIT_FOR,
];

/// What runs Ansible's own modules and plugins.
const UNLISTED: &[NodeAction] = &[module::MODULE, step::STEP];

pub fn playbook_actions() -> Vec<&'static ActionSpec> {
    ACTIONS.iter().map(|action| &action.spec).collect()
}

/// The files that the action takes to its node.
pub fn parcels(action: &Action) -> Vec<Parcel> {
    let files =
        action.is_of_a_playbook().then(|| serde_json::from_str(action.parameters.get()).ok()).flatten();
    files.map_or_else(Vec::new, |Files { file, code }| {
        file.into_iter().chain(code.map(Parcel::from)).collect()
    })
}

fn find(name: &str) -> Option<&'static NodeAction> {
    ACTIONS.iter().chain(UNLISTED).find(|action| action.spec.name == name)
}

pub(super) async fn execute(run: &Execution<'_>, name: &str) -> OrOutcome<Outcome> {
    let action =
        find(name).ok_or_else(|| failure(format!("this version of drover lacks the action `{name}`")))?;
    let call: Call = run.parameters()?;
    let ended = (action.execute)(run, &call).await;
    let is_unread_result = ended.is_err() && prints_a_result(&run.attempt.action);
    let (Ok(mut outcome) | Err(mut outcome)) = ended;
    if outcome.verdict == Verdict::Failed {
        let cause = Value::from(outcome.explanation());
        let data = Arc::make_mut(outcome.data.get_or_insert_default());
        data.entry("changed").or_insert(false.into());
        data.entry("msg").or_insert(cause);
        if call.no_log {
            outcome.cause = Some("it failed, and no_log hides why".to_owned());
        }
    }
    if call.no_log || is_unread_result {
        outcome.output.clear();
    }
    Ok(outcome)
}

/// What an action might have returned, had it run and ended with `status`. None for the tasks of a graph.
pub(crate) fn simulated_result(attempt: &Attempt, status: i32) -> Option<Arc<Data>> {
    let action = find(attempt.action.task_type.strip_prefix(TASK_TYPE_PREFIX)?)?;
    Some(Arc::new(action::object((action.simulate)(&attempt.plan.node(attempt.on).uid, status))))
}
