//! Stops that name a graph which has already passed, while its controller has yet to send the next of its chain.
//!
//! A controller starts nothing new on a cluster while a stop is unanswered. So until then, a graph that answers to the
//! same receiver and has one of the cluster's nodes belongs to the chain, and after the answer none is taken for that.

use std::time::Duration;

use drover_model::{DeploymentId, Node};
use uuid::Uuid;

use crate::error::Result;
use crate::leases::micros;
use crate::sql::{Connection, Sql};

/// How to recognise the rest of a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    /// The receiver that sends the next graph when one has passed.
    pub respond_to: String,
    /// Nodes of the cluster, beside those of the stop's target.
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
         WHERE NOT answered AND owner IS NULL AND EXISTS (SELECT 1 FROM {SUCCESSORS} WHERE {OF_THE_STOP} AND next.id = $1)
         RETURNING task_uuid"
    ));
    Ok(transaction.all::<(String,)>(end_the_wait.bind(id)).await?.pop().map(|(uuid,)| uuid))
}
