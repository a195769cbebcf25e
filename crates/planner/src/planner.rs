//! From the body of a request to plans. The queue, the HTTP API and files all come through here.

use std::cell::{LazyCell, OnceCell};
use std::fmt;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_exec::{Catalog, playbook_actions};
use drover_inventory::{Disk, Inventory, SourceError};
use drover_model::{DeploymentId, Origin, Plan, Target};
use drover_nailgun::{Context, Envelope, Unanswerable};
use drover_playbook::{Hosts, Options, Problems, Selection, Submission};
use drover_store::{NewDeployment, StopRequest, StoreError, StoredPlan};

use crate::settings::{Settings, SettingsError};

pub struct Planner {
    catalog: Catalog,
    inventory: Option<PathBuf>,
    unlisted_node_address: Option<String>,
    simulated: bool,
    max_busy: Option<NonZeroU32>,
    retention: Duration,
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

/// This machine lacks something for the moment, such as a free file descriptor. The request is not at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Shortage(String);

impl Planner {
    /// Reads the inventory once, to find a wrong one now and not with the first request.
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        if settings.unlisted_node_address.as_ref().is_some_and(|address| !address.contains("{uid}")) {
            return Err(SettingsError::invalid("unlisted_node_address", "it must contain {uid}"));
        }
        let planner = Self {
            catalog: Catalog::new(&settings.nodes)
                .map_err(|error| SettingsError::invalid("nodes.site_types", error))?,
            inventory: settings.inventory.clone(),
            unlisted_node_address: settings.unlisted_node_address.clone(),
            simulated: settings.simulate,
            max_busy: NonZeroU32::new(settings.max_busy),
            retention: settings.retention(),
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
    pub fn read(&self, body: &[u8]) -> Result<Vec<Order>, Shortage> {
        let shortage = OnceCell::new();
        let load = || {
            let note =
                |error: &SourceError| _ = error.may_pass.then(|| shortage.set(Shortage(error.to_string())));
            self.inventory().inspect_err(note)
        };
        // A stop needs no inventory, and must work while the inventory is broken.
        let inventory = LazyCell::new(load);
        let target_of = |uid: &str| self.target(inventory.as_ref().map_err(ToString::to_string)?, uid);
        let context = Context {
            task_types: &self.catalog,
            target_of: &target_of,
            simulated: self.simulated,
            max_busy: self.max_busy,
        };
        let order = |member: Result<Envelope<'_>, Unanswerable>| match member {
            Ok(envelope) if self.heeds_dry_runs => self.order(envelope, &context, load),
            Ok(envelope) => self.order(envelope.without_dry_run(), &context, load),
            Err(fault) => Order::Unreadable(fault.into()),
        };
        let members = drover_nailgun::read(body).unwrap_or_else(|fault| vec![Err(fault)]);
        let orders = members.into_iter().map(order).collect();
        shortage.get().cloned().map_or(Ok(orders), Err)
    }

    fn order(
        &self,
        envelope: Envelope<'_>,
        context: &Context<'_>,
        inventory: impl FnOnce() -> Result<Inventory, SourceError>,
    ) -> Order {
        let plan = match envelope.request(context) {
            Ok(drover_nailgun::Request::Deploy(plan)) => Ok(plan),
            Ok(drover_nailgun::Request::Playbook(args)) => {
                // The refusal reaches reports and logs, so it has no snippets.
                let submission = Submission::parse(args.get()).map_err(Refusal::new);
                submission.and_then(|submission| {
                    submission.compile(inventory, self.options()).map_err(Refusal::new)
                })
            }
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
        let options = Options { root, ..self.options() };
        Ok(Request {
            task_uuid: DeploymentId::random().to_string(),
            respond_to: None,
            name: file.to_string_lossy().into_owned(),
            simulated: self.simulated,
            plan: Ok(drover_playbook::compile(&Disk::default(), file, hosts, selection, &options)?),
        })
    }

    /// Encodes the plan, which for a large one is work for a blocking thread too.
    pub fn deployment(&self, request: Request, origin: Origin) -> Result<NewDeployment, StoreError> {
        let Request { task_uuid, respond_to, name, simulated, plan } = request;
        Ok(NewDeployment {
            id: DeploymentId::random(),
            task_uuid,
            respond_to,
            name,
            origin,
            simulated,
            retention: self.retention,
            retry_of: None,
            signature: None,
            refusal: plan.as_ref().err().map(ToString::to_string),
            plan: StoredPlan::new(plan.unwrap_or_else(|_| Plan::empty()))?,
        })
    }

    fn options(&self) -> Options {
        Options {
            simulated: self.simulated,
            max_busy: self.max_busy,
            actions: playbook_actions(),
            ..Options::default()
        }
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
