//! Changes to Cobbler's systems. drover makes the calls itself, and each change is safe to make again after a crash.

mod session;
mod system;

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use drover_model::{Outcome, Secret, Verdict, Work};
use drover_transport::attempt::{Execution, OrOutcome, failure, reach};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use self::session::{Answered, Session};
pub(super) use self::system::System;
use crate::fields::{Checked, Fields};
use crate::types::kind::{Limits, Request, TaskType};

const RETRIES: ConstantBuilder = ConstantBuilder::new().with_max_times(2).with_delay(Duration::from_secs(2));

/// Two syncs at once undo each other's files.
static TURN: Mutex<()> = Mutex::const_new(());

pub(super) const SYNC: TaskType = TaskType {
    name: "fuel.cobbler_sync",
    check: |task| order(task, &task.fields.object("provisioning_info")?, Change::Nothing),
    execute: |run| Box::pin(execute(run)),
};
pub(super) const REMOVE: TaskType = TaskType {
    name: "fuel.cobbler_remove",
    check: |task| order(task, &task.fields, Change::Remove(names(task)?)),
    execute: |run| Box::pin(execute(run)),
};
pub(super) const BOOTSTRAP: TaskType = TaskType {
    name: "fuel.cobbler_bootstrap",
    check: |task| {
        let profile = task.fuel.bootstrap_profile.clone();
        order(task, &task.fields, Change::Bootstrap { names: names(task)?, profile })
    },
    execute: |run| Box::pin(execute(run)),
};
pub(super) const BOOT_FROM_DISK: TaskType = TaskType {
    name: "fuel.cobbler_boot_from_disk",
    check: |task| order(task, &task.fields, Change::BootFromDisk(system::name(&task.fields)?)),
    execute: |run| Box::pin(execute(run)),
};

/// Where Cobbler is.
#[derive(Serialize, Deserialize)]
pub(super) struct Engine {
    url: String,
    username: String,
    password: Secret,
}

/// A sync follows each.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    Nothing,
    Remove(Vec<String>),
    /// A machine that Cobbler does not know boots the bootstrap anyway.
    Bootstrap {
        names: Vec<String>,
        profile: String,
    },
    BootFromDisk(String),
    /// In place of any system that has its name or one of its MAC addresses.
    Register(System),
}

#[derive(Serialize, Deserialize)]
struct Order {
    engine: Engine,
    change: Change,
}

fn names(task: &Request<'_>) -> Checked<Vec<String>> {
    task.fields.each("nodes", system::name)
}

fn order(task: &Request<'_>, with_engine: &Fields<'_>, change: Change) -> Checked<Work> {
    let order = Order { engine: Engine::read(with_engine)?, change };
    Ok(task.unless_noop(task.job(&order, Limits { timeout: 1800, retries: None })?))
}

async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let Order { engine, change } = run.parameters()?;
    engine.change(run, &change).await.map(|()| Outcome::new(Verdict::Passed))
}

impl Engine {
    pub(super) fn read(owner: &Fields<'_>) -> Checked<Self> {
        let fields = owner.object("engine")?;
        let url = fields.required("url")?;
        let is_fit = |url: Url| matches!(url.scheme(), "http" | "https") && url.password().is_none();
        if !Url::parse(&url).is_ok_and(is_fit) {
            return Err(fields.fault("url", "must be an http or https URL, with no password in it"));
        }
        Ok(Self {
            url,
            username: fields.required("username")?,
            password: Secret(fields.required("password")?),
        })
    }

    pub(super) async fn knows(&self, run: &Execution<'_>, name: &str) -> OrOutcome<bool> {
        self.persist(run, || async { Session::open(self).await?.has(name).await }).await
    }

    pub(super) async fn change(&self, run: &Execution<'_>, change: &Change) -> OrOutcome<()> {
        let change_and_sync = || async {
            let _turn = TURN.lock().await;
            let session = Session::open(self).await?;
            let changed = change.make(&session).await;
            changed.and(session.sync().await)
        };
        self.persist(run, change_and_sync).await
    }

    async fn persist<T, F: Future<Output = Answered<T>>>(
        &self,
        run: &Execution<'_>,
        talk: impl FnMut() -> F,
    ) -> OrOutcome<T> {
        let at_cobbler = |what: &str| format!("Cobbler at {}: {what}", self.url);
        tokio::select! {
            biased;
            () = run.kill.cancelled() => Err(Outcome::because(Verdict::Killed, "killed")),
            () = reach(run.attempt.deadline) => Err(Outcome::because(Verdict::TimedOut, at_cobbler("timed out"))),
            answer = talk.retry(RETRIES) => answer.map_err(|cause| failure(at_cobbler(&cause))),
        }
    }
}

impl Change {
    async fn make(&self, session: &Session<'_>) -> Answered<()> {
        match self {
            Self::Nothing => {}
            Self::Remove(names) => {
                for name in names {
                    session.remove(name).await?;
                }
            }
            Self::Bootstrap { names, profile } => {
                for name in names {
                    if session.has(name).await? {
                        let fields = [("profile", profile.as_str().into()), ("netboot_enabled", true.into())];
                        session.edit(name, &fields).await?;
                    }
                }
            }
            Self::BootFromDisk(name) => session.edit(name, &[("netboot_enabled", false.into())]).await?,
            Self::Register(system) => {
                session.remove(&system.name).await?;
                for mac in &system.macs {
                    for double in session.named_by_mac(mac).await? {
                        session.remove(&double).await?;
                    }
                }
                session.add(&system.name, &system.fields).await?;
            }
        }
        Ok(())
    }
}
