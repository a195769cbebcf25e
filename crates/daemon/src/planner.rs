//! From the body of a request to plans. The queue, the HTTP API and files all come through here.

use std::cell::LazyCell;
use std::fmt;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use drover_exec::Catalog;
use drover_inventory::{Disk, Inventory, SourceError};
use drover_model::{DeploymentId, Plan, Target};
use drover_nailgun::{Context, Envelope, Unanswerable};
use drover_playbook::{Hosts, Options, Problems, Selection, Submission};
use drover_store::{NewDeployment, Origin, StopRequest, StoreError, StoredPlan};

use crate::{Settings, SettingsError};

pub struct Planner {
    catalog: Catalog,
    inventory: Option<PathBuf>,
    unlisted_node_address: Option<String>,
    simulated: bool,
    max_busy: Option<NonZeroU32>,
    heeds_dry_runs: bool,
}

/// One member of a body.
pub enum Order {
    Deploy(Request),
    Stop(StopRequest),
    /// It does not even say whom to answer.
    Unreadable(Refusal),
}

pub struct Request {
    pub task_uuid: String,
    pub respond_to: Option<String>,
    pub name: String,
    pub simulated: bool,
    pub plan: Result<Plan, Refusal>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// The line of the body, where the message does not give a place of its own.
    pub line: Option<usize>,
}

impl Planner {
    /// Reads the inventory once, to find a wrong one now and not with the first request.
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        if settings.unlisted_node_address.as_ref().is_some_and(|address| !address.contains("{uid}")) {
            return Err(SettingsError::invalid("unlisted_node_address", "it must contain {uid}"));
        }
        let planner = Self {
            catalog: Catalog::new(&settings.nodes),
            inventory: settings.inventory.clone(),
            unlisted_node_address: settings.unlisted_node_address.clone(),
            simulated: settings.simulate,
            max_busy: NonZeroU32::new(settings.max_busy),
            heeds_dry_runs: true,
        };
        planner.inventory().map_err(|error| SettingsError::invalid("inventory", error))?;
        Ok(planner)
    }

    /// For showing a plan, which a dry run would leave empty.
    #[must_use]
    pub fn ignoring_dry_runs(self) -> Self {
        Self { heeds_dry_runs: false, ..self }
    }

    /// The inventory as it is now.
    pub fn inventory(&self) -> Result<Inventory, SourceError> {
        self.inventory.as_ref().map_or_else(|| Ok(Inventory::default()), Inventory::load)
    }

    /// Reads one envelope or a list. A large one takes seconds, so keep this off the async threads.
    pub fn read(&self, body: &[u8]) -> Vec<Order> {
        // A stop needs no inventory, and must work while the inventory is broken.
        let inventory = LazyCell::new(|| self.inventory());
        let target_of = |uid: &str| self.target(inventory.as_ref().map_err(ToString::to_string)?, uid);
        let context = Context {
            task_types: &self.catalog,
            target_of: &target_of,
            simulated: self.simulated,
            max_busy: self.max_busy,
        };
        let order = |member: Result<Envelope<'_>, Unanswerable>| match member {
            Ok(envelope) if self.heeds_dry_runs => self.order(envelope, &context),
            Ok(envelope) => self.order(envelope.without_dry_run(), &context),
            Err(fault) => Order::Unreadable(fault.into()),
        };
        drover_nailgun::read(body).unwrap_or_else(|fault| vec![Err(fault)]).into_iter().map(order).collect()
    }

    fn order(&self, envelope: Envelope<'_>, context: &Context<'_>) -> Order {
        let plan = match envelope.request(context) {
            Ok(drover_nailgun::Request::Deploy(plan)) => Ok(plan),
            Ok(drover_nailgun::Request::Playbook(args)) => self.submitted_playbook(args.get()),
            Ok(drover_nailgun::Request::Stop { target }) => {
                return match envelope.recipient() {
                    Some(recipient) => Order::Stop(StopRequest { recipient, target }),
                    None => Order::Unreadable(Refusal::new("a stop has no respond_to")),
                };
            }
            Err(refusal) => Err(Refusal { message: refusal.message, line: Some(refusal.line) }),
        };
        let Envelope { task_uuid, respond_to, method, .. } = envelope;
        Order::Deploy(Request { task_uuid, respond_to, name: method, simulated: self.simulated, plan })
    }

    /// A playbook on this machine's disk.
    pub fn playbook(&self, file: &Path, selection: &Selection) -> Result<Request, Problems> {
        let hosts = self.inventory.as_deref().map_or_else(|| Hosts::Given(Box::default()), Hosts::Read);
        let root = std::env::current_dir()
            .map_err(|error| SourceError::new(format!("no current folder: {error}")))?;
        let options = Options { root, simulated: self.simulated, max_busy: self.max_busy };
        Ok(Request {
            task_uuid: DeploymentId::random().to_string(),
            respond_to: None,
            name: file.to_string_lossy().into_owned(),
            simulated: self.simulated,
            plan: Ok(drover_playbook::compile(&Disk::default(), file, hosts, selection, &options)?),
        })
    }

    /// The refusal reaches reports and logs, so it has no snippets.
    fn submitted_playbook(&self, args: &str) -> Result<Plan, Refusal> {
        let submission = Submission::parse(args).map_err(Refusal::new)?;
        submission.compile(|| self.inventory(), self.simulated, self.max_busy).map_err(Refusal::new)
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

/// A uid comes from the request, and must not be able to choose a user, a port or an option of `ssh`.
fn is_fit_for_a_host_name(uid: &str) -> bool {
    !uid.starts_with('-') && uid.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

impl Request {
    /// Encodes the plan, which for a large one is work for a blocking thread too.
    pub fn into_deployment(self, origin: Origin) -> Result<NewDeployment, StoreError> {
        let refusal = self.plan.as_ref().err().map(ToString::to_string);
        Ok(NewDeployment {
            id: DeploymentId::random(),
            task_uuid: self.task_uuid,
            respond_to: self.respond_to,
            name: self.name,
            origin,
            simulated: self.simulated,
            retry_of: None,
            signature: None,
            plan: StoredPlan::new(self.plan.unwrap_or_else(|_| Plan::empty()))?,
            refusal,
        })
    }
}

impl Refusal {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), line: None }
    }

    /// Puts the file and the line in front, as compilers do.
    #[must_use]
    pub fn in_file(self, file: &Path) -> Self {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        Self::new(format_args!("{}{line}: {}", file.display(), self.message))
    }
}

impl From<Unanswerable> for Refusal {
    fn from(fault: Unanswerable) -> Self {
        Self { message: fault.message, line: fault.line }
    }
}
