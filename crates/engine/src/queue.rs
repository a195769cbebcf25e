//! Work lists of nodes.

use std::collections::{BTreeSet, VecDeque};

use drover_model::{NodeIx, Timestamp};

/// Holds each node at most once, so it stays small while a long journal is replayed into it.
#[derive(Clone, Debug)]
pub(crate) struct NodeQueue {
    order: VecDeque<NodeIx>,
    queued: Vec<bool>,
}

impl NodeQueue {
    pub(crate) fn new(node_count: usize) -> Self {
        Self { order: VecDeque::new(), queued: vec![false; node_count] }
    }

    pub(crate) fn push_back(&mut self, node: NodeIx) {
        if self.admit(node) {
            self.order.push_back(node);
        }
    }

    pub(crate) fn push_front(&mut self, node: NodeIx) {
        if self.admit(node) {
            self.order.push_front(node);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<NodeIx> {
        self.order.pop_front().inspect(|node| self.queued[node.index()] = false)
    }

    fn admit(&mut self, node: NodeIx) -> bool {
        if self.queued.len() <= node.index() {
            self.queued.resize(node.index() + 1, false);
        }
        !std::mem::replace(&mut self.queued[node.index()], true)
    }
}

/// The nodes to look at again, each at its time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timers(BTreeSet<(Timestamp, NodeIx)>);

impl Timers {
    pub(crate) fn set(&mut self, due: Timestamp, node: NodeIx) {
        self.0.insert((due, node));
    }

    pub(crate) fn earliest(&self) -> Option<Timestamp> {
        self.0.first().map(|&(due, _)| due)
    }

    pub(crate) fn pop_due(&mut self, now: Timestamp) -> Option<NodeIx> {
        self.earliest().filter(|&due| due <= now)?;
        self.0.pop_first().map(|(_, node)| node)
    }
}
