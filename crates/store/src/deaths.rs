//! Counts the processes that have died over a deployment or a message, since none of them can say so itself.

use drover_model::Digest;

use crate::error::Result;
use crate::sql::Sql;
use crate::{Lease, Owner, Store};

/// At this many a deployment is set aside, and a message is parked.
pub const MOST_DEATHS: u32 = 3;

/// A deployment's count once it is adopted. An owner that retires removes its row. The last death is never counted
/// here, since it could be any deployment's fault: an owner stores it beforehand, for the one that it tries.
pub(crate) fn after_adoption() -> String {
    format!(
        "CASE WHEN set_aside IS NOT NULL OR NOT EXISTS (SELECT 1 FROM owners WHERE owners.id = owner) THEN 0
              WHEN deaths + 1 < {MOST_DEATHS} THEN deaths + 1 ELSE deaths END"
    )
}

impl Store {
    pub async fn set_deaths(&self, lease: Lease, deaths: u32) -> Result<()> {
        let set = Sql::new("UPDATE deployments SET deaths = $3 WHERE id = $1 AND epoch = $2");
        self.pool.execute(set.bind(lease.deployment).bind(lease.epoch).bind(deaths)).await.map(drop)
    }

    /// Notes that `owner` is about to read a message that was delivered before. Gives how many have failed to finish
    /// with it, of which the first has left no note.
    pub async fn note_redelivery(&self, owner: &Owner, body: Digest) -> Result<u32> {
        let note =
            Sql::new("INSERT INTO redeliveries (digest, owner) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        self.pool.execute(note.bind(body.to_string()).bind(owner.id)).await?;
        let others = Sql::new(
            "SELECT count(*) FROM redeliveries WHERE digest = $1 AND owner <> $2 AND owner IN (SELECT id FROM owners)",
        );
        let others: Option<(i64,)> = self.pool.first(others.bind(body.to_string()).bind(owner.id)).await?;
        Ok(1 + others.unwrap_or_default().0 as u32)
    }

    /// The message is stored or parked.
    pub async fn forget_redeliveries(&self, body: Digest) -> Result<()> {
        let forget =
            Sql::new("DELETE FROM redeliveries WHERE digest = $1 OR owner NOT IN (SELECT id FROM owners)");
        self.pool.execute(forget.bind(body.to_string())).await.map(drop)
    }
}
