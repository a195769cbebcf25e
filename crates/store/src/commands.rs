//! Operators' commands, and the stop requests that come over the queue.

use drover_model::{Command, CommandKind, DeploymentId, Recipient};
use uuid::Uuid;

use crate::chains::{self, Chain};
use crate::error::Result;
use crate::leases::free_to_take;
use crate::sql::{Connection, Sql};
use crate::{Owner, Store, codec};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StopRequest {
    pub recipient: Recipient,
    /// The `task_uuid` of the request to stop.
    pub target: String,
    /// With this, a target that has passed leaves the stop to the next of its chain.
    pub chain: Option<Chain>,
}

impl Store {
    /// Stores a command. From then on nothing is committed that has not taken it into account. False if the
    /// deployment has ended. One whose `key` is stored already counts as given, and is not stored again.
    pub async fn command(
        &self,
        deployment: DeploymentId,
        command: &Command,
        key: Option<&str>,
    ) -> Result<bool> {
        let mut transaction = self.pool.transaction().await?;
        transaction.lock(&format!("drover commands {deployment}")).await?;
        let is_repeat = transaction.first::<(i64,)>(keyed(deployment, key)).await?.is_some();
        let given = is_repeat || give(&mut transaction, deployment, command, key).await?;
        transaction.commit().await?;
        Ok(given)
    }

    pub async fn has_command(&self, deployment: DeploymentId, key: &str) -> Result<bool> {
        Ok(self.pool.first::<(i64,)>(keyed(deployment, Some(key))).await?.is_some())
    }

    /// The commands after the first `seen`, with their numbers.
    pub async fn commands_after(&self, deployment: DeploymentId, seen: u32) -> Result<Vec<(u32, Command)>> {
        let later = Sql::new(
            "SELECT number, kind, actor, reason, hold FROM commands WHERE deployment_id = $1 AND number > $2 ORDER BY number",
        );
        let rows: Vec<(i64, String, _, _, _)> = self.pool.all(later.bind(deployment).bind(seen)).await?;
        rows.into_iter()
            .map(|(number, kind, actor, reason, hold)| {
                Ok((number as u32, Command { kind: codec::variant(&kind)?, actor, reason, hold }))
            })
            .collect()
    }

    /// Stops the target, now or when it arrives, and owes the request an answer.
    pub async fn request_stop(&self, stop: &StopRequest) -> Result<()> {
        let mut transaction = self.pool.transaction().await?;
        lock_request(&mut transaction, &stop.target).await?;
        let insert = Sql::new(
            "INSERT INTO stops (target, task_uuid, respond_to, received_at) VALUES ($1, $2, $3, (SELECT now FROM clock))
             ON CONFLICT DO NOTHING",
        );
        let insert =
            insert.bind(&stop.target).bind(&stop.recipient.task_uuid).bind(&stop.recipient.respond_to);
        let target = Sql::new("SELECT id FROM deployments WHERE task_uuid = $1 AND origin <> 'run'")
            .bind(&stop.target);
        if transaction.execute(insert).await? == 1 {
            let (uuid, command) = (&stop.recipient.task_uuid, controller_stop(&stop.recipient.task_uuid));
            for (id,) in transaction.all::<(Uuid,)>(target).await? {
                give(&mut transaction, DeploymentId(id), &command, None).await?;
            }
            if let Some(chain) = &stop.chain {
                for id in chains::watch(&mut transaction, &stop.target, uuid, chain).await? {
                    give(&mut transaction, id, &command, None).await?;
                }
            }
        }
        transaction.commit().await
    }

    /// Makes `owner` the one to answer the stops whose target has sent its final report, or is unknown.
    pub async fn take_answerable_stops(&self, owner: &Owner) -> Result<Vec<StopRequest>> {
        let (free, chain_has_ended) = (free_to_take("stops", "NOT answered"), chains::has_ended());
        let take = Sql::new(format!(
            "UPDATE stops SET owner = $1
             WHERE (NOT answered AND owner = $1 OR {free}) AND {chain_has_ended} AND NOT EXISTS (
                 SELECT 1 FROM deployments WHERE deployments.task_uuid = target AND origin <> 'run' AND NOT settled)
             RETURNING respond_to, task_uuid, target"
        ));
        let rows = self.pool.all(take.bind(owner.id)).await?;
        let stop = |(respond_to, task_uuid, target)| StopRequest {
            recipient: Recipient { respond_to, task_uuid },
            target,
            chain: None,
        };
        Ok(rows.into_iter().map(stop).collect())
    }
}

/// A request and its stop can reach two daemons at the same moment. Without this, each could miss the other.
pub(crate) async fn lock_request(transaction: &mut Connection, task_uuid: &str) -> Result<()> {
    transaction.lock(&format!("drover request {task_uuid}")).await
}

pub(crate) async fn apply_earlier_stop(
    transaction: &mut Connection,
    id: DeploymentId,
    task_uuid: &str,
) -> Result<()> {
    let earlier = Sql::new("SELECT task_uuid FROM stops WHERE target = $1 ORDER BY received_at LIMIT 1");
    let named = transaction.first::<(String,)>(earlier.bind(task_uuid)).await?.map(|(uuid,)| uuid);
    if let Some(stop_uuid) = named.or(chains::waiting_stop(transaction, id).await?) {
        give(transaction, id, &controller_stop(&stop_uuid), None).await?;
    }
    Ok(())
}

fn controller_stop(stop_uuid: &str) -> Command {
    Command::new(CommandKind::Stop, "an operator", Some(format!("stop request {stop_uuid}")))
}

fn keyed(deployment: DeploymentId, key: Option<&str>) -> Sql<'_> {
    Sql::new("SELECT number FROM commands WHERE deployment_id = $1 AND key = $2").bind(deployment).bind(key)
}

async fn give(
    transaction: &mut Connection,
    deployment: DeploymentId,
    command: &Command,
    key: Option<&str>,
) -> Result<bool> {
    let count = Sql::new(
        "UPDATE deployments SET commands = commands + 1 WHERE id = $1 AND ended_at IS NULL RETURNING commands",
    );
    let Some((number,)) = transaction.first::<(i64,)>(count.bind(deployment)).await? else {
        return Ok(false);
    };
    let insert = Sql::new(
        "INSERT INTO commands (deployment_id, number, kind, actor, reason, hold, key, given_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, (SELECT now FROM clock))",
    );
    let insert = insert.bind(deployment).bind(number).bind(<&str>::from(command.kind));
    transaction
        .execute(
            insert.bind(&command.actor).bind(command.reason.as_ref()).bind(command.hold.as_ref()).bind(key),
        )
        .await?;
    Ok(true)
}
