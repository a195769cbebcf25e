//! The API's answers about requests, hosts, guards and webhooks, laid out for people.

use console::style;
use drover_api::{Guard, Host, NodeHistory, PlannedPlay, Request, Webhook};
use drover_model::text::some_of;

use super::render::{actions, activity, labels, listed, name, optional, tasks_done};
use crate::exec::folded;
use crate::text::{self, line, moment, state, table};

const FILES_NAMED: usize = 20;

pub(super) fn request(request: &Request) -> String {
    let (deployment, joined) = (&request.deployment, |texts: &[String]| line(&texts.join(", ")));
    let facts = listed([
        (
            "Deployment",
            format!(
                "{}  {}",
                style(deployment.id.short()).bold(),
                name(&deployment.name, deployment.rehearsal)
            ),
        ),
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
        ("Overrides", joined(&deployment.overrides)),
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
    paragraphs([facts].into_iter().chain(variables).chain(request.plays.iter().map(play)))
}

fn play(play: &PlannedPlay) -> String {
    let heading =
        format!("{}{}", style(line(&play.name)).bold(), if play.harmless { " (harmless)" } else { "" });
    let batches = (1..)
        .zip(&play.batches)
        .map(|(number, hosts)| [format!("  batch {number}"), line(&folded(hosts)), String::new()]);
    let tasks = play.tasks.iter().map(|task| {
        [
            format!("  {}", if task.is_handler { "handler" } else { "task" }),
            line(&task.name),
            optional(&task.place),
        ]
    });
    format!("{heading}\n{}", text::columns(batches.chain(tasks).collect()))
}

/// Each label that is asked for has a column. Without any, all share the last.
pub(super) fn hosts(hosts: &[Host], keys: &[String]) -> String {
    let value = |host: &Host, key: &String| host.labels.get(key).map_or("-".to_owned(), |value| line(value));
    let widths = Vec::from_iter(keys.iter().map(|key| {
        hosts.iter().map(|host| console::measure_text_width(&value(host, key))).fold(key.len(), usize::max)
    }));
    let cells = |cell: &dyn Fn(&String) -> String| {
        String::from_iter(keys.iter().zip(&widths).map(|(key, width)| {
            console::pad_str(&cell(key), width + 2, console::Alignment::Left, None).into_owned()
        }))
    };
    let row = |host: &Host| {
        [
            line(&host.uid),
            host.deployment.map_or("-".to_owned(), |id| id.short()),
            host.state.map_or("-".to_owned(), state) + if host.broken { " (broken)" } else { "" },
            host.at.map_or("-".to_owned(), moment),
            host.actor.as_deref().map_or("-".to_owned(), line),
            if keys.is_empty() { labels(&host.labels) } else { cells(&|key| value(host, key)) },
        ]
    };
    let last = if keys.is_empty() { "LABELS".to_owned() } else { cells(&|key| line(&key.to_uppercase())) };
    table(["HOST", "DEPLOYMENT", "STATE", "WHEN", "WHO", last.trim_end()], hosts.iter().map(row))
}

pub(super) fn history(history: &NodeHistory) -> String {
    let claims = history.claims.iter().map(|claim| {
        let (address, holder) = (line(&claim.address), claim.deployment.short());
        match claim.needs_release {
            true => format!("{address} is held: deployment {holder} left a command that may be alive. See `drover release`."),
            false => format!("{address} is in use by deployment {holder}."),
        }
    });
    let broken = history
        .host
        .iter()
        .filter(|host| host.broken)
        .map(|_| "It counts as down until it is repaired. See `drover release`.".to_owned());
    let visits = history.deployments.items.iter().map(|it| {
        let changed = it.node.changed.map(|count| count.to_string()).unwrap_or_default();
        let cells =
            [state(it.node.state), tasks_done(&it.node), changed, labels(&it.labels), activity(&it.node)];
        (it.accepted_at, it.deployment, name(&it.name, it.rehearsal), &it.actor, cells)
    });
    let delegations = history.delegations.iter().map(|it| {
        let cells = ["delegate".to_owned(), String::new(), String::new(), labels(&it.labels), String::new()];
        (it.accepted_at, it.deployment, name(&it.name, it.rehearsal), &it.actor, cells)
    });
    let mut rows = Vec::from_iter(visits.chain(delegations));
    rows.sort_by_key(|row| std::cmp::Reverse(row.0));
    let rows = rows.into_iter().map(|(at, id, name, actor, [state, tasks, changed, labels, activity])| {
        [id.short(), moment(at), name, optional(actor), state, tasks, changed, labels, activity]
    });
    let rows = table(
        ["DEPLOYMENT", "ACCEPTED", "NAME", "WHO", "STATE", "TASKS", "CHANGED", "LABELS", "TASK OR CAUSE"],
        rows,
    );
    paragraphs(claims.chain(broken).chain([rows]).chain(actions(&history.releases)))
}

pub(super) fn guards(guards: &[Guard]) -> String {
    if guards.is_empty() {
        "The daemon's settings have no guard.".to_owned()
    } else {
        paragraphs(guards.iter().map(guard))
    }
}

pub(super) fn guard(guard: &Guard) -> String {
    let most = guard.max_down.map(|most| format!(" of at most {most}")).unwrap_or_default();
    let zone = guard
        .one_at_a_time
        .as_ref()
        .map(|variable| format!(", one {} at a time", line(variable)))
        .unwrap_or_default();
    let approvers = if guard.approvers.is_empty() {
        String::new()
    } else {
        format!(", from {}", line(&guard.approvers.join(" or ")))
    };
    let facts = listed([
        (
            "Guard",
            format!(
                "{}  {} ({})",
                style(line(&guard.name)).bold(),
                line(&guard.pattern),
                text::count(guard.size as usize, "host")
            ),
        ),
        ("Down", format!("{}{most}{zone}", guard.down.len())),
        ("Windows", line(&guard.windows.join("; "))),
        (
            "Approvals",
            if guard.approvals == 0 { String::new() } else { format!("{}{approvers}", guard.approvals) },
        ),
        (
            "Closed",
            guard
                .closed
                .as_ref()
                .map(|hold| style(line(&hold.reason)).yellow().to_string())
                .unwrap_or_default(),
        ),
    ]);
    let down = guard.down.iter().map(|host| {
        [
            line(&host.uid),
            moment(host.since),
            host.deployment.short(),
            if host.broken { style("broken").red().to_string() } else { "in progress".to_owned() },
        ]
    });
    let waiting = guard.waiting.iter().map(|it| {
        [
            it.deployment.short(),
            moment(it.since),
            line(&it.name),
            line(&folded(&it.hosts)),
            line(&it.hold.reason),
        ]
    });
    let down = (!guard.down.is_empty()).then(|| table(["DOWN", "SINCE", "DEPLOYMENT", ""], down));
    let waiting =
        (!guard.waiting.is_empty()).then(|| table(["WAITING", "SINCE", "NAME", "HOSTS", "WHY"], waiting));
    paragraphs([facts].into_iter().chain(down).chain(waiting))
}

pub(super) fn webhooks(webhooks: &[Webhook]) -> String {
    let summary = webhooks.iter().map(|it| {
        let on = Vec::from_iter(it.on.iter().map(<&str>::from)).join(",");
        [line(&it.name), line(&it.origin), on, it.waiting.to_string(), it.given_up.to_string()]
    });
    let undelivered = Vec::from_iter(webhooks.iter().flat_map(|webhook| {
        webhook.undelivered.iter().map(|it| {
            let fate = if it.given_up { "given up" } else { "waiting" };
            [
                line(&webhook.name),
                it.deployment.short(),
                <&str>::from(it.occasion).to_owned(),
                moment(it.created_at),
                format!("{fate}, tried {}", text::count(it.tries as usize, "time")),
                optional(&it.error),
            ]
        })
    }));
    let undelivered = (!undelivered.is_empty())
        .then(|| table(["WEBHOOK", "DEPLOYMENT", "NEWS", "SINCE", "STATE", "LAST ERROR"], undelivered));
    paragraphs(
        [table(["WEBHOOK", "RECEIVER", "ON", "WAITING", "GIVEN UP"], summary)].into_iter().chain(undelivered),
    )
}

fn paragraphs(parts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(parts).join("\n\n")
}
