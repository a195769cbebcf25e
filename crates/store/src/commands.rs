//! Operators' commands, and the stop requests that come over the queue.

use drover_model::{Command, CommandKind, DeploymentId, Recipient};
use uuid::Uuid;

use crate::chains::{self, Chain};
use crate::error::Result;
use crate::leases::free_to_take;
use crate::sql::{Connection, Sql};
use crate::{Owner, Signature, Store, Subject, codec, trail};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StopRequest {
    pub recipient: Recipient,
    /// The `task_uuid` of the request to stop.
    pub target: String,
    /// With this, a target that has passed leaves the stop to the next of its chain.
    pub chain: Option<Chain>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Given {
    Stored,
    TooLate,
    /// It is an approval, and its giver has asked for the deployment or approved it under this other name.
    SamePersonAs(String),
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
        let signature = Signature {
            key: key.map(str::to_owned),
            ..Signature::new(&command.actor, command.reason.clone())
        };
        Ok(self.signed_command(deployment, command, &signature).await? == Given::Stored)
    }

    /// As [`command`](Self::command), from somebody who may have several names.
    pub async fn signed_command(
        &self,
        deployment: DeploymentId,
        command: &Command,
        signature: &Signature,
    ) -> Result<Given> {
        let mut transaction = self.pool.transaction().await?;
        transaction.lock(&format!("drover commands {deployment}")).await?;
        let given =
            if transaction.first::<(i64,)>(keyed(deployment, signature.key.as_deref())).await?.is_some() {
                Given::Stored
            } else if command.kind == CommandKind::Approve
                && let Some(other) = trail::other_name_of(&mut transaction, deployment, signature).await?
            {
                Given::SamePersonAs(other)
            } else {
                self.give(&mut transaction, deployment, command, signature).await?
            };
        transaction.commit().await.map(|()| given)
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
            let uuid = &stop.recipient.task_uuid;
            for (id,) in transaction.all::<(Uuid,)>(target).await? {
                self.give_controllers_stop(&mut transaction, DeploymentId(id), uuid).await?;
            }
            if let Some(chain) = &stop.chain {
                for id in chains::watch(&mut transaction, &stop.target, uuid, chain).await? {
                    self.give_controllers_stop(&mut transaction, id, uuid).await?;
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

    pub(crate) async fn apply_earlier_stop(
        &self,
        transaction: &mut Connection,
        id: DeploymentId,
        task_uuid: &str,
    ) -> Result<()> {
        let earlier = Sql::new("SELECT task_uuid FROM stops WHERE target = $1 ORDER BY received_at LIMIT 1");
        let named = transaction.first::<(String,)>(earlier.bind(task_uuid)).await?.map(|(uuid,)| uuid);
        match named.or(chains::waiting_stop(transaction, id).await?) {
            Some(stop_uuid) => self.give_controllers_stop(transaction, id, &stop_uuid).await,
            None => Ok(()),
        }
    }

    async fn give_controllers_stop(
        &self,
        transaction: &mut Connection,
        id: DeploymentId,
        stop_uuid: &str,
    ) -> Result<()> {
        let reason = Some(format!("stop request {stop_uuid}"));
        let command = Command::new(CommandKind::Stop, "an operator", reason.clone());
        self.give(transaction, id, &command, &Signature::new("the queue", reason)).await.map(drop)
    }

    async fn give(
        &self,
        transaction: &mut Connection,
        deployment: DeploymentId,
        command: &Command,
        signature: &Signature,
    ) -> Result<Given> {
        let count = Sql::new(
            "UPDATE deployments SET commands = commands + 1 WHERE id = $1 AND ended_at IS NULL RETURNING commands",
        );
        let Some((number,)) = transaction.first::<(i64,)>(count.bind(deployment)).await? else {
            return Ok(Given::TooLate);
        };
        let insert = Sql::new(
            "INSERT INTO commands (deployment_id, number, kind, actor, reason, hold, key, given_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, (SELECT now FROM clock))",
        );
        let insert =
            insert.bind(deployment).bind(number).bind(<&str>::from(command.kind)).bind(&command.actor);
        let insert =
            insert.bind(command.reason.as_ref()).bind(command.hold.as_ref()).bind(signature.key.as_ref());
        transaction.execute(insert).await?;
        let kind = codec::variant(command.kind.into())?;
        self.add_to_trail(transaction, kind, Subject::Deployment(deployment), signature).await?;
        Ok(Given::Stored)
    }
}

/// A request and its stop can reach two daemons at the same moment. Without this, each could miss the other.
pub(crate) async fn lock_request(transaction: &mut Connection, task_uuid: &str) -> Result<()> {
    transaction.lock(&format!("drover request {task_uuid}")).await
}

fn keyed(deployment: DeploymentId, key: Option<&str>) -> Sql<'_> {
    Sql::new("SELECT number FROM commands WHERE deployment_id = $1 AND key = $2").bind(deployment).bind(key)
}
