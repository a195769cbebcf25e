//! The executor that runs attempts for real, through a shell on each node.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use drover_access::{Credentials, Values};
use drover_model::{Attempt, Boot, DeploymentId, Outcome, Record, Target, Whereabouts};
use drover_transport::attempt::{Execution, Halted, Interruption, halt, output};
use drover_transport::link::{Broken, Link, Loan, LoginError, Obstacle, PATIENCE, Pool, Route};
use drover_transport::settings::{Settings, seconds};
use drover_transport::{
    Ahead, Approach, Blobs, Checkup, Executor, History, Interruptions, Login, OtherUsers, OutputRemover,
};
use futures_util::future::join_all;

use crate::types;

/// What every attempt may need on a node, beside a POSIX shell.
const BASIC_TOOLS: &str = "awk cat cp dd find head mkdir mkfifo mv rm setsid stat tail touch tr wc";
/// What only some task types need.
const OPTIONAL_TOOLS: &str = "bash puppet rsync";

/// One of these serves all deployments of a process, which share its connections.
pub struct Shells {
    pool: Arc<Pool>,
    output_remover: OutputRemover,
    other_users: OtherUsers,
    blobs: Arc<dyn Blobs>,
}

impl Shells {
    /// Raises the process's soft limit on open files to what the connections need, as far as the hard limit allows.
    pub fn new(settings: Settings, blobs: Arc<dyn Blobs>, credentials: Arc<Credentials>) -> Self {
        let pool = Arc::new(Pool::new(settings, credentials));
        Self {
            output_remover: OutputRemover::new(pool.clone()),
            other_users: OtherUsers::default(),
            blobs,
            pool,
        }
    }

    fn displayed(&self, printed: &str) -> String {
        output::displayed(printed, self.pool.settings.max_output_bytes.get() as usize)
    }

    /// Those with which the target is reached. No journal has them, so what a task prints is masked here.
    async fn credentials_of(&self, target: &Target) -> Option<Arc<Values>> {
        target.access.as_ref()?;
        Some(self.pool.rights(target).await.ok()?.values)
    }

    async fn link_to(&self, target: &Target) -> Result<Loan, String> {
        self.pool.lend_live(&self.pool.route_to(target)).await.map_err(|error| error.cause)
    }

    async fn log_in(&self, Login { plan, node, run_as }: Login<'_>) -> Result<Loan, LoginError> {
        let node = plan.node(node);
        let route = Route::new(&node.uid, node.target.as_user(run_as));
        self.other_users.note(&route);
        self.pool.lend_live(&route).await
    }

    async fn kill_recorded(&self, record: &Record) -> bool {
        let Ok(link) = self.link_to(&record.target).await else { return false };
        match &record.boot {
            // A restart has ended it. But `local` on another daemon's machine says nothing of the one where it ran.
            Some(boot) if link.boot.boot_id != boot.boot_id => {
                let is_dead = !record.target.is_local() || link.boot.machine_id == boot.machine_id;
                if is_dead {
                    let _left_to_the_sweep = link.ask(&format!("forget {}", record.name), PATIENCE).await;
                }
                is_dead
            }
            Some(boot) if link.boot.home != boot.home => false,
            _ => self.end(&link, &record.name).await,
        }
    }

    async fn kill_all(&self, deployment: DeploymentId, target: &Target) -> bool {
        let Ok(link) = self.link_to(target).await else { return false };
        let Ok(reply) = link.ask(&format!("block_deployment {deployment}"), PATIENCE).await else {
            return false;
        };
        let printed = String::from_utf8_lossy(&reply.printed);
        let is_name =
            |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".@-".contains(&byte));
        let endings = Vec::from_iter(printed.lines().filter(is_name).map(|name| self.end(&link, name)));
        reply.answer == "blocked" && !join_all(endings).await.contains(&false)
    }

    /// True once the command is dead. Its script and its output then leave the node.
    async fn end(&self, link: &Link, name: &str) -> bool {
        let halted =
            halt(link, name, Interruption::Kill, seconds(self.pool.settings.kill_grace_seconds)).await;
        halted.is_ok_and(|halted| halted != Halted::MayBeAlive)
            && link.ask(&format!("forget {name}"), PATIENCE).await.is_ok()
    }
}

impl Drop for Shells {
    fn drop(&mut self) {
        self.pool.shutdown.cancel();
    }
}

#[async_trait]
impl Executor for Shells {
    fn connections(&self) -> usize {
        self.pool.connections()
    }

    async fn examine(&self, target: &Target) -> Result<Checkup, String> {
        let link = self.link_to(target).await?;
        let ask = async |call: &str| link.ask(call, PATIENCE).await.map_err(|broken| broken.to_string());
        let lacking = async |tools| -> Result<Vec<String>, String> {
            Ok(ask(&format!("lacks {tools}")).await?.answer.split_whitespace().map(str::to_owned).collect())
        };
        let mut problems: Vec<_> =
            lacking(BASIC_TOOLS).await?.iter().map(|tool| format!("{tool} is not installed")).collect();
        let folder = ask("explain").await?;
        let printed = String::from_utf8_lossy(&folder.printed);
        let (record_folder, complaint) = printed.split_once('\n').unwrap_or((&printed, ""));
        if folder.answer != "writable" {
            problems.push(format!("the record folder takes no file: {}", complaint.trim_end()));
        }
        Ok(Checkup {
            boot: Boot::clone(&link.boot),
            record_folder: record_folder.to_owned(),
            problems,
            optional_tools_missing: lacking(OPTIONAL_TOOLS).await?,
        })
    }

    async fn probe(&self, login: Login<'_>) -> Result<Boot, String> {
        match self.log_in(login).await {
            Ok(link) => Ok(Boot::clone(&link.boot)),
            // The node did answer. Its first task will fail, with sudo's own words.
            Err(LoginError { kind: Obstacle::Sudo(boot), .. }) => Ok(boot),
            Err(error) => Err(error.cause),
        }
    }

    async fn is_ahead(&self, login: Login<'_>, history: &History, running: Option<&Attempt>) -> bool {
        let Ok(link) = self.log_in(login).await else { return false };
        if let Some(attempt) = running
            && let Ok(reply) = link.ask(&format!("look {}", attempt.record_name()), PATIENCE).await
            && reply.answer == "forgotten"
        {
            return true;
        }
        history.is_behind(&link).await.unwrap_or(false)
    }

    async fn run(
        &self,
        attempt: &Attempt,
        approach: Approach,
        history: Option<&History>,
        Interruptions { kill, .. }: &Interruptions,
    ) -> Result<Outcome, Ahead> {
        let (pool, blobs) = (&self.pool, &*self.blobs);
        self.other_users.make_way_for(&Route::of(attempt), pool, &self.output_remover).await;
        let run = Execution { attempt, approach, history, kill, pool, blobs, ahead: OnceLock::new() };
        let credentials = self.credentials_of(&attempt.plan.node(attempt.on).target).await;
        let (Ok(mut outcome) | Err(mut outcome)) = types::execute(&run).await;
        if let Some(credentials) = credentials {
            outcome
                .cause
                .iter_mut()
                .chain([&mut outcome.output])
                .for_each(|text| credentials.mask().hide(text));
        }
        if let Some(&node) = run.ahead.get() {
            return Err(Ahead { uid: attempt.plan.node(node).uid.clone() });
        }
        Ok(Outcome { output: self.displayed(&outcome.output), ..outcome })
    }

    fn forget(&self, attempt: &Attempt) {
        types::records(attempt).into_iter().for_each(|(route, name)| self.forget_record(route, name));
    }

    fn forget_record(&self, route: Route, name: String) {
        self.output_remover.forget(route, name);
    }

    async fn flush(&self) {
        self.output_remover.flush().await;
    }

    async fn peek(&self, record: &Record) -> Result<String, String> {
        let link = self.link_to(&record.target).await?;
        let mut printed = String::new();
        for stream in ["out", "err"] {
            let fetched = output::fetch(&link, &record.name, stream, false).await;
            printed += &fetched.map_err(|broken: Broken| broken.to_string())?.text;
        }
        if let Some(credentials) = self.credentials_of(&record.target).await {
            credentials.mask().hide_in_unfinished(&mut printed);
        }
        Ok(self.displayed(&printed))
    }

    async fn kill_stray(&self, stray: &Whereabouts) -> bool {
        match stray {
            Whereabouts::Record(record) => self.kill_recorded(record).await,
            Whereabouts::Anywhere { deployment, target } => self.kill_all(*deployment, target).await,
            Whereabouts::Unknown => false,
        }
    }
}
