//! The part of Jinja that is proven to give what Ansible gives.
//!
//! minijinja parses, and the rest is here, because every operator and filter must treat each type as Python does.
//! Whatever is not known to be the same is a [`Fault::Unsupported`], and is left to ansible-core.

pub mod builtin;
mod expression;
pub mod filters;
pub mod json;
mod lower;
pub mod methods;
mod operators;
mod output;
pub mod predicates;
pub mod python;
mod render;
mod saved;
mod syntax;
pub mod value;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

pub use drover_inventory::tagged::is_template;

pub use self::saved::SavedValue;
pub use self::syntax::Template;
pub use self::value::Value;

/// The ways in which Jinja is written, which differ in small things.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Form {
    /// A value in YAML. Within `{{ }}` a backslash is no escape, as YAML has had its turn.
    #[default]
    Inline,
    /// A condition, without braces.
    Expression,
    File,
}

/// No fault quotes a template or a value, which may be secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Undefined(Arc<str>),
    /// Ansible fails here too.
    Wrong(String),
    /// What only ansible-core can evaluate, such as "the filter `x`".
    Unsupported(String),
    /// It is past one of drover's limits, or cannot go on for another reason that is not the template's.
    Final(String),
    /// A mistake in the playbook, such as in an included file, for which Ansible ends the whole run.
    EndsRun(String),
    /// It is no failure: the evaluation has to be made again where it may wait.
    WouldBlock(WouldBlock),
}

/// What an evaluation that may not wait would have to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WouldBlock {
    /// A file, or the helper.
    Io,
    /// Its turn to run an action plugin.
    Fork,
}

impl Fault {
    /// Says where it has happened, as in "in `args`".
    #[must_use]
    pub fn within(self, place: impl fmt::Display) -> Self {
        match self {
            Self::Undefined(cause) => Self::Undefined(format!("{place}: {cause}").into()),
            Self::Wrong(problem) => Self::Wrong(format!("{place}: {problem}")),
            Self::Unsupported(_) | Self::Final(_) => Self::Final(format!("{place}: {self}")),
            Self::EndsRun(_) | Self::WouldBlock(_) => self,
        }
    }
}

impl From<WouldBlock> for Fault {
    fn from(wait: WouldBlock) -> Self {
        Self::WouldBlock(wait)
    }
}

impl From<String> for Fault {
    fn from(problem: String) -> Self {
        Self::Final(problem)
    }
}

impl From<drover_helper::Error> for Fault {
    fn from(error: drover_helper::Error) -> Self {
        Self::Final(error.to_string())
    }
}

impl From<&str> for Fault {
    fn from(problem: &str) -> Self {
        Self::Final(problem.to_owned())
    }
}

/// Parts a failure, which the caller deals with, from the need to wait, which it must pass on.
pub fn caught<T>(result: Result<T>) -> std::result::Result<Result<T>, WouldBlock> {
    if let Err(Fault::WouldBlock(wait)) = result { Err(wait) } else { Ok(result) }
}

pub type Result<T> = std::result::Result<T, Fault>;

pub fn wrong<T>(problem: impl Into<String>) -> Result<T> {
    Err(Fault::Wrong(problem.into()))
}

pub fn unsupported<T>(what: impl Into<String>) -> Result<T> {
    Err(Fault::Unsupported(what.into()))
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Undefined(cause) => f.write_str(cause),
            Self::Wrong(problem) | Self::Final(problem) | Self::EndsRun(problem) => f.write_str(problem),
            Self::Unsupported(what) => f.write_str(&drover_helper::needs_ansible(what)),
            Self::WouldBlock(_) => f.write_str("this cannot be worked out yet"),
        }
    }
}

/// All that a template can reach.
pub trait Dependencies {
    fn variable(&self, name: &str) -> Result<Option<Value>>;

    /// The file that an `include`, an `import` or an `extends` names.
    fn template(&self, name: &str) -> Result<Option<Arc<Template>>>;

    /// Counts about one for each step, for each item and for each 64 bytes.
    fn spend(&self, fuel: usize) -> Result<()>;

    /// The outermost file has come to this line.
    fn note_line(&self, line: u32);

    /// Whether the ansible-core to be matched is older than 2.19, whose templates give text.
    fn is_legacy(&self) -> bool;
}

/// Whether drover has a filter or a test of this name.
pub fn is_builtin(name: &str) -> bool {
    filters::find(name).is_ok() || predicates::find(name).is_ok()
}

/// Parses each template once.
#[derive(Default)]
pub struct Jinja(Mutex<[Parsed; 3]>);

/// The templates of one form, by their text.
type Parsed = HashMap<Arc<str>, Result<Arc<Template>>>;

impl Jinja {
    pub fn parse(&self, form: Form, text: &str) -> Result<Arc<Template>> {
        if let Some(known) = self.0.lock()[form as usize].get(text) {
            return known.clone();
        }
        let parsed = lower::parse(form, text).map(Arc::new);
        self.0.lock()[form as usize].insert(text.into(), parsed.clone());
        parsed
    }
}
