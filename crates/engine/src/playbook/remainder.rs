//! The plan for a retry: the whole playbook again, on the hosts that did not end ready.

use std::sync::Arc;

use drover_model::playbook::{Batch, InventoryChange, Playbook};
use drover_model::{Group, Ledger, Node, NodeIx, NodeState, Plan, Program, Role};

/// The other hosts stay in the plan as auxiliaries, since tasks may read their variables or delegate to them.
pub(super) fn plan(ledger: &Ledger, original: &Playbook, changes: &[InventoryChange]) -> Option<Plan> {
    let old = ledger.plan();
    let is_left = |node: NodeIx| old.node(node).is_member() && ledger.node(node).state != NodeState::Ready;
    let left_of = |nodes: &[NodeIx]| {
        Some(nodes.iter().copied().filter(|&node| is_left(node)).collect::<Vec<_>>())
            .filter(|left| !left.is_empty())
    };
    let batches = old
        .playbook()?
        .batches
        .iter()
        .filter_map(|batch| Some(Batch { hosts: left_of(&batch.hosts)?, ..*batch }));
    let batches = Some(batches.collect::<Vec<_>>()).filter(|batches| !batches.is_empty())?;
    let nodes = old.nodes.iter().enumerate().map(|(ix, node)| Node {
        role: if is_left(NodeIx::new(ix)) { Role::Member } else { Role::Auxiliary },
        ..node.clone()
    });
    let groups = old
        .groups
        .iter()
        .filter_map(|group| Some(Group { members: left_of(&group.members)?, ..group.clone() }));
    let mut playbook = original.clone();
    (playbook.batches, playbook.inherited) = (batches, Some(changes.to_vec()));
    Some(Plan {
        nodes: nodes.collect(),
        groups: groups.collect(),
        program: Program::Playbook(Arc::new(playbook)),
        max_busy: old.max_busy,
        reporting: old.reporting.clone(),
    })
}
