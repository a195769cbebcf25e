//! Operators' commands.

use drover_model::{Command, CommandKind, DeploymentId};

use crate::error::Result;
use crate::sql::{Connection, Sql};
use crate::{Signature, Store, Subject, codec, trail};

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

    pub(crate) async fn give(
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

fn keyed(deployment: DeploymentId, key: Option<&str>) -> Sql<'_> {
    Sql::new("SELECT number FROM commands WHERE deployment_id = $1 AND key = $2").bind(deployment).bind(key)
}
