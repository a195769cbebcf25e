//! A checked request: everything that a deployment needs. Only a playbook's can grow once it is accepted.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::playbook::{Batch, Effect, Playbook};
use crate::{Blob, Graph, Node, NodeIx, Reporting, Role, Secret, TaskIx, Terms, Work};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Members' uids are unique. `master` is listed whenever a job runs on it or touches it.
    pub nodes: Vec<Node>,
    pub groups: Vec<Group>,
    pub program: Program,
    /// How many nodes of one zone may run a task at one time.
    pub max_busy: Option<NonZeroU32>,
    pub reporting: Reporting,
    pub terms: Terms,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Program {
    Graph(Arc<Graph>),
    Playbook(Arc<Playbook>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    /// Members of the deployment, each once.
    pub members: Vec<NodeIx>,
    /// How many members may fail. The deployment stops at one more. A group without a budget stops
    /// nothing.
    pub budget: Option<u32>,
}

impl Plan {
    /// No nodes and no tasks.
    pub fn empty() -> Self {
        let program = Program::Graph(Arc::default());
        Self {
            nodes: Vec::new(),
            groups: Vec::new(),
            program,
            max_busy: None,
            reporting: Reporting::Failures,
            terms: Terms::default(),
        }
    }

    /// The files that must be stored for as long as it is.
    pub fn blobs(&self) -> &[Blob] {
        self.playbook().map_or(&[], |playbook| &playbook.blobs)
    }

    pub fn playbook(&self) -> Option<&Arc<Playbook>> {
        if let Program::Playbook(playbook) = &self.program { Some(playbook) } else { None }
    }

    /// Whether it is to be stored only under a key. A retry needs one only if its original did, whatever secrets
    /// the modules have named since.
    pub fn is_secret(&self) -> bool {
        self.playbook().is_some_and(|playbook| playbook.is_secret)
            || self.passwords().next().is_some()
            || self.terms.rollback.as_ref().is_some_and(|rollback| rollback.plan.is_secret())
    }

    /// What nobody is to be shown.
    pub fn secrets(&self) -> Vec<Secret> {
        self.playbook()
            .into_iter()
            .flat_map(|playbook| &playbook.secrets)
            .chain(self.inherited_secrets())
            .chain(self.passwords())
            .cloned()
            .collect()
    }

    fn inherited_secrets(&self) -> impl Iterator<Item = &Secret> {
        self.playbook().into_iter().flat_map(|playbook| &playbook.inherited).flat_map(|it| &it.secrets)
    }

    fn passwords(&self) -> impl Iterator<Item = &Secret> {
        self.nodes.iter().flat_map(|node| node.target.passwords())
    }

    pub fn node(&self, node: NodeIx) -> &Node {
        &self.nodes[node.index()]
    }

    pub fn members(&self) -> impl Iterator<Item = (NodeIx, &Node)> {
        self.nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.is_member())
            .map(|(ix, node)| (NodeIx::new(ix), node))
    }

    /// The members that it may take down, which are those with work outside harmless plays.
    pub fn exposed(&self) -> BTreeSet<NodeIx> {
        match &self.program {
            Program::Graph(graph) => {
                let working =
                    graph.tasks.iter().filter(|task| matches!(graph.works[task.work as usize], Work::Run(_)));
                working.filter_map(|task| task.node).collect()
            }
            Program::Playbook(playbook) => {
                let batches = playbook.batches.iter().filter(|batch| !playbook.plays[batch.play].is_harmless);
                batches.flat_map(|batch| batch.hosts.iter().copied()).collect()
            }
        }
    }

    /// Whether it is a check, or has only harmless plays.
    pub fn only_looks(&self) -> bool {
        self.playbook()
            .is_some_and(|playbook| playbook.is_check || playbook.plays.iter().all(|play| play.is_harmless))
    }

    /// The members that no other deployment may have meanwhile.
    pub fn claimed(&self) -> Vec<NodeIx> {
        // After a new batching, any member may be in a play that is not harmless.
        let exposed = self.playbook().filter(|playbook| !playbook.may_rebatch).map(|_| self.exposed());
        let only_looks = self.only_looks();
        let is_claimed = |&(ix, node): &(NodeIx, &Node)| {
            !only_looks
                && !Node::is_shared(&node.uid)
                && exposed.as_ref().is_none_or(|exposed| exposed.contains(&ix))
        };
        self.members().filter(is_claimed).map(|(ix, _)| ix).collect()
    }

    /// A playbook's plan for some of its members, if it has any of them. The others stay as auxiliaries, since tasks
    /// may read their variables or delegate to them.
    pub fn restricted(&self, is_kept: impl Fn(&str) -> bool) -> Option<Self> {
        let is_kept = |node: &Node| node.is_member() && is_kept(&node.uid);
        let kept_of = |nodes: &[NodeIx]| {
            let kept = Vec::from_iter(nodes.iter().copied().filter(|&node| is_kept(self.node(node))));
            (!kept.is_empty()).then_some(kept)
        };
        let mut playbook = Playbook::clone(self.playbook()?);
        playbook.batches = Vec::from_iter(
            playbook
                .batches
                .iter()
                .filter_map(|batch| Some(Batch { hosts: kept_of(&batch.hosts)?, ..*batch })),
        );
        playbook.batches.first()?;
        playbook.inherited.get_or_insert_default();
        let node = |node: &Node| Node {
            role: if is_kept(node) { Role::Member } else { Role::Auxiliary },
            ..node.clone()
        };
        let group = |group: &Group| Some(Group { members: kept_of(&group.members)?, ..group.clone() });
        Some(Self {
            nodes: self.nodes.iter().map(node).collect(),
            groups: self.groups.iter().filter_map(group).collect(),
            program: Program::Playbook(Arc::new(playbook)),
            max_busy: self.max_busy,
            reporting: self.reporting.clone(),
            terms: self.terms.clone(),
        })
    }

    /// Searches all nodes, so build a map for many look-ups.
    pub fn find_node(&self, uid: &str) -> Option<NodeIx> {
        let member = self.members().find(|(_, node)| node.uid == uid).map(|(ix, _)| ix);
        member.or_else(|| self.nodes.iter().position(|node| node.uid == uid).map(NodeIx::new))
    }

    pub fn task_name(&self, task: TaskIx) -> Cow<'_, str> {
        match &self.program {
            Program::Graph(graph) => Cow::Borrowed(&graph.name(task).text),
            Program::Playbook(playbook) => playbook.task_name(task),
        }
    }

    /// Whether a task of this name may run on one of the nodes that `among` accepts.
    pub fn has_task(&self, name: &str, among: impl Fn(NodeIx) -> bool) -> bool {
        match &self.program {
            Program::Graph(graph) => graph
                .tasks
                .iter()
                .any(|task| graph.names[task.name as usize].text == name && task.node.is_some_and(&among)),
            Program::Playbook(playbook) => playbook.batches.iter().any(|batch| {
                batch.hosts.iter().copied().any(&among)
                    && playbook
                        .tasks_of(&playbook.plays[batch.play])
                        .any(|task| task.name == name || task.effect == Effect::Call)
            }),
        }
    }

    /// How many tasks each node is expected to end, which is what its progress is measured against.
    pub(crate) fn tasks_per_node(&self) -> Vec<u32> {
        let mut counts = vec![0; self.nodes.len()];
        match &self.program {
            Program::Graph(graph) => {
                graph.tasks.iter().filter_map(|task| task.node).for_each(|node| counts[node.index()] += 1);
            }
            Program::Playbook(playbook) => {
                for batch in &playbook.batches {
                    let tasks = playbook.plays[batch.play].expected_tasks;
                    batch.hosts.iter().for_each(|node| counts[node.index()] += tasks);
                }
            }
        }
        counts
    }
}
