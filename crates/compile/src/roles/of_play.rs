//! The roles that a play has come to, in Ansible's order. That decides whose public variables and handlers win.

use drover_variables::parents::Exports;
use drover_variables::source::{RoleNames, Scope};

use crate::layout::Item;

/// Where a role, or a list of handlers, comes from. Ansible keeps them in this order, which is that of its loading.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Listed,
    OwnHandlers,
    TasksOfRoles,
    PreTasks,
    PostTasks,
    #[default]
    Tasks,
}

/// What a role, with all that it depends on, adds to its play.
#[derive(Default)]
pub(super) struct Contribution {
    pub(super) names: Option<RoleNames>,
    /// None if it is private.
    pub(super) exports: Vec<Exports>,
    /// One list for each role.
    pub(super) handlers: Vec<Vec<Item>>,
}

#[derive(Default)]
pub(crate) struct PlayRoles {
    /// The play's scope without them.
    base: Scope,
    /// The part of the play that is being read.
    pub(crate) importer: Origin,
    contributions: Vec<(Origin, Contribution)>,
}

impl PlayRoles {
    pub(crate) fn new(base: Scope) -> Self {
        Self { base, ..Self::default() }
    }

    pub(super) fn add(&mut self, origin: Origin, contribution: Contribution) {
        let place = self.contributions.partition_point(|(earlier, _)| *earlier <= origin);
        self.contributions.insert(place, (origin, contribution));
    }

    pub(crate) fn add_own_handlers(&mut self, handlers: Vec<Item>) {
        self.add(Origin::OwnHandlers, Contribution { handlers: vec![handlers], ..Contribution::default() });
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &RoleNames> {
        self.contributions.iter().flat_map(|(_, role)| &role.names)
    }

    pub(crate) fn handlers(&self) -> Vec<&Vec<Item>> {
        self.contributions.iter().flat_map(|(_, role)| &role.handlers).collect()
    }

    /// Adds the layers of the public ones.
    pub(crate) fn publish_in(&self, mut scope: Scope) -> Scope {
        for exports in self.contributions.iter().flat_map(|(_, role)| &role.exports) {
            scope.defaults.push(exports.defaults);
            scope.vars.push(exports.vars);
        }
        scope
    }

    pub(super) fn scope(&self) -> Scope {
        self.publish_in(self.base.clone())
    }
}
