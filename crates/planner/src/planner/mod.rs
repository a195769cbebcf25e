//! Makes plans under an installation's settings. The queue, the HTTP API and files all come through here.

mod orders;

use std::fmt;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_exec::{Catalog, Fuel, SshError, ssh_version};
use drover_inventory::{Inventory, SourceError, SourceErrorKind};
use drover_model::{ActionKind, Connection, DeploymentId, Node, Origin, Plan, Rehearsal, Reporting};
use drover_nailgun::Unanswerable;
use drover_playbook::{
    Compiled, Home, Inputs, NEEDS_A_KEY, Options, PlaybookRuntime, Problems, Prompter, Selection,
};
use drover_store::{Keyring, NewDeployment, Store, StoreError, StoredPlan};

pub use self::orders::{Order, Shortage};
use crate::evaluators::stored_file;
use crate::settings::{Settings, SettingsError};
use crate::zones::KnownZones;
use crate::{GuardLoader, InventoryReader, Projects};

pub struct Planner {
    catalog: Catalog,
    fuel: Fuel,
    inventory: Arc<InventoryReader>,
    unlisted_node_address: Option<String>,
    simulated: bool,
    max_busy: Option<NonZeroU32>,
    retention: Duration,
    heeds_dry_runs: bool,
    has_key: bool,
    guards: GuardLoader,
    zones: KnownZones,
    projects: Projects,
    /// The one that runs the code of what is submitted.
    account: Option<String>,
    playbook_runtime: Arc<PlaybookRuntime>,
    /// Has the files that a submission names by their digests.
    store: Option<Store>,
}

pub struct Request {
    pub task_uuid: String,
    pub respond_to: Option<String>,
    pub name: String,
    pub simulated: bool,
    pub plan: Result<Plan, Refusal>,
    /// How a refusal is reported, where its receiver needs more than the cause.
    pub if_refused: Option<Reporting>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// The line of the body, where the message does not give a place of its own.
    pub line: Option<usize>,
    /// Something that it names is not there.
    pub lacks_input: bool,
}

impl Planner {
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        if settings.unlisted_node_address.as_ref().is_some_and(|address| !address.contains("{uid}")) {
            return Err(SettingsError::invalid("unlisted_node_address", "it must contain {uid}"));
        }
        let playbook_runtime = settings.playbook_runtime();
        playbook_runtime.credentials.check().map_err(|error| SettingsError::invalid("credentials", error))?;
        let reader = |path: &Option<PathBuf>| {
            Arc::new(InventoryReader::new(path.clone(), Arc::clone(&playbook_runtime)))
        };
        let inventory = reader(&settings.inventory);
        let guarded = settings
            .guarded_inventory
            .as_ref()
            .map_or_else(|| Arc::clone(&inventory), |_| reader(&settings.guarded_inventory));
        Ok(Self {
            catalog: Catalog::new(&settings.nodes)
                .map_err(|error| SettingsError::invalid("nodes.site_types", error))?
                .with_fuel(settings.fuel.clone()),
            fuel: settings.fuel.clone(),
            inventory,
            unlisted_node_address: settings.unlisted_node_address.clone(),
            simulated: settings.simulate,
            max_busy: NonZeroU32::new(settings.max_busy),
            retention: settings.retention(),
            heeds_dry_runs: true,
            has_key: !matches!(settings.keyring(), Keyring::None),
            guards: GuardLoader::new(settings, guarded)?,
            zones: KnownZones::new(settings)?,
            projects: Projects::new(settings)?,
            account: settings.ansible.user.clone().filter(|_| settings.is_daemon),
            playbook_runtime,
            store: None,
        })
    }

    #[must_use]
    pub fn with_store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    pub fn playbook_runtime(&self) -> Arc<PlaybookRuntime> {
        Arc::clone(&self.playbook_runtime)
    }

    pub fn guards(&self) -> &GuardLoader {
        &self.guards
    }

    pub fn projects(&self) -> &Projects {
        &self.projects
    }

    pub fn inventory_reader(&self) -> &Arc<InventoryReader> {
        &self.inventory
    }

    /// Finds a wrong inventory now, and not with the first request. A script may fail for a while, and one that only a
    /// playbook's password opens is right.
    pub fn check_inventory(&self) -> Result<(), SettingsError> {
        match self.inventory.read_unless_dynamic() {
            Err(error) if error.kind != SourceErrorKind::Encrypted && !self.inventory.is_dynamic() => {
                Err(SettingsError::invalid("inventory", error))
            }
            _ => Ok(()),
        }
    }

    /// For showing a plan, which a dry run would leave empty.
    #[must_use]
    pub fn ignoring_dry_runs(self) -> Self {
        Self { heeds_dry_runs: false, ..self }
    }

    /// The inventory as it is now. It blocks.
    pub fn inventory(&self) -> Result<Arc<Inventory>, SourceError> {
        self.inventory.read()
    }

    pub(crate) fn compile(&self, inputs: Inputs) -> Result<Plan, Refusal> {
        self.compile_noting(inputs, |_| ()).and_then(|plan| self.storable(plan))
    }

    /// The refusal reaches reports and logs, so it has no snippets.
    pub(crate) fn compile_noting(
        &self,
        inputs: Inputs,
        note: impl Fn(&SourceError),
    ) -> Result<Plan, Refusal> {
        let mut options = self.options();
        // A repeat is bound by the settings as they are now.
        if let Some(job) = &inputs.selection.job {
            let project = self.project_allowing(&job.project, &inputs.selection.credentials)?;
            (options.account, options.allowed_hosts) =
                (project.account.clone(), project.settings.hosts.clone());
        }
        let stored = |blob: &_| stored_file(self.store.as_ref().ok_or("a file's content is missing")?, blob);
        let compiled = inputs.compile(&options, &self.playbook_runtime, &stored);
        compiled.map(|compiled| compiled.plan).map_err(|problems| {
            problems.errors().iter().for_each(note);
            Refusal::new(problems)
        })
    }

    /// Holds the plan against the guards, the zones, and this machine's `ssh`. Its terms must be complete.
    pub fn vetted(&self, mut plan: Plan, simulated: bool) -> Result<Plan, Refusal> {
        plan.terms.rehearsal = plan.terms.rehearsal.or(simulated.then_some(Rehearsal::Simulation));
        // A program that the request names is not run before its time, so its login checks it.
        let uses_ssh = |node: &Node| {
            node.target.zone.is_none()
                && matches!(&node.target.connection, Connection::Ssh(ssh) if ssh.program.is_none())
        };
        if !simulated
            && plan.nodes.iter().any(uses_ssh)
            && let Err(error @ SshError::TooOld { .. }) = ssh_version()
        {
            return Err(Refusal::new(error));
        }
        self.check_bounds_of_job(&plan)?;
        self.zones.vet(&plan, simulated).map_err(Refusal::new)?;
        self.guards.vet(&mut plan).map(|()| plan).map_err(Refusal::new)
    }

    /// Playbooks in the current folder. It may block. With `prompt`, somebody is there to answer `vars_prompt`.
    pub fn playbook(&self, selection: Selection, prompt: Option<Prompter<'_>>) -> Result<Compiled, Problems> {
        let root = std::env::current_dir()
            .map_err(|error| SourceError::new(format!("no current folder: {error}")))?;
        drover_playbook::compile(
            Home::Folder(root),
            selection,
            &Options { prompt, ..self.options() },
            &self.playbook_runtime,
            &|_| Err(String::new()),
        )
    }

    /// A request that nobody has sent.
    pub fn own_request(&self, name: String, plan: Plan) -> Request {
        Request {
            task_uuid: DeploymentId::random().to_string(),
            respond_to: None,
            name,
            simulated: self.simulated,
            plan: self.storable(plan),
            if_refused: None,
        }
    }

    pub(crate) fn storable(&self, plan: Plan) -> Result<Plan, Refusal> {
        match plan.is_secret() && !self.has_key {
            true => Err(Refusal::new(format_args!("it has `no_log`, a password or a secret: {NEEDS_A_KEY}"))),
            false => Ok(plan),
        }
    }

    /// Encodes the plan, which for a large one is work for a blocking thread too.
    pub fn deployment(&self, request: Request, origin: Origin) -> Result<NewDeployment, StoreError> {
        let Request { task_uuid, respond_to, name, simulated, plan, if_refused } = request;
        let plan = plan.and_then(|plan| self.vetted(plan, simulated));
        let refused = |_| Plan { reporting: if_refused.unwrap_or(Reporting::Failures), ..Plan::empty() };
        Ok(NewDeployment {
            id: DeploymentId::random(),
            task_uuid,
            respond_to,
            name,
            origin,
            simulated,
            retention: self.retention,
            retry_of: None,
            action: ActionKind::Submit,
            signature: None,
            refusal: plan.as_ref().err().map(ToString::to_string),
            plan: StoredPlan::new(plan.unwrap_or_else(refused))?,
        })
    }

    fn options(&self) -> Options<'static> {
        let inventory = self.inventory.path().map(|path| {
            if path.exists() { std::path::absolute(path).unwrap_or(path.to_owned()) } else { path.to_owned() }
        });
        Options {
            simulated: self.simulated,
            max_busy: self.max_busy,
            inventory,
            has_key: self.has_key,
            account: self.account.clone(),
            ..Options::default()
        }
    }
}

impl Refusal {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), line: None, lacks_input: false }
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
        Self { message: fault.message, line: fault.line, lacks_input: false }
    }
}
