//! From a job's name and inputs to a plan. It ends in the same compilation as a submission.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use drover_api::{Commit, Launch};
use drover_inventory::{FileKind, Files, SourceErrorKind};
use drover_jobs::{Checkout, Jobs, Order, ProjectSettings, RepositoryError, Snapshot};
use drover_model::{Access, Plan, text};
use drover_playbook::{Configuration, Home, Inputs, Selection};

use crate::projects::Project;
use crate::{Planner, Refusal};

const CONFIGURATION: &str = "ansible.cfg";
/// Where Ansible looks unless it is told otherwise.
const USUAL_COLLECTIONS: [&str; 2] = ["~/.ansible/collections", "/usr/share/ansible/collections"];

pub struct Launched {
    pub plan: Plan,
    pub commit: Commit,
    /// Those that the commit to compare with lacks.
    pub new_commits: Option<Vec<Commit>>,
    /// That of its schedule, as this commit has it.
    pub schedule: Option<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("there is no job {0}")]
    NoSuchJob(String),
    #[error("the project has moved on to the commit {0}; look at the preview again")]
    Moved(String),
    /// The git server, Galaxy or a credential may be there at another try.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl LaunchError {
    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

impl From<RepositoryError> for LaunchError {
    fn from(error: RepositoryError) -> Self {
        match error {
            RepositoryError::Content(_) | RepositoryError::Huge(_) => Refusal::new(error).into(),
            _ => Self::unavailable(error),
        }
    }
}

impl Planner {
    /// `job` is `PROJECT/NAME`. The plan lacks its submitter's terms. It blocks.
    pub fn launch(
        &self,
        job: &str,
        asked: &Launch,
        compared_with: Option<&str>,
    ) -> Result<Launched, LaunchError> {
        let unknown = || LaunchError::NoSuchJob(format!("{job:.130}"));
        let (name, own_name) = job.split_once('/').ok_or_else(unknown)?;
        let project = self.projects().get(name).ok_or_else(unknown)?;
        let reference = project.settings.allowed_ref(asked.reference.as_deref()).map_err(Refusal::new)?;
        let take = |checkout: &Checkout<'_>, jobs: &Jobs| {
            let job = jobs.get(own_name).ok_or_else(unknown)?;
            if asked.commit.as_ref().is_some_and(|seen| *seen != checkout.commit) {
                return Err(LaunchError::Moved(checkout.commit.clone()));
            }
            check_credentials(&job.selection.credentials, &project.settings)?;
            let order = job.order(name, &asked.inputs).map_err(Refusal::new)?;
            let access =
                Access { account: project.account.clone(), credentials: job.selection.credentials.clone() };
            let schedule = job.schedule.as_ref().map(|schedule| schedule.definition.clone());
            Ok((order, self.snapshot(checkout, &access)?, checkout.history(compared_with)?, schedule))
        };
        let (Order { mut selection, mut labels }, snapshot, (commit, new_commits), schedule) =
            self.projects().with_checkout(name, reference, take)?;
        selection.check |= asked.check;
        point_into(&snapshot, &mut selection)?;
        let inputs =
            Inputs { home: Home::Snapshot { name: String::new(), files: snapshot.files }, selection };
        let shortage = std::cell::OnceCell::new();
        let compiled = self.compile_noting(inputs, |error| {
            _ = (error.may_pass() || error.kind == SourceErrorKind::NoAccess)
                .then(|| shortage.set(error.to_string()));
        });
        let mut plan = match shortage.into_inner() {
            Some(cause) => return Err(LaunchError::Unavailable(cause)),
            None => self.storable(compiled?)?,
        };
        if plan.members().next().is_none() {
            let warnings = plan
                .playbook()
                .iter()
                .flat_map(|it| &it.warnings)
                .map(|it| format!("; {it}"))
                .collect::<String>();
            return Err(Refusal::new(format_args!(
                "none of its plays has a host, so nothing would run{warnings}"
            ))
            .into());
        }
        labels.insert("git.commit".to_owned(), commit.id.clone());
        plan.terms.labels = labels;
        Ok(Launched { plan, commit, new_commits, schedule })
    }

    fn snapshot(&self, checkout: &Checkout<'_>, access: &Access) -> Result<Snapshot, LaunchError> {
        let runtime = self.playbook_runtime();
        let python = || match &runtime.ansible {
            Some(ansible) => ansible.python().map_err(|error| error.to_string()),
            None => Err(drover_helper::needs_ansible("installing requirements")),
        };
        let rights = runtime.credentials.recent_rights(access).map_err(LaunchError::unavailable)?;
        Ok(checkout.snapshot(&python, &rights)?)
    }
}

impl Planner {
    pub(crate) fn project_allowing(&self, name: &str, credentials: &[String]) -> Result<&Project, Refusal> {
        let gone = || Refusal::new(format_args!("the settings have no project {name} any more"));
        let project = self.projects().get(name).ok_or_else(gone)?;
        check_credentials(credentials, &project.settings).map(|()| project)
    }

    /// A job is bound by its project's settings as they are now, also in a retry, which is not compiled again. The groups
    /// of its own inventory give it no host that the daemon's has elsewhere.
    pub(crate) fn check_bounds_of_job(&self, plan: &Plan) -> Result<(), Refusal> {
        let Some((name, _)) = plan.terms.job.as_ref().and_then(|job| job.split_once('/')) else {
            return Ok(());
        };
        let access = plan.members().find_map(|(_, node)| node.target.access.as_ref());
        let project =
            &self.project_allowing(name, access.map_or(&[], |access| &access.credentials))?.settings;
        let Some(pattern) = &project.hosts else { return Ok(()) };
        // An inventory that fails has its last good reading.
        _ = self.inventory_reader().read_unless_dynamic();
        let reading = self.inventory_reader().last_good();
        let Some(reading) = reading.filter(|reading| reading.inventory.unmatched(pattern).is_empty()) else {
            return Ok(());
        };
        let allowed = HashSet::<_>::from_iter(reading.inventory.select(pattern).map_err(Refusal::new)?);
        let uids = plan.members().map(|(_, node)| node.uid.as_str());
        let beyond = uids.filter(|uid| reading.inventory.lists(uid) && !allowed.contains(uid));
        match text::some_of(beyond, text::HOSTS_NAMED) {
            beyond if beyond.is_empty() => Ok(()),
            beyond => {
                Err(Refusal::new(format_args!("the daemon's settings do not give this project {beyond}")))
            }
        }
    }
}

fn check_credentials(names: &[String], project: &ProjectSettings) -> Result<(), Refusal> {
    match names.iter().find(|name| !project.credentials.contains(name)) {
        Some(name) => Err(Refusal::new(format_args!(
            "the daemon's settings do not give this project the credential {name}"
        ))),
        None => Ok(()),
    }
}

/// Makes the project's own settings, its own inventory and its requirements count.
fn point_into(snapshot: &Snapshot, selection: &mut Selection) -> Result<(), Refusal> {
    let has_own = snapshot.files.kind(Path::new(CONFIGURATION)) == Some(FileKind::File);
    selection.configuration = has_own.then(|| CONFIGURATION.into());
    let configured =
        Configuration::read(&snapshot.files, selection.configuration.as_deref(), &selection.environment);
    let configured = configured.map_err(Refusal::new)?;
    if selection.inventories.is_empty() {
        selection.inventories = configured.paths("INVENTORY");
    }
    let collections = Some(configured.paths("COLLECTIONS_PATH")).filter(|paths| !paths.is_empty());
    for (variable, installed, others) in [
        ("ANSIBLE_ROLES_PATH", &snapshot.roles, configured.roles_path()),
        (
            "ANSIBLE_COLLECTIONS_PATH",
            &snapshot.collections,
            collections.unwrap_or(USUAL_COLLECTIONS.map(PathBuf::from).into()),
        ),
    ] {
        let Some(installed) = installed else { continue };
        let written = |path: &PathBuf| {
            if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() }
        };
        let all = [installed].into_iter().chain(&others).map(written);
        selection.environment.insert(variable.to_owned(), Vec::from_iter(all).join(":"));
    }
    Ok(())
}
