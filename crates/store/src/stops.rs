//! The stop requests that come over the queue. One stop may come as several messages, each with another target.

use std::time::Duration;

use drover_model::{Command, CommandKind, DeploymentId, Recipient};
use uuid::Uuid;

use crate::chains::{self, Chain};
use crate::error::Result;
use crate::leases::{free_to_take, micros};
use crate::sql::{Connection, Sql};
use crate::{Given, Owner, Signature, Store};

/// The `task_uuid` of each request that has not settled, or has one after it in its list that has not.
const UNSETTLED: &str = "WITH RECURSIVE unsettled (follows, task_uuid) AS (
        SELECT follows, task_uuid FROM deployments WHERE NOT settled AND origin <> 'run'
        UNION SELECT prior.follows, prior.task_uuid FROM unsettled JOIN deployments prior ON prior.id = unsettled.follows)
    SELECT task_uuid FROM unsettled";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StopRequest {
    pub recipient: Recipient,
    /// The `task_uuid` of the request to stop.
    pub target: String,
    /// With this, a target that has passed leaves the stop to the next of its chain.
    pub chain: Option<Chain>,
}

impl Store {
    /// Stops the target, now or when it arrives. Only a stop's first message is owed an answer.
    pub async fn request_stop(&self, stop: &StopRequest) -> Result<()> {
        let (mut transaction, uuid) = (self.pool.transaction().await?, &stop.recipient.task_uuid);
        transaction.lock(&format!("drover stop {uuid}")).await?;
        lock_request(&mut transaction, &stop.target).await?;
        let insert = Sql::new(
            "INSERT INTO stops (target, task_uuid, respond_to, received_at, answered)
             VALUES ($1, $2, $3, (SELECT now FROM clock), EXISTS (SELECT 1 FROM stops WHERE task_uuid = $2))
             ON CONFLICT DO NOTHING",
        );
        if transaction.execute(insert.bind(&stop.target).bind(uuid).bind(&stop.recipient.respond_to)).await?
            == 1
        {
            // Where the target has ended, its list may be going on.
            let mut find = Sql::new("SELECT id FROM deployments WHERE task_uuid = $1 AND origin <> 'run'")
                .bind(&stop.target);
            while let Some((id,)) = transaction.first::<(Uuid,)>(find).await?
                && !self.give_controllers_stop(&mut transaction, DeploymentId(id), uuid, "").await?
            {
                find = Sql::new("SELECT id FROM deployments WHERE follows = $1").bind(id);
            }
            if let Some(chain) = &stop.chain {
                for id in chains::watch(&mut transaction, &stop.target, uuid, chain).await? {
                    self.give_controllers_stop(&mut transaction, id, uuid, "").await?;
                }
            }
        }
        transaction.commit().await?;
        self.note_unfinished_chain(stop).await
    }

    /// Makes `owner` the one to answer each stop whose targets have all sent their final reports, or are unknown, and
    /// which has had no further message for as long as the `gathering` lasts.
    pub async fn take_answerable_stops(
        &self,
        owner: &Owner,
        gathering: Duration,
    ) -> Result<Vec<StopRequest>> {
        let (free, chain_has_ended) = (free_to_take("stops", "NOT answered"), chains::has_ended());
        let take = Sql::new(format!(
            "UPDATE stops SET owner = $1
             WHERE (NOT answered AND owner = $1 OR {free}) AND task_uuid NOT IN (
                 SELECT task_uuid FROM stops
                 WHERE task_uuid IN (SELECT task_uuid FROM stops WHERE NOT answered)
                     AND (received_at > (SELECT now FROM clock) - $2 AND received_at <= (SELECT now FROM clock)
                         OR NOT ({chain_has_ended}) OR target IN ({UNSETTLED})))
             RETURNING respond_to, task_uuid, target"
        ));
        let rows = self.pool.all(take.bind(owner.id).bind(micros(gathering))).await?;
        let stop = |(respond_to, task_uuid, target)| StopRequest {
            recipient: Recipient { respond_to, task_uuid },
            target,
            chain: None,
        };
        Ok(rows.into_iter().map(stop).collect())
    }

    pub(crate) async fn apply_earlier_stop(
        &self,
        transaction: &mut Connection,
        id: DeploymentId,
        task_uuid: &str,
    ) -> Result<()> {
        let earlier = Sql::new("SELECT task_uuid FROM stops WHERE target = $1 ORDER BY received_at LIMIT 1");
        let named = transaction.first::<(String,)>(earlier.bind(task_uuid)).await?.map(|(uuid,)| (uuid, ""));
        let of_its_chain = chains::waiting_stop(transaction, id)
            .await?
            .map(|uuid| (uuid, ", which came between two graphs of a chain"));
        match named.or(of_its_chain) {
            Some((stop_uuid, remark)) => {
                self.give_controllers_stop(transaction, id, &stop_uuid, remark).await.map(drop)
            }
            None => Ok(()),
        }
    }

    /// False if the deployment has ended.
    async fn give_controllers_stop(
        &self,
        transaction: &mut Connection,
        id: DeploymentId,
        stop_uuid: &str,
        remark: &str,
    ) -> Result<bool> {
        let reason = Some(format!("stop request {stop_uuid}{remark}"));
        let command = Command::new(CommandKind::Stop, "an operator", reason.clone());
        let is_given = self.give(transaction, id, &command, &Signature::new("the queue", reason)).await?
            == Given::Stored;
        if is_given {
            transaction
                .execute(
                    Sql::new("UPDATE stops SET outlasts_answer = FALSE WHERE task_uuid = $1").bind(stop_uuid),
                )
                .await?;
        }
        Ok(is_given)
    }
}

/// A request and its stop can reach two daemons at the same moment. Without this, each could miss the other.
pub(crate) async fn lock_request(transaction: &mut Connection, task_uuid: &str) -> Result<()> {
    transaction.lock(&format!("drover request {task_uuid}")).await
}
