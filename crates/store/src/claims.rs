//! One deployment a node: claims are taken all at once, in order of arrival.

use std::fmt;

use drover_model::{DeploymentId, Node};
use strum::{EnumString, IntoStaticStr};
use tokio::sync::MutexGuard;
use uuid::Uuid;

use crate::error::{Result, StoreError};
use crate::sql::{Connection, Rows, Sql};
use crate::{Store, codec};

/// Whether a deployment may start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// The member before it in its list has not finished.
    Later,
    /// It will not run, for this reason.
    Declined(String),
    Blocked(Blocker),
    /// It holds all its nodes.
    Admitted,
}

/// A deployment that holds a wanted node, or asked for it earlier.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub deployment: DeploymentId,
    pub uid: String,
    pub obstruction: Obstruction,
}

/// What a blocker is doing. Only a busy one gives its nodes up by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Obstruction {
    Busy,
    /// It has ended, but left a command that may be alive.
    Stray,
    SetAside,
    /// It is a `drover run` whose process is gone.
    Orphan,
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (uid, id) = (&self.uid, self.deployment.short());
        write!(f, "waiting for node {uid}, which deployment {id} ")?;
        match self.obstruction {
            Obstruction::Busy => write!(f, "has first"),
            Obstruction::Stray => {
                write!(f, "left with a command that may be alive; if it is not, run `drover release {uid}`")
            }
            Obstruction::SetAside => write!(f, "had when it was set aside; see `drover status {id}`"),
            Obstruction::Orphan => {
                write!(f, "had when it was killed; run `drover run --continue {id}` or `drover abandon {id}`")
            }
        }
    }
}

pub(crate) const NO_STRAY: &str = "NOT EXISTS (SELECT 1 FROM strays
    WHERE strays.deployment_id = claims.deployment_id AND strays.uid = claims.uid)";

/// The [`Obstruction`] of the deployment `other`.
const OBSTRUCTION: &str = "CASE WHEN other.ended_at IS NOT NULL THEN 'stray' WHEN other.set_aside IS NOT NULL THEN 'set_aside'
    WHEN other.origin = 'run' AND NOT EXISTS (
        SELECT 1 FROM owners WHERE owners.id = other.owner AND lease_until > (SELECT now FROM clock)) THEN 'orphan'
    ELSE 'busy' END";

/// A condition on the deployment `this`: what it was last found to wait for is no longer so.
pub(crate) fn may_proceed() -> String {
    format!(
        "COALESCE(this.room_seen <> (SELECT count FROM room_changes), FALSE) OR this.waiting_for IS NOT NULL AND NOT EXISTS (
             SELECT 1 FROM deployments other WHERE other.id = this.waiting_for AND CASE
                 WHEN this.waiting_node IS NULL THEN NOT other.settled
                 ELSE this.waiting_kind = {OBSTRUCTION}
                     AND EXISTS (SELECT 1 FROM claims WHERE deployment_id = other.id AND uid = this.waiting_node) END)"
    )
}

impl Store {
    /// Takes the deployment's nodes if its turn has come. Otherwise it records what the deployment waits for, and
    /// there is no use in asking again before [`Held::may_proceed`](crate::Held::may_proceed).
    pub async fn admission(&self, deployment: DeploymentId) -> Result<Admission> {
        if self
            .pool
            .first(Sql::new("SELECT stands_back FROM deployments WHERE id = $1").bind(deployment))
            .await?
            == Some((true,))
        {
            self.step_forward(deployment).await?;
        }
        let about = Sql::new(
            "SELECT this.refusal, prior.id, prior.task_uuid, prior.state = 'error', prior.settled
             FROM deployments this LEFT JOIN deployments prior ON prior.id = this.follows WHERE this.id = $1",
        );
        let about =
            self.pool.first(about.bind(deployment)).await?.ok_or(StoreError::NoSuchDeployment(deployment))?;
        match about {
            (_, Some(prior), _, _, Some(false)) => {
                let prior = DeploymentId(prior);
                let reason =
                    format!("waiting for deployment {}, which is before it in its list", prior.short());
                self.note_wait(deployment, Some((prior, reason)), None).await?;
                Ok(Admission::Later)
            }
            (Some(refusal), ..) => Ok(Admission::Declined(refusal)),
            (_, _, Some::<String>(prior), Some(true), _) => Ok(Admission::Declined(format!(
                "not run, because request {prior} before it in the list failed"
            ))),
            _ => {
                let blocker = self.take_nodes(deployment).await?;
                self.note_wait(
                    deployment,
                    blocker.as_ref().map(|it| (it.deployment, it.to_string())),
                    blocker.as_ref(),
                )
                .await?;
                Ok(blocker.map_or(Admission::Admitted, Admission::Blocked))
            }
        }
    }

    /// Takes further nodes for a deployment that runs, ahead of all who wait for them. Gives the uids of those that
    /// another holds, each with the reason.
    pub async fn claim(&self, deployment: DeploymentId, nodes: &[Node]) -> Result<Vec<(String, String)>> {
        if self.header(deployment).await?.simulated {
            return Ok(Vec::new());
        }
        let (_gate, mut transaction) = self.lock_claims().await?;
        transaction.write(deployment, &[urgent_rows(nodes.iter())]).await?;
        let taken = Sql::new(
            "SELECT ours.uid, theirs.deployment_id
             FROM claims ours JOIN claims theirs ON theirs.uid = ours.uid AND theirs.address = ours.address
             WHERE ours.deployment_id = $1 AND NOT ours.held AND theirs.held",
        );
        let taken: Vec<(String, Uuid)> = transaction.all(taken.bind(deployment)).await?;
        for (uid, _) in &taken {
            let withdraw =
                Sql::new(format!("DELETE FROM claims WHERE deployment_id = $1 AND uid = $2 AND {NO_STRAY}"));
            transaction.execute(withdraw.bind(deployment).bind(uid)).await?;
        }
        let take = Sql::new(format!(
            "UPDATE claims SET held = TRUE WHERE deployment_id = $1 AND NOT held AND {NO_STRAY}"
        ));
        transaction.execute(take.bind(deployment)).await?;
        transaction.commit().await?;
        let reason = |other| {
            format!(
                "deployment {} holds it, and a host that joins a running deployment cannot wait",
                DeploymentId(other).short()
            )
        };
        Ok(taken.into_iter().map(|(uid, other)| (uid, reason(other))).collect())
    }

    pub(crate) async fn lock_claims(&self) -> Result<(MutexGuard<'_, ()>, Connection)> {
        let gate = self.claims_gate.lock().await;
        let mut transaction = self.pool.transaction().await?;
        transaction.lock("drover claims").await?;
        Ok((gate, transaction))
    }

    async fn take_nodes(&self, deployment: DeploymentId) -> Result<Option<Blocker>> {
        // Those who have to wait do not queue for the lock.
        if let Some(blocker) = telling(self.pool.all(blockers(deployment)).await?)? {
            return Ok(Some(blocker));
        }
        let (_gate, mut transaction) = self.lock_claims().await?;
        let blocker = telling(transaction.all(blockers(deployment)).await?)?;
        if blocker.is_none() {
            let take = Sql::new("UPDATE claims SET held = TRUE WHERE deployment_id = $1 AND NOT held");
            transaction.execute(take.bind(deployment)).await?;
        }
        transaction.commit().await?;
        Ok(blocker)
    }

    async fn note_wait(
        &self,
        deployment: DeploymentId,
        wait: Option<(DeploymentId, String)>,
        blocker: Option<&Blocker>,
    ) -> Result<()> {
        let note = Sql::new(
            "UPDATE deployments SET waiting_for = $2, waiting_reason = $3, waiting_node = $4, waiting_kind = $5
             WHERE id = $1 AND ended_at IS NULL AND (waiting_reason IS DISTINCT FROM $3 OR waiting_kind IS DISTINCT FROM $5)",
        );
        let (other, reason) = wait.unzip();
        let (uid, kind) = blocker.map(|blocker| (&blocker.uid, <&str>::from(blocker.obstruction))).unzip();
        let mut transaction = self.pool.transaction().await?;
        let note = note.bind(deployment).bind(other).bind(reason.clone()).bind(uid).bind(kind);
        if transaction.execute(note).await? == 1 && (blocker.is_some() || reason.is_none()) {
            self.tell_of_wait(&mut transaction, deployment, reason, &[]).await?;
        }
        transaction.commit().await
    }
}

/// For each wanted node, its holder and the deployment that asked for it last before this one, latest first. Serial
/// numbers need not follow the order of commits, so a later arrival can already hold a node. There is no line for
/// a broken host, since those in it may all wait for its repair.
fn blockers(deployment: DeploymentId) -> Sql<'static> {
    let rivals = |condition| {
        format!(
            "SELECT theirs.deployment_id, min(theirs.uid) AS uid
             FROM claims ours CROSS JOIN claims theirs
             WHERE ours.deployment_id = $1 AND NOT ours.held
                 AND theirs.uid = ours.uid AND theirs.address = ours.address AND {condition}
             GROUP BY theirs.deployment_id"
        )
    };
    let just_before = "theirs.arrival = (SELECT max(arrival) FROM claims
        WHERE uid = ours.uid AND address = ours.address AND arrival < ours.arrival)
        AND NOT EXISTS (SELECT 1 FROM hosts WHERE hosts.uid = ours.uid AND broken_in IS NOT NULL)";
    let (holders, predecessors) = (rivals("theirs.held"), rivals(just_before));
    let find = format!(
        "SELECT id, uid, {OBSTRUCTION} FROM ({holders} UNION ALL {predecessors}) rivals
         JOIN deployments other ON id = deployment_id ORDER BY arrival DESC, uid"
    );
    Sql::new(find).bind(deployment).planned_afresh()
}

/// One that needs an operator, or else the latest. Each waiter then watches another, and an end wakes only the next.
fn telling(blockers: Vec<(Uuid, String, String)>) -> Result<Option<Blocker>> {
    let blocker = |(id, uid, kind): (_, _, String)| {
        Ok(Blocker { deployment: DeploymentId(id), uid, obstruction: codec::variant(&kind)? })
    };
    let blockers = blockers.into_iter().map(blocker).collect::<Result<Vec<_>>>()?;
    Ok(blockers.into_iter().min_by_key(|blocker| blocker.obstruction == Obstruction::Busy))
}

/// Claims that go before all who do not hold the node yet: for a host that joins, and for a delegate with a stray.
pub(crate) fn urgent_rows<'a>(nodes: impl Iterator<Item = &'a Node>) -> Rows<'a> {
    Rows::of("claims", &Vec::from_iter(nodes.filter(|node| !Node::is_shared(&node.uid))))
        .column("uid", |&node| &node.uid)
        .column("address", |node| node.target.address())
        .constant("arrival", 0)
        .upserted("ON CONFLICT DO NOTHING")
}

/// Frees the nodes of a deployment that ends, but for those with a stray.
pub(crate) async fn give_up(transaction: &mut Connection, deployment: DeploymentId) -> Result<()> {
    let free = Sql::new(format!("DELETE FROM claims WHERE deployment_id = $1 AND {NO_STRAY}"));
    transaction.execute(free.bind(deployment)).await?;
    let forget_wait = Sql::new(
        "UPDATE deployments SET waiting_for = NULL, waiting_reason = NULL, waits = NULL, room_seen = NULL WHERE id = $1",
    );
    transaction.execute(forget_wait.bind(deployment)).await?;
    crate::room::give_up(transaction, deployment).await
}
