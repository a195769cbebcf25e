//! Stops that name a graph which has already passed, while its controller has yet to send the next of its chain.
//!
//! A controller starts nothing new on a cluster while a stop is unanswered. So until then, a graph that answers to the
//! same receiver and has one of the cluster's nodes belongs to the chain.
//!
//! The next graph may take any time to come, and nothing tells that none will. So the answer waits only for a while. After
//! it, one graph is still taken for the chain's if the stop has shown that the cluster is not deployed yet.

use std::collections::HashSet;
use std::time::Duration;

use drover_model::{DeploymentId, Node, Plan, Rehearsal, Reporting};
use uuid::Uuid;

use crate::error::Result;
use crate::leases::micros;
use crate::sql::{Connection, Sql};
use crate::{StopRequest, Store};

/// How to recognise the rest of a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    /// The receiver that sends the next graph when one has passed.
    pub respond_to: String,
    /// The nodes of the cluster that were not deployed when the stop was sent.
    pub uids: Vec<String>,
    /// How long the answer waits for the next graph.
    pub patience: Duration,
}

/// A stop and the next graph can reach two daemons at the same moment. Without this, each could miss the other.
const LOCK: &str = "drover chains";
/// The deployments `next` that continue the chain of the row in `stops`.
const SUCCESSORS: &str =
    "stop_nodes JOIN deployments next ON next.respond_to = stop_nodes.respond_to AND NOT next.settled
    JOIN nodes ON nodes.deployment_id = next.id AND nodes.uid = stop_nodes.uid";
const OF_THE_STOP: &str = "stop_nodes.target = stops.target AND stop_nodes.task_uuid = stops.task_uuid";

/// A condition on a row of `stops`.
pub(crate) fn has_ended() -> String {
    format!(
        "COALESCE(stops.awaits_chain_until, 0) <= (SELECT now FROM clock)
         AND NOT EXISTS (SELECT 1 FROM {SUCCESSORS} WHERE {OF_THE_STOP})"
    )
}

/// Notes the cluster of a new stop, if its target has passed. Gives the successors that are here already.
pub(crate) async fn watch(
    transaction: &mut Connection,
    target: &str,
    stop_uuid: &str,
    chain: &Chain,
) -> Result<Vec<DeploymentId>> {
    let passed = Sql::new(
        "SELECT id FROM deployments WHERE task_uuid = $1 AND origin = 'queue' AND respond_to = $2 AND state = 'ready'",
    );
    let Some((id,)) = transaction.first::<(Uuid,)>(passed.bind(target).bind(&chain.respond_to)).await? else {
        return Ok(Vec::new());
    };
    transaction.lock(LOCK).await?;
    let own = Sql::new("SELECT uid FROM nodes WHERE deployment_id = $1").bind(id);
    let own: Vec<(String,)> = transaction.all(own).await?;
    for uid in own.iter().map(|(uid,)| uid).chain(&chain.uids).filter(|uid| !Node::is_shared(uid)) {
        let insert = Sql::new(
            "INSERT INTO stop_nodes (target, task_uuid, uid, respond_to) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        );
        transaction.execute(insert.bind(target).bind(stop_uuid).bind(uid).bind(&chain.respond_to)).await?;
    }
    let here = Sql::new(format!(
        "SELECT DISTINCT next.id FROM {SUCCESSORS}
         WHERE stop_nodes.target = $1 AND stop_nodes.task_uuid = $2 AND next.ended_at IS NULL"
    ));
    let here: Vec<(Uuid,)> = transaction.all(here.bind(target).bind(stop_uuid)).await?;
    if here.is_empty() {
        let wait = Sql::new(
            "UPDATE stops SET awaits_chain_until = received_at + $3 WHERE target = $1 AND task_uuid = $2",
        );
        transaction.execute(wait.bind(target).bind(stop_uuid).bind(micros(chain.patience))).await?;
    }
    Ok(here.into_iter().map(|(id,)| DeploymentId(id)).collect())
}

/// The uuid of a stop that has been waiting for this new deployment.
pub(crate) async fn waiting_stop(transaction: &mut Connection, id: DeploymentId) -> Result<Option<String>> {
    transaction.lock(LOCK).await?;
    let end_the_wait = Sql::new(format!(
        "UPDATE stops SET awaits_chain_until = NULL
         WHERE (outlasts_answer OR task_uuid IN (SELECT task_uuid FROM stops WHERE NOT answered AND owner IS NULL))
             AND EXISTS (SELECT 1 FROM {SUCCESSORS} WHERE {OF_THE_STOP} AND next.id = $1)
         RETURNING task_uuid"
    ));
    Ok(transaction.all::<(String,)>(end_the_wait.bind(id)).await?.pop().map(|(uuid,)| uuid))
}

impl Store {
    /// Lets a stop that waits for a further graph outlast its answer, if the target has left undeployed nodes.
    pub(crate) async fn note_unfinished_chain(
        &self,
        StopRequest { recipient, target, chain }: &StopRequest,
    ) -> Result<()> {
        let is_waiting = "target = $1 AND stops.task_uuid = $2 AND awaits_chain_until IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM stops other WHERE other.task_uuid = $2 AND NOT other.outlasts_answer)";
        let passed = Sql::new(format!(
            "SELECT id FROM stops JOIN deployments ON deployments.task_uuid = target AND origin = 'queue' WHERE {is_waiting}"
        ));
        let passed = self.pool.first::<(Uuid,)>(passed.bind(target).bind(&recipient.task_uuid)).await?;
        let Some(((id,), chain)) = passed.zip(chain.as_ref()) else { return Ok(()) };
        let is_unfinished = match self.plan(DeploymentId(id)).await {
            Err(error) if error.is_transient() => return Err(error),
            plan => !plan.is_ok_and(|plan| deploys_all(&plan, &chain.uids)),
        };
        let outlast = Sql::new(format!("UPDATE stops SET outlasts_answer = TRUE WHERE {is_waiting} AND $3"));
        self.pool.execute(outlast.bind(target).bind(&recipient.task_uuid).bind(is_unfinished)).await.map(drop)
    }
}

fn deploys_all(plan: &Plan, uids: &[String]) -> bool {
    let deploys = matches!(&plan.reporting, Reporting::Tasks(to) if to.ready.get("status").is_some_and(|it| it == "ready"));
    let deployed: HashSet<&str> =
        plan.members().filter(|_| deploys).map(|(_, node)| node.uid.as_str()).collect();
    plan.terms.rehearsal.is_some_and(|it| it != Rehearsal::Simulation)
        || uids.iter().all(|uid| deployed.contains(uid.as_str()))
}
