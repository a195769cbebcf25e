//! One deployment a node: claims are taken all at once, in order of arrival.

use std::fmt;

use drover_api::ActionKind;
use drover_model::{DeploymentId, Record};
use tokio::sync::MutexGuard;
use uuid::Uuid;

use crate::error::{Result, StoreError};
use crate::leases::UNOWNED;
use crate::sql::{Connection, Sql};
use crate::{Origin, Signature, Store};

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
    /// It has ended, but left a command that may be alive.
    pub left_stray: bool,
    /// It is a `drover run` whose process is gone, so it will not end by itself.
    pub is_orphan: bool,
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (uid, id) = (&self.uid, self.deployment.short());
        write!(f, "waiting for node {uid}, which deployment {id} ")?;
        if self.left_stray {
            write!(f, "left with a command that may be alive; if it is not, run `drover release {uid}`")
        } else if self.is_orphan {
            write!(f, "had when it was killed; run `drover run --continue {id}` or `drover abandon {id}`")
        } else {
            write!(f, "has first")
        }
    }
}

/// A command of an ended deployment that could not be confirmed dead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stray {
    pub uid: String,
    pub record: Record,
}

const ENDED: &str = "deployment_id IN (SELECT id FROM deployments WHERE ended_at IS NOT NULL)";
const NO_STRAY: &str = "NOT EXISTS (SELECT 1 FROM strays WHERE strays.deployment_id = claims.deployment_id AND strays.uid = claims.uid)";

impl Store {
    /// Takes the deployment's nodes if its turn has come, and otherwise records what it waits for.
    pub async fn admission(&self, deployment: DeploymentId) -> Result<Admission> {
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
                self.note_wait(deployment, Some((prior, reason))).await?;
                Ok(Admission::Later)
            }
            (Some(refusal), ..) => Ok(Admission::Declined(refusal)),
            (_, _, Some::<String>(prior), Some(true), _) => Ok(Admission::Declined(format!(
                "not run, because request {prior} before it in the list failed"
            ))),
            _ => {
                let blocker = self.take_nodes(deployment).await?;
                self.note_wait(deployment, blocker.as_ref().map(|it| (it.deployment, it.to_string())))
                    .await?;
                Ok(blocker.map_or(Admission::Admitted, Admission::Blocked))
            }
        }
    }

    async fn lock_claims(&self) -> Result<(MutexGuard<'_, ()>, Connection)> {
        let gate = self.claims_gate.lock().await;
        let mut transaction = self.pool.transaction().await?;
        transaction.lock("drover claims").await?;
        Ok((gate, transaction))
    }

    async fn take_nodes(&self, deployment: DeploymentId) -> Result<Option<Blocker>> {
        let (_gate, mut transaction) = self.lock_claims().await?;
        let blocker = find_blocker(&mut transaction, deployment).await?;
        if blocker.is_none() {
            let take = Sql::new("UPDATE claims SET held = TRUE WHERE deployment_id = $1 AND NOT held");
            transaction.execute(take.bind(deployment)).await?;
        }
        transaction.commit().await?;
        Ok(blocker)
    }

    async fn note_wait(&self, deployment: DeploymentId, wait: Option<(DeploymentId, String)>) -> Result<()> {
        let note = Sql::new(
            "UPDATE deployments SET waiting_for = $2, waiting_reason = $3
             WHERE id = $1 AND ended_at IS NULL AND waiting_reason IS DISTINCT FROM $3",
        );
        let (other, reason) = wait.unzip();
        self.pool.execute(note.bind(deployment).bind(other).bind(reason)).await.map(drop)
    }

    pub async fn strays(&self) -> Result<Vec<Stray>> {
        let rows = self.pool.all(Sql::new(format!("SELECT uid, record FROM strays WHERE {ENDED}"))).await?;
        rows.into_iter()
            .map(|(uid, record): (String, String)| {
                Ok(Stray { uid, record: serde_json::from_str(&record).map_err(StoreError::damaged)? })
            })
            .collect()
    }

    /// The stray is dead. Its node is freed unless it has another.
    pub async fn clear_stray(&self, stray: &Stray) -> Result<()> {
        let clear = Sql::new("DELETE FROM strays WHERE deployment_id = $1 AND number = $2");
        let clear = clear.bind(stray.record.id.deployment).bind(stray.record.id.number);
        self.clear([clear], &stray.uid).await.map(drop)
    }

    /// Frees a node on an operator's word. Returns how many strays it had.
    pub async fn release(&self, uid: &str, signature: &Signature) -> Result<u64> {
        let holders = format!("SELECT DISTINCT deployment_id, uid FROM strays WHERE uid = $4 AND {ENDED}");
        let strays = Sql::new(format!("DELETE FROM strays WHERE uid = $1 AND {ENDED}")).bind(uid);
        self.clear([signature.record(ActionKind::Release, &holders).bind(uid), strays], uid).await
    }

    /// The last of the statements deletes strays.
    async fn clear<const N: usize>(&self, statements: [Sql<'_>; N], uid: &str) -> Result<u64> {
        let (_gate, mut transaction) = self.lock_claims().await?;
        let mut cleared = 0;
        for statement in statements {
            cleared = transaction.execute(statement).await?;
        }
        transaction
            .execute(
                Sql::new(format!("DELETE FROM claims WHERE uid = $1 AND {ENDED} AND {NO_STRAY}")).bind(uid),
            )
            .await?;
        transaction.commit().await?;
        Ok(cleared)
    }
}

/// Serial numbers need not follow the order of commits, so a later arrival can already hold a node.
async fn find_blocker(transaction: &mut Connection, deployment: DeploymentId) -> Result<Option<Blocker>> {
    let find = Sql::new(format!(
        "SELECT id, uid, ended_at IS NOT NULL, origin = $2 AND {UNOWNED} FROM deployments JOIN (
             SELECT theirs.deployment_id, theirs.uid
             FROM claims ours JOIN claims theirs ON theirs.uid = ours.uid AND theirs.address = ours.address
             WHERE ours.deployment_id = $1 AND NOT ours.held AND (theirs.held OR theirs.arrival < ours.arrival)
             ORDER BY theirs.held DESC, theirs.arrival, theirs.uid LIMIT 1) first ON first.deployment_id = id"
    ));
    let found = transaction.first(find.bind(deployment).bind(Origin::Run.name()).planned_afresh()).await?;
    Ok(found.map(|(id, uid, left_stray, is_orphan): (Uuid, _, _, _)| Blocker {
        deployment: DeploymentId(id),
        uid,
        left_stray,
        is_orphan,
    }))
}

/// Frees the nodes of a deployment that ends, but for those with a stray.
pub(crate) async fn give_up(transaction: &mut Connection, deployment: DeploymentId) -> Result<()> {
    let free = Sql::new(format!("DELETE FROM claims WHERE deployment_id = $1 AND {NO_STRAY}"));
    transaction.execute(free.bind(deployment)).await?;
    let forget_wait =
        Sql::new("UPDATE deployments SET waiting_for = NULL, waiting_reason = NULL WHERE id = $1");
    transaction.execute(forget_wait.bind(deployment)).await.map(drop)
}
