//! What people did in a day, in their own terms.

use drover_model::{CommandKind, HoldKind};

use super::books::Book;

/// Milliseconds since the day began.
pub(super) type Time = i64;

pub(super) const MINUTE: Time = 60_000;
/// A guard with windows is closed from each of these minutes to the other.
pub(super) const CLOSED: [(Time, Time); 2] = [(3, 6), (9, 12)];

#[derive(Debug, Default)]
pub(super) struct Diary {
    /// In the order of their arrival. Others name one by its position.
    pub(super) orders: Vec<Order>,
    pub(super) remarks: Vec<Remark>,
    /// The guards, from each of these moments on.
    pub(super) rules: Vec<(Time, [Rule; 2])>,
    /// The hosts that `drover guards` showed as down, each time that somebody looked.
    pub(super) views: Vec<(Time, Vec<String>)>,
    /// Each use of `drover release`.
    pub(super) releases: Vec<(Time, String)>,
}

/// What somebody has asked for.
#[derive(Clone, Debug)]
pub(super) struct Order {
    pub(super) at: Time,
    pub(super) by: &'static str,
    pub(super) cause: Cause,
    pub(super) mode: Mode,
    pub(super) book: Book,
    pub(super) hosts: &'static str,
    /// Its inventory gives the same names to other machines.
    pub(super) is_for_staging: bool,
    pub(super) release: Option<usize>,
    pub(super) on_failure: Option<&'static str>,
    pub(super) overrides: Option<&'static str>,
    /// It is a job's, or repeats one.
    pub(super) is_launched: bool,
    /// A schedule's run begins by then, or not at all.
    pub(super) begin_by: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Submit,
    Repair,
    Retry { of: usize, is_forced: bool, from_failure: bool },
    Redeploy,
    Rollback { of: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Deploy,
    Check,
    Exec,
    HarmlessExec,
}

/// A command that somebody gave to a deployment.
#[derive(Debug)]
pub(super) struct Remark {
    pub(super) at: Time,
    pub(super) by: &'static str,
    pub(super) order: usize,
    pub(super) kind: CommandKind,
    /// The kind and the name of the hold that it is for.
    pub(super) hold: Option<(HoldKind, String)>,
}

/// A guard, on the inventory of its time.
#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub(super) name: &'static str,
    pub(super) hosts: Vec<&'static str>,
    pub(super) max_down: usize,
    pub(super) needs_approval: bool,
    pub(super) has_windows: bool,
    pub(super) is_frozen: bool,
}

impl Diary {
    /// The order, the one that it retries, and so on.
    pub(super) fn lineage(&self, order: usize) -> Vec<usize> {
        let original = |&order: &usize| match self.orders[order].cause {
            Cause::Retry { of, .. } => Some(of),
            _ => None,
        };
        std::iter::successors(Some(order), original).collect()
    }

    /// Each form that the guard had between these moments.
    pub(super) fn forms(&self, guard: usize, from: Time, to: Time) -> impl Iterator<Item = &Rule> + Clone {
        let first = self.rules.iter().rposition(|(since, _)| *since < from).unwrap_or(0);
        self.rules[first..].iter().take_while(move |(since, _)| *since <= to).map(move |(_, all)| &all[guard])
    }
}
