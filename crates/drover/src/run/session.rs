//! Drives deployments in this process.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use drover_daemon::Carriers;
use drover_model::{Command, CommandKind, DeploymentId, DeploymentState, Program};
use drover_notify::Notifier;
use drover_planner::{CallbackReaders, Planner, Settings};
use drover_runner::{Bulletin, Duty, Finish, Supervisor, new_owner, patiently};
use drover_store::{Expiry, Lease, NewDeployment, Owner, Store, StoreError};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use uuid::Uuid;

use super::keyboard::{Keyboard, command};
use super::reports::ReportFile;
use super::screen::Screen;
use super::{Output, summary};
use crate::exit::Exit;

/// `--continue` waits this long to be sure that the killed run is dead. No daemon adopts a run, so a lease that
/// lapses by accident costs nothing.
const LEASE: Duration = Duration::from_secs(3);
/// What a webhook has not taken by then waits for a daemon, or for the next run.
const LAST_NOTIFICATIONS: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(250);

pub(super) struct Session {
    store: Store,
    owner: Owner,
    supervisor: Supervisor,
    carriers: Carriers,
    wake_supervisor: Arc<Notify>,
    screen: Arc<Screen>,
    callbacks: Arc<CallbackReaders>,
    keyboard: Keyboard,
    expiry: Expiry,
    notifier: Arc<Notifier>,
    fails_on_change: bool,
}

/// The deployment keeps its nodes, and waits for an operator.
#[derive(Debug, thiserror::Error)]
#[error("deployment {short} is set aside: {cause}; see `drover run --continue {short}` and `drover abandon {short}`", short = .id.short())]
pub(super) struct SetAside {
    pub(super) id: DeploymentId,
    pub(super) cause: String,
}

impl Session {
    pub(super) async fn open(
        settings: &Settings,
        store: Store,
        planner: &Planner,
        output: Output<'_>,
    ) -> anyhow::Result<Self> {
        let (playbook_runtime, guards) = (planner.playbook_runtime(), planner.guards());
        let notifier = Arc::new(Notifier::new(settings.webhooks()?, &store));
        let (owner, wake_supervisor) = (new_owner("run", LEASE), Arc::default());
        let screen = Arc::new(Screen::new(output));
        let (shown_on, owned) = (Arc::clone(&screen), (store.clone(), owner.clone()));
        let show = move |_, printed| shown_on.show(printed);
        let callbacks = CallbackReaders::new(owned, Arc::clone(&playbook_runtime), screen.audience(), show);
        let (mut dependencies, zones) = settings.dependencies(&store, playbook_runtime)?;
        let carriers = Carriers::start(settings, &zones)?;
        dependencies.observer = Arc::new((Arc::clone(&screen), Arc::clone(&callbacks)));
        if let Some(path) = output.reports {
            dependencies.sink = Arc::new(ReportFile::open(path).await?);
        }
        // With nothing started yet, a database that takes no write is not worth waiting for.
        store.renew(&owner).await?;
        let guards = (!settings.simulate).then(|| guards.follow(store.clone(), None));
        let supervisor = Supervisor::start(
            store.clone(),
            owner.clone(),
            dependencies,
            Arc::clone(&wake_supervisor),
            guards.transpose().map_err(anyhow::Error::msg)?,
        )
        .await?;
        let keyboard = Keyboard::new()?;
        let expiry =
            Expiry { retention: settings.retention(), only_simulations: settings.simulate, only_runs: true };
        Ok(Self {
            store,
            owner,
            supervisor,
            carriers,
            wake_supervisor,
            screen,
            callbacks,
            keyboard,
            expiry,
            notifier,
            fails_on_change: output.fails_on_change,
        })
    }

    /// Returns the first of the list.
    pub(super) async fn accept(&self, list: Vec<NewDeployment>) -> anyhow::Result<DeploymentId> {
        Ok(self.store.accept(&self.owner, &list).await?.first().context("the file holds no request")?.id)
    }

    /// Kills what a list has running, and ends the rest of it.
    pub(super) async fn kill_list(mut self, first: DeploymentId) -> anyhow::Result<Exit> {
        self.keyboard.halt = Some(command(CommandKind::Kill, "the run was abandoned"));
        self.run_list(first).await.map(|exit| if exit == Exit::Error { Exit::Ready } else { exit })
    }

    /// Runs a deployment and those after it in its list. The first that is not ready decides the exit status.
    pub(super) async fn run_list(mut self, first: DeploymentId) -> anyhow::Result<Exit> {
        let notifier = Arc::clone(&self.notifier);
        let sending = tokio::spawn(async move { notifier.keep_sending().await });
        let exit = self.run_each(first).await;
        self.supervisor.retire().await;
        self.carriers.close().await;
        _ = tokio::time::timeout(LAST_NOTIFICATIONS, self.notifier.flush()).await;
        sending.abort();
        self.store.close().await?;
        exit
    }

    async fn run_each(&mut self, first: DeploymentId) -> anyhow::Result<Exit> {
        let (mut next, mut exit) = (Some(first), Exit::Ready);
        while let Some(id) = next {
            let lease = self.take_over(id).await?;
            if let Some(halt) = &self.keyboard.halt {
                give(&self.store, id, halt).await?;
            }
            match self.drive(lease).await? {
                Finish::Settled => {}
                Finish::Deposed => bail!("another process has taken over deployment {}", id.short()),
                Finish::SetAside(cause) => bail!(SetAside { id, cause }),
                Finish::HandedOver => {
                    self.screen.leave(&format!(
                        "tasks run on; `drover run --continue {}` collects them",
                        id.short()
                    ));
                    return Ok(if self.keyboard.interruptions > 0 {
                        Exit::Interrupted
                    } else {
                        Exit::Terminated
                    });
                }
            }
            let ended = self.conclude().await?;
            exit = if exit == Exit::Ready { ended } else { exit };
            next = patiently(|| self.store.follower(id)).await?;
        }
        // A shared database is left to its daemons.
        if self.store.is_local() {
            _ = self
                .store
                .expire(self.expiry)
                .await
                .inspect_err(|error| tracing::warn!(%error, "old runs stay"));
        }
        Ok(exit)
    }

    async fn take_over(&self, id: DeploymentId) -> anyhow::Result<Lease> {
        let owner_must_be_alive_at = Instant::now() + LEASE + POLL;
        loop {
            let is_last_try = Instant::now() > owner_must_be_alive_at;
            match patiently(|| self.store.take_over(&self.owner, id)).await? {
                Some(lease) => return Ok(lease),
                None if is_last_try => {
                    bail!("deployment {} is still being run by another process", id.short())
                }
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    async fn drive(&mut self, lease: Lease) -> anyhow::Result<Finish> {
        let supervising = self.supervisor.supervise(Duty::One(lease), |bulletin| match bulletin {
            Bulletin::Finished(_, finish) => ControlFlow::Break(finish),
            Bulletin::Database(_) => ControlFlow::Continue(()),
        });
        // Apart from the keyboard, so that signals are heard while the database is away.
        let (commands, mut given) = mpsc::unbounded_channel();
        let relay = async {
            while let Some(command) = given.recv().await {
                give(&self.store, lease.deployment, &command).await?;
                self.wake_supervisor.notify_one();
            }
            Ok::<_, StoreError>(())
        };
        tokio::select! {
            finish = supervising => Ok(finish),
            Err(error) = relay => Err(error.into()),
            () = self.keyboard.listen(&self.screen, &commands) => Ok(Finish::HandedOver),
        }
    }

    async fn conclude(&self) -> anyhow::Result<Exit> {
        let ledger = self.screen.take_final_ledger().context("the deployment settled without ending")?;
        tokio::select! {
            () = self.callbacks.finished() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        self.screen.report(&summary::for_programs(&ledger));
        self.screen.leave(&summary::render(&ledger, &self.store, self.screen.narrates()).await?);
        let changed = ledger
            .plan()
            .members()
            .filter(|&(node, _)| ledger.changes_on(node).is_some_and(|tasks| tasks > 0))
            .count();
        Ok(match ledger.state() {
            DeploymentState::Ready if self.fails_on_change && changed > 0 => Exit::for_changes(changed),
            DeploymentState::Error if self.keyboard.interruptions > 0 => Exit::Interrupted,
            _ if matches!(ledger.plan().program, Program::Playbook(_)) => super::playbook::exit(&ledger),
            DeploymentState::Ready => Exit::Ready,
            _ if ledger.has_begun() => Exit::Error,
            _ => Exit::Refused,
        })
    }
}

/// Under a key, so that a lost answer does not store it twice.
async fn give(store: &Store, id: DeploymentId, command: &Command) -> Result<(), StoreError> {
    let key = Uuid::new_v4().to_string();
    patiently(|| store.command(id, command, Some(&key))).await.map(drop)
}
