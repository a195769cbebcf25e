//! Groups the hosts that have come to an include, as Ansible does.
//!
//! Hosts whose file, arguments and loop variables agree form a group. Where hosts move in step, one group runs its whole
//! file before the next begins. Each group adds its roles' handlers and public variables to the batch.

use std::sync::Arc;

use drover_model::NodeIx;
use drover_model::playbook::{Call, Strategy, TaskResult};

use super::position::{Frame, Inclusion, Pass};
use super::rollout::{Notice, Rollout};

impl Rollout {
    /// The include at which the host stands has this result.
    pub(super) fn enter_include(&mut self, node: NodeIx, result: Arc<TaskResult>) {
        let (playbook, has_keys) =
            (Arc::clone(self.playbook()), result.calls.iter().any(|call| call.key.is_some()));
        let position = &mut self.host_mut(node).position;
        position.call(&playbook, Arc::new(Inclusion::new(position.at, result)), 0);
        match self.play().strategy {
            _ if !has_keys => {}
            Strategy::Linear => self.run().ungrouped.push(node),
            Strategy::Free | Strategy::Window(_) => self.join_groups(node),
        }
    }

    /// Once all hosts have ended an include, the batch's order decides that of the groups.
    pub(super) fn form_groups(&mut self) {
        let mut hosts = std::mem::take(&mut self.run().ungrouped);
        hosts.sort_unstable_by_key(|&node| self.host(node).place);
        hosts.into_iter().for_each(|node| self.join_groups(node));
    }

    fn join_groups(&mut self, node: NodeIx) {
        let (playbook, is_linear) = (Arc::clone(self.playbook()), self.play().strategy == Strategy::Linear);
        let host = self.host_mut(node);
        // Another host's failure may have taken it elsewhere since.
        let is_ungrouped = |frame: &mut Frame| matches!(frame, Frame::Include { inclusion, .. } if inclusion.passes[0].group.is_none());
        let Some(Frame::Include { inclusion, .. }) = host.position.frames.pop_if(is_ungrouped) else {
            return;
        };
        host.position.at = inclusion.step;
        // A bookmark counts the passes in the host's own order.
        let keeps_order = !is_linear || host.position.seek.as_ref().is_some_and(|seek| seek.skips);
        let meeting = self.meeting_of(node);
        let grouped = |(turn, &pass): (usize, &Pass)| {
            let groups = &mut self.run().groups;
            let unused = groups.len();
            let group = *groups.entry((meeting, pass.identity)).or_insert(unused);
            if group == unused {
                self.begin_group(node, inclusion.call(turn));
            }
            Pass { group: Some(group), ..pass }
        };
        let mut passes = Vec::from_iter(inclusion.passes.iter().enumerate().map(grouped));
        if !keeps_order {
            passes.sort_unstable_by_key(|pass| pass.group);
        }
        let inclusion = Inclusion { passes, result: Arc::clone(&inclusion.result), step: inclusion.step };
        self.host_mut(node).position.call(&playbook, Arc::new(inclusion), 0);
    }

    fn begin_group(&mut self, first_host: NodeIx, call: &Call) {
        self.notices.push(Notice::Included(call.branch));
        let playbook = Arc::clone(self.playbook());
        let (handlers, planned) = (playbook.handlers_of_part(call.branch), playbook.play_of(self.frontier));
        let Some(run) = self.batch.as_mut().filter(|_| !handlers.is_empty()) else { return };
        let outer = self.hosts[first_host.index()].position.calls(&run.calls_of_handlers);
        let calls: Arc<[Call]> = outer.chain([call]).cloned().collect();
        let play = Arc::make_mut(run.play.get_or_insert_with(|| Arc::new(planned.clone())));
        let numbers = (play.handlers.len() as u32..).take(handlers.len());
        run.calls_of_handlers.extend(numbers.map(|number| (number, Arc::clone(&calls))));
        play.add_handlers(handlers);
    }
}
