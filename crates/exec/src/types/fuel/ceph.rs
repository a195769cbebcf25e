//! What must happen in Ceph before its nodes go.

use std::collections::BTreeSet;

use drover_model::{Connection, Outcome, Ssh, Target, Work};
use drover_transport::attempt::{Execution, Finished, OrOutcome, Script, failure};
use drover_transport::link::Route;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::node::calling;
use crate::fields::Checked;
use crate::types::kind::{Limits, Request, TaskType};

const SOURCE: &str = include_str!("ceph.sh");

pub(super) const CHECK_OSDS: TaskType =
    TaskType { name: "fuel.ceph_check_osds", check, execute: |run| Box::pin(check_osds(run)) };
pub(super) const REMOVE_MONITOR: TaskType =
    TaskType { name: "fuel.ceph_remove_monitor", check, execute: |run| Box::pin(remove_monitor(run)) };

/// Ceph knows nodes by their host names.
#[derive(Serialize, Deserialize)]
struct Departure {
    name: String,
    /// All that go, this node too.
    leaving: Vec<String>,
}

#[derive(Deserialize)]
struct Tree {
    nodes: Vec<Bucket>,
}

#[derive(Deserialize)]
struct Bucket {
    name: String,
    #[serde(default)]
    children: Vec<i64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Placement {
    Bare(Vec<PlacementGroup>),
    /// From Nautilus on.
    Wrapped {
        pg_stats: Vec<PlacementGroup>,
    },
}

#[derive(Deserialize)]
struct PlacementGroup {
    up: Vec<i64>,
    acting: Vec<i64>,
}

#[derive(Deserialize)]
struct MonitorMap {
    mons: Vec<Monitor>,
}

#[derive(Deserialize)]
struct Monitor {
    name: String,
    /// Such as `10.0.0.3:6789/0`.
    addr: String,
}

fn check(task: &Request<'_>) -> Checked<Work> {
    let leaving = task.fields.each("nodes", |node| node.required("slave_name"))?;
    let departure = Departure { name: task.fields.required("slave_name")?, leaving };
    Ok(Work::Run(task.job(&departure, Limits { timeout: 600, retries: None })?))
}

/// None on a node that has no Ceph.
async fn ask<T: DeserializeOwned>(run: &Execution<'_>, call: &[&str]) -> OrOutcome<Option<T>> {
    let finished = run.script(Script { is_captured: true, ..calling(SOURCE, call) }).await?;
    match finished {
        Finished { status: 0, .. } if finished.report.get("absent").is_some() => Ok(None),
        Finished { status: 0, .. } => serde_json::from_str(&finished.stdout)
            .map(Some)
            .map_err(|error| failure(format!("cannot read what ceph printed: {error}"))),
        _ => Err(finished.judged()),
    }
}

async fn check_osds(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let Departure { name, .. } = run.parameters()?;
    let Some((Tree { nodes }, Placement::Bare(groups) | Placement::Wrapped { pg_stats: groups })) =
        ask(run, &["show_placement"]).await?
    else {
        return Ok(Outcome::exited(0));
    };
    let own = BTreeSet::from_iter(
        nodes.iter().filter(|bucket| bucket.name == name).flat_map(|host| &host.children),
    );
    match groups
        .iter()
        .filter(|group| group.up.iter().chain(&group.acting).any(|osd| own.contains(osd)))
        .count()
    {
        0 => Ok(Outcome::exited(0)),
        held => Err(failure(format!(
            "the OSDs of {name} still hold {held} placement groups; take them out, and let Ceph rebalance first"
        ))),
    }
}

async fn remove_monitor(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let Departure { name, leaving } = run.parameters()?;
    let Some(MonitorMap { mut mons }) = ask(run, &["remove_monitor", &name]).await? else {
        return Ok(Outcome::exited(0));
    };
    mons.retain(|monitor| !leaving.contains(&monitor.name));
    let names = Vec::from_iter(mons.iter().map(|monitor| monitor.name.as_str())).join(" ");
    let hosts =
        mons.iter().map(|monitor| monitor.addr.rsplit_once(':').map_or(&*monitor.addr, |(host, _)| host));
    let hosts = Vec::from_iter(hosts).join(" ");
    for (index, monitor) in mons.iter().enumerate() {
        let place = (run.attempt.on, route_to(run, &monitor.name)?);
        let listed =
            run.part(&index.to_string(), place, calling(SOURCE, &["list_monitors", &names, &hosts])).await;
        let outcome = listed.map_or_else(|outcome| outcome, Finished::judged);
        if !outcome.passed() {
            return Err(failure(format!("on the monitor {}: {}", monitor.name, outcome.explanation())));
        }
    }
    Ok(Outcome::exited(0))
}

/// The request does not name the monitors that stay, so each is reached by its name, with this node's login.
fn route_to(run: &Execution<'_>, name: &str) -> OrOutcome<Route> {
    let own = run.attempt.target();
    let is_fit = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    match &own.connection {
        Connection::Ssh(ssh) if is_fit && !name.starts_with('-') => {
            let connection = Connection::Ssh(Ssh { host: name.to_owned(), port: None, ..ssh.clone() });
            Ok(Route::new(name, Target { connection, ..own }))
        }
        _ => Err(failure(format!("cannot reach the monitor {name:?} by its name"))),
    }
}
