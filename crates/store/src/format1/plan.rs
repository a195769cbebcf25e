//! Plans.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{self as now, NodeIx, TaskIx, playbook};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::common::{Action, Target};
use crate::error::{Result, StoreError};

#[derive(Deserialize)]
pub(crate) struct Plan {
    nodes: Vec<Node>,
    groups: Vec<Group>,
    program: Program,
    max_busy: Option<NonZeroU32>,
    reporting: Reporting,
}

#[derive(Deserialize)]
struct Node {
    uid: String,
    target: Target,
    role: Role,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    Member,
    Auxiliary,
}

#[derive(Deserialize)]
struct Group {
    name: String,
    members: Vec<u32>,
    budget: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a plan has one, and only while it is read")]
enum Reporting {
    Tasks { ready: Map<String, Value>, error: Map<String, Value>, stopped: Map<String, Value> },
    Failures,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Program {
    Graph(Graph),
    Playbook(Playbook),
}

#[derive(Deserialize)]
struct Graph {
    /// The node, the name, the work and `fail_on_error`.
    tasks: Vec<(Option<u32>, u32, u32, bool)>,
    names: Vec<TaskName>,
    works: Vec<Work>,
    edges: Edges,
    failures_block: bool,
}

#[derive(Deserialize)]
struct TaskName {
    text: String,
    limit: Option<NonZeroU32>,
}

#[derive(Deserialize)]
struct Edges {
    offsets: Vec<usize>,
    successors: Vec<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Work {
    Nothing,
    Pretend,
    Run {
        action: Action,
        place: Place,
        #[serde(default)]
        touches: Vec<String>,
        timeout: Duration,
        retries: u32,
        repeats: u32,
        interval: Duration,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    Node,
    Master,
}

#[derive(Deserialize)]
struct Playbook {
    plays: Vec<Play>,
    batches: Vec<Batch>,
    steps: Vec<Step>,
    source: Arc<RawValue>,
}

#[derive(Deserialize)]
struct Play {
    name: String,
    first_step: usize,
    strategy: Strategy,
    max_fail: Option<Tolerance>,
    pause_after: Option<NonZeroU32>,
    expected_tasks: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Strategy {
    Linear,
    Free,
    Window(NonZeroU32),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tolerance {
    Nodes(u32),
    MicroPercent(u64),
}

#[derive(Deserialize)]
struct Batch {
    play: usize,
    hosts: Vec<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Task {
        name: String,
        definition: usize,
        effect: Effect,
        loops: bool,
        once: bool,
        fatal: bool,
        throttle: Option<NonZeroU32>,
        notify: Vec<u32>,
    },
    Enter {
        rescue: Option<usize>,
        always: usize,
        leave: usize,
        forces_handlers: bool,
    },
    Rescue,
    Always,
    Leave,
    Handler {
        handler: u32,
        after: usize,
    },
    Return,
    End,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Effect {
    Action,
    Include { branches: Vec<usize>, after: usize },
    Meta(Meta),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Meta {
    Noop,
    EndHost,
    EndBatch,
    EndPlay,
    ClearHostErrors,
    FlushHandlers { after: usize },
}

fn nodes(positions: Vec<u32>) -> Vec<NodeIx> {
    positions.into_iter().map(NodeIx).collect()
}

impl TryFrom<Plan> for now::Plan {
    type Error = StoreError;

    fn try_from(old: Plan) -> Result<Self> {
        let node = |Node { uid, target, role }| {
            let role = if let Role::Member = role { now::Role::Member } else { now::Role::Auxiliary };
            now::Node { uid, target: target.into(), role }
        };
        let is_noop = matches!(&old.program, Program::Graph(graph) if !graph.failures_block);
        let group = |Group { name, members, budget }| now::Group { name, members: nodes(members), budget };
        Ok(Self {
            nodes: old.nodes.into_iter().map(node).collect(),
            groups: old.groups.into_iter().map(group).collect(),
            program: match old.program {
                Program::Graph(graph) => now::Program::Graph(Arc::new(graph.try_into()?)),
                Program::Playbook(playbook) => now::Program::Playbook(Arc::new(playbook.into())),
            },
            max_busy: old.max_busy,
            terms: now::Terms {
                rehearsal: is_noop.then_some(now::Rehearsal::NoopRun),
                ..now::Terms::default()
            },
            reporting: match old.reporting {
                Reporting::Tasks { ready, error, stopped } => {
                    now::Reporting::Tasks(Box::new(now::Transitions { ready, error, stopped }))
                }
                Reporting::Failures => now::Reporting::Failures,
            },
        })
    }
}

impl TryFrom<Graph> for now::Graph {
    type Error = StoreError;

    fn try_from(old: Graph) -> Result<Self> {
        let mut pairs = Vec::with_capacity(old.edges.successors.len());
        for (before, row) in (0..).zip(old.edges.offsets.windows(2)) {
            let afters = old.edges.successors.get(row[0]..row[1]);
            let afters = afters.ok_or_else(|| StoreError::damaged("a graph's edges are out of range"))?;
            pairs.extend(afters.iter().map(|&after| (TaskIx(before), TaskIx(after))));
        }
        let task = |&(node, name, work, fail_on_error): &(Option<u32>, _, _, _)| now::Task {
            node: node.map(NodeIx),
            name,
            work,
            fail_on_error,
        };
        Ok(Self {
            tasks: old.tasks.iter().map(task).collect(),
            names: old
                .names
                .into_iter()
                .map(|TaskName { text, limit }| now::TaskName { text, limit })
                .collect(),
            works: old.works.into_iter().map(Into::into).collect(),
            edges: now::Edges::new(old.tasks.len(), pairs),
            failures_block: old.failures_block,
        })
    }
}

impl From<Work> for now::Work {
    fn from(old: Work) -> Self {
        match old {
            Work::Nothing => Self::Nothing,
            Work::Pretend => Self::Pretend,
            Work::Run { action, place, touches, timeout, retries, repeats, interval } => {
                Self::Run(now::Job {
                    action: Arc::new(now::Action {
                        task_type: action.task_type,
                        parameters: action.parameters,
                    }),
                    place: if let Place::Node = place { now::Place::Node } else { now::Place::Master },
                    touches,
                    timeout,
                    retries,
                    // It does not say, and only this answer repeats nothing unasked.
                    retries_are_stated: false,
                    repeats,
                    interval,
                })
            }
        }
    }
}

impl From<Playbook> for playbook::Playbook {
    fn from(old: Playbook) -> Self {
        let batch = |Batch { play, hosts }| playbook::Batch { play, hosts: nodes(hosts), set: None };
        let mut playbook = Self::new(playbook::Source { format: 1, json: old.source }, old.steps.len());
        playbook.plays = old.plays.into_iter().map(Into::into).collect();
        playbook.batches = old.batches.into_iter().map(batch).collect();
        playbook.steps = old.steps.into_iter().map(Into::into).collect();
        playbook
    }
}

impl From<Play> for playbook::Play {
    fn from(old: Play) -> Self {
        Self {
            name: old.name,
            first_step: old.first_step,
            strategy: match old.strategy {
                Strategy::Linear => playbook::Strategy::Linear,
                Strategy::Free => playbook::Strategy::Free,
                Strategy::Window(size) => playbook::Strategy::Window(size),
            },
            max_fail: old.max_fail.map(|limit| match limit {
                Tolerance::Nodes(count) => now::Tolerance::Nodes(count),
                Tolerance::MicroPercent(share) => now::Tolerance::MicroPercent(share),
            }),
            pause_after: old.pause_after,
            expected_tasks: old.expected_tasks,
            ..Self::default()
        }
    }
}

impl From<Step> for playbook::Step {
    fn from(old: Step) -> Self {
        match old {
            Step::Task { name, definition, effect, loops, once, fatal, throttle, notify } => {
                Self::Task(Arc::new(playbook::Task {
                    name,
                    definition,
                    effect: effect.into(),
                    loops,
                    pace: playbook::Pace { once, shares_result: once, fatal, throttle },
                    notify,
                    ..playbook::Task::default()
                }))
            }
            Step::Enter { rescue, always, leave, forces_handlers } => {
                Self::Enter(playbook::Block { rescue, always, leave, forces_handlers })
            }
            Step::Rescue => Self::Rescue,
            Step::Always => Self::Always,
            Step::Leave => Self::Leave,
            Step::Handler { handler, after } => Self::Handler { handler, after },
            Step::Return => Self::Return,
            Step::End => Self::End,
        }
    }
}

impl From<Effect> for playbook::Effect {
    fn from(old: Effect) -> Self {
        match old {
            Effect::Action => Self::Action,
            Effect::Include { branches, after } => Self::Include { branches, after },
            Effect::Meta(meta) => Self::Meta(match meta {
                Meta::Noop => playbook::Meta::Noop,
                Meta::EndHost => playbook::Meta::EndHost,
                Meta::EndBatch => playbook::Meta::EndBatch,
                Meta::EndPlay => playbook::Meta::EndPlay,
                Meta::ClearHostErrors => playbook::Meta::ClearHostErrors,
                Meta::FlushHandlers { after } => playbook::Meta::FlushHandlers { after },
            }),
        }
    }
}
