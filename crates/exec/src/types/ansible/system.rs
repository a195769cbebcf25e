//! `service`, `systemd`, `wait_for`, `ping` and `setup`.

use drover_model::Outcome;
use drover_model::playbook::ArgumentKind::{Bool, Integer, OneOf, Text};
use drover_model::playbook::{ActionSpec, Argument, Choice};
use drover_transport::attempt::{Execution, OrOutcome};
use serde_json::json;

use super::action::{Call, NodeAction, arg, changes, object, with_data};
use super::{facts, scripted};

const UNIT_STATE: Argument = arg("state", OneOf(&["started", "stopped", "restarted", "reloaded"]));
const ENABLED: Argument = arg("enabled", Bool);

pub(super) const SERVICE: NodeAction = NodeAction {
    spec: ActionSpec::new("service", &[arg("name", Text).required(), UNIT_STATE, ENABLED]),
    execute: |run, call| Box::pin(scripted::execute(run, call, include_str!("service.sh"))),
    simulate: changes,
};

pub(super) const SYSTEMD: NodeAction = NodeAction {
    spec: ActionSpec {
        aliases: &["systemd_service"],
        ..ActionSpec::new(
            "systemd",
            &[
                arg("name", Text).or(&["service", "unit"]),
                UNIT_STATE,
                ENABLED,
                arg("masked", Bool),
                arg("daemon_reload", Bool).or(&["daemon-reload"]),
                arg("no_block", Bool),
            ],
        )
    },
    execute: |run, call| {
        Box::pin(scripted::execute(run, call, concat!("is_systemd=yes\n", include_str!("service.sh"))))
    },
    simulate: changes,
};

pub(super) const WAIT_FOR: NodeAction = NodeAction {
    spec: ActionSpec {
        choice: Some(Choice { arguments: ["port", "path"], is_required: false }),
        ..ActionSpec::new(
            "wait_for",
            &[
                arg("host", Text),
                arg("port", Integer),
                arg("path", Text),
                arg("search_regex", Text),
                arg("state", OneOf(&["started", "stopped", "present", "absent", "drained"])),
                arg("delay", Integer),
                arg("sleep", Integer),
                arg("timeout", Integer),
                arg("connect_timeout", Integer),
                arg("msg", Text),
            ],
        )
    },
    execute: |run, call| Box::pin(wait_for(run, call)),
    simulate: |_, _| json!({"changed": false, "elapsed": 0}),
};

pub(super) const PING: NodeAction = NodeAction {
    spec: ActionSpec { is_harmless: true, ..ActionSpec::new("ping", &[arg("data", Text)]) },
    execute: |run, call| Box::pin(scripted::execute(run, call, include_str!("ping.sh"))),
    simulate: |_, _| json!({"changed": false, "ping": "pong"}),
};

pub(super) const SETUP: NodeAction = NodeAction {
    spec: ActionSpec {
        aliases: &["gather_facts"],
        gathers_facts: true,
        is_harmless: true,
        ..ActionSpec::new("setup", &[])
    },
    execute: |run, call| Box::pin(setup(run, call)),
    simulate: |uid, _| json!({"changed": false, "ansible_facts": facts::simulated(uid)}),
};

async fn wait_for(run: &Execution<'_>, call: &Call) -> OrOutcome<Outcome> {
    let finished = scripted::finish(run, call, include_str!("wait_for.sh")).await?;
    let (mut data, regex) = (
        scripted::result(&finished.report),
        call.given("search_regex").and_then(|pattern| regex::Regex::new(pattern).ok()),
    );
    let found = regex.as_ref().and_then(|regex| regex.captures(finished.report.get("matched")?));
    let groups = found
        .iter()
        .flat_map(|found| found.iter().skip(1))
        .map(|group| json!(group.map(|group| group.as_str())));
    let names = regex.iter().flat_map(regex::Regex::capture_names).flatten();
    let named = names.filter_map(|name| {
        Some((name.to_owned(), json!(found.as_ref()?.name(name).map(|group| group.as_str()))))
    });
    data.extend([
        ("match_groups".to_owned(), groups.collect()),
        ("match_groupdict".to_owned(), named.collect()),
    ]);
    data.insert("search_regex".to_owned(), json!(call.given("search_regex")));
    Ok(with_data(finished.judged(), data))
}

async fn setup(run: &Execution<'_>, call: &Call) -> OrOutcome<Outcome> {
    let finished = scripted::finish(run, call, include_str!("setup.sh")).await?;
    let data = object(json!({"changed": false, "ansible_facts": facts::read(&finished.report)}));
    Ok(with_data(finished.judged(), data))
}
