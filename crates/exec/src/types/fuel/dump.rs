//! A diagnostic snapshot, made by `timmy` on master.

use drover_model::{Mask, Outcome, Secret, Work};
use drover_transport::attempt::{Execution, Finished, Input, OrOutcome, Script};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::node::calling;
use crate::fields::Checked;
use crate::types::kind::{Limits, Request, TaskType};

pub(super) const DUMP: TaskType =
    TaskType { name: "fuel.dump", check, execute: |run| Box::pin(execute(run)) };

#[derive(Serialize, Deserialize)]
struct Dump {
    folder: String,
    lastdump: String,
    token: Option<Secret>,
}

fn check(task: &Request<'_>) -> Checked<Work> {
    let fields = &task.fields;
    let token = fields.text("auth-token")?.map(Secret);
    let dump = Dump { folder: fields.required("folder")?, lastdump: fields.required("lastdump")?, token };
    Ok(Work::Run(task.job(&dump, Limits { timeout: 3600, retries: None })?))
}

async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let Dump { folder, lastdump, token } = run.parameters()?;
    // In a file of settings the token is in no process's arguments.
    let inputs = vec![Input::Bytes(
        json!({"fuel_api_token": token, "fuelclient": token.is_none()}).to_string().into(),
    )];
    let script = calling(include_str!("dump.sh"), &["dump", &folder, &lastdump]);
    let finished = run.script(Script { inputs, is_private: true, ..script }).await;
    let mut outcome = finished.map_or_else(|outcome| outcome, Finished::judged);
    Mask::new(token.as_slice()).hide(&mut outcome.output);
    Ok(outcome)
}
