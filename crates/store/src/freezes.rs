//! Guards that an operator has closed.

use std::collections::BTreeMap;

use drover_guard::Freeze;
use drover_model::{ActionKind, Timestamp};

use crate::sql::{Connection, Sql};
use crate::{Result, Signature, Store, Subject, room};

impl Store {
    /// Freezes or thaws a guard. No unit gets room after a freeze is stored. One whose key is stored does nothing.
    pub async fn set_frozen(&self, guard: &str, is_frozen: bool, signature: &Signature) -> Result<()> {
        let (_gate, mut transaction) = self.lock_claims().await?;
        let record = Sql::new(
            "INSERT INTO guard_actions (guard, kind, actor, reason, key, given_at)
             VALUES ($1, $2, $3, $4, $5, (SELECT now FROM clock)) ON CONFLICT DO NOTHING",
        );
        let kind = if is_frozen { ActionKind::Freeze } else { ActionKind::Thaw };
        let key = signature.key.as_ref().map(|key| format!("{} {guard} {key}", <&str>::from(kind)));
        let record = record.bind(guard).bind(<&str>::from(kind)).bind(&signature.actor);
        if transaction.execute(record.bind(signature.reason.as_ref()).bind(key)).await? == 1 {
            self.add_to_trail(&mut transaction, kind, Subject::Named(guard), signature).await?;
        }
        room::note_change(&mut transaction).await?;
        transaction.commit().await
    }
}

pub(crate) async fn read(connection: &mut Connection) -> Result<BTreeMap<String, Freeze>> {
    let frozen = Sql::new(
        "SELECT guard, actor, reason, given_at FROM guard_actions
         WHERE kind = 'freeze' AND id IN (SELECT max(id) FROM guard_actions GROUP BY guard)",
    );
    let freeze = |(guard, actor, reason, since)| (guard, Freeze { actor, reason, since: Timestamp(since) });
    Ok(connection.all(frozen).await?.into_iter().map(freeze).collect())
}
