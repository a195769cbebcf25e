//! The executor that runs attempts for real, through a shell on each node.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;
use drover_model::{Attempt, AttemptId, Boot, NodeIx, Outcome, Plan, Record, Target};
use tokio_util::sync::CancellationToken;

use crate::attempt::{Halted, Run, Why, halt, output};
use crate::janitor::Janitor;
use crate::link::{Broken, HASTE, Loan, LoginError, Obstacle, PATIENCE, Pool, Route, lock};
use crate::settings::seconds;
use crate::{Entry, Executor, Settings, types};

/// What every attempt may need on a node, beside a POSIX shell.
const BASIC_TOOLS: &str = "awk cat cp dd find head mkdir mkfifo mv rm setsid stat tail tr wc";
/// What only some task types need.
const OPTIONAL_TOOLS: &str = "bash puppet rsync";

/// One of these serves all deployments of a process, which share its connections.
pub struct Shells {
    pool: Arc<Pool>,
    janitor: Janitor,
    /// Attempts that ended as perhaps still alive. Their records must stay, so that they can be put down.
    doubtful: Mutex<HashSet<AttemptId>>,
}

/// What a node that could be logged in to has and lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkup {
    pub boot: Boot,
    pub record_folder: String,
    /// Each would make tasks fail: a basic tool that is missing, or a record folder that takes no file.
    pub problems: Vec<String>,
    /// The missing programs that only some task types need.
    pub optional_tools_missing: Vec<String>,
}

impl Shells {
    /// Raises the process's soft limit on open files to what the connections need, as far as the hard limit allows.
    pub fn new(settings: Settings) -> Self {
        let pool = Arc::new(Pool::new(settings));
        Self { janitor: Janitor::new(pool.clone()), doubtful: Mutex::default(), pool }
    }

    /// Logs in, through `sudo` if the target says so, and looks for what attempts need. An error says why the login
    /// failed.
    pub async fn examine(&self, target: &Target) -> Result<Checkup, String> {
        let link = self.live_link(&self.pool.route_to(target)).await.map_err(|error| error.cause)?;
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

    /// A connection that has just answered. An old one may lead to a node that is long gone.
    async fn live_link(&self, route: &Route) -> Result<Loan, LoginError> {
        let asked_at = Instant::now();
        let link = self.pool.lend(route).await?;
        if link.silence() < asked_at.elapsed() || link.ask(":", HASTE).await.is_ok() {
            return Ok(link);
        }
        drop(link);
        self.pool.lend(route).await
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

    async fn probe(&self, plan: &Plan, node: NodeIx) -> Result<Boot, String> {
        match self.live_link(&Route::to(plan.node(node))).await {
            Ok(link) => Ok(Boot::clone(&link.boot)),
            // The node did answer. Its first task will fail, with sudo's own words.
            Err(LoginError { kind: Obstacle::Sudo(boot), .. }) => Ok(boot),
            Err(error) => Err(error.cause),
        }
    }

    async fn run(&self, attempt: &Attempt, entry: Entry, kill: &CancellationToken) -> Outcome {
        let run = Run { attempt, entry, kill, pool: &self.pool };
        let (Ok(outcome) | Err(outcome)) = types::execute(&run).await;
        if outcome.may_be_alive {
            lock(&self.doubtful).insert(attempt.id);
        }
        let cap = self.pool.settings.max_output_bytes.get() as usize;
        Outcome { output: output::capped(outcome.output, cap), ..outcome }
    }

    fn forget(&self, attempt: &Attempt) {
        if attempt.boot.is_some() && !lock(&self.doubtful).remove(&attempt.id) {
            for (route, id) in types::records(attempt) {
                self.janitor.forget(route, id);
            }
        }
    }

    async fn flush(&self) {
        self.janitor.flush().await;
    }

    async fn peek(&self, record: &Record) -> Result<String, String> {
        let link = self.live_link(&self.pool.route_to(&record.target)).await.map_err(|error| error.cause)?;
        let (id, cap) = (record.id.to_string(), self.pool.settings.max_output_bytes.get() as usize);
        let mut printed = String::new();
        for stream in ["out", "err"] {
            let fetched = output::fetch(&link, &id, stream, false, cap).await;
            printed += &fetched.map_err(|broken: Broken| broken.to_string())?.0;
        }
        Ok(output::capped(printed, cap))
    }

    async fn put_down(&self, record: &Record) -> bool {
        let Some(boot) = &record.boot else { return true };
        let Ok(link) = self.live_link(&self.pool.route_to(&record.target)).await else { return false };
        if link.boot.boot_id != boot.boot_id {
            // A restart has ended it. But `local` on another daemon's machine says nothing of the one where it ran.
            return !record.target.is_local() || link.boot.machine_id == boot.machine_id;
        }
        if link.boot.home != boot.home {
            return false;
        }
        let grace = seconds(self.pool.settings.kill_grace_seconds);
        halt(&link, &record.id.to_string(), Why::Kill, grace)
            .await
            .is_ok_and(|halted| halted != Halted::MayBeAlive)
    }
}
