//! The projects of the settings, and the jobs that each had when it was last fetched.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use drover_access::Account;
use drover_jobs::{Checkout, Jobs, ProjectSettings, Repository, RepositoryError, is_name};
use drover_model::Timestamp;
use tokio::sync::watch;

use crate::{LaunchError, Settings, SettingsError};

pub struct Projects {
    by_name: BTreeMap<String, Project>,
    /// Has the clones of the projects that run as drover's own account.
    state_dir: PathBuf,
}

pub(crate) struct Project {
    pub(crate) settings: ProjectSettings,
    /// Its own, or else that of all that is submitted.
    pub(crate) account: Option<String>,
    listing: watch::Sender<Listing>,
}

#[derive(Clone, Default)]
pub struct Listing {
    /// The last that could be read, with their commit.
    pub jobs: Option<(String, Arc<Jobs>)>,
    pub fetched_at: Option<Timestamp>,
    pub problem: Option<String>,
}

impl Listing {
    /// Whether the first fetch has ended, in whichever way.
    pub fn is_known(&self) -> bool {
        self.jobs.is_some() || self.problem.is_some()
    }
}

impl Projects {
    pub(crate) fn new(settings: &Settings) -> Result<Self, SettingsError> {
        let accounts = settings.accounts();
        let needs_own_accounts = settings.projects.len() > 1 && !settings.credentials.is_empty();
        let mut by_name = BTreeMap::new();
        for (name, project) in &settings.projects {
            let wrong =
                |key: &str, problem: &str| SettingsError::invalid(format!("projects.{name}{key}"), problem);
            project.check().map_err(|(key, problem)| wrong(&format!(".{key}"), problem))?;
            let sharers = accounts.iter().filter(|(_, user)| Some(*user) == project.user.as_deref()).count();
            if !is_name(name) {
                return Err(wrong("", "a name has up to 64 letters, digits and - _ ."));
            } else if let Some(unknown) =
                project.credentials.iter().find(|it| !settings.credentials.contains_key(*it))
            {
                return Err(wrong(".credentials", &format!("the settings have no credential {unknown}")));
            } else if needs_own_accounts && sharers != 1 {
                return Err(wrong(
                    ".user",
                    "with several projects and any credentials, each project needs an account of its own, or its code could read the others'",
                ));
            }
            let account = project.user.clone().or(settings.ansible.user.clone());
            by_name.insert(
                name.clone(),
                Project { settings: project.clone(), account, listing: Default::default() },
            );
        }
        let state_dir = if by_name.is_empty() { PathBuf::new() } else { settings.state_dir()? };
        Ok(Self { by_name, state_dir })
    }

    pub fn settings(&self) -> impl Iterator<Item = (&str, &ProjectSettings)> {
        self.by_name.iter().map(|(name, project)| (name.as_str(), &project.settings))
    }

    /// Empty for a project that the settings lack.
    pub fn listing(&self, name: &str) -> watch::Receiver<Listing> {
        self.by_name
            .get(name)
            .map_or_else(|| watch::channel(Listing::default()).1, |it| it.listing.subscribe())
    }

    /// Brings its listing up to date. While its server is away, that has the jobs of the last fetch, even an earlier
    /// process's. It blocks.
    pub fn refresh(&self, name: &str) {
        let Some(project) = self.by_name.get(name) else { return };
        if !project.listing.borrow().is_known() {
            let earlier = self.with_repository(name, |repository| {
                let checkout = repository.as_last_fetched()?;
                Ok((checkout.commit.clone(), Arc::new(checkout.jobs()?)))
            });
            earlier
                .into_iter()
                .for_each(|jobs| project.listing.send_modify(|listing| listing.jobs = Some(jobs)));
        }
        let _is_in_the_listing = self.with_checkout(name, project.settings.usual_ref(), |_, _| Ok(()));
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Project> {
        self.by_name.get(name)
    }

    /// Fetches the ref, and has the clone to itself while `work` lasts. It blocks.
    pub(crate) fn with_checkout<T>(
        &self,
        name: &str,
        reference: &str,
        work: impl FnOnce(&Checkout<'_>, &Jobs) -> Result<T, LaunchError>,
    ) -> Result<T, LaunchError> {
        let project = &self.by_name[name];
        let listing = Some(&project.listing).filter(|_| reference == project.settings.usual_ref());
        let mut has_jobs = false;
        let done = self.with_repository(name, |repository| {
            let checkout = repository.fetch(reference)?;
            let known =
                project.listing.borrow().jobs.clone().filter(|(commit, _)| *commit == checkout.commit);
            listing
                .inspect(|it| it.send_modify(|listing| listing.fetched_at = Some(SystemTime::now().into())));
            let (commit, jobs) = match known {
                Some(known) => known,
                None => (checkout.commit.clone(), Arc::new(checkout.jobs()?)),
            };
            listing.inspect(|it| {
                it.send_modify(|it| (it.jobs, it.problem) = (Some((commit, Arc::clone(&jobs))), None))
            });
            has_jobs = true;
            work(&checkout, &jobs)
        });
        if let Some((listing, error)) = listing.zip(done.as_ref().err()).filter(|_| !has_jobs) {
            listing.send_modify(|listing| listing.problem = Some(error.to_string()));
        }
        done
    }

    fn with_repository<T>(
        &self,
        name: &str,
        work: impl FnOnce(Repository<'_>) -> Result<T, LaunchError>,
    ) -> Result<T, LaunchError> {
        let project = &self.by_name[name];
        let account = Account::find(project.account.as_deref()).map_err(LaunchError::unavailable)?;
        let folder = account.name().and(account.folder()).unwrap_or_else(|| self.state_dir.clone());
        let folder = std::path::absolute(folder.join("git").join(name)).map_err(RepositoryError::from)?;
        work(Repository::open(folder, &project.settings, &account)?)
    }
}
