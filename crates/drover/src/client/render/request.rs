//! What a deployment was asked to do.

use console::style;
use drover_api::{PlannedPlay, PlannedTask, RedeploymentPreview, Request};
use drover_model::text::some_of;

use super::{labels, listed, optional, paragraphs, title};
use crate::text::{self, folded, line, moment, table};

const FILES_NAMED: usize = 20;

pub(crate) fn request(request: &Request) -> String {
    let (deployment, joined) = (&request.deployment, |texts: &[String]| line(&texts.join(", ")));
    let facts = listed([
        ("Deployment", title(deployment)),
        (
            "Submitted",
            format!(
                "{} by {}",
                moment(deployment.accepted_at),
                line(deployment.submitter.as_deref().unwrap_or("the queue"))
            ),
        ),
        ("Why", optional(&request.reason)),
        ("Labels", labels(&deployment.labels)),
        ("Credentials", joined(&request.credentials)),
        ("Overrides", joined(&deployment.overrides)),
        ("Repair", if request.repair { "it mends broken hosts".to_owned() } else { String::new() }),
        ("Not before", request.at.map(moment).unwrap_or_default()),
        ("Not after", request.not_after.map(moment).unwrap_or_default()),
        ("Playbooks", joined(&request.playbooks)),
        ("On failure", optional(&request.on_failure)),
        ("Inventory", joined(&request.inventories)),
        ("Limit", optional(&request.limit)),
        ("Tags", joined(&request.tags)),
        ("Skipped tags", joined(&request.skip_tags)),
        ("Folder", optional(&request.folder)),
        ("Files", line(&some_of(request.files.iter().map(String::as_str), FILES_NAMED))),
        (
            "Variables",
            if request.variables.is_none() { "not shown to a viewer".to_owned() } else { String::new() },
        ),
    ]);
    let variables = request.variables.iter().filter(|all| !all.is_empty()).map(|all| {
        table(
            ["VARIABLE", "VALUE"],
            all.iter().map(|(name, json)| {
                [line(name), line(&json.as_str().map_or_else(|| json.to_string(), str::to_owned))]
            }),
        )
    });
    let plays = request.plays.iter().map(|it| play(it, ""));
    let rollback = request.rollback_plays.iter().map(|it| play(it, "On failure: "));
    paragraphs([facts].into_iter().chain(variables).chain(plays).chain(rollback))
}

pub(super) fn play(play: &PlannedPlay, prefix: &str) -> String {
    let heading = format!(
        "{prefix}{}{}",
        style(line(&play.name)).bold(),
        if play.harmless { " (harmless)" } else { "" }
    );
    let batches = (1..).zip(&play.batches).map(|(number, hosts)| {
        [format!("  batch {number}"), line(&folded(hosts)), String::new(), String::new()]
    });
    let tasks = play.tasks.iter().map(|task| {
        [
            format!("  {}", if task.is_handler { "handler" } else { "task" }),
            "  ".repeat(task.depth) + &line(&task.name),
            optional(&task.place),
            invocation(task),
        ]
    });
    format!("{heading}\n{}", text::columns(batches.chain(tasks).collect()))
}

/// Values are in JSON, which keeps a script on one line and loses none of it.
fn invocation(task: &PlannedTask) -> String {
    let arguments = task.arguments.iter().flatten().map(|(name, json)| format!("{name}={json}"));
    line(&Vec::from_iter(task.action.iter().cloned().chain(arguments)).join(" "))
}

pub(crate) fn redeployment(preview: &RedeploymentPreview) -> String {
    let added = std::collections::HashSet::<_>::from_iter(&preview.added);
    let remark = |uid| if added.contains(uid) { "not in the original" } else { "" };
    text::columns(preview.hosts.iter().map(|uid| [line(uid), remark(uid).to_owned()]).collect())
}
