//! The processes that serve one project.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Shutdown;
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use drover_access::{Account, Rights, Scratch};
use parking_lot::{Condvar, Mutex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::channel::{Channel, VariableSource};
use crate::installation::Ansible;
use crate::memo::{Memo, Statement, cache_folder};
use crate::plugin_process::{Fork, PluginProcess};
use crate::question::Request;
use crate::release::{Release, admit};
use crate::spare_forks::SpareForks;
use crate::worker::{Reply, Worker};
use crate::{Error, ForkShare, Greeting, PluginCall, Question};

macro_rules! sources {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../python/", $name)))),+] };
}

const SOURCES: &[(&str, &str)] = &sources![
    "__main__.py",
    "drover_helper/__init__.py",
    "drover_helper/cache.py",
    "drover_helper/channel.py",
    "drover_helper/code.py",
    "drover_helper/code_log.py",
    "drover_helper/plugin_process.py",
    "drover_helper/internals/steps.py",
    "drover_helper/internals/__init__.py",
    "drover_helper/internals/actions.py",
    "drover_helper/internals/built.py",
    "drover_helper/internals/callbacks.py",
    "drover_helper/internals/copying.py",
    "drover_helper/internals/clock.py",
    "drover_helper/internals/connections.py",
    "drover_helper/internals/inventory.py",
    "drover_helper/internals/stand_ins.py",
    "drover_helper/internals/loaders.py",
    "drover_helper/internals/modules.py",
    "drover_helper/internals/releases/__init__.py",
    "drover_helper/internals/releases/base.py",
    "drover_helper/internals/releases/since_2_14.py",
    "drover_helper/internals/releases/since_2_19.py",
    "drover_helper/internals/releases/since_2_21.py",
    "drover_helper/internals/releases/since_2_22.py",
    "drover_helper/internals/state.py",
    "drover_helper/internals/templates.py",
    "drover_helper/internals/values.py",
    "drover_helper/internals/releases/templates_2_19.py",
    "drover_helper/node.py",
    "drover_helper/node_copy.py",
    "drover_helper/questions.py",
    "drover_helper/server.py",
    "drover_helper/trial.py",
    "drover_helper/variables.py"
];

const MOST_WORKERS: usize = 8;
/// Starting one takes about this long, so another is worth it only once none has come free for as long.
const PATIENCE_FOR_A_WORKER: Duration = Duration::from_millis(700);
const IDLE_LIMIT: Duration = Duration::from_secs(300);
const FORKS_IDLE_LIMIT: Duration = Duration::from_secs(10);

/// What the installation is, and how it finds a node's Python.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct About {
    pub version: String,
    /// It is older than 2.19, which has a new engine for templates.
    pub is_legacy: bool,
    pub python: String,
    /// The version of each.
    pub collections: BTreeMap<String, String>,
    /// Its settings name a folder of modules or action plugins that exists.
    pub has_sites_plugins: bool,
    /// `plugin_filters_cfg` rejects some modules.
    pub filters_plugins: bool,
    /// The one that its settings name for all nodes.
    pub interpreter: Option<String>,
    /// It takes the first of these that a node has. None if its choice is more intricate.
    pub candidates: Option<Vec<String>>,
    pub restricted_facts: RestrictedFacts,
}

/// The names under which a fact is no variable, since it would let a host choose how it is reached.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RestrictedFacts {
    names: BTreeSet<String>,
    /// Each connection plugin has all that begin with `ansible_`, its name and `_`.
    connections: Vec<String>,
}

impl RestrictedFacts {
    pub fn has(&self, fact: &str) -> bool {
        let is_reserved = |rest: &str| {
            let is_for =
                |plugin: &String| rest.strip_prefix(plugin).is_some_and(|option| option.starts_with('_'));
            let is_bridge = rest.ends_with("_bridge") || rest.ends_with("_gwbridge");
            rest.starts_with("become_")
                || rest.ends_with("_interpreter")
                || !is_bridge && self.connections.iter().any(is_for)
        };
        !fact.starts_with("ansible_ssh_host_key_")
            && (self.names.contains(fact) || fact.strip_prefix("ansible_").is_some_and(is_reserved))
    }
}

impl About {
    pub fn release(&self) -> Option<Release> {
        Release::of(&self.version)
    }

    /// What keeps this installation from going on with a deployment that was planned with `planned`.
    pub fn lack(&self, planned: &Self) -> Option<String> {
        let differs = |(name, version): &(&String, &String)| {
            self.collections.get(*name).is_none_or(|own| own.split('.').next() != version.split('.').next())
        };
        let collection = planned
            .collections
            .iter()
            .find(differs)
            .map(|(name, version)| format!("it lacks the collection {name} {version}"));
        (self.release() != planned.release())
            .then(|| format!("it has ansible-core {}", self.version))
            .or(collection)
    }
}

/// Ansible's loaders are global, so each project needs processes of its own. None starts before it is needed.
pub struct Helper {
    ansible: Arc<Ansible>,
    folder: PathBuf,
    environment: BTreeMap<String, String>,
    rights: Rights,
    forks: ForkShare,
    pub(crate) spare_forks: Arc<SpareForks>,
    greeting: Greeting,
    /// Has the Python package, and the processes' temporary files.
    scratch: OnceLock<Result<Scratch, Error>>,
    about: OnceLock<About>,
    crew: Mutex<Crew>,
    freed: Condvar,
}

#[derive(Default)]
struct Crew {
    /// Each with the moment since which it is idle, the latest last.
    idle: Vec<(Worker, Instant)>,
    busy: usize,
    /// When one last came free, or was started.
    moved_at: Option<Instant>,
    is_tended: bool,
    /// Those of all its processes, the busy ones too.
    sockets: Vec<Weak<UnixStream>>,
    is_dismissed: bool,
}

impl Helper {
    /// `folder` is the processes' working directory.
    pub fn new(
        ansible: &Arc<Ansible>,
        folder: PathBuf,
        environment: BTreeMap<String, String>,
        rights: Rights,
        greeting: Greeting,
    ) -> Arc<Self> {
        let (scratch, about, crew, freed) = Default::default();
        Arc::new(Self {
            ansible: Arc::clone(ansible),
            folder,
            environment,
            rights,
            greeting,
            forks: ansible.forks.share(),
            spare_forks: SpareForks::new(std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)),
            scratch,
            about,
            crew,
            freed,
        })
    }

    pub fn forks(&self) -> &ForkShare {
        &self.forks
    }

    pub(crate) fn ansible(&self) -> &Ansible {
        &self.ansible
    }

    pub(crate) fn account(&self) -> &Account {
        &self.rights.account
    }

    /// None until [`about`](Self::about) has been asked.
    pub fn known(&self) -> Option<&About> {
        self.about.get()
    }

    pub fn about(self: &Arc<Self>) -> Result<&About, Error> {
        if let Some(known) = self.known() {
            return Ok(known);
        }
        let recalled = self.memo().and_then(|memo| self.account().act(|| memo.recall()));
        let about = recalled.map_or_else(|| self.about_afresh(), Ok)?;
        admit(&about.version, self.ansible.allows_untested).map_err(Error::Unavailable)?;
        Ok(self.about.get_or_init(|| about))
    }

    /// Unlike [`about`](Self::about), this shows that the installation works.
    pub fn about_afresh(self: &Arc<Self>) -> Result<About, Error> {
        let statement: Statement = self.ask(&Question::About, &[], &mut ())?;
        if !statement.about.release().is_some_and(Release::is_tested) {
            // In a process of its own, since it loads plugins that are not the project's.
            let trial = |mut worker: Worker| worker.tell(&Question::Trial);
            self.start_worker().and_then(trial).map_err(|cause| {
                let version = &statement.about.version;
                Error::Unavailable(format!(
                    "ansible-core {version} is untested, and has failed its trial: {cause}"
                ))
            })?;
        }
        self.memo().and_then(|memo| self.account().act(|| memo.keep(&statement)));
        Ok(statement.about)
    }

    fn memo(&self) -> Option<Memo> {
        Memo::new(self.account(), &self.ansible.python().ok()?, &self.folder, &self.environment)
    }

    /// `folders` are those of the project's playbooks and roles that have plugins of their own.
    pub fn ask<T: DeserializeOwned>(
        self: &Arc<Self>,
        question: &Question<'_>,
        folders: &[String],
        variable_source: &mut dyn VariableSource,
    ) -> Result<T, Error> {
        self.ask_with(&Request { question, folders, place: variable_source.place() }, None, variable_source)
    }

    /// Starts an action plugin in a fork.
    pub fn converse(
        self: &Arc<Self>,
        call: &PluginCall<'_>,
        folders: &[String],
        variable_source: &mut dyn VariableSource,
    ) -> Result<PluginProcess, Error> {
        let question =
            Request { question: &Question::Converse(call), folders, place: variable_source.place() };
        let work = loop {
            let (spare, work) = self.spare_forks.take();
            let Some(mut fork) = spare else { break work };
            if fork.takes_on(&question, variable_source) {
                return Ok(PluginProcess { fork, helper: Arc::clone(self), work: Some(work) });
            }
        };
        let (ours, theirs) = Channel::pair(self.ansible.patience)
            .map_err(|error| Error::Unavailable(format!("cannot start a plugin: {error}")))?;
        self.enrol(&ours)?;
        let pid = self.ask_with(&question, Some(theirs.as_fd()), variable_source)?;
        let fork = Fork::new(ours, pid, self.account());
        Ok(PluginProcess { fork, helper: Arc::clone(self), work: Some(work) })
    }

    /// Ends its processes, with the lookups that they wait for. All questions fail from now on.
    pub fn dismiss(&self) {
        let mut crew = self.crew.lock();
        crew.is_dismissed = true;
        crew.sockets.iter().filter_map(Weak::upgrade).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    fn enrol(&self, channel: &Channel) -> Result<(), Error> {
        let mut crew = self.crew.lock();
        crew.sockets.retain(|socket| socket.strong_count() > 0);
        crew.sockets.push(channel.socket());
        if crew.is_dismissed {
            Err(Error::Unavailable("the helper for ansible-core was dismissed".to_owned()))
        } else {
            Ok(())
        }
    }

    fn ask_with<T: DeserializeOwned>(
        self: &Arc<Self>,
        question: &Request<'_>,
        attachment: Option<BorrowedFd<'_>>,
        variable_source: &mut dyn VariableSource,
    ) -> Result<T, Error> {
        let asked = self.idle_worker().map_or_else(|| self.start_worker(), Ok).and_then(|mut worker| {
            worker.ask(question, attachment, variable_source).map(|reply| (worker, reply))
        });
        let mut crew = self.crew.lock();
        (crew.busy, crew.moved_at) = (crew.busy - 1, Some(Instant::now()));
        self.freed.notify_one();
        let (worker, reply) = asked?;
        crew.idle.push((worker, Instant::now()));
        if !std::mem::replace(&mut crew.is_tended, true) {
            let helper = Arc::downgrade(self);
            std::thread::spawn(move || dismiss_the_idle(&helper));
        }
        match reply {
            Reply::Answer(answer) => serde_json::from_value(answer).map_err(|_| {
                Error::Unavailable("the helper for ansible-core answered with rubbish".to_owned())
            }),
            Reply::Error(cause) => Err(Error::Answered(cause)),
        }
    }

    /// None if the caller is to start one.
    fn idle_worker(&self) -> Option<Worker> {
        let mut crew = self.crew.lock();
        loop {
            crew.idle.retain(|(worker, _)| worker.is_alive());
            let is_stuck = crew.moved_at.is_some_and(|at| at.elapsed() >= PATIENCE_FOR_A_WORKER);
            if !crew.idle.is_empty() || crew.busy == 0 || is_stuck && crew.busy < MOST_WORKERS {
                (crew.busy, crew.moved_at) = (crew.busy + 1, Some(Instant::now()));
                return crew.idle.pop().map(|(worker, _)| worker);
            }
            self.freed.wait_for(&mut crew, PATIENCE_FOR_A_WORKER);
        }
    }

    fn start_worker(&self) -> Result<Worker, Error> {
        let unpack = || {
            let scratch = Scratch::new(self.account())?;
            std::fs::create_dir_all(scratch.path().join("drover_helper/internals/releases"))?;
            SOURCES.iter().try_for_each(|(name, text)| std::fs::write(scratch.path().join(name), text))?;
            std::io::Result::Ok(scratch)
        };
        let scratch = self.scratch.get_or_init(|| {
            self.account()
                .act(unpack)
                .map_err(|error| Error::Unavailable(format!("cannot unpack the helper: {error}")))
        });
        let mut worker = Worker::start(
            &self.ansible,
            scratch.as_ref().map_err(Error::clone)?.path(),
            &self.folder,
            (&self.environment, &self.rights),
        )?;
        self.enrol(&worker.channel)?;
        let version = worker.tell(&Question::Version)?;
        let version = version.as_str().unwrap_or_default();
        let release = admit(version, self.ansible.allows_untested).map_err(Error::Unavailable)?;
        let cache = cache_folder(self.account()).map(|folder| folder.join("modules"));
        worker.tell(&Question::Begin { greeting: &self.greeting, cache }).map_err(|cause| {
            match release.is_tested() {
                true => cause,
                false => Error::Unavailable(format!(
                    "ansible-core {version} is untested, and does not load: {cause}"
                )),
            }
        })?;
        Ok(worker)
    }
}

impl std::fmt::Debug for Helper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Helper").field("folder", &self.folder).finish_non_exhaustive()
    }
}

/// A deployment may be paused for days.
fn dismiss_the_idle(helper: &Weak<Helper>) {
    let dismiss = |helper: Arc<Helper>| {
        helper.crew.lock().idle.retain(|(_, since)| since.elapsed() < IDLE_LIMIT);
        helper.spare_forks.dismiss_those_idle_for(FORKS_IDLE_LIMIT);
    };
    while helper.upgrade().map(dismiss).is_some() {
        std::thread::sleep(FORKS_IDLE_LIMIT / 2);
    }
}
