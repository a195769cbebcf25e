//! Storing new deployments.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{ActionKind, DeploymentId, DeploymentState, Ledger, Occasion, Origin, Plan, Reporting};
use uuid::Uuid;

use crate::codec::{self, FORMAT};
use crate::error::Result;
use crate::leases::micros;
use crate::masters::Wrapped;
use crate::sealing::{self, Key};
use crate::sql::{Connection, Rows, Sql};
use crate::{Owner, Signature, Store, Subject, blobs, projection, stops};

/// A plan with its stored form, which takes a while to make for a large one: keep that off the async threads.
#[derive(Clone, Debug)]
pub struct StoredPlan {
    plan: Arc<Plan>,
    body: Vec<u8>,
}

impl StoredPlan {
    pub fn new(plan: Plan) -> Result<Self> {
        Ok(Self { body: codec::encode_plan(&plan)?, plan: Arc::new(plan) })
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }
}

#[derive(Clone, Debug)]
pub struct NewDeployment {
    pub id: DeploymentId,
    pub task_uuid: String,
    /// Without it, no reports are made.
    pub respond_to: Option<String>,
    /// What people call it: a method, or a file.
    pub name: String,
    pub origin: Origin,
    pub simulated: bool,
    /// How long it is kept once it has ended, at the least.
    pub retention: Duration,
    pub retry_of: Option<DeploymentId>,
    /// What the audit trail calls its start.
    pub action: ActionKind,
    /// Who sent it, if an operator did.
    pub signature: Option<Signature>,
    pub plan: StoredPlan,
    /// A refused request is stored too, with an empty plan, so that it gets its one final report in its turn.
    pub refusal: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accepted {
    pub id: DeploymentId,
    /// False if the `task_uuid` was stored before. Then `id` is the earlier deployment's.
    pub is_new: bool,
}

/// What is made or read for a new deployment before its transaction.
pub(crate) struct Keys {
    own: Option<(Arc<Key>, Wrapped)>,
    files: blobs::NewFiles,
}

impl Store {
    /// Stores a list of requests, all or none, to run in that order and to belong to `owner`.
    pub async fn accept(&self, owner: &Owner, list: &[NewDeployment]) -> Result<Vec<Accepted>> {
        let mut keys = Vec::new();
        for new in list {
            keys.push(self.keys_for(new).await?);
        }
        let mut transaction = self.pool.transaction().await?;
        // In one order everywhere, so that two lists cannot deadlock.
        for task_uuid in list.iter().map(|new| new.task_uuid.as_str()).collect::<BTreeSet<_>>() {
            stops::lock_request(&mut transaction, task_uuid).await?;
        }
        let mut accepted: Vec<Accepted> = Vec::new();
        for (new, keys) in list.iter().zip(&keys) {
            let id = match stored_before(&mut transaction, new).await? {
                Some(earlier) => earlier,
                None => {
                    self.insert(
                        &mut transaction,
                        owner.id,
                        new,
                        keys,
                        accepted.last().map(|before| before.id),
                    )
                    .await?
                }
            };
            accepted.push(Accepted { id, is_new: id == new.id });
        }
        transaction.commit().await?;
        Ok(accepted)
    }

    pub(crate) async fn keys_for(&self, new: &NewDeployment) -> Result<Keys> {
        let own = self.new_key(new.id, new.plan.plan.is_secret())?;
        Ok(Keys { own, files: self.files_of_a_plan(new.plan.plan.blobs()).await? })
    }

    pub(crate) async fn insert(
        &self,
        transaction: &mut Connection,
        owner: Uuid,
        new: &NewDeployment,
        Keys { own, files }: &Keys,
        follows: Option<DeploymentId>,
    ) -> Result<DeploymentId> {
        let (plan, ledger) = (new.plan.plan(), Ledger::new(new.id, Arc::clone(new.plan.plan())));
        let stands_back = ledger.awaits_approval() || plan.terms.at.is_some();
        let row =
            deployment_row(new, &ledger)?.bind(owner).bind(follows).bind(stands_back).bind(own.is_some());
        let (arrival,): (i64,) = transaction.first(row).await?.unwrap_or_default();
        let (key, key_row) = own.as_ref().map(|(key, row)| (&**key, row)).unzip();
        if let Some(key_row) = key_row {
            transaction.execute(key_row.insert()).await?;
        }
        let claimed = if new.simulated || stands_back { Vec::new() } else { plan.claimed() };
        let tables = [
            Rows::of("plans", &[new])
                .column("format", |_| FORMAT)
                .constant("body_format", FORMAT)
                .constant("body", sealing::seal(key, new.plan.body.clone())?)
                .inserted(),
            Rows::of("outbox_cursors", &[()]).column("sent", |()| 0).inserted(),
            projection::whole_node_rows(&ledger, 0, key)?,
            projection::group_rows(&ledger, None),
            Rows::of("claims", &claimed)
                .column("uid", |&node| &plan.node(node).uid)
                .column("address", |&node| plan.node(node).target.address())
                .constant("arrival", if plan.terms.rolls_back.is_some() { 0 } else { arrival })
                .inserted(),
            Rows::of("guard_members", &plan.terms.guard_members)
                .column("guard", |member| &member.guard)
                .column("uid", |member| &member.host)
                .column("zone", |member| &member.zone)
                .inserted(),
        ];
        transaction.write(new.id, &tables).await?;
        blobs::keep(transaction, new.id, files).await?;
        let overrides = (!plan.terms.overrides.is_empty()).then_some(ActionKind::Override);
        for (signature, kind) in new.signature.iter().cycle().zip([new.action].into_iter().chain(overrides)) {
            self.record_for(transaction, kind, new.id, signature).await?;
        }
        if new.origin == Origin::Queue && new.signature.is_none() {
            let signature = Signature::new("the queue", Some(format!("request {}", new.task_uuid)));
            self.add_to_trail(transaction, new.action, Subject::Deployment(new.id), &signature).await?;
        }
        if ledger.awaits_approval() {
            let snapshot = crate::notifications::snapshot(&ledger, &crate::Reasons::of(&ledger));
            self.notify(transaction, new.id, Occasion::Waiting, &snapshot).await?;
        }
        if new.origin != Origin::Run {
            self.apply_earlier_stop(transaction, new.id, &new.task_uuid).await?;
        }
        Ok(new.id)
    }
}

async fn stored_before(transaction: &mut Connection, new: &NewDeployment) -> Result<Option<DeploymentId>> {
    let find = match new.origin {
        Origin::Run => Sql::new("SELECT id FROM deployments WHERE id = $1").bind(new.id),
        _ => {
            Sql::new("SELECT id FROM deployments WHERE task_uuid = $1 AND simulated = $2 AND origin <> 'run'")
                .bind(&new.task_uuid)
                .bind(new.simulated)
        }
    };
    Ok(transaction.first::<(Uuid,)>(find).await?.map(|(id,)| DeploymentId(id)))
}

/// The owner, the member before it, whether it stands back and whether it is sealed have yet to be bound.
fn deployment_row<'a>(new: &'a NewDeployment, ledger: &Ledger) -> Result<Sql<'a>> {
    let (terms, purpose) = (&new.plan.plan.terms, new.plan.plan.purpose());
    Ok(Sql::new(
        "INSERT INTO deployments (id, task_uuid, respond_to, name, origin, simulated, state, refusal, retry_of, retention,
             search, reason, holds, rehearsal, submitter, labels, overrides, rollback_of, work, is_repair, only_looks,
             job, may_fail, owner, follows, stands_back, is_sealed, accepted_at, first_arrival)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21,
             $22, $23, $24, $25, $26, $27, (SELECT now FROM clock),
             (SELECT CASE WHEN rollback_of IS NULL THEN COALESCE(first_arrival, arrival) ELSE 0 END FROM deployments WHERE id = $9))
         RETURNING arrival",
    )
    .bind(new.id)
    .bind(&new.task_uuid)
    .bind(new.respond_to.as_ref())
    .bind(&new.name)
    .bind(new.origin.name())
    .bind(new.simulated)
    .bind(<&str>::from(DeploymentState::Waiting))
    .bind(new.refusal.as_ref())
    .bind(new.retry_of)
    .bind(micros(new.retention))
    .bind(format!("{}\n{}", new.name, new.task_uuid).to_lowercase())
    .bind(ledger.reason())
    .bind(codec::to_json(&ledger.holds())?)
    .bind(terms.rehearsal.map(<&str>::from))
    .bind(terms.submitter.as_ref())
    .bind(codec::to_json(&terms.labels)?)
    .bind(codec::to_json(&terms.overrides)?)
    .bind(terms.rolls_back)
    .bind(purpose.work)
    .bind(purpose.is_repair)
    .bind(new.plan.plan.only_looks())
    .bind(terms.job.as_ref())
    .bind(matches!(&new.plan.plan.reporting, Reporting::Own(reply) if reply.is_one_of_several_checks())))
}
