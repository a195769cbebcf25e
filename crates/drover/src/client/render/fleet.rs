//! Hosts, guards, webhooks and workers, across all deployments.

use console::style;
use drover_api::{Guard, Host, InventoryState, NodeHistory, Webhook, Worker, Zone};
use drover_model::Occasion;

use super::{actions, activity, labels, listed, name, optional, paragraphs, tasks_done};
use crate::text::{self, folded, line, moment, state, table};

/// Each label that is asked for has a column. Without any, all share the last.
pub(crate) fn hosts(hosts: &[Host], keys: &[String]) -> String {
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
            host.state.map_or("-".to_owned(), state)
                + if host.broken && host.held {
                    " (broken, held)"
                } else if host.broken {
                    " (broken)"
                } else if host.held {
                    " (held)"
                } else if !host.drifted.is_empty() {
                    " (drifted)"
                } else {
                    ""
                },
            host.at.map_or("-".to_owned(), moment),
            host.actor.as_deref().map_or("-".to_owned(), line),
            if keys.is_empty() { labels(&host.labels) } else { cells(&|key| value(host, key)) },
        ]
    };
    let last = if keys.is_empty() { "LABELS".to_owned() } else { cells(&|key| line(&key.to_uppercase())) };
    table(["HOST", "DEPLOYMENT", "STATE", "WHEN", "WHO", last.trim_end()], hosts.iter().map(row))
}

/// Nothing needs saying of files that can be read.
pub(crate) fn inventory(state: &InventoryState) -> Option<String> {
    let age = state.read_at.map(|at| text::elapsed(Some(at), None));
    Some(match (state.problem.as_deref().map(line), age) {
        (Some(problem), None) => format!(
            "warning: groups, and hosts that no deployment has had, are missing, since the daemon cannot read its inventory: {problem}"
        ),
        (Some(problem), Some(age)) => {
            format!(
                "warning: groups are as they were {age} ago, since the daemon cannot read its inventory: {problem}"
            )
        }
        (None, age) => format!("note: the inventory was read {} ago", age.filter(|_| state.is_dynamic)?),
    })
}

pub(crate) fn history(history: &NodeHistory) -> String {
    let claims = history.claims.iter().map(|claim| {
        let is_local = claim.address == drover_model::Target::LOCAL_ADDRESS;
        let (address, holder) =
            (if is_local { "It".to_owned() } else { line(&claim.address) }, claim.deployment.short());
        match claim.needs_release {
            true => format!(
                "{address} is held: deployment {holder} left a command that may be alive. \
                 See `drover release`."
            ),
            false => format!("{address} is in use by deployment {holder}."),
        }
    });
    let broken = history.host.iter().filter(|host| host.broken).map(|host| {
        let task = host.failed_task.as_ref().map(|task| format!(", in the task \"{}\"", line(task)));
        let id = host.broken_in.map(|id| id.short()).unwrap_or_default();
        format!(
            "It counts as down until it is repaired: deployment {id} left it broken{}. See `drover release`.",
            task.unwrap_or_default()
        )
    });
    let visits = history.deployments.items.iter().map(|it| {
        let changed = it.node.changed.map(|count| count.to_string()).unwrap_or_default();
        let activity =
            Some(activity(&it.node)).filter(|it| !it.is_empty()).unwrap_or_else(|| optional(&it.obstacle));
        let cells = [
            state(it.node.state),
            tasks_done(&it.node),
            changed,
            labels(&it.labels),
            optional(&it.reason),
            activity,
        ];
        (
            it.node.worked_at.unwrap_or(it.accepted_at),
            it.deployment,
            name(&it.name, it.rehearsal),
            &it.actor,
            cells,
        )
    });
    let delegations = history.delegations.iter().map(|it| {
        let cells = [
            "delegate".to_owned(),
            String::new(),
            String::new(),
            labels(&it.labels),
            String::new(),
            String::new(),
        ];
        (it.began_at.unwrap_or(it.accepted_at), it.deployment, name(&it.name, it.rehearsal), &it.actor, cells)
    });
    let mut rows = Vec::from_iter(visits.chain(delegations));
    rows.sort_by_key(|row| std::cmp::Reverse(row.0));
    let rows =
        rows.into_iter().map(|(at, id, name, actor, [state, tasks, changed, labels, reason, activity])| {
            [id.short(), moment(at), name, optional(actor), state, tasks, changed, labels, reason, activity]
        });
    let rows = table(
        [
            "DEPLOYMENT",
            "WHEN",
            "NAME",
            "WHO",
            "STATE",
            "TASKS",
            "CHANGED",
            "LABELS",
            "REASON",
            "TASK OR CAUSE",
        ],
        rows,
    );
    let last = history.host.iter().filter(|_| history.deployments.items.is_empty()).filter_map(|host| {
        let (id, ending, at) = (host.deployment?.short(), state(host.state?), moment(host.at?));
        let actor = host.actor.as_ref().map(|actor| format!(" by {}", line(actor))).unwrap_or_default();
        Some(format!("Its last deployment was {id}{actor}, and left it {ending} at {at}."))
    });
    paragraphs(claims.chain(broken).chain(last).chain([rows]).chain(actions(&history.releases)))
}

pub(crate) fn guards(guards: &[Guard]) -> String {
    if guards.is_empty() {
        "The daemon's settings have no guard.".to_owned()
    } else {
        paragraphs(guards.iter().map(guard))
    }
}

pub(crate) fn guard(guard: &Guard) -> String {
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
            if host.broken { style("broken").red().to_string() } else { "in progress".to_owned() }
                + if host.held { ", and a command may still run there" } else { "" },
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

pub(crate) fn webhooks(webhooks: &[Webhook]) -> String {
    let summary = webhooks.iter().map(|it| {
        let on = Vec::from_iter(it.on.iter().map(<&str>::from)).join(",");
        [line(&it.name), line(&it.origin), on, it.waiting.to_string(), it.given_up.to_string()]
    });
    let undelivered = Vec::from_iter(webhooks.iter().flat_map(|webhook| {
        webhook.undelivered.iter().map(|it| {
            let fate = if it.given_up { "given up" } else { "waiting" };
            [
                line(&webhook.name),
                if it.occasion == Occasion::Action { "-".to_owned() } else { it.deployment.short() },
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

pub(crate) fn workers(workers: &[Worker], zones: &[Zone]) -> String {
    let row = |worker: &Worker| {
        let heard = format!("{} ago", text::elapsed(Some(worker.last_heard), None));
        let refusal = worker.refusal.as_ref().map(|refusal| format!("; refused: {}", line(refusal)));
        let [zone, name, version] = [&worker.zone, &worker.name, &worker.version].map(|words| line(words));
        [zone, name, version, worker.connections.to_string(), heard + &refusal.unwrap_or_default()]
    };
    let heard = match workers {
        [] => "The daemon hears no worker.".to_owned(),
        _ => table(["ZONE", "NAME", "VERSION", "CONNECTIONS", "LAST HEARD"], workers.iter().map(row)),
    };
    let unserved = zones.iter().filter(|zone| zone.workers == 0);
    let unserved =
        unserved.map(|zone| format!("Zone {} has no worker, so its hosts wait.", line(&zone.name)));
    paragraphs([heard].into_iter().chain(unserved))
}
