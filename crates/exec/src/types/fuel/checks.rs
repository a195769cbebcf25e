//! The steps of a network verification, each a call of one of Fuel's tools. What a tool found is the outcome's data.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{Outcome, Work, text};
use drover_transport::attempt::{Execution, Finished, OrOutcome, Script, failure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::node::calling;
use crate::fields::{Checked, Fields};
use crate::types::kind::{Limits, Request, TaskType};

const SOURCE: &str = include_str!("checks.sh");
const LISTENER: &str = include_str!("listener.py");
const LIMITS: Limits = Limits { timeout: 600, retries: None };
const COMPLAINT_LINES: usize = 5;
const COMPLAINT_BYTES: usize = 512;

pub(super) const DHCP: TaskType =
    TaskType { name: "fuel.check_dhcp", check: read_networks, execute: |run| Box::pin(discover_dhcp(run)) };
pub(super) const REPOSITORIES: TaskType =
    TaskType { name: "fuel.check_repositories", check: read_urls, execute: |run| Box::pin(fetch_urls(run)) };
pub(super) const LISTEN: TaskType =
    TaskType { name: "fuel.listen", check: read_networks, execute: |run| Box::pin(probe(run, "listen")) };
pub(super) const SEND: TaskType =
    TaskType { name: "fuel.send", check: read_networks, execute: |run| Box::pin(probe(run, "generate")) };
pub(super) const COLLECT: TaskType =
    TaskType { name: "fuel.collect", check: read_networks, execute: |run| Box::pin(collect(run)) };

/// The VLANs of each interface. 0 is untagged.
type Networks = BTreeMap<String, Vec<u16>>;

/// By interface and VLAN, the uids whose frames arrived.
type Heard = BTreeMap<String, BTreeMap<u16, Map<String, Value>>>;

/// The arguments of `urlaccesscheck`.
#[derive(Serialize, Deserialize)]
struct Fetch(Vec<String>);

fn read_networks(task: &Request<'_>) -> Checked<Work> {
    let read = |network: &Fields<'_>| {
        let vlans = network.get("vlans").and_then(|vlans| Vec::<u16>::deserialize(vlans).ok());
        let vlans = vlans.filter(|vlans| vlans.iter().all(|&vlan| vlan < 4095));
        let unfit = || network.fault("vlans", "must be a list of numbers from 0 to 4094");
        Ok((network.required("iface")?, vlans.ok_or_else(unfit)?))
    };
    let mut networks = Networks::new();
    for (iface, vlans) in
        task.fields.each("networks", read)?.into_iter().filter(|(_, vlans)| !vlans.is_empty())
    {
        networks.entry(iface).or_default().extend(vlans);
    }
    Ok(Work::Run(task.job(&networks, LIMITS)?))
}

fn read_urls(task: &Request<'_>) -> Checked<Work> {
    let fields = &task.fields;
    let urls = fields.get("urls").and_then(|urls| Vec::<String>::deserialize(urls).ok());
    let urls = urls.ok_or_else(|| fields.fault("urls", "must be a list of URLs"))?;
    let mut arguments = vec!["check".to_owned()];
    if fields.flag("with_setup")? == Some(true) {
        arguments = ["with", "setup"].map(str::to_owned).to_vec();
        for (option, key) in [("-i", "iface"), ("-a", "addr"), ("-g", "gateway")] {
            arguments.extend([option.to_owned(), fields.required(key)?]);
        }
        arguments.extend(fields.count("vlan")?.filter(|&vlan| vlan > 0).map(|vlan| format!("--vlan={vlan}")));
    }
    if urls.is_empty() {
        return Ok(Work::Nothing);
    }
    arguments.extend(["--timeout=5", "--"].map(str::to_owned).into_iter().chain(urls));
    Ok(Work::Run(task.job(&Fetch(arguments), LIMITS)?))
}

async fn capture(run: &Execution<'_>, call: &[&str]) -> OrOutcome<Finished> {
    run.script(Script { is_captured: true, ..calling(SOURCE, call) }).await
}

fn with_data(outcome: Outcome, data: Value) -> Outcome {
    Outcome { data: data.as_object().cloned().map(Arc::new), ..outcome }
}

async fn discover_dhcp(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let networks = json!(run.parameters::<Networks>()?).to_string();
    let finished = capture(run, &["discover_dhcp", &networks]).await?;
    match (finished.status, serde_json::from_str::<Vec<Map<String, Value>>>(&finished.stdout)) {
        (0, Ok(offers)) => Ok(with_data(finished.judged(), json!({"offers": offers}))),
        (0, Err(_)) => {
            Ok(Outcome { output: finished.stdout, ..failure("dhcpcheck printed no list of servers") })
        }
        _ => Ok(finished.judged()),
    }
}

async fn fetch_urls(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let Fetch(arguments) = run.parameters()?;
    let call = Vec::from_iter(["fetch_urls"].into_iter().chain(arguments.iter().map(String::as_str)));
    let finished = capture(run, &call).await?;
    let out = serde_json::from_str::<Map<String, Value>>(&finished.stdout).unwrap_or_default();
    let err = text::legible(text::tail(&finished.stderr, COMPLAINT_LINES, COMPLAINT_BYTES));
    Ok(with_data(finished.judged(), json!({"out": out, "err": err})))
}

async fn probe(run: &Execution<'_>, action: &str) -> OrOutcome<Outcome> {
    let listed = |vlans: Vec<u16>| Vec::from_iter(vlans.iter().map(u16::to_string)).join(",");
    let interfaces = run.parameters::<Networks>()?.into_iter().map(|(iface, vlans)| (iface, listed(vlans)));
    let settings = json!({
        "action": action,
        "uid": run.attempt.plan.node(run.attempt.node).uid,
        "interfaces": Value::from_iter(interfaces),
    });
    Ok(run.script(calling(SOURCE, &[action, &settings.to_string(), LISTENER])).await?.judged())
}

async fn collect(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let finished = capture(run, &["collect"]).await?;
    if finished.status != 0 {
        return Ok(finished.judged());
    }
    let heard: Heard = serde_json::from_str(&finished.stdout)
        .map_err(|error| failure(format!("cannot read what net_probe.py heard: {error}")))?;
    let attempt = run.attempt;
    let others =
        || attempt.plan.members().filter(|&(node, _)| node != attempt.node).map(|(_, node)| &node.uid);
    let networks = heard.into_iter().map(|(iface, vlans)| {
        let passed = vlans.into_iter().filter(|(_, senders)| others().any(|uid| senders.contains_key(uid)));
        json!({"iface": iface, "vlans": Vec::from_iter(passed.map(|(vlan, _)| vlan))})
    });
    let data = json!({"networks": Vec::from_iter(networks)});
    Ok(with_data(finished.judged(), data))
}
