//! One deployment a machine: claims are taken all at once, in the order that [`Guards::find_place`] gives.

use std::fmt;

use drover_guard::{Guards, Rival, Situation};
use drover_model::stored::IntoWorking;
use drover_model::{DeploymentId, Node, NodeIx, Plan, Timestamp};
use strum::{EnumString, IntoStaticStr};
use tokio::sync::MutexGuard;
use uuid::Uuid;

use crate::error::{Result, StoreError};
use crate::sql::{Connection, Rows, Sql};
use crate::{Store, codec, format3, room};

/// A deployment that asks for its nodes.
#[derive(Clone, Copy, Debug)]
pub struct Candidacy<'a> {
    pub deployment: DeploymentId,
    /// That of the owner who asks.
    pub epoch: i64,
    pub plan: &'a Plan,
    /// The members that it claims and has not ended.
    pub nodes: &'a [NodeIx],
    pub guards: &'a Guards,
    pub now: Timestamp,
}

/// Whether a deployment may start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// The member before it in its list has not finished, or the asker no longer owns it.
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
    /// It waits for a guard or for a repair, and keeps its place in line.
    StandsBack,
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (uid, id) = (&self.uid, self.deployment.short());
        write!(f, "waiting for node {uid}, which deployment {id} ")?;
        match self.obstruction {
            Obstruction::Busy => write!(f, "has first"),
            Obstruction::StandsBack => write!(f, "asked for first; see `drover status {id}`"),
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
    WHEN other.standing IS NOT NULL THEN 'stands_back' ELSE 'busy' END";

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
    pub async fn admission(&self, candidacy: Candidacy<'_>) -> Result<Admission> {
        let deployment = candidacy.deployment;
        let own = Sql::new("SELECT stands_back, epoch FROM deployments WHERE id = $1").bind(deployment);
        match self.pool.first::<(bool, i64)>(own).await? {
            // A deposed owner would undo its successor's standing back.
            Some((_, epoch)) if epoch != candidacy.epoch => return Ok(Admission::Later),
            Some((true, _)) => self.step_forward(candidacy).await?,
            _ => {}
        }
        let about = Sql::new(
            "SELECT this.refusal, prior.id, prior.task_uuid,
                 prior.state = 'error' AND NOT (prior.may_fail AND prior.began_at IS NOT NULL AND NOT EXISTS (
                     SELECT 1 FROM commands WHERE deployment_id = prior.id AND kind IN ('stop', 'kill', 'stop_after_host'))),
                 prior.settled
             FROM deployments this LEFT JOIN deployments prior ON prior.id = this.follows WHERE this.id = $1",
        );
        let about =
            self.pool.first(about.bind(deployment)).await?.ok_or(StoreError::NoSuchDeployment(deployment))?;
        match about {
            (_, Some(prior), _, _, Some(false)) => {
                let prior = DeploymentId(prior);
                let reason =
                    format!("waiting for deployment {}, which is before it in its list", prior.short());
                self.note_wait(candidacy, Some((prior, reason)), None).await?;
                Ok(Admission::Later)
            }
            (Some(refusal), ..) => Ok(Admission::Declined(refusal)),
            (_, _, Some::<String>(prior), Some(true), _) => Ok(Admission::Declined(format!(
                "not run, because request {prior} before it in the list failed"
            ))),
            _ => {
                let blocker = self.take_nodes(candidacy).await?;
                self.note_wait(
                    candidacy,
                    blocker.as_ref().map(|it| (it.deployment, it.to_string())),
                    blocker.as_ref(),
                )
                .await?;
                if let Some(blocker) = blocker {
                    return Ok(Admission::Blocked(blocker));
                }
                let obstacle = self.newer_work_against(deployment, candidacy.plan).await?;
                Ok(obstacle.map_or(Admission::Admitted, Admission::Declined))
            }
        }
    }

    /// Takes further nodes for a deployment that runs, ahead of all who wait for them. Gives the uids of those that
    /// another holds, each with the reason.
    pub async fn claim(&self, deployment: DeploymentId, nodes: &[Node]) -> Result<Vec<(String, String)>> {
        let claims = Sql::new("SELECT NOT simulated AND NOT only_looks FROM deployments WHERE id = $1")
            .bind(deployment);
        if self.pool.first(claims).await? != Some((true,)) {
            return Ok(Vec::new());
        }
        let (_gate, mut transaction) = self.lock_claims().await?;
        transaction.write(deployment, &[urgent_rows(nodes.iter())]).await?;
        let taken = Sql::new(
            "SELECT DISTINCT ours.uid, theirs.deployment_id
             FROM claims ours JOIN claims theirs ON theirs.machine = ours.machine AND theirs.deployment_id <> $1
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

    async fn take_nodes(&self, candidacy: Candidacy<'_>) -> Result<Option<Blocker>> {
        // Those who have to wait do not queue for the lock.
        if let (Some(blocker), _) = find_place(&mut self.pool.connection().await?, candidacy).await? {
            return Ok(Some(blocker));
        }
        let (_gate, mut transaction) = self.lock_claims().await?;
        let (blocker, passed) = find_place(&mut transaction, candidacy).await?;
        let take = Sql::new(
            "UPDATE claims SET held = TRUE
             WHERE deployment_id = $1 AND NOT held AND (SELECT epoch FROM deployments WHERE id = $1) = $2",
        );
        if blocker.is_none()
            && transaction.execute(take.bind(candidacy.deployment).bind(candidacy.epoch)).await? > 0
        {
            let note = Sql::new("UPDATE deployments SET standing = NULL, has_passed = $2 WHERE id = $1");
            transaction.execute(note.bind(candidacy.deployment).bind(passed)).await?;
        }
        transaction.commit().await?;
        Ok(blocker)
    }

    /// A deposed owner must not erase the wait whose end would wake its successor.
    async fn note_wait(
        &self,
        Candidacy { deployment, epoch, .. }: Candidacy<'_>,
        wait: Option<(DeploymentId, String)>,
        blocker: Option<&Blocker>,
    ) -> Result<()> {
        let note = Sql::new(
            "UPDATE deployments SET waiting_for = $2, waiting_reason = $3, waiting_node = $4, waiting_kind = $5
             WHERE id = $1 AND epoch = $6 AND ended_at IS NULL
                 AND (waiting_reason IS DISTINCT FROM $3 OR waiting_kind IS DISTINCT FROM $5)",
        );
        let (other, reason) = wait.unzip();
        let (uid, kind) = blocker.map(|blocker| (&blocker.uid, <&str>::from(blocker.obstruction))).unzip();
        let mut transaction = self.pool.transaction().await?;
        let note = note.bind(deployment).bind(other).bind(reason.clone()).bind(uid).bind(kind).bind(epoch);
        if transaction.execute(note).await? == 1 && (blocker.is_some() || reason.is_none()) {
            self.tell_of_wait(&mut transaction, deployment, reason, &[]).await?;
        }
        transaction.commit().await
    }
}

/// Whom the deployment waits for, if anyone, and whom it passes.
async fn find_place(
    connection: &mut Connection,
    candidacy: Candidacy<'_>,
) -> Result<(Option<Blocker>, Option<DeploymentId>)> {
    let Candidacy { deployment, plan, guards, now, .. } = candidacy;
    let (mut rivals, mut blockers) = (Vec::new(), Vec::new());
    for (id, uid, kind, has_host, standing, work) in connection.all(rivals_of(deployment)).await? {
        let (deployment, kind, standing): (_, String, Option<String>) = (DeploymentId(id), kind, standing);
        let standing = codec::from_json::<format3::Standing>(standing.as_deref())?.into_working();
        rivals.push(Rival { deployment, has_host, standing, work });
        blockers.push(Blocker { deployment, uid, obstruction: codec::variant(&kind)? });
    }
    let situation = match rivals.is_empty() || guards.list.is_empty() {
        true => Situation::default(),
        false => room::read_situation(connection, now).await?,
    };
    let place = guards.find_place(&situation, deployment, plan, &rivals);
    // One that needs an operator is named, or else the latest. Each waiter then watches another, and an end wakes only
    // the next.
    let blocking = place.blockers.iter().map(|&rival| &blockers[rival]);
    Ok((blocking.min_by_key(|blocker| blocker.obstruction == Obstruction::Busy).cloned(), place.passed))
}

/// Those that hold a wanted machine or go before everybody, and those that asked for one earlier, latest first. Serial
/// numbers need not follow the order of commits, so a later arrival can already hold one.
fn rivals_of(deployment: DeploymentId) -> Sql<'static> {
    let find = format!(
        "SELECT other.id, uid, {OBSTRUCTION}, is_held = 1 OR is_urgent = 1 AND other.standing IS NULL, other.standing, other.work
         FROM (
             SELECT deployment_id, min(uid) AS uid, max(CASE WHEN held OR NOT {NO_STRAY} THEN 1 ELSE 0 END) AS is_held, 1 AS is_urgent
             FROM claims WHERE (held OR arrival = 0) AND deployment_id <> $1
                 AND EXISTS (SELECT 1 FROM claims ours WHERE ours.machine = claims.machine AND ours.deployment_id = $1 AND NOT ours.held)
             GROUP BY deployment_id
             UNION ALL
             SELECT id, (SELECT uid FROM claims WHERE deployment_id = earlier.id AND NOT held AND arrival > 0
                 AND EXISTS (SELECT 1 FROM claims ours WHERE ours.machine = claims.machine AND ours.deployment_id = $1
                     AND NOT ours.held AND ours.arrival > claims.arrival)
                 ORDER BY uid LIMIT 1), 0, 0
             FROM deployments earlier WHERE NOT settled AND (began_at IS NULL OR has_yielded)
                 AND arrival < (SELECT arrival FROM deployments WHERE id = $1)
         ) rivals JOIN deployments other ON other.id = deployment_id JOIN deployments this ON this.id = $1
         WHERE uid IS NOT NULL
             AND (is_held = 1 OR other.rollback_of IS NULL OR this.rollback_of IS NULL OR other.arrival < this.arrival)
         ORDER BY other.arrival DESC, uid"
    );
    Sql::new(find).bind(deployment).planned_afresh()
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
        "UPDATE deployments SET waiting_for = NULL, waiting_reason = NULL, waits = NULL, room_seen = NULL, standing = NULL
         WHERE id = $1",
    );
    transaction.execute(forget_wait.bind(deployment)).await?;
    crate::room::give_up(transaction, deployment).await
}
