//! Reads the body of a message: its requests, each with its plan or its refusal, and its stops.

use std::cell::{LazyCell, OnceCell};
use std::time::Duration;

use drover_api::Launch;
use drover_inventory::{Inventory, SourceError};
use drover_model::Target;
use drover_nailgun::{CHAIN_RECEIVER, Context, Envelope, Unanswerable};
use drover_playbook::Submission;
use drover_store::{Chain, StopRequest};
use serde_json::{Map, Value};

use super::{Planner, Refusal, Request};

/// One member of a body.
pub enum Order {
    Deploy(Box<Request>),
    Stop(StopRequest),
    /// It does not even say whom to answer.
    Unreadable(Refusal),
}

/// This machine lacks something for the moment, such as a free file descriptor. The request is not at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Shortage(String);

impl Planner {
    /// Reads one envelope or a list. A large one takes seconds, so keep this off the async threads.
    pub fn read(&self, body: &[u8]) -> Result<Vec<Order>, Shortage> {
        let shortage = OnceCell::new();
        let note =
            |error: &SourceError| _ = error.may_pass().then(|| shortage.set(Shortage(error.to_string())));
        let load = || self.inventory().inspect_err(note);
        // A stop needs no inventory, and must work while the inventory is broken.
        let inventory = LazyCell::new(load);
        let target_of = |uid: &str| self.target(inventory.as_ref().map_err(ToString::to_string)?, uid);
        let context = Context {
            task_types: &self.catalog,
            target_of: &target_of,
            lifecycle: self.fuel.lifecycle,
            simulated: self.simulated,
            max_busy: self.max_busy,
        };
        let order = |member: Result<Envelope<'_>, Unanswerable>| match member {
            Ok(envelope) if self.heeds_dry_runs => self.order(envelope, &context, note),
            Ok(envelope) => self.order(envelope.without_dry_run(), &context, note),
            Err(fault) => Order::Unreadable(fault.into()),
        };
        let members = drover_nailgun::read(body).unwrap_or_else(|fault| vec![Err(fault)]);
        let orders = members.into_iter().map(order).collect();
        shortage.get().cloned().map_or(Ok(orders), Err)
    }

    fn order(&self, envelope: Envelope<'_>, context: &Context<'_>, note: impl Fn(&SourceError)) -> Order {
        let mut name = envelope.method.clone();
        let plan = match envelope.request(context) {
            Ok(drover_nailgun::Request::Deploy(plan)) => Ok(*plan),
            Ok(drover_nailgun::Request::Playbook(args)) => {
                let inputs =
                    Submission::parse(args.get()).and_then(Submission::into_inputs).map_err(Refusal::new);
                inputs.and_then(|inputs| self.compile_noting(inputs, note))
            }
            Ok(drover_nailgun::Request::Launch(args)) => launch_in(args.get()).and_then(|(job, asked)| {
                name.clone_from(&job);
                self.launch(&job, &asked, None).map(|launched| launched.plan).map_err(Refusal::new)
            }),
            Ok(drover_nailgun::Request::Stop { target, uids }) => {
                let patience = Duration::from_secs(self.fuel.chain_seconds.into());
                let chain = Some(Chain { respond_to: CHAIN_RECEIVER.to_owned(), uids, patience });
                return match envelope.recipient() {
                    Some(recipient) => Order::Stop(StopRequest { recipient, target, chain }),
                    None => Order::Unreadable(Refusal::new("a stop has no respond_to")),
                };
            }
            Err(refusal) => {
                Err(Refusal { message: refusal.message, line: Some(refusal.line), lacks_input: false })
            }
        };
        let if_refused = Some(envelope.idle_reporting());
        let Envelope { task_uuid, respond_to, .. } = envelope;
        Order::Deploy(Box::new(Request {
            task_uuid,
            respond_to,
            name,
            simulated: self.simulated,
            plan: plan.and_then(|plan| self.storable(plan)),
            if_refused,
        }))
    }

    fn target(&self, inventory: &Inventory, uid: &str) -> Result<Target, String> {
        match (inventory.target(uid).map_err(|error| error.to_string())?, &self.unlisted_node_address) {
            (Some(target), _) => Ok(target),
            (None, Some(address)) if is_fit_for_a_host_name(uid) => {
                Ok(Target::ssh(address.replace("{uid}", uid)))
            }
            (None, _) if self.simulated => Ok(Target::ssh(uid)),
            (None, Some(_)) => {
                Err("is not in the inventory, and its uid cannot be part of a host name".to_owned())
            }
            (None, None) => Err("is not in the inventory, and `unlisted_node_address` is not set".to_owned()),
        }
    }
}

/// The job and the inputs in the `args` of `job_launch`. An error quotes no value.
fn launch_in(args: &str) -> Result<(String, Launch), Refusal> {
    let wrong = |problem: &str| Refusal::new(format_args!("in the args of job_launch: {problem}"));
    let mut args: Map<String, Value> = serde_json::from_str(args).map_err(|_| wrong("expected a mapping"))?;
    args.retain(|key, value| key != "task_uuid" && !value.is_null());
    let (job, inputs) = (args.remove("job"), args.remove("inputs").unwrap_or(Map::new().into()));
    let (reference, check) = (args.remove("ref"), args.remove("check").unwrap_or(false.into()));
    match (job, inputs, reference, check, args.keys().next()) {
        (.., Some(other)) => Err(wrong(&format!("there is no key {other:.64}"))),
        (
            Some(Value::String(job)),
            Value::Object(inputs),
            reference @ (None | Some(Value::String(_))),
            Value::Bool(check),
            _,
        ) => {
            let reference = reference.and_then(|it| it.as_str().map(str::to_owned));
            Ok((job, Launch { inputs, reference, check, ..Launch::default() }))
        }
        _ => Err(wrong(
            "expected text for `job` and `ref`, a mapping for `inputs`, and true or false for `check`",
        )),
    }
}

/// A uid comes from the request, and must not be able to choose a user, a port or an option of `ssh`.
fn is_fit_for_a_host_name(uid: &str) -> bool {
    !uid.starts_with('-') && uid.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
