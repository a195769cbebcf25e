//! How a task reaches its host, and as whom it runs. As in Ansible, a variable outranks a keyword.

use std::cell::RefCell;

use drover_inventory::target_from;
use drover_model::Target;
use serde_json::Value as Json;

use crate::context::Context;
use crate::jinja::value;
use crate::source::Settings;

/// `keyword` stands in for a variable that is not set.
pub(crate) fn target(
    host: &str,
    context: &Context,
    keyword: impl Fn(&str) -> Option<Json>,
    fixed: impl Fn(&str) -> Option<Json>,
) -> Result<Target, String> {
    let problem = RefCell::new(None);
    let variable =
        |name: &str| context.variable(name).unwrap_or_else(|found| problem.replace(Some(found)).and(None));
    let target = target_from(host, |name| fixed(name).or_else(|| variable(name)).or_else(|| keyword(name)));
    problem.into_inner().map_or_else(|| target.map_err(|error| error.to_string()), Err)
}

pub(crate) fn is_local(context: &Context, settings: &Settings) -> Result<bool, String> {
    let connection = context.variable("ansible_connection")?;
    Ok(connection.map_or(settings.local, |kind| kind == "local" || kind == "ansible.builtin.local"))
}

/// `context` is the task's, and `of_runner` that of the host on which it runs.
pub(crate) fn run_as(
    context: &Context,
    of_runner: &Context,
    settings: &Settings,
) -> Result<Option<String>, String> {
    let becomes = match of_runner.variable("ansible_become")? {
        Some(becomes) => Some(becomes),
        None => settings.becomes.as_ref().map(|becomes| context.json(becomes)).transpose()?,
    };
    if becomes.as_ref().is_none_or(|becomes| value::truth(becomes) == Some(false)) {
        return Ok(None);
    }
    let user = settings.become_user.as_ref().map(|user| context.json(user)).transpose()?;
    let keyword = |name: &str| user.clone().filter(|_| name == "ansible_become_user");
    let fixed = |name: &str| match name {
        "ansible_connection" => Some("local".into()),
        "ansible_become" => becomes.clone(),
        _ => None,
    };
    Ok(target("", of_runner, keyword, fixed)?.run_as)
}
