//! Picks the nodes and tasks that fail in a rehearsal.

use std::fmt;
use std::str::FromStr;

use drover_model::{NodeIx, Plan};

/// `NODES`, `task:NAME` or `task:NAME@NODES`. `NODES` is a list of uids, group names and ranges of numeric uids,
/// such as `1,3-5,compute`. `node:` or `group:` before a name says which of the two it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    text: String,
    task: Option<String>,
    /// With none, all nodes.
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Term {
    Node(String),
    Group(String),
    Either(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a selector; write nodes or groups (1,3-5,web), task:NAME or task:NAME@NODES")]
pub struct SelectorError(String);

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let (task, nodes) = match text.trim().strip_prefix("task:") {
            Some(rest) => {
                rest.rsplit_once('@').map_or((Some(rest), None), |(task, on)| (Some(task), Some(on)))
            }
            None => (None, Some(text)),
        };
        let terms: Vec<_> = nodes.iter().flat_map(|list| list.split(',')).map(Term::new).collect();
        if task.is_some_and(|name| name.trim().is_empty()) || terms.iter().any(|term| term.name().is_empty())
        {
            return Err(SelectorError(text.to_owned()));
        }
        Ok(Self { text: text.to_owned(), task: task.map(|name| name.trim().to_owned()), terms })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Selector {
    pub(crate) fn task(&self) -> Option<&str> {
        self.task.as_deref()
    }

    pub(crate) fn selects_node(&self, plan: &Plan, node: NodeIx) -> bool {
        self.terms.is_empty() || self.terms.iter().any(|term| term.selects(plan, node))
    }

    /// Whether each of its parts matches something.
    pub(crate) fn fits(&self, plan: &Plan) -> bool {
        let matches = |term: &Term| (0..plan.nodes.len()).any(|node| term.selects(plan, NodeIx::new(node)));
        self.terms.iter().all(matches)
            && self.task().is_none_or(|name| plan.has_task(name, |node| self.selects_node(plan, node)))
    }
}

impl Term {
    fn new(text: &str) -> Self {
        match text.trim().split_once(':') {
            Some(("node", uid)) => Self::Node(uid.to_owned()),
            Some(("group", name)) => Self::Group(name.to_owned()),
            _ => Self::Either(text.trim().to_owned()),
        }
    }

    fn name(&self) -> &str {
        let (Self::Node(name) | Self::Group(name) | Self::Either(name)) = self;
        name
    }

    fn selects(&self, plan: &Plan, node: NodeIx) -> bool {
        let (name, uid) = (self.name(), &plan.node(node).uid);
        let is_node = || name == uid || in_range(name, uid).unwrap_or(false);
        let in_group = || plan.groups.iter().any(|group| group.name == name && group.members.contains(&node));
        match self {
            Self::Node(_) => is_node(),
            Self::Group(_) => in_group(),
            Self::Either(_) => is_node() || in_group(),
        }
    }
}

fn in_range(range: &str, uid: &str) -> Option<bool> {
    let (first, last) = range.split_once('-')?;
    Some((first.parse::<u64>().ok()?..=last.parse().ok()?).contains(&uid.parse().ok()?))
}
