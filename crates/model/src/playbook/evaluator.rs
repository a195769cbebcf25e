//! The engine's view of a playbook's expressions.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Call, TaskResult};
use crate::{Action, Blob, NodeIx, Outcome};

/// A host at a task.
#[derive(Clone, Debug)]
pub struct Scene<'a> {
    pub node: NodeIx,
    pub batch: usize,
    pub definition: usize,
    /// The includes that led here, the outermost first.
    pub calls: Vec<&'a Call>,
    /// The loop's current item, and its position.
    pub item: Option<(usize, &'a Value)>,
    pub has_more_items: bool,
    /// How often the task, or the item, has been retried.
    pub retries: u32,
}

#[derive(Debug)]
pub enum Move {
    Launch(Launch),
    /// The action needs no node, and this came of it.
    Judged(Judgement),
}

#[derive(Debug)]
pub struct Launch {
    pub on: NodeIx,
    pub action: Arc<Action>,
    pub run_as: Option<String>,
    pub timeout: Option<Duration>,
    /// The files that the action names and the store may lack.
    pub blobs: Vec<Blob>,
}

#[derive(Debug)]
pub enum Judgement {
    Done(Box<TaskResult>),
    Retry { delay: Duration, retries_left: u32 },
}

/// What later expressions can see.
#[derive(Clone, Copy, Debug)]
pub enum News<'a> {
    /// A result of a loop that has not ended.
    Item { node: NodeIx, definition: usize, result: &'a TaskResult },
    /// The result of `node`, which holds for all of `audience`. A loop also has the `items`, of which only the last
    /// keeps variables and facts: those of all of them.
    Result {
        node: NodeIx,
        audience: &'a [NodeIx],
        definition: usize,
        result: &'a TaskResult,
        items: Option<&'a [Arc<TaskResult>]>,
    },
    /// The host has dropped out by failing, or is back.
    Standing { node: NodeIx, live: bool },
}

/// An `Err` is the result with which the task, or the item, ends at once: skipped or failed.
pub trait Evaluator: Send + Sync {
    /// One that knows the same, and goes on by itself.
    fn duplicate(&self) -> Box<dyn Evaluator>;

    /// Replays call this too, so it evaluates nothing.
    fn learn(&mut self, news: News<'_>);

    fn items(&self, scene: &Scene<'_>) -> Result<Vec<Value>, Box<TaskResult>>;

    /// Tests the task's conditions.
    fn admit(&self, scene: &Scene<'_>) -> Result<(), Box<TaskResult>>;

    fn act(&self, scene: &Scene<'_>) -> Move;

    /// Reads the outcome of a [`Launch`].
    fn judge(&self, scene: &Scene<'_>, outcome: &Outcome) -> Judgement;
}
