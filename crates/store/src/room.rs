//! Room from the guards. It is taken here, under the lock on claims, and given back by the commit that frees a host.

use std::collections::HashSet;

use drover_guard::{Applicant, BrokenMember, Down, Grant, Guards, Request, Situation};
use drover_model::stored::IntoWorking;
use drover_model::{DeploymentId, Hold, HoldKind, Purpose, Timestamp};
use uuid::Uuid;

use crate::hosts::IS_DOWN;
use crate::sql::{Connection, Rows, Sql};
use crate::{Lease, Result, Store, StoreError, codec, format3, freezes};

/// All the units that a deployment wants to begin now, and the guards that it goes by.
#[derive(Clone, Copy, Debug)]
pub struct RoomRequest<'a> {
    pub guards: &'a Guards,
    pub request: &'a Request,
    pub now: Timestamp,
}

/// Who is down and who waits, at one moment.
#[derive(Clone, Debug)]
pub struct Queue {
    /// Of the applicants it has those that could use room at once.
    pub situation: Situation,
    /// The others, each with the hold that says why not.
    pub stalled: Vec<(Applicant, Hold)>,
    /// The count of changes that it includes.
    pub changes: i64,
}

impl Store {
    pub async fn queue(&self, now: Timestamp) -> Result<Queue> {
        read_queue(&mut self.pool.connection().await?, now).await
    }

    /// The units that may not begin keep their places in line. There is no use in asking again before
    /// [`Held::may_proceed`](crate::Held::may_proceed), a change of the guards, or the next minute.
    pub async fn take_room(
        &self,
        lease: Lease,
        RoomRequest { guards, request, now }: RoomRequest<'_>,
    ) -> Result<Grant> {
        let (id, units) = (lease.deployment, &request.applicant.units);
        let (_gate, mut transaction) = self.lock_claims().await?;
        let fence = Sql::new(
            "UPDATE deployments SET room_seen = (SELECT count FROM room_changes WHERE $3)
             WHERE id = $1 AND epoch = $2 AND ended_at IS NULL AND NOT has_yielded RETURNING (SELECT now FROM clock), has_passed",
        );
        let Some::<(_, Option<Uuid>)>((asked_at, passed)) =
            transaction.first(fence.bind(id).bind(lease.epoch).bind(!units.is_empty())).await?
        else {
            return Ok(Grant::default());
        };
        let is_open = Sql::new("SELECT id FROM deployments WHERE id = $1 AND ended_at IS NULL").bind(passed);
        let passed = transaction.first(is_open).await?.map(|(id,)| DeploymentId(id));
        let mut situation = read_queue(&mut transaction, now).await?.situation;
        situation.applicants.retain(|applicant| applicant.deployment != id);
        let (mut request, earlier) = (request.clone(), read_applicant(&mut transaction, id).await?);
        let lent = earlier.as_ref().map(|earlier| earlier.lent.clone()).unwrap_or_default();
        let earlier = earlier.map(|earlier| IntoWorking::<Applicant>::into_working(earlier).units);
        if request.applicant.take_places(&earlier.unwrap_or_default(), Timestamp(asked_at)) {
            note_change(&mut transaction).await?;
        }
        let grant = match lent.is_empty() {
            true => guards.grant(situation, &mut request, passed),
            // It gets its claims back when it is readmitted.
            false => Grant { yields: request.is_idle.then(Vec::new), ..Grant::default() },
        };
        mark_busy(&mut transaction, id, grant.units.iter().flat_map(|&unit| &units[unit].hosts), now).await?;
        withdraw(&mut transaction, id).await?;
        if !request.applicant.units.is_empty() || !lent.is_empty() {
            let insert = Sql::new("INSERT INTO applicants (deployment_id, body) VALUES ($1, $2)").bind(id);
            transaction
                .execute(insert.bind(codec::to_json(&format3::Applicant::new(&request.applicant, lent))?))
                .await?;
        }
        self.record_waits(&mut transaction, id, &grant.holds, grant.is_notable).await?;
        transaction.commit().await.map(|()| grant)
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

/// It has no applicants.
pub(crate) async fn read_situation(connection: &mut Connection, now: Timestamp) -> Result<Situation> {
    let down = Sql::new(format!(
        "SELECT uid, busy_in, broken_in, broken_by, COALESCE(down_since, ended_at) FROM hosts WHERE {IS_DOWN}"
    ));
    let read = |(uid, busy, broken, broken_by, since): (_, Option<Uuid>, Option<Uuid>, _, _)| {
        let (busy_in, broken_in) = (busy.map(DeploymentId), broken.map(DeploymentId));
        (uid, Down { busy_in, broken_in, broken_by, since: Timestamp(since) })
    };
    let down = connection.all(down).await?.into_iter().map(read).collect();
    let mut situation =
        Situation { now, down, freezes: freezes::read(connection).await?, ..Situation::default() };
    if situation.down.values().any(|down| down.broken_in.is_some()) {
        let members = Sql::new(format!(
            "SELECT id, work, is_repair, claims.uid, claims.address FROM hosts JOIN claims ON claims.uid = hosts.uid
             JOIN nodes ON nodes.deployment_id = claims.deployment_id AND nodes.uid = claims.uid
             JOIN deployments ON id = claims.deployment_id
             WHERE {IS_DOWN} AND broken_in IS NOT NULL AND nodes.state IN ('pending', 'running')"
        ));
        let read = |(id, work, is_repair, uid, address)| BrokenMember {
            deployment: DeploymentId(id),
            purpose: Purpose { work, is_repair },
            uid,
            address,
        };
        situation.broken_members =
            connection.all(members.planned_afresh()).await?.into_iter().map(read).collect();
    }
    Ok(situation)
}

async fn read_queue(connection: &mut Connection, now: Timestamp) -> Result<Queue> {
    let (changes,) = connection.first(Sql::new("SELECT count FROM room_changes")).await?.unwrap_or_default();
    let mut queue = Queue { situation: read_situation(connection, now).await?, stalled: Vec::new(), changes };
    let applicants = Sql::new(
        "SELECT body, set_aside IS NULL
             AND EXISTS (SELECT 1 FROM owners WHERE owners.id = owner AND lease_until > (SELECT now FROM clock))
         FROM applicants JOIN deployments ON id = deployment_id ORDER BY arrival",
    );
    for (body, is_run) in connection.all::<(String, bool)>(applicants).await? {
        let applicant = parse_applicant(&body)?.into_working();
        match is_run {
            true => queue.situation.applicants.push(applicant),
            false => queue.stalled.push((applicant, Hold::new("room", HoldKind::Room, "no process runs it"))),
        }
    }
    Ok(queue)
}

async fn read_applicant(connection: &mut Connection, id: DeploymentId) -> Result<Option<format3::Applicant>> {
    let body =
        connection.first(Sql::new("SELECT body FROM applicants WHERE deployment_id = $1").bind(id)).await?;
    body.map(|(body,): (String,)| parse_applicant(&body)).transpose()
}

fn parse_applicant(body: &str) -> Result<format3::Applicant> {
    serde_json::from_str(body).map_err(StoreError::damaged)
}

async fn mark_busy(
    transaction: &mut Connection,
    id: DeploymentId,
    uids: impl Iterator<Item = &String>,
    now: Timestamp,
) -> Result<()> {
    let mut uids = Vec::from_iter(uids);
    uids.sort_unstable();
    uids.dedup();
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

/// Takes the deployment's units out of the line.
pub(crate) async fn withdraw(transaction: &mut Connection, id: DeploymentId) -> Result<()> {
    transaction.execute(Sql::new("DELETE FROM applicants WHERE deployment_id = $1").bind(id)).await.map(drop)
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
    withdraw(transaction, id).await?;
    note_change(transaction).await
}
