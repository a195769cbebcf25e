//! `image_provision`: builds the images, writes them to the nodes' disks, and boots them.

use std::collections::{BTreeSet, HashMap};

use drover_model::{Attributes, Event, Group, Ledger, NodeIx, NodeState, Plan, Reply, TaskIx, Tolerance};
use serde_json::json;

use super::ending::cause;
use super::nodes::{self, Listed, is_number};
use super::{Ending, News, Procedure, only_the_start};
use crate::Context;
use crate::graph::Steps;
use crate::json::{Checked, Json};

pub(super) const IMAGE_PROVISION: Procedure = Procedure { method: "image_provision", plan, follow, conclude };

const WRITTEN_AT_ONCE: u32 = 50;
const FIRST_BOOT_SECONDS: u32 = 5400;
const AWAIT_TARGET: &str = r#"until [ "$(cat /etc/nailgun_systemtype)" = target ]; do sleep 2; done"#;

fn plan(args: Json<'_>, context: &Context<'_>, reply: Reply) -> Checked<Plan> {
    let mut steps = Steps::new(args, context)?;
    let groups = args.fields(["provisioning_info"])?[0].required(|info| {
        let [list, engine, hooks, tolerances] =
            info.fields(["nodes", "engine", "pre_provision", "fault_tolerance"])?;
        let (listed, engine) = (nodes::read(list)?, engine.required(Json::parse::<Attributes>)?);
        if listed.is_empty() {
            return Err(list.fault("there is no node to provision"));
        }
        let built = hooks.optional(|hooks| steps.hooks(hooks))?.flatten();
        let mut members = HashMap::new();
        for node in &listed {
            members.insert(node.uid.as_str(), provision(&mut steps, node, &engine, built)?);
        }
        let read = |list: Json<'_>| {
            (1..).zip(list.items()?).map(|(number, item)| group(number, item, &members)).collect()
        };
        Ok(tolerances.optional(read)?.unwrap_or_default())
    })?;
    steps.finish(groups, reply)
}

fn provision<'a>(
    steps: &mut Steps<'a, '_>,
    node: &Listed<'a>,
    engine: &Attributes,
    built: Option<TaskIx>,
) -> Checked<NodeIx> {
    let (on, name) = (steps.expendable(&node.uid, node.at)?, &node.description["slave_name"]);
    let mut info = node.description.clone();
    info["engine"] = engine.clone().into();
    let bootstrap = json!({"slave_name": name, "provisioning_info": info});
    let upload =
        json!({"path": "/tmp/provision.json", "data": node.description.to_string(), "permissions": "0600"});
    let target = json!({"cmd": AWAIT_TARGET, "timeout": FIRST_BOOT_SECONDS, "retries": 3});

    let last = steps.add(on, "move_to_bootstrap", &bootstrap, built.as_slice())?;
    let last = steps.add(on, "upload_file", &upload, &[last])?;
    let last = steps.add(on, "fuel.provision", &json!({}), &[last])?;
    steps.limit(last, WRITTEN_AT_ONCE);
    let last = steps.add(
        on,
        "fuel.cobbler_boot_from_disk",
        &json!({"engine": engine, "slave_name": name}),
        &[last],
    )?;
    let last = steps.add(on, "reboot", &json!({}), &[last])?;
    steps.add_named(on, "await_target", ("shell", &target), &[last])?;
    Ok(on.node)
}

fn group(number: usize, written: Json<'_>, by_uid: &HashMap<&str, NodeIx>) -> Checked<Group> {
    let [uids, percentage] = written.fields(["uids", "percentage"])?;
    let uids = uids.required(|uids| uids.items()?.map(Json::id).collect::<Checked<BTreeSet<_>>>())?;
    let tolerance = percentage.required(|share| {
        format!("{}%", share.text()?)
            .parse::<Tolerance>()
            .map_err(|_| share.fault("must be a number, 0 or more"))
    })?;
    let members = uids.iter().filter_map(|uid| by_uid.get(&**uid).copied()).collect();
    Ok(Group { name: format!("group-{number}"), members, budget: Some(tolerance.of(uids.len())) })
}

/// Nailgun stores the status and the progress of every entry, and has no status here for a node that was stopped.
fn follow(ledger: &Ledger, event: &Event) -> Option<News> {
    let (&Event::TaskStarted { node, .. } | &Event::NodeEnded { node, .. }) = event else {
        return only_the_start(ledger, event);
    };
    let (uid, node) = (&ledger.plan().node(node).uid, ledger.node(node));
    let mut entry = match node.state {
        NodeState::Pending | NodeState::Running => json!({"status": "provisioning"}),
        NodeState::Ready => json!({"status": "provisioned"}),
        NodeState::Error | NodeState::Stopped => {
            json!({"status": "error", "error_type": "provision", "error_msg": cause(node)})
        }
    };
    (entry["uid"], entry["progress"]) = (uid.as_str().into(), node.progress().into());
    is_number(uid).then_some(News::Node(entry))
}

fn conclude(ending: &Ending<'_>) -> Attributes {
    // Without them Nailgun announces that nothing has changed.
    let provisioned = ending.members().filter(|(uid, node)| is_number(uid) && node.state == NodeState::Ready);
    let nodes = Vec::from_iter(
        provisioned.map(|(uid, _)| json!({"uid": uid, "status": "provisioned", "progress": 100})),
    );
    let fields = if nodes.is_empty() || ending.error.is_some() { json!({}) } else { json!({"nodes": nodes}) };
    // Unless the deployment has stopped, every failure was within its tolerance.
    ending.report(fields, |_| ending.error.is_none())
}
