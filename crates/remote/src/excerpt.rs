//! An attempt with the little that it needs of its plan, and the outcome that comes back for it.

use std::sync::Arc;

use drover_model::{
    Action, Attempt, AttemptId, Boot, Graph, Node, NodeIx, Outcome, Plan, Program, Record, Role, Secret,
    Target, Task, TaskIx, TaskName, Timestamp, Verdict, Work,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::messages::{Payload, WireLogin};

#[derive(Serialize, Deserialize)]
pub(crate) struct Excerpt {
    pub(crate) id: AttemptId,
    /// The first is the one that it runs on. The others are those that it touches.
    nodes: Vec<WireLogin>,
    /// The uid of the member that it works for, if that is not the first.
    works_for: Option<String>,
    task_name: String,
    task_type: String,
    pub(crate) parameters: Payload,
    run_as: Option<String>,
    boot: Option<Arc<Boot>>,
    started_at: Timestamp,
    deadline: Option<Timestamp>,
}

/// What a worker has found out about an attempt.
#[derive(Serialize, Deserialize)]
pub(crate) enum Finding {
    Ended(Box<WireOutcome>),
    /// This node of the excerpt has got further than the journal.
    Ahead(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct WireOutcome {
    verdict: Verdict,
    exit_status: Option<i32>,
    cause: Option<String>,
    may_be_alive: bool,
    boot: Option<Arc<Boot>>,
    data: Option<Arc<Map<String, Value>>>,
    output: String,
    strays: Vec<Stray>,
    secrets: Box<[Secret]>,
}

/// It names no target, so a worker cannot send the owner to a machine of its choice.
#[derive(Serialize, Deserialize)]
struct Stray {
    node: NodeIx,
    name: String,
    run_as: Option<String>,
    boot: Option<Arc<Boot>>,
}

/// For each node of the attempt's excerpt, its position in the plan. A zone is told of no other's nodes.
fn nodes_of(attempt: &Attempt) -> Vec<NodeIx> {
    let (plan, on) = (&attempt.plan, attempt.on);
    let touches = match &plan.program {
        Program::Graph(graph) if let Work::Run(job) = graph.work(attempt.task) => &job.touches[..],
        _ => &[],
    };
    let touched = touches.iter().filter_map(|uid| plan.find_node(uid));
    let is_neighbour =
        |&node: &NodeIx| node != on && plan.node(node).target.zone == plan.node(on).target.zone;
    [on].into_iter().chain(touched.filter(is_neighbour)).collect()
}

impl Excerpt {
    pub(crate) fn new(attempt: &Attempt, parameters: Payload) -> Self {
        let plan = &attempt.plan;
        let login =
            |node| WireLogin { uid: plan.node(node).uid.clone(), target: plan.node(node).target.clone() };
        Self {
            id: attempt.id,
            nodes: nodes_of(attempt).into_iter().map(login).collect(),
            works_for: (attempt.node != attempt.on).then(|| plan.node(attempt.node).uid.clone()),
            task_name: plan.task_name(attempt.task).into_owned(),
            task_type: attempt.action.task_type.clone(),
            parameters,
            run_as: attempt.run_as.clone(),
            boot: attempt.boot.clone(),
            started_at: attempt.started_at,
            deadline: attempt.deadline,
        }
    }

    /// The attempt as a worker would have it, whose records have the same names as there.
    pub(crate) fn as_seen_by_a_worker(attempt: &Attempt) -> Attempt {
        let excerpt = Self::new(attempt, Payload::Inline(RawValue::NULL.to_owned()));
        excerpt.into_attempt(attempt.action.parameters.clone())
    }

    pub(crate) fn target(&self) -> Option<&Target> {
        self.nodes.first().map(|node| &node.target)
    }

    /// Its plan has only this task.
    pub(crate) fn into_attempt(self, parameters: Box<RawValue>) -> Attempt {
        let (on, is_for_another) = (NodeIx(0), self.works_for.is_some());
        let member = self.works_for.map(|uid| WireLogin { uid, target: Target::ssh("") });
        let nodes = Vec::from_iter(self.nodes.into_iter().chain(member).map(Node::from));
        let node = if is_for_another { NodeIx::new(nodes.len() - 1) } else { on };
        let graph = Graph {
            tasks: vec![Task { node: Some(node), name: 0, work: 0, fail_on_error: true }],
            names: vec![TaskName { text: self.task_name, limit: None }],
            ..Graph::default()
        };
        Attempt {
            id: self.id,
            plan: Arc::new(Plan { nodes, program: Program::Graph(Arc::new(graph)), ..Plan::empty() }),
            node,
            on,
            task: TaskIx(0),
            action: Arc::new(Action { task_type: self.task_type, parameters }),
            run_as: self.run_as,
            boot: self.boot,
            started_at: self.started_at,
            deadline: self.deadline,
            is_unstamped: false,
        }
    }
}

impl From<WireLogin> for Node {
    fn from(WireLogin { uid, target }: WireLogin) -> Self {
        Self { uid, target, role: Role::Auxiliary }
    }
}

impl From<Outcome> for Finding {
    fn from(outcome: Outcome) -> Self {
        let Outcome { verdict, exit_status, cause, may_be_alive, boot, data, output, strays, secrets } =
            outcome;
        let stray = |(node, Record { name, target, boot })| Stray { node, name, run_as: target.run_as, boot };
        let strays = strays.into_iter().map(stray).collect();
        Self::Ended(Box::new(WireOutcome {
            verdict,
            exit_status,
            cause,
            may_be_alive,
            boot,
            data,
            output,
            strays,
            secrets,
        }))
    }
}

impl WireOutcome {
    /// None if it names a record that is not the attempt's.
    pub(crate) fn into_outcome(self, attempt: &Attempt) -> Option<Outcome> {
        let Self { verdict, exit_status, cause, may_be_alive, boot, data, output, strays, secrets } = self;
        let stray = |Stray { node, name, run_as, boot }| {
            let (node, part) =
                (*nodes_of(attempt).get(node.index())?, name.strip_prefix(&attempt.record_name())?);
            let target = attempt.plan.node(node).target.as_user(run_as.as_deref());
            let is_plain = part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            is_plain.then_some((node, Record { name, target, boot }))
        };
        let strays = strays.into_iter().map(stray).collect::<Option<_>>()?;
        Some(Outcome { verdict, exit_status, cause, may_be_alive, boot, data, output, strays, secrets })
    }
}
