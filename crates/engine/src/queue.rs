//! Work lists of nodes.

use std::collections::{BTreeSet, VecDeque};

use drover_model::{Ledger, NodeIx, Timestamp, ZoneIx};
use serde::{Deserialize, Serialize};

/// Holds each node at most once, so it stays small while a long journal is replayed into it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NodeQueue {
    order: VecDeque<NodeIx>,
    queued: Queued,
}

impl NodeQueue {
    pub(crate) fn new(node_count: usize) -> Self {
        Self { order: VecDeque::new(), queued: Queued(vec![false; node_count]) }
    }

    pub(crate) fn push_back(&mut self, node: NodeIx) {
        if self.queued.insert(node) {
            self.order.push_back(node);
        }
    }

    pub(crate) fn push_front(&mut self, node: NodeIx) {
        if self.queued.insert(node) {
            self.order.push_front(node);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<NodeIx> {
        self.order.pop_front().inspect(|&node| self.queued.remove(node))
    }
}

/// A [`NodeQueue`] that passes over the nodes of a zone in which nothing may start, at no cost for each of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StartQueue {
    /// Each node has a rank, which is its place in the whole queue. Only a pop is told which zones they are in.
    unsorted: Vec<(i64, NodeIx)>,
    by_zone: Vec<VecDeque<(i64, NodeIx)>>,
    pushes: i64,
    queued: Queued,
}

impl StartQueue {
    pub(crate) fn new(node_count: usize) -> Self {
        Self { unsorted: Vec::new(), by_zone: Vec::new(), pushes: 0, queued: Queued(vec![false; node_count]) }
    }

    pub(crate) fn push_back(&mut self, node: NodeIx) {
        self.push(node, 1);
    }

    pub(crate) fn push_front(&mut self, node: NodeIx) {
        self.push(node, -1);
    }

    /// The first node of those zones that `is_open` accepts.
    pub(crate) fn pop(&mut self, ledger: &Ledger, is_open: impl Fn(ZoneIx) -> bool) -> Option<NodeIx> {
        self.by_zone.resize_with(ledger.zones().len(), VecDeque::new);
        for (rank, node) in self.unsorted.drain(..) {
            let queue = &mut self.by_zone[ledger.zone_of(node).index()];
            if rank < 0 { queue.push_front((rank, node)) } else { queue.push_back((rank, node)) }
        }
        let open = (0..)
            .map(ZoneIx)
            .zip(&mut self.by_zone)
            .filter(|(zone, queue)| !queue.is_empty() && is_open(*zone));
        let (_, node) = open.min_by_key(|(_, queue)| queue[0].0)?.1.pop_front()?;
        self.queued.remove(node);
        Some(node)
    }

    fn push(&mut self, node: NodeIx, sign: i64) {
        if self.queued.insert(node) {
            self.pushes += 1;
            self.unsorted.push((sign * self.pushes, node));
        }
    }
}

/// For each node, whether a queue has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Queued(Vec<bool>);

impl Queued {
    /// False if it is there already.
    fn insert(&mut self, node: NodeIx) -> bool {
        if self.0.len() <= node.index() {
            self.0.resize(node.index() + 1, false);
        }
        !std::mem::replace(&mut self.0[node.index()], true)
    }

    fn remove(&mut self, node: NodeIx) {
        self.0[node.index()] = false;
    }
}

/// The nodes to look at again, each at its time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
