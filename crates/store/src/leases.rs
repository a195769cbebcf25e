//! Who drives which deployment.

use std::time::Duration;

use drover_model::{DeploymentId, Origin};
use uuid::Uuid;

use crate::codec::FORMAT;
use crate::error::Result;
use crate::sql::Sql;
use crate::{Store, claims, deaths};

/// One process that drives deployments. All that it owns is free for others once its lease has run out.
#[derive(Clone, Debug)]
pub struct Owner {
    pub(crate) id: Uuid,
    description: String,
    lease: Duration,
}

impl Owner {
    pub fn new(description: String, lease: Duration) -> Self {
        Self { id: Uuid::new_v4(), description, lease }
    }

    pub fn lease(&self) -> Duration {
        self.lease
    }
}

/// The right to commit for a deployment, until another owner raises the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub deployment: DeploymentId,
    pub epoch: i64,
}

impl Lease {
    /// That of the owner who accepted the deployment.
    pub const FIRST_EPOCH: i64 = 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held {
    pub lease: Lease,
    /// How many commands have been given to it.
    pub commands: u32,
    /// It waits for its turn, and what it last found in its way has changed.
    pub may_proceed: bool,
    /// How many of its owners have died in a row.
    pub deaths: u32,
}

/// The deployments that a daemon is fit to take over.
#[derive(Clone, Copy, Debug)]
pub struct Adoption {
    pub simulated: bool,
    pub has_broker: bool,
}

/// A condition on a row with an `owner` column.
const UNOWNED: &str =
    "NOT EXISTS (SELECT 1 FROM owners WHERE owners.id = owner AND lease_until > (SELECT now FROM clock))";

/// [`UNOWNED`] for a statement that takes over the `open` rows of `table`. If a rival changes a row meanwhile,
/// PostgreSQL tests it again, but against what the statement saw of other tables at its start. So this asks for an
/// owner that was seen to be gone, which the rival is not.
pub(crate) fn free_to_take(table: &str, open: &str) -> String {
    format!("{open} AND (owner IS NULL OR owner IN (SELECT owner FROM {table} WHERE {open} AND {UNOWNED}))")
}

impl Store {
    /// Starts or extends the owner's lease.
    pub async fn renew(&self, owner: &Owner) -> Result<()> {
        let renew = Sql::new(
            "INSERT INTO owners (id, description, lease_until, renewed_at)
             VALUES ($1, $2, (SELECT now FROM clock) + $3, (SELECT now FROM clock))
             ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until, renewed_at = excluded.renewed_at",
        );
        self.pool.execute(renew.bind(owner.id).bind(&owner.description).bind(micros(owner.lease))).await?;
        // After the clock is set back, a dead owner's lease would last that much longer.
        let shorten = Sql::new(
            "UPDATE owners SET lease_until = lease_until - renewed_at + (SELECT now FROM clock),
                 renewed_at = (SELECT now FROM clock)
             WHERE renewed_at > (SELECT now FROM clock) + $1",
        );
        self.pool.execute(shorten.bind(micros(owner.lease))).await.map(drop)
    }

    /// Hands back all that the owner holds, at once.
    pub async fn retire(&self, owner: &Owner) -> Result<()> {
        self.pool.execute(Sql::new("DELETE FROM owners WHERE id = $1").bind(owner.id)).await.map(drop)
    }

    /// Takes over unsettled deployments that have no live owner, and that this version can read, if `owner` is alive
    /// itself. [`held`](Self::held) then lists them. One call takes only its share of those, so that they spread over the
    /// owners that keep calling.
    pub async fn adopt(&self, owner: &Owner, fit: Adoption) -> Result<()> {
        let skip_locked = if self.pool.is_postgres() { "FOR UPDATE SKIP LOCKED" } else { "" };
        let free = free_to_take("deployments", "NOT settled");
        let orphans = format!(
            "FROM deployments
             WHERE ({free} AND set_aside IS NULL OR NOT settled AND set_aside IS NOT NULL AND unfit_owners NOT LIKE $5)
                 AND owner <> $1 AND simulated = $2 AND origin IN ($3, $4)
                 AND (SELECT lease_until FROM owners WHERE owners.id = $1) > (SELECT now FROM clock)
                 AND (SELECT format FROM plans WHERE deployment_id = id) <= {FORMAT}"
        );
        let rivals = "SELECT count(*) FROM owners WHERE id <> $1 AND lease_until > (SELECT now FROM clock)";
        let share = format!("1 + ((SELECT count(*) {orphans}) - 1) / (1 + ({rivals}))");
        let deaths = deaths::after_adoption();
        let adopt = Sql::new(format!(
            "UPDATE deployments SET owner = $1, epoch = epoch + 1, set_aside = NULL, deaths = {deaths}
             WHERE id IN (SELECT id {orphans} ORDER BY arrival LIMIT {share} {skip_locked})"
        ));
        let queue = fit.has_broker.then_some(Origin::Queue.name());
        self.pool
            .execute(
                adopt
                    .bind(owner.id)
                    .bind(fit.simulated)
                    .bind(Origin::Http.name())
                    .bind(queue)
                    .bind(format!("%{}%", owner.id)),
            )
            .await
            .map(drop)
    }

    /// Takes over one deployment, unless another owner is alive, or it is settled or set aside.
    pub async fn take_over(&self, owner: &Owner, deployment: DeploymentId) -> Result<Option<Lease>> {
        let free = free_to_take("deployments", "NOT settled");
        let take = Sql::new(format!(
            "UPDATE deployments SET owner = $1, epoch = CASE WHEN owner = $1 THEN epoch ELSE epoch + 1 END
             WHERE id = $2 AND set_aside IS NULL AND (NOT settled AND owner = $1 OR {free}) RETURNING epoch"
        ));
        Ok(self
            .pool
            .first(take.bind(owner.id).bind(deployment))
            .await?
            .map(|(epoch,)| Lease { deployment, epoch }))
    }

    /// Those of `drover run` that have been told to kill their tasks, and whose process has gone.
    pub async fn killed_runs_without_owner(&self) -> Result<Vec<DeploymentId>> {
        let killed = Sql::new(format!(
            "SELECT id FROM deployments WHERE {} AND origin = $1 AND commands > 0
                 AND EXISTS (SELECT 1 FROM commands WHERE deployment_id = id AND kind = $2)",
            free_to_take("deployments", "NOT settled")
        ));
        let killed = killed.bind(Origin::Run.name()).bind(<&str>::from(drover_model::CommandKind::Kill));
        Ok(self.pool.all(killed).await?.into_iter().map(|(id,)| DeploymentId(id)).collect())
    }

    /// The owner's deployments that need a runner, oldest first.
    pub async fn held(&self, owner: &Owner) -> Result<Vec<Held>> {
        let held = Sql::new(format!(
            "SELECT id, epoch, commands, deaths, {} FROM deployments this
             WHERE NOT settled AND owner = $1 AND set_aside IS NULL ORDER BY arrival",
            claims::may_proceed()
        ));
        let rows: Vec<(Uuid, i64, i64, i64, bool)> = self.pool.all(held.bind(owner.id)).await?;
        let held = |(id, epoch, commands, deaths, may_proceed)| Held {
            deaths: deaths as u32,
            may_proceed,
            lease: Lease { deployment: DeploymentId(id), epoch },
            commands: commands as u32,
        };
        Ok(rows.into_iter().map(held).collect())
    }

    /// Records that the deployment has ended and its reports are sent, so that it needs no owner any more.
    pub async fn settle(&self, lease: Lease) -> Result<()> {
        let settle = Sql::new(
            "UPDATE deployments SET settled = TRUE WHERE id = $1 AND epoch = $2 AND ended_at IS NOT NULL",
        );
        self.pool.execute(settle.bind(lease.deployment).bind(lease.epoch)).await.map(drop)
    }
}

pub(crate) fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}
