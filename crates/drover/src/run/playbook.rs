//! How a playbook's run begins and ends at the terminal.

use drover_model::playbook::{Playbook, Status};
use drover_model::{DeploymentState, Ledger, NodeState};

use crate::exit::Exit;
use crate::text;

/// A pattern that matches nothing is no error, but it may well be a typing mistake.
pub(super) fn idle_plays(playbook: &Playbook) -> Option<String> {
    let is_idle = |play: usize| playbook.batches.binary_search_by_key(&play, |batch| batch.play).is_err();
    let idle = playbook
        .plays
        .iter()
        .enumerate()
        .filter(|(ix, _)| is_idle(*ix) && (*ix == 0 || !playbook.may_rebatch));
    let lines = idle.map(|(_, play)| format!("warning: play \"{}\" has no hosts", text::line(&play.name)));
    lines.reduce(|above, line| format!("{above}\n{line}"))
}

/// Ansible's exit status.
pub(super) fn exit(ledger: &Ledger) -> Exit {
    let failed = || {
        ledger
            .plan()
            .members()
            .map(|(node, _)| node)
            .filter(|&node| ledger.node(node).state == NodeState::Error)
    };
    if ledger.recap().max_fail_passed() {
        Exit::Error
    } else if failed().any(|node| ledger.recap().last_status(node) == Some(Status::Unreachable)) {
        Exit::UNREACHABLE
    } else if failed().next().is_some() || ledger.state() != DeploymentState::Ready {
        Exit::Error
    } else {
        Exit::Ready
    }
}
