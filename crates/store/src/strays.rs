//! Commands that could not be confirmed dead, and the nodes that are held for them.

use drover_model::stored::{FromWorking, IntoWorking};
use drover_model::{ActionKind, DeploymentId, Whereabouts};
use uuid::Uuid;

use crate::claims::NO_STRAY;
use crate::error::Result;
use crate::sealing::{self, Key};
use crate::sql::{Rows, Sql};
use crate::{Signature, Store, codec, format1, format3};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stray {
    pub deployment: DeploymentId,
    /// That of its attempt, or below 1 for one that an abandoned deployment may have left.
    pub number: i64,
    /// The node that is held for it.
    pub uid: String,
    pub whereabouts: Whereabouts,
}

const ENDED: &str = "deployment_id IN (SELECT id FROM deployments WHERE ended_at IS NOT NULL)";

impl Store {
    pub async fn strays(&self) -> Result<Vec<Stray>> {
        let mut rows: Vec<(Uuid, i64, String, String)> =
            self.pool.all(Sql::new("SELECT deployment_id, number, uid, record FROM strays")).await?;
        for (id, .., record) in &mut rows {
            // Without its key, only an operator can free the node.
            *record = self.open_text(DeploymentId(*id), std::mem::take(record)).await.unwrap_or_default();
        }
        let stray = |(id, number, uid, record): (Uuid, _, _, String)| {
            let old = |_| {
                serde_json::from_str::<format1::Record>(&record).map(|old| Whereabouts::Record(old.into()))
            };
            let whereabouts = serde_json::from_str(&record).map(format3::Whereabouts::into_working);
            let whereabouts = whereabouts.or_else(old).unwrap_or(Whereabouts::Unknown);
            Stray { deployment: DeploymentId(id), number, uid, whereabouts }
        };
        Ok(rows.into_iter().map(stray).collect())
    }

    /// The stray is dead. Its node is freed unless it has another, or its deployment goes on.
    pub async fn clear_stray(&self, stray: &Stray) -> Result<()> {
        let clear = Sql::new("DELETE FROM strays WHERE deployment_id = $1 AND number = $2 AND uid = $3");
        self.clear([clear.bind(stray.deployment).bind(stray.number).bind(&stray.uid)], &stray.uid, None)
            .await
            .map(drop)
    }

    /// Frees a node on an operator's word: from its strays, and from counting as broken. False if it had neither.
    pub async fn release(&self, uid: &str, signature: &Signature) -> Result<bool> {
        let holders = format!(
            "SELECT deployment_id, uid FROM strays WHERE uid = $5 AND {ENDED}
             UNION SELECT broken_in, uid FROM hosts WHERE uid = $5 AND broken_in IS NOT NULL"
        );
        let strays = Sql::new(format!("DELETE FROM strays WHERE uid = $1 AND {ENDED}")).bind(uid);
        let broken =
            Sql::new("UPDATE hosts SET broken_in = NULL WHERE uid = $1 AND broken_in IS NOT NULL").bind(uid);
        self.clear(
            [signature.record(ActionKind::Release, &holders).bind(uid), strays, broken],
            uid,
            Some(signature),
        )
        .await
    }

    /// True if the statements have changed anything.
    async fn clear<const N: usize>(
        &self,
        statements: [Sql<'_>; N],
        uid: &str,
        releaser: Option<&Signature>,
    ) -> Result<bool> {
        let (_gate, mut transaction) = self.lock_claims().await?;
        let mut cleared = 0;
        for statement in statements {
            cleared += transaction.execute(statement).await?;
        }
        if let Some(signature) = releaser.filter(|_| cleared > 0) {
            self.add_to_trail(&mut transaction, ActionKind::Release, crate::Subject::Named(uid), signature)
                .await?;
        }
        transaction
            .execute(
                Sql::new(format!("DELETE FROM claims WHERE uid = $1 AND {ENDED} AND {NO_STRAY}")).bind(uid),
            )
            .await?;
        crate::room::note_change(&mut transaction).await?;
        transaction.commit().await?;
        Ok(cleared > 0)
    }
}

/// Each is a number, a uid and the whereabouts. An older drover cannot read them, and so leaves them alone.
pub(crate) fn rows<'a>(strays: &[(i64, &'a str, Whereabouts)], key: Option<&Key>) -> Result<Rows<'a>> {
    let encoded = strays.iter().map(|(number, uid, place)| {
        Ok((
            *number,
            *uid,
            sealing::seal_text(key, &codec::to_json(&format3::Whereabouts::from_working(place))?)?,
        ))
    });
    let encoded = encoded.collect::<Result<Vec<_>>>()?;
    Ok(Rows::of("strays", &encoded)
        .column("number", |stray| stray.0)
        .column("uid", |stray| stray.1)
        .column("record", |stray| stray.2.clone())
        .upserted("ON CONFLICT DO NOTHING"))
}
