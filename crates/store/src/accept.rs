//! Storing new deployments.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{ActionKind, DeploymentId, DeploymentState, Ledger, Node, Origin, Plan};
use uuid::Uuid;

use crate::codec::{self, FORMAT};
use crate::error::Result;
use crate::leases::micros;
use crate::sealing::{self, Key};
use crate::sql::{Connection, Rows, Sql};
use crate::{Owner, Signature, Store, blobs, commands, projection};

/// A plan with its stored form, which takes a while to make for a large one: keep that off the async threads.
#[derive(Clone, Debug)]
pub struct StoredPlan {
    plan: Arc<Plan>,
    body: Vec<u8>,
}

impl StoredPlan {
    pub fn new(plan: Plan) -> Result<Self> {
        Ok(Self { body: codec::encode(&plan)?, plan: Arc::new(plan) })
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

impl Store {
    /// Stores a list of requests, all or none, to run in that order and to belong to `owner`.
    pub async fn accept(&self, owner: &Owner, list: &[NewDeployment]) -> Result<Vec<Accepted>> {
        let mut keys = Vec::new();
        for new in list {
            let own = self.new_key(&new.id.to_string(), new.plan.plan.is_secret()).await?;
            keys.push([self.key_for_files(own.is_some() && !new.plan.plan.blobs().is_empty()).await?, own]);
        }
        let mut transaction = self.pool.transaction().await?;
        // In one order everywhere, so that two lists cannot deadlock.
        for task_uuid in list.iter().map(|new| new.task_uuid.as_str()).collect::<BTreeSet<_>>() {
            commands::lock_request(&mut transaction, task_uuid).await?;
        }
        let mut accepted: Vec<Accepted> = Vec::new();
        for (new, keys) in list.iter().zip(&keys) {
            let id = match stored_before(&mut transaction, new).await? {
                Some(earlier) => earlier,
                None => {
                    insert(&mut transaction, owner, new, keys, accepted.last().map(|before| before.id))
                        .await?
                }
            };
            accepted.push(Accepted { id, is_new: id == new.id });
        }
        transaction.commit().await?;
        Ok(accepted)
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

async fn insert(
    transaction: &mut Connection,
    owner: &Owner,
    new: &NewDeployment,
    [files_key, key]: &[Option<Arc<Key>>; 2],
    follows: Option<DeploymentId>,
) -> Result<DeploymentId> {
    let deployment = Sql::new(
        "INSERT INTO deployments
             (id, task_uuid, respond_to, name, origin, simulated, state, refusal, follows, retry_of, owner,
              retention, is_check, holds, accepted_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, '[]', (SELECT now FROM clock)) RETURNING arrival",
    )
    .bind(new.id)
    .bind(&new.task_uuid)
    .bind(new.respond_to.as_ref())
    .bind(&new.name)
    .bind(new.origin.name())
    .bind(new.simulated)
    .bind(<&str>::from(DeploymentState::Waiting))
    .bind(new.refusal.as_ref())
    .bind(follows)
    .bind(new.retry_of)
    .bind(owner.id)
    .bind(micros(new.retention))
.bind(new.plan.plan.playbook().is_some_and(|playbook| playbook.is_check));
    let (arrival,): (i64,) = transaction.first(deployment).await?.unwrap_or_default();

    let plan = new.plan.plan();
    let ledger = Ledger::new(new.id, Arc::clone(plan));
    let claimed =
        plan.members().map(|(_, node)| node).filter(|node| !new.simulated && !Node::is_shared(&node.uid));
    let claimed: Vec<_> = claimed.collect();
    let tables = [
        Rows::of("plans", &[new])
            .column("format", |_| FORMAT)
            .constant("body_format", FORMAT)
            .constant("body", sealing::seal(key.as_deref(), new.plan.body.clone())?)
            .inserted(),
        Rows::of("outbox_cursors", &[()]).column("sent", |()| 0).inserted(),
        projection::whole_node_rows(&ledger, 0),
        projection::group_rows(&ledger, None),
        Rows::of("claims", &claimed)
            .column("uid", |node| &node.uid)
            .column("address", |node| node.target.address())
            .constant("arrival", arrival)
            .inserted(),
    ];
    transaction.write(new.id, &tables).await?;
    blobs::keep(transaction, new.id, plan.blobs(), files_key.as_deref()).await?;
    if let Some(signature) = &new.signature {
        let kind = if new.retry_of.is_some() { ActionKind::Retry } else { ActionKind::Submit };
        transaction.execute(signature.record_for(kind, new.id)).await?;
    }
    if new.origin != Origin::Run {
        commands::apply_earlier_stop(transaction, new.id, &new.task_uuid).await?;
    }
    Ok(new.id)
}
