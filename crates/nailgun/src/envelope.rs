//! One request: whom it answers to, and what it asks for.

use std::borrow::Cow;
use std::num::NonZeroU32;

use drover_model::{Plan, Recipient, Target, TaskTypes};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::graph;
use crate::json::{Checked, Json, optional};

/// A request that can be answered. [`Envelope::request`] checks the rest of it.
#[derive(Clone)]
pub struct Envelope<'a> {
    /// Empty if it is missing or is no name, which is then the request's refusal.
    pub method: String,
    /// A request from a file or over HTTP needs none.
    pub respond_to: Option<String>,
    pub task_uuid: String,
    body: &'a str,
    whole: Json<'a>,
    written_method: Option<Json<'a>>,
    args_whole: Json<'a>,
    args: Args<'a>,
}

/// What a plan depends on besides its request.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub task_types: &'a dyn TaskTypes,
    /// How to reach a node, or why it cannot be. The refusal names the node.
    pub target_of: &'a dyn Fn(&str) -> Result<Target, String>,
    pub simulated: bool,
    pub max_busy: Option<NonZeroU32>,
}

pub enum Request<'a> {
    /// `task_deploy` or `execute_tasks`.
    Deploy(Plan),
    /// `stop_deploy_task`, with the `task_uuid` of the request to stop.
    Stop { target: String },
    /// The `args` of `playbook_deploy`.
    Playbook(&'a RawValue),
}

/// Why a request is not carried out. It names the node, the task and the field, and quotes no parameter.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// In the body, from 1.
    pub line: usize,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Fields<'a> {
    method: Option<Json<'a>>,
    respond_to: Option<Json<'a>>,
    args: Option<Json<'a>>,
}

/// The arguments of all methods, so that one pass over the body finds them.
#[derive(Clone, Copy, Deserialize)]
#[serde(bound = "'de: 'a")]
pub(crate) struct Args<'a> {
    task_uuid: Option<Json<'a>>,
    stop_task_uuid: Option<Json<'a>>,
    pub(crate) tasks_graph: Option<Json<'a>>,
    pub(crate) tasks_directory: Option<Json<'a>>,
    pub(crate) tasks_metadata: Option<Json<'a>>,
    pub(crate) tasks: Option<Json<'a>>,
    pub(crate) noop_run: Option<Json<'a>>,
    pub(crate) debug: Option<Json<'a>>,
    dry_run: Option<Json<'a>>,
}

impl<'a> Envelope<'a> {
    pub(crate) fn open(whole: Json<'a>, body: &'a str) -> Checked<'a, Self> {
        let fields: Fields<'a> = whole.object().map_err(|fault| fault.within("a request"))?;
        let (args_whole, args): (_, Args<'a>) =
            whole.required("args", fields.args, |args| Ok((args, args.object()?)))?;
        Ok(Self {
            method: fields.method.and_then(|method| method.id().ok()).unwrap_or_default().into_owned(),
            respond_to: optional("respond_to", fields.respond_to, Json::id)?.map(Cow::into_owned),
            task_uuid: args_whole.required("args.task_uuid", args.task_uuid, Json::id)?.into_owned(),
            body,
            whole,
            written_method: fields.method,
            args_whole,
            args,
        })
    }

    pub fn recipient(&self) -> Option<Recipient> {
        Some(Recipient { respond_to: self.respond_to.clone()?, task_uuid: self.task_uuid.clone() })
    }

    /// The same request as if it did not say `dry_run`, to see the plan that a dry run leaves out.
    #[must_use]
    pub fn without_dry_run(mut self) -> Self {
        self.args.dry_run = None;
        self
    }

    /// Checks the whole request. For a large graph this takes seconds, so keep it off an async thread.
    pub fn request(&self, context: &Context<'_>) -> Result<Request<'a>, Refusal> {
        self.interpret(context)
            .map_err(|fault| Refusal { line: fault.line_in(self.body), message: fault.message })
    }

    fn interpret(&self, context: &Context<'_>) -> Checked<'a, Request<'a>> {
        let Self { args, args_whole, .. } = *self;
        let plan = match &*self.whole.required("method", self.written_method, Json::id)? {
            "task_deploy" => graph::task_deploy(args_whole, args, context)?,
            "execute_tasks" => graph::execute_tasks(args_whole, args, context)?,
            "stop_deploy_task" => {
                let target = args_whole.required("stop_task_uuid", args.stop_task_uuid, Json::id)?;
                return Ok(Request::Stop { target: target.into_owned() });
            }
            "playbook_deploy" => return Ok(Request::Playbook(args_whole.raw())),
            other => {
                return Err(self.written_method.unwrap_or(self.whole).fault(format!(
                    "the method {other:?} is not supported; drover serves task_deploy, execute_tasks, \
                     playbook_deploy and stop_deploy_task"
                )));
            }
        };
        let is_dry = optional("dry_run", args.dry_run, Json::flag)?.unwrap_or(false);
        Ok(Request::Deploy(if is_dry { graph::emptied(plan) } else { plan }))
    }
}
