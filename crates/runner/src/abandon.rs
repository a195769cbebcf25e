//! Ends a deployment from the rows of its nodes, since its journal may be unreadable or untrue.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use drover_model::{
    CommandKind, DeploymentId, Event, Ledger, Node, NodeIx, NodeState, Plan, Program, ReportPart, Reporter,
    Timestamp, Whereabouts,
};
use drover_store::{Abandonment, Header, OpenNode, Signature, Store, StoreError};

const KILLED_RUNS_POLL: Duration = Duration::from_secs(1);

type Ending<'a> = (&'a OpenNode, NodeState, String);

/// Gives each open node a final state, and holds those on which a command may be alive until it is known to be dead.
/// False if the deployment has changed since `header` was read.
pub async fn abandon(
    store: &Store,
    reporter: &dyn Reporter,
    id: DeploymentId,
    header: &Header,
    signature: &Signature,
) -> Result<bool, StoreError> {
    let (open, at) = (store.open_nodes(id).await?, Timestamp::from(SystemTime::now()));
    let plan = match grown_plan(store, id).await {
        Err(error) if error.is_transient() => return Err(error),
        plan => plan.ok().filter(|plan| open.iter().all(|node| plan.nodes.get(node.ix.index()).is_some())),
    };
    let reason = reason(header, signature);
    let endings = Vec::from_iter(open.iter().map(|node| ending(node, header)));
    let suspects = open.iter().filter(|node| !header.simulated && (header.is_behind || node.task.is_some()));
    let users = BTreeSet::from_iter(open.iter().filter_map(|node| node.running_on.as_ref()?.1.as_deref()));
    let (mut strays, mut delegates) = (Vec::new(), Vec::new());
    for suspect in suspects {
        let Some((plan, logins)) =
            plan.as_deref().and_then(|plan| Some((plan, logins(plan, suspect, header, &users)?)))
        else {
            strays.push((suspect.uid.as_str(), Whereabouts::Unknown));
            continue;
        };
        for (on, run_as) in logins {
            let node = plan.node(on);
            let target = node.target.as_user(run_as);
            let held = if Node::is_shared(&node.uid) { &suspect.uid } else { &node.uid };
            strays.push((held, Whereabouts::Anywhere { deployment: id, target }));
            delegates.extend((on != suspect.ix).then_some(node));
        }
    }
    let mut parts =
        plan.as_ref().map_or_else(Vec::new, |plan| node_reports(reporter, id, plan, &endings, at));
    parts.iter_mut().for_each(|part| part.progress = header.progress);
    parts.push(match &plan {
        Some(plan) => reporter.abandoned_part(&Ledger::new(id, Arc::clone(plan)), &reason),
        None => reporter.final_part(Some(&reason)),
    });
    store
        .abandon(
            id,
            header,
            Abandonment { signature, at, reason: &reason, endings, strays, delegates, parts },
        )
        .await
}

/// Carries out a kill that no runner will hear of, if `lacks_runner` still holds.
pub(crate) async fn abandon_if_killed(
    store: &Store,
    reporter: &dyn Reporter,
    id: DeploymentId,
    lacks_runner: fn(&Header) -> bool,
) -> Result<(), StoreError> {
    let (commands, header) = (store.commands_after(id, 0).await?, store.header(id).await?);
    let kill = commands.into_iter().map(|(_, command)| command).find(|it| it.kind == CommandKind::Kill);
    if let Some(kill) = kill.filter(|_| lacks_runner(&header) && !header.state.is_final()) {
        abandon(store, reporter, id, &header, &Signature::new(kill.actor, kill.reason)).await?;
    }
    Ok(())
}

/// No daemon adopts a `drover run`, and a kill may have come while the lease of its dead process still lasted.
pub(crate) async fn abandon_killed_runs(store: &Store, reporter: &dyn Reporter) -> Infallible {
    loop {
        tokio::time::sleep(KILLED_RUNS_POLL).await;
        // The next round tries again, and the supervisor reports an outage.
        for id in store.killed_runs_without_owner().await.unwrap_or_default() {
            _ = abandon_if_killed(store, reporter, id, |header| !header.is_owned).await;
        }
    }
}

/// With the hosts and logins that it has gained, as far as its journal can be read.
async fn grown_plan(store: &Store, id: DeploymentId) -> Result<Arc<Plan>, StoreError> {
    let (mut plan, mut position) = (store.plan(id).await?, 0);
    while plan.playbook().is_some() {
        let entries = match store.entries_after(id, position).await {
            Err(error) if error.is_transient() => return Err(error),
            entries => entries.unwrap_or_default(),
        };
        let Some(last) = entries.last() else { break };
        position = last.position;
        let mut events = entries.iter().flat_map(|entry| &entry.events);
        if events.any(|event| matches!(event, Event::Playbook(event) if plan.follow(event).is_err())) {
            break;
        }
    }
    Ok(plan)
}

fn reason(header: &Header, signature: &Signature) -> String {
    let why = signature.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let cause = header
        .set_aside
        .as_ref()
        .map(|cause| format!("; it was set aside because {cause}"))
        .unwrap_or_default();
    format!("abandoned by {}{why}{cause}", signature.actor)
}

fn ending<'a>(node: &'a OpenNode, header: &Header) -> Ending<'a> {
    match &node.task {
        _ if header.is_behind => {
            (node, NodeState::Error, "abandoned; it may have run tasks that the database lacks".into())
        }
        Some(task) => (node, NodeState::Error, format!("abandoned in task {task}, whose result is unknown")),
        None => (node, NodeState::Stopped, "the deployment was abandoned".into()),
    }
}

/// The nodes on which a command for this one may run, and as whom. `users` are those that its peers run as. None if
/// that cannot be told.
fn logins<'a>(
    plan: &'a Plan,
    node: &'a OpenNode,
    header: &Header,
    users: &BTreeSet<&'a str>,
) -> Option<BTreeSet<(NodeIx, Option<&'a str>)>> {
    let recorded = node.running_on.as_ref().map(|(on, run_as)| (*on, run_as.as_deref()));
    if recorded.is_some_and(|(on, _)| on.index() >= plan.nodes.len()) {
        return None;
    }
    let own = |ix: NodeIx| (ix, plan.node(ix).target.run_as.as_deref());
    let mut logins = BTreeSet::from_iter(recorded);
    match &plan.program {
        _ if recorded.is_some() && !header.is_behind => {}
        Program::Graph(_) => {
            let helpers =
                (0..plan.nodes.len()).map(NodeIx::new).filter(|&ix| Node::is_shared(&plan.node(ix).uid));
            logins.extend(helpers.chain([node.ix]).map(own));
        }
        // Its rows do not say where a task runs.
        Program::Playbook(playbook) if playbook.source.format == 1 => return None,
        Program::Playbook(_) => {
            logins.extend(users.iter().map(|&user| (node.ix, Some(user))).chain([own(node.ix)]))
        }
    }
    Some(logins)
}

fn node_reports(
    reporter: &dyn Reporter,
    id: DeploymentId,
    plan: &Arc<Plan>,
    endings: &[Ending<'_>],
    at: Timestamp,
) -> Vec<ReportPart> {
    let (mut ledger, mut parts) = (Ledger::new(id, Arc::clone(plan)), Vec::new());
    for (node, state, cause) in endings {
        let event = Event::NodeEnded { node: node.ix, state: *state, cause: Some(cause.as_str().into()) };
        if ledger.apply(at, &event).is_ok() {
            reporter.observe(&ledger, at, &event, &mut parts);
        }
    }
    parts
}
