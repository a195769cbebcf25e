//! Room from the guards. It is taken here, under the lock on claims, and given back by the commit that frees a host.

use std::collections::{BTreeMap, HashSet};

use drover_guard::{Applicant, Down, Guards, Situation};
use drover_model::stored::{FromWorking, IntoWorking};
use drover_model::{DeploymentId, Hold, HoldKind, Timestamp};
use uuid::Uuid;

use crate::claims::NO_STRAY;
use crate::hosts::IS_DOWN;
use crate::sql::{Connection, Rows, Sql};
use crate::{Lease, Result, Store, StoreError, codec, format3, freezes};

/// All the units for which a deployment wants room now.
#[derive(Clone, Copy, Debug)]
pub struct RoomRequest<'a> {
    pub guards: &'a Guards,
    pub overrides: &'a [String],
    pub units: &'a [Vec<String>],
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Grant {
    /// The positions of the units that have their room.
    pub units: Vec<usize>,
    /// What keeps the others waiting.
    pub holds: Vec<Hold>,
}

/// Who is down and who waits, at one moment.
#[derive(Clone, Debug)]
pub struct Queue {
    /// Of the applicants it has those that could use room at once.
    pub situation: Situation,
    /// The others, each with the hold that says why not.
    pub stalled: Vec<(Applicant, Hold)>,
}

impl Store {
    pub async fn queue(&self, now: Timestamp) -> Result<Queue> {
        read_queue(&mut self.pool.connection().await?, now).await
    }

    /// The units that get no room keep their places in line. There is no use in asking again before
    /// [`Held::may_proceed`](crate::Held::may_proceed) or the next minute.
    pub async fn take_room(&self, lease: Lease, request: RoomRequest<'_>) -> Result<Grant> {
        let (RoomRequest { guards, overrides, units, now }, id) = (request, lease.deployment);
        let (_gate, mut transaction) = self.lock_claims().await?;
        let fence = Sql::new(
            "UPDATE deployments SET room_seen = (SELECT count FROM room_changes WHERE $3)
             WHERE id = $1 AND epoch = $2 AND ended_at IS NULL RETURNING (SELECT now FROM clock)",
        );
        let Some((asked_at,)) =
            transaction.first(fence.bind(id).bind(lease.epoch).bind(!units.is_empty())).await?
        else {
            return Ok(Grant::default());
        };
        let Queue { mut situation, stalled } = read_queue(&mut transaction, now).await?;
        let earlier = situation.applicants.extract_if(.., |applicant| applicant.deployment == id).next();
        let earlier =
            earlier.or(stalled.into_iter().map(|(applicant, _)| applicant).find(|it| it.deployment == id));
        let mut own = earlier.unwrap_or_else(|| Applicant::new(id, overrides.to_vec()));
        if own.renew(units, Timestamp(asked_at)) {
            note_change(&mut transaction).await?;
        }
        let (mut granted, mut holds, mut is_notable) = (Vec::new(), Vec::new(), false);
        match borrower(&mut transaction, &own).await? {
            Some(hold) => holds.extend((!units.is_empty()).then_some(hold)),
            None => {
                situation.applicants.push(own.clone());
                let waits = guards.allot(&situation).pop().unwrap_or_default();
                granted.extend((0..units.len()).filter(|&unit| waits[unit].is_none()));
                holds = guards.holds(&situation, &own.units, &waits);
                is_notable = waits.iter().flatten().any(|wait| !wait.is_routine());
                own.units =
                    own.units.into_iter().zip(waits).filter_map(|(unit, wait)| wait.map(|_| unit)).collect();
            }
        }
        if !granted.is_empty() {
            take_back_claims(&mut transaction, &mut own).await?;
            mark_busy(&mut transaction, id, granted.iter().flat_map(|&unit| &units[unit]), now).await?;
        } else if !units.is_empty() {
            lend_claims(&mut transaction, &mut own, guards, &situation.down).await?;
        }
        save(&mut transaction, &own).await?;
        self.record_waits(&mut transaction, id, &holds, is_notable).await?;
        transaction.commit().await.map(|()| Grant { units: granted, holds })
    }

    /// For a new owner: gives back the room that an earlier one was granted and never came to journal.
    pub async fn keep_room_of(&self, lease: Lease, uids: &HashSet<&str>) -> Result<()> {
        let (_gate, mut transaction) = self.lock_claims().await?;
        let busy = Sql::new(format!(
            "SELECT uid FROM hosts WHERE {IS_DOWN} AND busy_in = (SELECT id FROM deployments WHERE id = $1 AND epoch = $2)"
        ));
        let busy: Vec<(String,)> = transaction.all(busy.bind(lease.deployment).bind(lease.epoch)).await?;
        for (uid,) in busy.iter().filter(|(uid,)| !uids.contains(uid.as_str())) {
            transaction.execute(Sql::new("UPDATE hosts SET busy_in = NULL WHERE uid = $1").bind(uid)).await?;
            note_change(&mut transaction).await?;
        }
        transaction.commit().await
    }
}

async fn read_queue(connection: &mut Connection, now: Timestamp) -> Result<Queue> {
    let down = Sql::new(format!(
        "SELECT uid, busy_in, broken_in, COALESCE(down_since, ended_at) FROM hosts WHERE {IS_DOWN}"
    ));
    let down = connection.all(down).await?.into_iter().map(
        |(uid, busy, broken, since): (_, Option<Uuid>, Option<Uuid>, _)| {
            (
                uid,
                Down {
                    busy_in: busy.map(DeploymentId),
                    broken_in: broken.map(DeploymentId),
                    since: Timestamp(since),
                },
            )
        },
    );
    let situation = Situation {
        now,
        down: down.collect(),
        freezes: freezes::read(connection).await?,
        applicants: Vec::new(),
    };
    let mut queue = Queue { situation, stalled: Vec::new() };
    let applicants = Sql::new(
        "SELECT body, set_aside IS NULL
             AND EXISTS (SELECT 1 FROM owners WHERE owners.id = owner AND lease_until > (SELECT now FROM clock))
         FROM applicants JOIN deployments ON id = deployment_id ORDER BY arrival",
    );
    for (body, is_run) in connection.all::<(String, bool)>(applicants).await? {
        let applicant: Applicant =
            serde_json::from_str::<format3::Applicant>(&body).map_err(StoreError::damaged)?.into_working();
        let unowned = (!is_run).then(|| Hold::new("room", HoldKind::Room, "no process runs it"));
        match borrower(connection, &applicant).await?.or(unowned) {
            Some(hold) => queue.stalled.push((applicant, hold)),
            None => queue.situation.applicants.push(applicant),
        }
    }
    Ok(queue)
}

/// The hold of an applicant while another deployment has a host that it has lent.
async fn borrower(connection: &mut Connection, applicant: &Applicant) -> Result<Option<Hold>> {
    for uid in &applicant.lent {
        let holder = Sql::new(
            "SELECT claims.deployment_id FROM claims JOIN nodes ON nodes.uid = claims.uid AND nodes.address = claims.address
             WHERE nodes.deployment_id = $1 AND nodes.uid = $2 AND nodes.state IN ('pending', 'running') AND held",
        );
        if let Some((other,)) = connection.first(holder.bind(applicant.deployment).bind(uid)).await? {
            let reason = format!("deployment {} is repairing {uid}", DeploymentId(other).short());
            return Ok(Some(Hold::new("repair", HoldKind::Room, reason)));
        }
    }
    Ok(None)
}

/// A repair must not wait for the claim of one who waits for that repair.
async fn lend_claims(
    transaction: &mut Connection,
    own: &mut Applicant,
    guards: &Guards,
    down: &BTreeMap<String, Down>,
) -> Result<()> {
    for (uid, _) in down.iter().filter(|(uid, down)| down.awaits_repair() && guards.hosts.contains(*uid)) {
        let lend =
            Sql::new(format!("DELETE FROM claims WHERE deployment_id = $1 AND uid = $2 AND {NO_STRAY}"));
        if transaction.execute(lend.bind(own.deployment).bind(uid)).await? == 1 {
            own.lent.push(uid.clone());
        }
    }
    Ok(())
}

async fn take_back_claims(transaction: &mut Connection, own: &mut Applicant) -> Result<()> {
    for uid in std::mem::take(&mut own.lent) {
        let take = Sql::new(
            "INSERT INTO claims (deployment_id, uid, address, arrival, held) SELECT deployment_id, uid, address, 0, TRUE
             FROM nodes WHERE deployment_id = $1 AND uid = $2 AND state IN ('pending', 'running') ON CONFLICT DO NOTHING",
        );
        transaction.execute(take.bind(own.deployment).bind(uid)).await?;
    }
    Ok(())
}

async fn mark_busy(
    transaction: &mut Connection,
    id: DeploymentId,
    uids: impl Iterator<Item = &String>,
    now: Timestamp,
) -> Result<()> {
    let mut uids = Vec::from_iter(uids);
    uids.sort_unstable();
    let rows = Rows::of("hosts", &uids)
        .constant("busy_in", id)
        .constant("down_since", now)
        .column("uid", |&uid| uid)
        .upserted(
            "ON CONFLICT (uid) DO UPDATE SET busy_in = excluded.busy_in,
         down_since = CASE WHEN hosts.broken_in IS NULL THEN excluded.down_since ELSE hosts.down_since END",
        );
    transaction.write(id, &[rows]).await
}

async fn save(transaction: &mut Connection, own: &Applicant) -> Result<()> {
    transaction
        .execute(Sql::new("DELETE FROM applicants WHERE deployment_id = $1").bind(own.deployment))
        .await?;
    if !own.units.is_empty() || !own.lent.is_empty() {
        let insert = Sql::new("INSERT INTO applicants (deployment_id, body) VALUES ($1, $2)");
        transaction
            .execute(
                insert.bind(own.deployment).bind(codec::to_json(&format3::Applicant::from_working(own))?),
            )
            .await?;
    }
    Ok(())
}

/// Wakes those who wait for a guard.
pub(crate) async fn note_change(transaction: &mut Connection) -> Result<()> {
    transaction.execute(Sql::new("UPDATE room_changes SET count = count + 1")).await.map(drop)
}

/// For a deployment that ends.
pub(crate) async fn give_up(transaction: &mut Connection, id: DeploymentId) -> Result<()> {
    transaction
        .execute(
            Sql::new(format!("UPDATE hosts SET busy_in = NULL WHERE {IS_DOWN} AND busy_in = $1")).bind(id),
        )
        .await?;
    transaction.execute(Sql::new("DELETE FROM applicants WHERE deployment_id = $1").bind(id)).await?;
    note_change(transaction).await
}
