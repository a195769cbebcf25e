//! The part of the store that a runner uses.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use drover_guard::{Grant, Standing};
use drover_model::{Command, DeploymentId, Hold, Ledger, Node, Plan, Timestamp};
use drover_store::{
    Admission, Candidacy, Commit, Committed, Header, JournalEntry, Lease, Queue, Report, RoomRequest, Store,
    StoreError,
};
use futures_util::future::BoxFuture;

type Result<T> = std::result::Result<T, StoreError>;

/// Stores its commit once it is awaited.
pub type Draft = BoxFuture<'static, Result<Committed>>;

/// Each method is [`Store`]'s of the same name.
#[async_trait]
pub trait Storage: Send + Sync {
    async fn header(&self, deployment: DeploymentId) -> Result<Header>;
    async fn plan(&self, deployment: DeploymentId) -> Result<Arc<Plan>>;
    async fn entries_after(&self, deployment: DeploymentId, position: u64) -> Result<Vec<JournalEntry>>;
    async fn snapshot(&self, deployment: DeploymentId) -> Result<Option<Vec<u8>>>;
    async fn keep_snapshot(&self, lease: Lease, position: u64, state: Vec<u8>) -> Result<()>;
    async fn commands_after(&self, deployment: DeploymentId, seen: u32) -> Result<Vec<(u32, Command)>>;
    async fn admission(&self, candidacy: Candidacy<'_>) -> Result<Admission>;
    async fn claim(&self, deployment: DeploymentId, nodes: &[Node]) -> Result<Vec<(String, String)>>;
    async fn queue(&self, now: Timestamp) -> Result<Queue>;
    async fn stand_back(
        &self,
        lease: Lease,
        standing: Option<&Standing>,
        holds: &[Hold],
        changes: Option<i64>,
    ) -> Result<()>;
    async fn take_room(&self, lease: Lease, request: RoomRequest<'_>) -> Result<Grant>;
    async fn keep_room_of(&self, lease: Lease, uids: &HashSet<&str>) -> Result<()>;
    async fn draft(&self, lease: Lease, commit: &Commit, ledger: &Ledger) -> Result<Draft>;
    async fn next_report(&self, lease: Lease) -> Result<Option<Report>>;
    async fn mark_sent(&self, deployment: DeploymentId, seq: u64) -> Result<()>;
    async fn settle(&self, lease: Lease) -> Result<()>;
}

#[async_trait]
impl Storage for Store {
    async fn header(&self, deployment: DeploymentId) -> Result<Header> {
        self.header(deployment).await
    }

    async fn plan(&self, deployment: DeploymentId) -> Result<Arc<Plan>> {
        self.plan(deployment).await
    }

    async fn entries_after(&self, deployment: DeploymentId, position: u64) -> Result<Vec<JournalEntry>> {
        self.entries_after(deployment, position).await
    }

    async fn snapshot(&self, deployment: DeploymentId) -> Result<Option<Vec<u8>>> {
        self.snapshot(deployment).await
    }

    async fn keep_snapshot(&self, lease: Lease, position: u64, state: Vec<u8>) -> Result<()> {
        self.keep_snapshot(lease, position, state).await
    }

    async fn commands_after(&self, deployment: DeploymentId, seen: u32) -> Result<Vec<(u32, Command)>> {
        self.commands_after(deployment, seen).await
    }

    async fn admission(&self, candidacy: Candidacy<'_>) -> Result<Admission> {
        self.admission(candidacy).await
    }

    async fn claim(&self, deployment: DeploymentId, nodes: &[Node]) -> Result<Vec<(String, String)>> {
        self.claim(deployment, nodes).await
    }

    async fn queue(&self, now: Timestamp) -> Result<Queue> {
        self.queue(now).await
    }

    async fn stand_back(
        &self,
        lease: Lease,
        standing: Option<&Standing>,
        holds: &[Hold],
        changes: Option<i64>,
    ) -> Result<()> {
        self.stand_back(lease, standing, holds, changes).await
    }

    async fn take_room(&self, lease: Lease, request: RoomRequest<'_>) -> Result<Grant> {
        self.take_room(lease, request).await
    }

    async fn keep_room_of(&self, lease: Lease, uids: &HashSet<&str>) -> Result<()> {
        self.keep_room_of(lease, uids).await
    }

    async fn draft(&self, lease: Lease, commit: &Commit, ledger: &Ledger) -> Result<Draft> {
        Ok(Box::pin(self.draft(lease, commit, ledger).await?.store()))
    }

    async fn next_report(&self, lease: Lease) -> Result<Option<Report>> {
        self.next_report(lease).await
    }

    async fn mark_sent(&self, deployment: DeploymentId, seq: u64) -> Result<()> {
        self.mark_sent(deployment, seq).await
    }

    async fn settle(&self, lease: Lease) -> Result<()> {
        self.settle(lease).await
    }
}
