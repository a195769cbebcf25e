//! The guards that daemons have, for processes that lack them.

use drover_guard::Guards;
use drover_model::GuardMember;
use drover_model::stored::FromWorking;
use uuid::Uuid;

use crate::hosts::IS_DOWN;
use crate::sql::Sql;
use crate::{Owner, Result, Store, StoreError, codec, format3, room};

/// One daemon's guards, at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GuardSetId {
    owner: Uuid,
    recorded_at: i64,
}

impl GuardSetId {
    pub fn is_of(&self, owner: &Owner) -> bool {
        self.owner == owner.id
    }
}

/// A condition on `this`. The guards of a daemon that has ended hold until one runs that was started later.
const IS_SUPERSEDED: &str =
    "this.owner NOT IN (SELECT id FROM owners WHERE lease_until > (SELECT now FROM clock))
    AND EXISTS (SELECT 1 FROM guard_sets later JOIN owners ON owners.id = later.owner
        WHERE later.started_at > this.started_at AND lease_until > (SELECT now FROM clock))";

impl Store {
    pub async fn record_guards(&self, owner: &Owner, guards: &Guards) -> Result<()> {
        let json =
            serde_json::to_vec(&format3::GuardSet::from_working(guards)).map_err(StoreError::damaged)?;
        let record = Sql::new(
            "INSERT INTO guard_sets (owner, started_at, recorded_at, body) SELECT $1, now, now, $2 FROM clock WHERE TRUE
             ON CONFLICT (owner) DO UPDATE SET recorded_at = guard_sets.recorded_at + 1, body = excluded.body",
        );
        let mut transaction = self.pool.transaction().await?;
        transaction.execute(record.bind(owner.id).bind(codec::compress(&json))).await?;
        room::note_change(&mut transaction).await?;
        transaction.commit().await
    }

    /// Those that hold, the latest daemon's first. The others are removed.
    pub async fn guard_sets(&self) -> Result<Vec<GuardSetId>> {
        let list = format!(
            "SELECT owner, recorded_at, {IS_SUPERSEDED} FROM guard_sets this ORDER BY started_at DESC"
        );
        let mut holding = Vec::new();
        for (owner, recorded_at, is_superseded) in self.pool.all(Sql::new(list)).await? {
            match is_superseded {
                true => {
                    _ = self
                        .pool
                        .execute(Sql::new("DELETE FROM guard_sets WHERE owner = $1").bind(owner))
                        .await?
                }
                false => holding.push(GuardSetId { owner, recorded_at }),
            }
        }
        Ok(holding)
    }

    /// Those of the deployments that have not ended, and those that are still down.
    pub async fn guard_members(&self) -> Result<Vec<GuardMember>> {
        let list = Sql::new(format!(
            "SELECT guard, uid, zone FROM guard_members WHERE deployment_id IN (SELECT id FROM deployments WHERE NOT settled)
             UNION SELECT guard, uid, zone FROM guard_members WHERE uid IN (SELECT uid FROM hosts WHERE {IS_DOWN})
             ORDER BY 1, 2, 3"
        ));
        let members = self.pool.all(list).await?.into_iter();
        Ok(members.map(|(guard, host, zone)| GuardMember { guard, host, zone }).collect())
    }

    /// None if it has been removed meanwhile.
    pub async fn guard_set(&self, id: GuardSetId) -> Result<Option<Guards>> {
        let body =
            self.pool.first(Sql::new("SELECT body FROM guard_sets WHERE owner = $1").bind(id.owner)).await?;
        body.map(|(body,): (Vec<u8>,)| codec::decode::<format3::GuardSet>(&body)?.into_working()).transpose()
    }
}
