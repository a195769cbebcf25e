//! `dump_environment`: a diagnostic snapshot on master.

use drover_model::{Attributes, Plan, Reply};
use serde_json::{Value, json};

use super::ending::none;
use super::{Ending, Procedure, only_the_start};
use crate::Context;
use crate::graph::Steps;
use crate::json::{Checked, Json};

pub(super) const DUMP_ENVIRONMENT: Procedure =
    Procedure { method: "dump_environment", plan, follow: only_the_start, conclude };

fn plan(args: Json<'_>, context: &Context<'_>, reply: Reply) -> Checked<Plan> {
    let (folder, parameters) = args.fields(["settings"])?[0].required(read)?;
    let mut steps = Steps::new(args, context)?;
    let master = steps.master()?;
    steps.add(master, "fuel.dump", &parameters, &[]).map_err(|fault| fault.within("settings"))?;
    steps.finish(Vec::new(), Reply { notes: format!("{folder}.tar").into(), ..reply })
}

fn read(settings: Json<'_>) -> Checked<(String, Value)> {
    let [target, timestamp, lastdump, timeout, token] =
        settings.fields(["target", "timestamp", "lastdump", "timeout", "auth-token"])?;
    let mut folder = target.required(Json::text)?.trim_end_matches('/').to_owned();
    // The folder is removed in the end.
    if !folder.starts_with('/') || folder.split('/').any(|part| part == "." || part == "..") {
        return Err(target.fault("must be an absolute path below /, without . or .."));
    }
    if timestamp.flag_or(false)? {
        folder += &jiff::ZonedDateTime::now().strftime("-%Y-%m-%d_%H-%M-%S").to_string();
    }
    let mut parameters = json!({"folder": folder});
    for field in [lastdump, timeout, token] {
        parameters[field.name] = field.optional(Json::text)?.into();
    }
    Ok((folder, parameters))
}

fn conclude(ending: &Ending<'_>) -> Attributes {
    ending.report(if ending.has_passed() { json!({"msg": ending.reply.notes}) } else { json!({}) }, none)
}
