//! Drives deployments in this process, and turns signals into commands.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use drover_daemon::Settings;
use drover_model::{Command, CommandKind, DeploymentId, DeploymentState, Program};
use drover_nailgun::Reports;
use drover_runner::{
    Finish, INPUTS_PER_TURN, Nowhere, Signals, Sink, Surroundings, SystemClock, keep_lease, new_owner,
    patiently, put_down_strays,
};
use drover_store::{Lease, NewDeployment, Owner, Store, StoreError};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::reports::{self, ReportFile};
use super::resume::Resumption;
use super::screen::Screen;
use super::summary;
use crate::exit::Exit;

/// `--continue` waits this long to be sure that the killed run is dead. No daemon adopts a run, so a lease that
/// lapses by accident costs nothing.
const LEASE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(250);
const HAND_OVER_DEADLINE: Duration = Duration::from_secs(1);

pub(super) struct Session {
    store: Store,
    owner: Owner,
    surroundings: Arc<Surroundings>,
    screen: Arc<Screen>,
    interrupt: Signal,
    terminate: Signal,
    resumption: Resumption,
    interruptions: u32,
    /// The last stop or kill, which holds for the rest of a list too.
    halt: Option<Command>,
    retention: Duration,
    _chores: AbortOnDropHandle<Infallible>,
}

impl Session {
    pub(super) async fn open(
        settings: &Settings,
        store: Store,
        reports: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let screen = Arc::new(Screen::new(reports.is_some_and(reports::is_standard_output)));
        let sink: Arc<dyn Sink> = match reports {
            Some(path) => Arc::new(ReportFile::open(path).await?),
            None => Arc::new(Nowhere),
        };
        let surroundings = Arc::new(Surroundings {
            store: Arc::new(store.clone()),
            executor: settings.executor()?,
            reporter: Arc::new(Reports),
            sink,
            observer: Arc::clone(&screen) as _,
            clock: Arc::new(SystemClock),
            drain_limit: settings.drain_limit(),
            inputs_per_turn: INPUTS_PER_TURN,
        });
        let owner = new_owner("run", LEASE);
        store.renew(&owner).await?;
        let chores = {
            let (store, owner, executor) = (store.clone(), owner.clone(), Arc::clone(&surroundings.executor));
            let is_real = !settings.simulate;
            async move {
                tokio::select! {
                    never = keep_lease(&store, &owner) => never,
                    never = put_down_strays(&store, &*executor), if is_real => never,
                }
            }
        };
        Ok(Self {
            store,
            owner,
            surroundings,
            screen,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            resumption: Resumption::new()?,
            interruptions: 0,
            halt: None,
            retention: settings.retention(),
            _chores: AbortOnDropHandle::new(tokio::spawn(chores)),
        })
    }

    /// Returns the first of the list.
    pub(super) async fn accept(&self, list: Vec<NewDeployment>) -> anyhow::Result<DeploymentId> {
        Ok(self.store.accept(&self.owner, &list).await?.first().context("the file holds no request")?.id)
    }

    pub(super) async fn abandon(mut self, id: DeploymentId) -> anyhow::Result<Exit> {
        self.halt = Some(command(CommandKind::Kill, "the run was abandoned"));
        self.run_list(id).await.map(|exit| if exit == Exit::Error { Exit::Ready } else { exit })
    }

    /// Runs a deployment and those after it in its list. The first that is not ready decides the exit status.
    pub(super) async fn run_list(mut self, first: DeploymentId) -> anyhow::Result<Exit> {
        let (mut next, mut exit) = (Some(first), Exit::Ready);
        while let Some(id) = next {
            let lease = self.take_over(id).await?;
            if let Some(halt) = &self.halt {
                patiently(|| self.store.command(id, halt)).await?;
            }
            match self.drive(lease).await? {
                Finish::Settled => {}
                Finish::Deposed => bail!("another process has taken over deployment {}", id.short()),
                Finish::HandedOver => {
                    self.screen.leave(&format!(
                        "tasks run on; `drover run --continue {}` collects them",
                        id.short()
                    ));
                    exit = if self.interruptions > 0 { Exit::Interrupted } else { Exit::Terminated };
                    break;
                }
            }
            let ended = self.conclude().await?;
            exit = if exit == Exit::Ready { ended } else { exit };
            next = patiently(|| self.store.follower(id)).await?;
        }
        self.surroundings.executor.flush().await;
        // A shared database is left to its daemons, whose retention may be longer.
        if self.store.is_local() && next.is_none() {
            _ = self.store.expire(self.retention).await;
        }
        drop(self._chores);
        _ = tokio::time::timeout(HAND_OVER_DEADLINE, self.store.retire(&self.owner)).await;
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
        let (commands, known) = watch::channel(0);
        let hand_over = CancellationToken::new();
        let signals = Signals { commands: known, hand_over: hand_over.clone() };
        let runner = tokio::spawn(drover_runner::run(Arc::clone(&self.surroundings), lease, signals));
        let (mut runner, mut refresh) = (AbortOnDropHandle::new(runner), tokio::time::interval(POLL));
        // Apart from this loop, so that signals are heard while the database is away.
        let (give, given) = mpsc::unbounded_channel();
        let relay = relay_commands(self.store.clone(), self.owner.clone(), lease, given, commands);
        let mut relay = std::pin::pin!(relay);
        loop {
            tokio::select! {
                finish = &mut runner => return Ok(finish??),
                Err(error) = &mut relay => return Err(error.into()),
                _ = self.terminate.recv() => break,
                _ = self.interrupt.recv() => match self.escalate() {
                    Some(halt) => give.send(self.halt.insert(halt).clone())?,
                    None => break,
                },
                how = self.resumption.asked(self.screen.is_paused()) => give.send(command(CommandKind::Resume, how))?,
                _ = refresh.tick() => self.screen.refresh(),
            }
        }
        hand_over.cancel();
        tokio::time::timeout(HAND_OVER_DEADLINE, runner)
            .await
            .map_or(Ok(Finish::HandedOver), |finish| Ok(finish??))
    }

    /// What one more Ctrl-C means. The third leaves at once.
    fn escalate(&mut self) -> Option<Command> {
        self.interruptions += 1;
        match self.interruptions {
            1 => {
                self.screen.say("awaiting the running tasks; press Ctrl-C again to kill them");
                Some(command(CommandKind::Stop, "Ctrl-C"))
            }
            2 => Some(command(CommandKind::Kill, "a second Ctrl-C")),
            _ => None,
        }
    }

    async fn conclude(&self) -> anyhow::Result<Exit> {
        let ledger = self.screen.take_final_ledger().context("the deployment settled without ending")?;
        self.screen.leave(&summary::render(&ledger, &self.store).await?);
        Ok(match ledger.state() {
            DeploymentState::Error if self.interruptions > 0 => Exit::Interrupted,
            _ if matches!(ledger.plan().program, Program::Playbook(_)) => super::playbook::exit(&ledger),
            DeploymentState::Ready => Exit::Ready,
            _ if ledger.has_begun() => Exit::Error,
            _ => Exit::Refused,
        })
    }
}

/// Stores the commands that are `given`, and tells the runner of these and of those that a daemon has stored.
async fn relay_commands(
    store: Store,
    owner: Owner,
    lease: Lease,
    mut given: mpsc::UnboundedReceiver<Command>,
    known: watch::Sender<u32>,
) -> Result<Infallible, StoreError> {
    loop {
        if let Ok(Some(command)) = tokio::time::timeout(POLL, given.recv()).await {
            patiently(|| store.command(lease.deployment, &command)).await?;
        }
        if let Some(held) =
            store.held(&owner).await.unwrap_or_default().iter().find(|held| held.lease == lease)
        {
            known.send_replace(held.commands);
        }
    }
}

fn command(kind: CommandKind, reason: &str) -> Command {
    Command { kind, actor: crate::settings::local_user(), reason: Some(reason.to_owned()) }
}
