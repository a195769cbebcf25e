//! The one table of Ansible's keywords: where each may stand, its type, how it is inherited and when it is evaluated.
//!
//! The compiler reads it to accept and inherit keywords, and the evaluator to resolve a task. A test compares it with the
//! attributes that each supported ansible-core declares.

use drover_jinja::json;
use drover_project::releases::Change;
use serde_json::Value as Json;

use self::Evaluated::{AfterAction, BeforeAction, BeforeConditions, ByFirstHost, Compiling, ForEachItem};
use self::Inheritance::{All, Nearest, Own};
use self::Kind::{Conditions, Count, Integer, Mapping, Names, Seconds, Structure, Text, Truth};

#[derive(Debug)]
pub struct Keyword {
    pub name: &'static str,
    pub places: &'static [Place],
    pub kind: Kind,
    pub inheritance: Inheritance,
    pub evaluated: Evaluated,
    /// The variable that outranks it, such as `ansible_user` for `remote_user`.
    pub variable: Option<&'static str>,
    /// Older versions of ansible-core lack it.
    pub since: Option<Change>,
}

/// What a keyword can be written on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    ImportPlaybook,
    Play,
    /// An entry of `roles` or of `dependencies`.
    Role,
    Block,
    Task,
    /// A handler also takes those of a task.
    Handler,
    /// `include_tasks` and `include_role`, which take only some of a task's.
    Include,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Truth,
    Text,
    Integer,
    Count,
    Seconds,
    Names,
    Mapping,
    Conditions,
    /// The compiler has a reader of its own for it.
    Structure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inheritance {
    /// Nothing within gets it.
    Own,
    /// The nearest parent that has it decides.
    Nearest,
    /// The values of all parents add up.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evaluated {
    Compiling,
    /// Once for a batch, by the first host that comes to the task.
    ByFirstHost,
    /// Once for a host, before its items.
    ForEachItem,
    BeforeConditions,
    /// Once for a host and an item, when the conditions hold.
    BeforeAction,
    AfterAction,
}

const PLAY: &[Place] = &[Place::Play];
const BLOCK: &[Place] = &[Place::Block];
const TASK: &[Place] = &[Place::Task];
const TASK_OR_INCLUDE: &[Place] = &[Place::Task, Place::Include];
const WITHIN_PLAYS: &[Place] = &[Place::Role, Place::Block, Place::Task];
const BUT_INCLUDES: &[Place] = &[Place::ImportPlaybook, Place::Play, Place::Role, Place::Block, Place::Task];
const ANYWHERE: &[Place] =
    &[Place::ImportPlaybook, Place::Play, Place::Role, Place::Block, Place::Task, Place::Include];
const BUT_PLAYS: &[Place] = &[Place::ImportPlaybook, Place::Role, Place::Block, Place::Task, Place::Include];
const BUT_IMPORTED_PLAYBOOKS: &[Place] =
    &[Place::Play, Place::Role, Place::Block, Place::Task, Place::Include];

const fn row(
    name: &'static str,
    places: &'static [Place],
    kind: Kind,
    inheritance: Inheritance,
    evaluated: Evaluated,
) -> Keyword {
    Keyword { name, places, kind, inheritance, evaluated, variable: None, since: None }
}

const fn login(name: &'static str, kind: Kind, variable: &'static str) -> Keyword {
    Keyword { variable: Some(variable), ..row(name, BUT_INCLUDES, kind, Nearest, BeforeAction) }
}

const fn of_play(name: &'static str, kind: Kind) -> Keyword {
    row(name, PLAY, kind, Own, Compiling)
}

/// In the order of their names.
pub const KEYWORDS: &[Keyword] = &[
    row("action", TASK_OR_INCLUDE, Structure, Own, BeforeAction),
    row("always", BLOCK, Structure, Own, Compiling),
    row("any_errors_fatal", BUT_INCLUDES, Truth, Nearest, ByFirstHost),
    row("args", TASK_OR_INCLUDE, Structure, Own, BeforeAction),
    row("async", TASK, Seconds, Own, BeforeAction),
    login("become", Truth, "ansible_become"),
    login("become_exe", Text, "ansible_become_exe"),
    login("become_flags", Text, "ansible_become_flags"),
    login("become_method", Text, "ansible_become_method"),
    login("become_user", Text, "ansible_become_user"),
    row("block", BLOCK, Structure, Own, Compiling),
    row("changed_when", TASK, Conditions, Own, AfterAction),
    row("check_mode", BUT_INCLUDES, Truth, Nearest, BeforeAction),
    row("collections", BUT_IMPORTED_PLAYBOOKS, Structure, Nearest, Compiling),
    login("connection", Text, "ansible_connection"),
    row("debugger", ANYWHERE, Structure, Nearest, Compiling),
    row("delay", TASK, Seconds, Own, BeforeAction),
    row("delegate_facts", WITHIN_PLAYS, Truth, Nearest, BeforeAction),
    row("delegate_to", WITHIN_PLAYS, Text, Nearest, BeforeConditions),
    row("diff", BUT_INCLUDES, Truth, Nearest, BeforeAction),
    row("environment", BUT_INCLUDES, Mapping, All, BeforeAction),
    of_play("fact_path", Text),
    row("failed_when", TASK, Conditions, Own, AfterAction),
    of_play("force_handlers", Truth),
    of_play("gather_facts", Truth),
    of_play("gather_subset", Names),
    of_play("gather_timeout", Integer),
    of_play("handlers", Structure),
    of_play("hosts", Names),
    row("ignore_errors", ANYWHERE, Truth, Nearest, BeforeAction),
    row("ignore_unreachable", BUT_INCLUDES, Truth, Nearest, BeforeAction),
    row("listen", &[Place::Handler], Names, Own, Compiling),
    row("loop", TASK_OR_INCLUDE, Structure, Own, ForEachItem),
    row("loop_control", TASK_OR_INCLUDE, Structure, Own, ForEachItem),
    of_play("max_fail_percentage", Structure),
    row("module_defaults", BUT_INCLUDES, Structure, All, BeforeAction),
    row("name", ANYWHERE, Structure, Own, Compiling),
    row("no_log", ANYWHERE, Truth, Nearest, BeforeAction),
    row("notify", &[Place::Block, Place::Task], Names, Nearest, BeforeAction),
    of_play("order", Text),
    row("poll", TASK, Seconds, Own, BeforeAction),
    login("port", Integer, "ansible_port"),
    of_play("post_tasks", Structure),
    of_play("pre_tasks", Structure),
    row("register", TASK_OR_INCLUDE, Structure, Own, AfterAction),
    login("remote_user", Text, "ansible_user"),
    row("rescue", BLOCK, Structure, Own, Compiling),
    row("retries", TASK, Integer, Own, BeforeAction),
    of_play("roles", Structure),
    row("run_once", ANYWHERE, Truth, Nearest, ByFirstHost),
    of_play("serial", Structure),
    of_play("strategy", Text),
    row("tags", ANYWHERE, Names, All, Compiling),
    of_play("tasks", Structure),
    row("throttle", BUT_INCLUDES, Count, Nearest, ByFirstHost),
    row("timeout", ANYWHERE, Seconds, Nearest, BeforeAction),
    row("until", TASK, Conditions, Own, AfterAction),
    Keyword { since: Some(Change::ValidateArgspec), ..of_play("validate_argspec", Structure) },
    row("vars", ANYWHERE, Structure, Nearest, Compiling),
    of_play("vars_files", Structure),
    of_play("vars_prompt", Structure),
    row("when", BUT_PLAYS, Conditions, All, BeforeConditions),
];

impl Keyword {
    pub fn find(name: &str) -> Option<&'static Self> {
        KEYWORDS.binary_search_by_key(&name, |keyword| keyword.name).ok().map(|row| &KEYWORDS[row])
    }

    /// None unless it may be written there.
    pub fn at(place: Place, name: &str) -> Option<&'static Self> {
        Self::find(name).filter(|keyword| keyword.may_stand_at(place))
    }

    pub fn may_stand_at(&self, place: Place) -> bool {
        self.places.contains(&place) || place == Place::Handler && self.places.contains(&Place::Task)
    }

    /// Whether it is a plain value that the evaluator works out, once, for a task that is about to run.
    pub fn is_resolved(&self) -> bool {
        matches!(self.evaluated, ByFirstHost | BeforeConditions | BeforeAction)
            && !matches!(self.kind, Conditions | Structure)
    }

    /// The keyword for which a variable such as `ansible_user` stands.
    pub fn behind(variable: &str) -> Option<&'static Self> {
        KEYWORDS.iter().find(|keyword| keyword.variable == Some(variable))
    }

    /// The minor version of ansible-core 2 from which on it exists, if not in all.
    pub fn first_version(&self) -> Option<u32> {
        self.since.map(|change| change.release().1)
    }
}

impl Kind {
    /// What a value should have been, unless it is of this kind. Null is of every kind.
    pub fn expected_for(self, json: &Json) -> Option<&'static str> {
        let (fits, expected) = match self {
            Truth => (json::truth(json).is_some(), "true or false"),
            Text => (json::text(json).is_some(), "text"),
            Integer => (json::integer(json).is_some(), "a whole number"),
            Count => (json::integer(json).is_some_and(|count| count >= 0), "a whole number, 0 or more"),
            Seconds => (json::duration(json).is_some(), "a number of seconds"),
            Names => (json::names(json).is_some(), "a name or a list of names"),
            Mapping => (json.is_object(), "a mapping"),
            Conditions | Structure => return None,
        };
        (!fits && !json.is_null()).then_some(expected)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_table_is_in_the_order_of_its_names() {
        assert!(super::KEYWORDS.is_sorted_by_key(|keyword| keyword.name));
    }
}
