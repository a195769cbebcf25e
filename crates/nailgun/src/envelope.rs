//! One request: whom it answers to, and what it asks for.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::sync::Arc;

use drover_model::{Plan, Recipient, Reply, Reporting, Target, TaskTypes};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{Checked, Json, Outline, Span};
use crate::{anonymous, graph, lifecycle, limits};

/// The receiver that sends the next graph of a chain when one has passed.
pub const CHAIN_RECEIVER: &str = "transaction_resp";

/// A request that can be answered. [`Envelope::request`] checks the rest of it.
#[derive(Clone)]
pub struct Envelope<'a> {
    /// Empty if it is missing or is no name, which is then the request's refusal.
    pub method: String,
    /// A request from a file or over HTTP needs none.
    pub respond_to: Option<String>,
    pub task_uuid: String,
    outline: Arc<Outline<'a>>,
    span: Span,
    heeds_dry_run: bool,
}

/// What a plan depends on besides its request.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub task_types: &'a dyn TaskTypes,
    /// How to reach a node, or why it cannot be. The refusal names the node.
    pub target_of: &'a dyn Fn(&str) -> Result<Target, String>,
    pub simulated: bool,
    /// Whether the methods are served that erase and provision machines.
    pub lifecycle: bool,
    pub max_busy: Option<NonZeroU32>,
}

pub enum Request<'a> {
    /// Any method that becomes a graph.
    Deploy(Box<Plan>),
    /// `stop_deploy_task`, with the `task_uuid` of the request to stop, and nodes of its cluster.
    Stop { target: String, uids: Vec<String> },
    /// The `args` of `playbook_deploy`.
    Playbook(&'a RawValue),
    /// The `args` of `job_launch`.
    Launch(&'a RawValue),
}

/// Why a request is not carried out. It names the node, the task and the field, and quotes no parameter.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// In the body, from 1.
    pub line: usize,
}

impl<'a> Envelope<'a> {
    pub(crate) fn open(outline: &Arc<Outline<'a>>, span: Span) -> Checked<Self> {
        let fields = Json::at(outline, span).fields(["method", "respond_to", "args"]);
        let [method, respond_to, args] = fields.map_err(|fault| fault.within("a request"))?;
        let method = method.required(Json::id).unwrap_or_default().into_owned();
        let task_uuid = args.required(|args| task_uuid(args, &method))?;
        Ok(Self {
            method,
            respond_to: respond_to.optional(Json::id)?.map(Cow::into_owned),
            task_uuid,
            outline: Arc::clone(outline),
            span,
            heeds_dry_run: true,
        })
    }

    pub fn recipient(&self) -> Option<Recipient> {
        Some(Recipient { respond_to: self.respond_to.clone()?, task_uuid: self.task_uuid.clone() })
    }

    /// The same request as if it did not say `dry_run`, to see the plan that a dry run leaves out.
    #[must_use]
    pub fn without_dry_run(self) -> Self {
        Self { heeds_dry_run: false, ..self }
    }

    /// Checks the whole request. For a large graph this takes seconds, so keep it off an async thread.
    pub fn request(&self, context: &Context<'_>) -> Result<Request<'a>, Refusal> {
        self.interpret(context).map_err(|fault| Refusal { line: fault.line, message: fault.message })
    }

    /// How it is answered if it runs nothing, because it is refused or a dry run.
    pub fn idle_reporting(&self) -> Reporting {
        let args = Json::at(&self.outline, self.span).fields(["args"]).ok().and_then(|[args]| args.value);
        let reply = args.and_then(|args| match lifecycle::find(&self.method) {
            Some(procedure) => Some(procedure.reply(args)),
            None if self.method == "task_deploy" => {
                let nodes = args.fields(["tasks_graph"]).ok()?[0].value?.entries().ok()?.take(limits::NODES);
                let uids = nodes.filter_map(|(uid, _)| uid.id().ok()).map(Cow::into_owned).collect();
                Some(Reply { method: self.method.clone(), uids, notes: Value::Null })
            }
            None => None,
        });
        reply.map_or(Reporting::Failures, |reply| Reporting::Own(Box::new(reply)))
    }

    fn interpret(&self, context: &Context<'_>) -> Checked<Request<'a>> {
        let [method, args, subtasks] =
            Json::at(&self.outline, self.span).fields(["method", "args", "subtasks"])?;
        let args = args.required(Ok)?;
        let [stop_task_uuid, dry_run] = args.fields(["stop_task_uuid", "dry_run"])?;
        if let Some(procedure) = lifecycle::find(&self.method) {
            subtasks.optional(Json::items)?;
            return procedure.plan(args, context).map(Box::new).map(Request::Deploy);
        }
        let plan = match &*method.required(Json::id)? {
            "task_deploy" => graph::task_deploy(args, context)?,
            "execute_tasks" => graph::execute_tasks(args, context)?,
            "stop_deploy_task" => {
                let target = stop_task_uuid.required(Json::id)?.into();
                return Ok(Request::Stop { target, uids: lifecycle::readable_uids(args) });
            }
            name @ ("playbook_deploy" | "job_launch") => {
                args.fit_for_a_tree().map_err(|fault| fault.within("args"))?;
                let raw = serde_json::from_str(self.outline.source(args.span));
                let request = if name == "job_launch" { Request::Launch } else { Request::Playbook };
                return raw.map(request).map_err(|error| args.fault(error.to_string()));
            }
            other => {
                return Err(method.fault(format!(
                    "{other:?} is not supported; drover serves task_deploy, execute_tasks, playbook_deploy, \
                     job_launch, stop_deploy_task, remove_nodes, reset_environment, verify_networks, dump_environment and \
                     image_provision"
                )));
            }
        };
        Ok(Request::Deploy(Box::new(if dry_run.flag_or(false)? && self.heeds_dry_run {
            Plan { reporting: self.idle_reporting(), ..graph::emptied(plan) }
        } else {
            plan
        })))
    }
}

fn task_uuid(args: Json<'_>, method: &str) -> Checked<String> {
    let [written] = args.fields(["task_uuid"])?;
    let is_stated = args.entries()?.any(|(key, _)| key.as_text().is_some_and(|key| key == written.name));
    if written.value.is_none() && is_stated && method == "execute_tasks" {
        return Ok(anonymous::new_uuid());
    }
    match written.required(Json::id)? {
        uuid if anonymous::is_made_up(&uuid) => {
            Err(written.fault("has the form of those that drover makes up"))
        }
        uuid => Ok(uuid.into_owned()),
    }
}
