//! `move_to_bootstrap`: brings a node into the bootstrap system, and registers it in Cobbler anew.

use std::time::Duration;

use drover_model::{Attempt, Job, MASTER, Outcome, Work};
use drover_transport::attempt::{Execution, OrOutcome, Script, part_name};
use drover_transport::link::Route;
use serde::{Deserialize, Serialize};

use super::cobbler::{Change, Engine, System};
use super::new_system::boot_another_system;
use super::node::{identification, master, refuse_local};
use crate::fields::Checked;
use crate::types::kind::{Limits, Request, TaskType};
use crate::types::reboot::rebooting_after;
use crate::types::scripts::script;

pub(super) const MOVE_TO_BOOTSTRAP: TaskType =
    TaskType { name: "fuel.move_to_bootstrap", check, execute: |run| Box::pin(execute(run)) };

pub(super) const REOPEN_LOGS: TaskType = TaskType {
    name: "fuel.reopen_logs",
    check: |task| Ok(Work::Run(task.job(&(), Limits { timeout: 60, retries: None })?)),
    execute: |run| Box::pin(async { Ok(run.script(reopening_logs()).await?.judged()) }),
};

/// A graph's timeout is for the reboot alone, and all nodes take turns at Cobbler.
const COBBLER_ALLOWANCE: Duration = Duration::from_secs(1800);
const AGENT_SECONDS: u32 = 60;
const IDENTITY: &str = "identity";
const LOGS: &str = "logs";

#[derive(Serialize, Deserialize)]
struct Move {
    engine: Engine,
    system: System,
    profile: String,
}

fn check(task: &Request<'_>) -> Checked<Work> {
    refuse_local(task)?;
    let info = task.fields.object("provisioning_info")?;
    let (engine, system) = (Engine::read(&info)?, System::read(&info)?);
    let parameters = Move { engine, system, profile: task.fuel.bootstrap_profile.clone() };
    let job = task.job(&parameters, Limits { timeout: 900, retries: None })?;
    let timeout = job.timeout + COBBLER_ALLOWANCE;
    Ok(task.unless_noop(Job { touches: vec![MASTER.to_owned()], timeout, ..job }))
}

/// Nailgun moves a node's log files away, and rsyslog would go on writing to them.
fn reopening_logs() -> Script {
    script("need pkill; pkill -HUP -x rsyslogd || [ $? = 1 ]")
}

async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let Move { engine, system, profile } = run.parameters()?;
    let (attempt, identify) = (run.attempt, identification(run, AGENT_SECONDS).await?);
    let finished = if engine.knows(run, &system.name).await? {
        engine.change(run, &Change::Bootstrap { names: vec![system.name.clone()], profile }).await?;
        let before = format!("{identify}echo reprovisioned >/etc/nailgun_systemtype || exit\n");
        boot_another_system(run, || rebooting_after(run, &before, &run.settings().reboot_command)).await?
    } else {
        run.part(IDENTITY, (attempt.on, Route::of(attempt)), script(&identify)).await?
    };
    let mut outcome = finished.judged();
    if outcome.passed() {
        let on_this_boot = |failure| Outcome { boot: outcome.boot.clone(), ..failure };
        let logs = run.part(LOGS, master(run)?, reopening_logs()).await.map_err(on_this_boot)?.judged();
        engine.change(run, &Change::Register(system)).await.map_err(on_this_boot)?;
        outcome
            .output
            .extend(logs.cause.map(|cause| format!("rsyslog has not reopened its files: {cause}\n")));
    }
    Ok(outcome)
}

/// The records that an attempt may have beside its own.
pub(in crate::types) fn parts(attempt: &Attempt) -> Vec<(Route, String)> {
    if attempt.action.task_type != MOVE_TO_BOOTSTRAP.name {
        return Vec::new();
    }
    let master = attempt.plan.find_node(MASTER).map(|master| (Route::to(attempt.plan.node(master)), LOGS));
    let parts = master.into_iter().chain([(Route::of(attempt), IDENTITY)]);
    parts.map(|(route, name)| (route, part_name(attempt, name))).collect()
}
