//! How commands and plans make a deployment wait, and let it go on.

use super::Ledger;
use crate::{Approval, Command, CommandKind, Hold, HoldKind, Quorum, StopReason, Timestamp};

impl Ledger {
    /// The guards whose approval it has, or awaits.
    pub fn guards_consulted(&self) -> &[String] {
        &self.guards_consulted
    }

    pub(super) fn approved_guards(&self) -> Vec<String> {
        let awaited = || self.holds.iter().filter_map(|hold| hold.approval.as_ref()?.quorum.guard.as_ref());
        self.guards_consulted.iter().filter(|&guard| awaited().all(|other| other != guard)).cloned().collect()
    }

    /// Those that nobody has ended, even if a stop has made them moot.
    pub fn unended_holds(&self) -> &[Hold] {
        &self.holds
    }

    pub fn awaits_approval(&self) -> bool {
        self.holds.iter().any(|hold| hold.kind == HoldKind::Approval)
    }

    /// Whether the hold makes the deployment's state `paused`.
    pub(super) fn pauses(&self, hold: &Hold) -> bool {
        match hold.kind {
            _ if hold.ends_by_itself() => false,
            HoldKind::Approval => self.admitted,
            _ => hold.halts_tasks() || self.closing.is_none(),
        }
    }

    pub(super) fn hold(&mut self, kind: HoldKind, reason: String, quorum: Option<&Quorum>) {
        let guard = quorum.and_then(|quorum| quorum.guard.clone());
        self.holds_numbered += u32::from(guard.is_none());
        let name =
            format!("{}-{}", <&str>::from(kind), guard.clone().unwrap_or(self.holds_numbered.to_string()));
        let submitter = self.plan.terms.submitter.clone();
        let approval = quorum.map(|quorum| Approval { quorum: quorum.clone(), submitter, given: Vec::new() });
        self.guards_consulted.extend(guard);
        self.holds.push(Hold { approval, ..Hold::new(name, kind, reason) });
    }

    pub(super) fn begin_soak(&mut self) {
        let play = self.play().filter(|_| self.holds.iter().all(|hold| hold.kind != HoldKind::Soak));
        if let Some((name, soak)) = play.and_then(|play| Some((&play.name, play.soak?))) {
            let reason = format!("play \"{name}\" soaks for {} s", soak.lasts.as_secs_f64());
            self.holds.push(Hold::new("soak", HoldKind::Soak, reason));
        }
    }

    pub(super) fn obey(&mut self, command: &Command, at: Timestamp) {
        self.commands_applied += 1;
        let was_held = self.is_held();
        let reason = || StopReason::Operator(command.clone());
        match command.kind {
            CommandKind::Pause | CommandKind::PauseAfterHost => {
                self.end_hold(Some(Hold::OPERATOR));
                let pause = Hold::new(Hold::OPERATOR, HoldKind::Operator, command.describe());
                self.holds.push(Hold { after_host: command.kind == CommandKind::PauseAfterHost, ..pause });
            }
            CommandKind::Resume => self.end_hold(command.hold.as_deref()),
            CommandKind::Approve => self.approve(command),
            CommandKind::StopAfterHost => {
                // The hosts that have begun could otherwise never finish.
                self.end_hold(Some(Hold::OPERATOR));
                self.closing.get_or_insert_with(reason);
            }
            CommandKind::Stop | CommandKind::Reject | CommandKind::Kill => {
                self.begin_stop(reason(), at).kills |= command.kind == CommandKind::Kill;
            }
        }
        self.has_just_resumed = was_held && !self.is_held() && command.kind != CommandKind::StopAfterHost;
    }

    /// Whether the last command has ended the last hold.
    pub fn has_just_resumed(&self) -> bool {
        self.has_just_resumed
    }

    fn is_held(&self) -> bool {
        !self.holds.iter().all(Hold::ends_by_itself)
    }

    fn end_hold(&mut self, name: Option<&str>) {
        let by_default = Hold::first_to_end(&self.holds);
        let name = name.or(by_default.map(|hold| hold.name.as_str())).unwrap_or_default().to_owned();
        self.holds.retain(|hold| !hold.ends_by_resume() || name != hold.name && name != Hold::ALL);
    }

    fn approve(&mut self, Command { actor, hold: named, .. }: &Command) {
        self.holds.retain_mut(|hold| match &mut hold.approval {
            Some(approval)
                if named.as_ref().is_none_or(|name| *name == hold.name)
                    && approval.obstacle(actor).is_none() =>
            {
                approval.given.push(actor.clone());
                approval.given.len() < approval.quorum.needed as usize
            }
            _ => true,
        });
    }
}
