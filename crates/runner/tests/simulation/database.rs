//! The store's contract, in memory, behind a link that fails.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use drover_guard::{Grant, Standing};
use drover_model::{
    Command, DeploymentId, DeploymentState, Event, Hold, Ledger, Node, Origin, PartKind, Plan, Recipient,
    ReportPart, Timestamp,
};
use drover_runner::{Draft, Storage};
use drover_store::{
    Admission, Blocker, Candidacy, Commit, Committed, Header, HostChange, JournalEntry, Lease, Obstruction,
    Queue, Report, RoomRequest, StoreError,
};

use crate::playbooks::TAKEN;
use crate::world::{Fault, World};

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) epoch: i64,
    pub(crate) journal: Vec<JournalEntry>,
    /// Each with the length of the journal at the moment that it was stored.
    pub(crate) commands: Vec<(usize, Command)>,
    /// Every part that was ever committed.
    pub(crate) parts: Vec<ReportPart>,
    /// For each attempt, the epoch that committed its start.
    pub(crate) start_epochs: Vec<i64>,
    /// The epoch in which the first stop was stored.
    pub(crate) stopped_in: Option<i64>,
    pub(crate) is_blocked: bool,
    pub(crate) settled: bool,
    snapshot: Option<Vec<u8>>,
    reports_sent: u64,
    sent_through: usize,
    sealed_through: usize,
}

/// A commit on its way to the database.
struct Write {
    epoch: i64,
    ledger: Ledger,
    entry: JournalEntry,
    parts: Vec<ReportPart>,
    hosts: Vec<HostChange>,
}

impl Tables {
    pub(crate) fn events(&self) -> impl Iterator<Item = &Event> {
        self.journal.iter().flat_map(|entry| &entry.events)
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.events().last(), Some(Event::Ended { .. }))
    }

    /// The attempts that are their tasks' first, each with the number of commits before its start.
    pub(crate) fn first_attempts(&self) -> BTreeMap<u64, usize> {
        let (mut firsts, mut untried, mut number) = (BTreeMap::new(), BTreeSet::new(), 0);
        for (before, entry) in self.journal.iter().enumerate() {
            for event in &entry.events {
                match event {
                    Event::TaskStarted { node, .. } => _ = untried.insert(node),
                    Event::AttemptStarted { node, .. } => {
                        number += 1;
                        firsts.extend(untried.remove(node).then_some((number, before)));
                    }
                    _ => {}
                }
            }
        }
        firsts
    }

    fn write(&mut self, world: &World, write: Write) -> Committed {
        if write.epoch != self.epoch {
            return Committed::Deposed;
        }
        if write.entry.position != self.journal.len() as u64 + 1
            || write.ledger.commands_applied() as usize != self.commands.len()
        {
            return Committed::Outdated;
        }
        let starts = write.entry.events.iter().filter(|event| matches!(event, Event::AttemptStarted { .. }));
        self.start_epochs.extend(starts.map(|_| write.epoch));
        world.fleet().commit(write.ledger, &write.entry, &write.hosts);
        self.journal.push(write.entry);
        self.parts.extend(write.parts);
        Committed::Stored
    }

    fn seal(&mut self) -> Option<Report> {
        let waiting = &self.parts[self.sent_through..];
        if self.sealed_through == self.sent_through {
            self.sealed_through += waiting
                .iter()
                .take_while(|part| part.kind == PartKind::Entries)
                .count()
                .max(1)
                .min(waiting.len());
        }
        let parts = self.parts[self.sent_through..self.sealed_through].to_vec();
        (!parts.is_empty()).then(|| Report {
            seq: self.reports_sent + 1,
            has_backlog: parts.len() < waiting.len(),
            parts,
        })
    }
}

/// One daemon's connection.
#[derive(Clone)]
pub(crate) struct Database {
    pub(crate) world: Arc<World>,
    pub(crate) epoch: i64,
}

impl Database {
    async fn ask<T>(&self, operation: impl FnOnce(&mut Tables) -> T) -> Result<T> {
        self.world.travel().await;
        if self.world.strikes(Fault::DatabaseDown, 25) {
            return Err(StoreError::Unreachable);
        }
        let answer = operation(&mut self.world.state().tables);
        self.world.travel().await;
        if self.world.strikes(Fault::AnswerLost, 25) { Err(StoreError::Unreachable) } else { Ok(answer) }
    }

    async fn commit(self, write: Write) -> Result<Committed> {
        self.boundary().await;
        if self.world.strikes(Fault::CommitDelayed, 30) {
            let world = Arc::clone(&self.world);
            tokio::spawn(async move {
                world.dawdle(700).await;
                _ = world.state().tables.write(&world, write);
            });
            return Err(StoreError::Unreachable);
        }
        let answer = self.ask(|tables| tables.write(&self.world, write)).await;
        self.boundary().await;
        answer
    }

    async fn boundary(&self) {
        let is_due = {
            let mut state = self.world.state();
            let left = state.boundaries_until_crash;
            state.boundaries_until_crash = left.and_then(|left| left.checked_sub(1));
            state.faults.extend((left == Some(0)).then_some(Fault::Crash));
            left == Some(0)
        };
        if self.epoch == self.world.state().tables.epoch && (is_due || self.world.strikes(Fault::Crash, 15)) {
            self.world.state().owner_has_crashed = true;
            self.world.owner_is_out.notify_one();
            std::future::pending().await
        }
    }
}

#[async_trait]
impl Storage for Database {
    async fn header(&self, _: DeploymentId) -> Result<Header> {
        let recipient = self
            .world
            .climate
            .has_controller
            .then(|| Recipient { respond_to: "deploy_resp".into(), task_uuid: "simulated".into() });
        let state = DeploymentState::Running;
        self.ask(|tables| Header {
            recipient,
            origin: Origin::Queue,
            simulated: false,
            state,
            settled: tables.settled,
            epoch: tables.epoch,
            is_owned: true,
            position: tables.journal.len() as u64,
            progress: 0,
            least_reader: drover_store::FORMAT,
            set_aside: None,
            is_behind: false,
            abandoned: false,
            retention: Default::default(),
        })
        .await
    }

    async fn plan(&self, _: DeploymentId) -> Result<Arc<Plan>> {
        self.ask(|_| Arc::clone(&self.world.plan)).await
    }

    async fn entries_after(&self, _: DeploymentId, position: u64) -> Result<Vec<JournalEntry>> {
        self.ask(|tables| tables.journal.iter().skip(position as usize).take(8).cloned().collect()).await
    }

    async fn snapshot(&self, _: DeploymentId) -> Result<Option<Vec<u8>>> {
        self.ask(|tables| tables.snapshot.clone()).await
    }

    async fn keep_snapshot(&self, lease: Lease, position: u64, state: Vec<u8>) -> Result<()> {
        self.ask(|tables| {
            assert!(position <= tables.journal.len() as u64, "a snapshot is ahead of the journal");
            if lease.epoch == tables.epoch {
                tables.snapshot = Some(state);
            }
        })
        .await
    }

    async fn commands_after(&self, _: DeploymentId, seen: u32) -> Result<Vec<(u32, Command)>> {
        self.ask(|tables| {
            (1..).zip(tables.commands.iter().map(|(_, it)| it.clone())).skip(seen as usize).collect()
        })
        .await
    }

    async fn admission(&self, candidacy: Candidacy<'_>) -> Result<Admission> {
        self.ask(|tables| {
            let (deployment, mut fleet) = (candidacy.deployment, self.world.fleet());
            if candidacy.epoch != tables.epoch {
                return Admission::Later;
            } else if !tables.is_blocked {
                return fleet.admission(candidacy);
            }
            let blocker = Blocker { deployment, uid: "1".into(), obstruction: Obstruction::Busy };
            fleet.note_wait(deployment, Some(blocker.clone()));
            Admission::Blocked(blocker)
        })
        .await
    }

    async fn claim(&self, _: DeploymentId, nodes: &[Node]) -> Result<Vec<(String, String)>> {
        let taken = nodes.iter().filter(|node| node.uid == TAKEN);
        self.ask(|_| taken.map(|node| (node.uid.clone(), "another deployment holds it".to_owned())).collect())
            .await
    }

    async fn queue(&self, now: Timestamp) -> Result<Queue> {
        self.ask(|_| self.world.fleet().queue(now)).await
    }

    async fn stand_back(
        &self,
        lease: Lease,
        standing: Option<&Standing>,
        holds: &[Hold],
        changes: Option<i64>,
    ) -> Result<()> {
        let stand_back = |tables: &mut Tables| {
            _ = (lease.epoch == tables.epoch)
                .then(|| self.world.fleet().stand_back(lease.deployment, standing, holds, changes))
        };
        self.ask(stand_back).await
    }

    async fn take_room(&self, lease: Lease, request: RoomRequest<'_>) -> Result<Grant> {
        let take = |tables: &mut Tables| {
            (lease.epoch == tables.epoch).then(|| self.world.fleet().take_room(lease.deployment, request))
        };
        let grant = self.ask(take).await;
        self.boundary().await;
        grant.map(Option::unwrap_or_default)
    }

    async fn keep_room_of(&self, lease: Lease, uids: &HashSet<&str>) -> Result<()> {
        self.ask(|tables| {
            _ = (lease.epoch == tables.epoch).then(|| self.world.fleet().keep_room_of(lease.deployment, uids))
        })
        .await
    }

    async fn draft(&self, lease: Lease, commit: &Commit, ledger: &Ledger) -> Result<Draft> {
        // Through the stored form, so that recovery gets no more than it really would.
        let events = drover_store::codec::encode_events(&commit.events).unwrap();
        let events = drover_store::codec::decode_events(drover_store::FORMAT, &events).unwrap();
        let entry = JournalEntry { position: commit.position, at: commit.at, events };
        let write = Write {
            epoch: lease.epoch,
            ledger: ledger.clone(),
            entry,
            parts: commit.parts.clone(),
            hosts: commit.host_changes(ledger),
        };
        Ok(Box::pin(self.clone().commit(write)))
    }

    async fn next_report(&self, lease: Lease) -> Result<Option<Report>> {
        self.ask(|tables| (lease.epoch == tables.epoch).then(|| tables.seal())?).await
    }

    async fn mark_sent(&self, _: DeploymentId, seq: u64) -> Result<()> {
        self.ask(|tables| {
            if tables.reports_sent + 1 == seq {
                (tables.reports_sent, tables.sent_through) = (seq, tables.sealed_through);
            }
        })
        .await
    }

    async fn settle(&self, lease: Lease) -> Result<()> {
        self.ask(|tables| tables.settled |= lease.epoch == tables.epoch && tables.has_ended()).await
    }
}
