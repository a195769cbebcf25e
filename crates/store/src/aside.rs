//! Deployments that cannot be run: setting one aside, taking it back, and ending it without its journal.

use drover_model::{ActionKind, DeploymentId, Node, NodeIx, NodeState, ReportPart, Timestamp, Whereabouts};

use crate::commit::raise_reader;
use crate::error::Result;
use crate::sql::{Rows, Sql};
use crate::{Header, Lease, Owner, Signature, Store, claims, projection, strays};

/// A member that has no final state, as its row has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenNode {
    pub ix: NodeIx,
    pub uid: String,
    pub task: Option<String>,
    /// Where the task's command runs, and as whom. A row of format 1 does not say.
    pub running_on: Option<(NodeIx, Option<String>)>,
}

/// All that ends a deployment without its journal.
#[derive(Debug)]
pub struct Abandonment<'a> {
    pub signature: &'a Signature,
    pub at: Timestamp,
    pub reason: &'a str,
    /// The final state and the cause for each open node.
    pub endings: Vec<(&'a OpenNode, NodeState, String)>,
    /// Each with the uid of the node that is held for it.
    pub strays: Vec<(&'a str, Whereabouts)>,
    /// Those of these nodes that may lack a claim.
    pub delegates: Vec<&'a Node>,
    pub parts: Vec<ReportPart>,
}

/// What keeps a deployment from running.
#[derive(Clone, Copy, Debug)]
pub enum Hindrance<'a> {
    /// An operator may mend it, and resume.
    Fault,
    /// This owner lacks something, such as ansible-core or a key. Every other tries once by itself.
    Unfit(&'a Owner),
    /// Going on could repeat tasks.
    JournalIsBehind,
}

impl Store {
    /// Ends the lease, and keeps any owner from taking the deployment up. False if the lease was lost before.
    pub async fn set_aside(&self, lease: Lease, cause: &str, hindrance: Hindrance<'_>) -> Result<bool> {
        let mut transaction = self.pool.transaction().await?;
        let set = Sql::new(
            "UPDATE deployments SET set_aside = $3, is_behind = $4, epoch = epoch + 1,
                 unfit_owners = CASE WHEN $5 THEN COALESCE(unfit_owners, '') || $6 END
             WHERE id = $1 AND epoch = $2 AND NOT settled",
        );
        let set = set
            .bind(lease.deployment)
            .bind(lease.epoch)
            .bind(cause)
            .bind(matches!(hindrance, Hindrance::JournalIsBehind));
        let unfit =
            if let Hindrance::Unfit(owner) = hindrance { owner.id.to_string() } else { String::new() };
        let is_set = transaction.execute(set.bind(!unfit.is_empty()).bind(unfit)).await? == 1;
        if is_set {
            transaction.execute(raise_reader(lease.deployment)).await?;
            let snapshot = serde_json::json!({"set_aside": cause, "reason": format!("set aside: {cause}")});
            self.notify(&mut transaction, lease.deployment, drover_model::Occasion::Waiting, &snapshot)
                .await?;
        }
        transaction.commit().await.map(|()| is_set)
    }

    /// Lets an owner try again. False unless it is set aside, for a cause that can be mended.
    pub async fn take_back(&self, deployment: DeploymentId, signature: &Signature) -> Result<bool> {
        let mut transaction = self.pool.transaction().await?;
        let take = Sql::new(
            "UPDATE deployments SET set_aside = NULL, unfit_owners = NULL, deaths = 0
             WHERE id = $1 AND set_aside IS NOT NULL AND NOT is_behind",
        );
        let is_taken = transaction.execute(take.bind(deployment)).await? == 1;
        if is_taken {
            self.record_for(&mut transaction, ActionKind::Resume, deployment, signature).await?;
        }
        transaction.commit().await.map(|()| is_taken)
    }

    pub async fn open_nodes(&self, deployment: DeploymentId) -> Result<Vec<OpenNode>> {
        let open = Sql::new(
            "SELECT ordinal, uid, task, running_on, running_as FROM nodes
             WHERE deployment_id = $1 AND state IN ('pending', 'running') ORDER BY ordinal",
        );
        let node = |(ordinal, uid, task, on, run_as): (i64, _, _, Option<i64>, _)| OpenNode {
            ix: NodeIx(ordinal as u32),
            uid,
            task,
            running_on: on.map(|on| (NodeIx(on as u32), run_as)),
        };
        Ok(self.pool.all(open.bind(deployment)).await?.into_iter().map(node).collect())
    }

    /// False if the deployment has changed since `header` was read.
    pub async fn abandon(
        &self,
        id: DeploymentId,
        header: &Header,
        abandonment: Abandonment<'_>,
    ) -> Result<bool> {
        let Abandonment { signature, at, reason, endings, strays, delegates, parts } = abandonment;
        // No daemon sends the reports of a run, and one that has ended already is set aside only for its reports.
        let sends_reports = header.origin == drover_model::Origin::Queue && !header.state.is_final();
        let position = header.position + 1;
        let guard = Sql::new(
            "UPDATE deployments SET position = $3, epoch = epoch + 1, abandoned = TRUE, set_aside = NULL, holds = '[]',
                 progress = 100, settled = $6, ended_at = COALESCE(ended_at, $5),
                 state = CASE WHEN ended_at IS NULL THEN 'error' ELSE state END,
                 reason = CASE WHEN ended_at IS NULL THEN $4 ELSE reason END,
                 sealed_reasons = CASE WHEN ended_at IS NOT NULL THEN sealed_reasons END
             WHERE id = $1 AND epoch = $2 AND position = $3 - 1 RETURNING id",
        );
        let guard =
            guard.bind(id).bind(header.epoch).bind(position).bind(reason).bind(at).bind(!sends_reports);
        let strays =
            Vec::from_iter((0..).zip(strays).map(|(count, (uid, place)): (i64, _)| (-count, uid, place)));
        // Abandoning is the way out when the key is lost, too. A stray is a host's address, which `nodes` has anyway.
        let (key, has_lost_key) = match self.key_of(id).await {
            Err(crate::StoreError::Key(_)) => (None, true),
            other => (other?, false),
        };
        let tables = [
            ended_node_rows(&endings, position),
            strays::rows(&strays, key.as_deref())?,
            crate::claims::urgent_rows(delegates.into_iter()),
            projection::outbox_rows(if sends_reports { &parts } else { &[] }, position, at, key.as_deref())?,
        ];
        let mut transaction = self.pool.transaction().await?;
        if has_lost_key {
            // The reports that wait cannot be read, and must not keep the final one back.
            transaction.execute(Sql::new("DELETE FROM outbox WHERE deployment_id = $1").bind(id)).await?;
            let reopen = "UPDATE outbox_cursors SET sealed_through = sent_through WHERE deployment_id = $1";
            transaction.execute(Sql::new(reopen).bind(id)).await?;
        }
        if !transaction.write_guarded(self.pool.guarded(guard, id, &tables)).await? {
            return Ok(false);
        }
        if !sends_reports {
            transaction.execute(Sql::new("DELETE FROM outbox WHERE deployment_id = $1").bind(id)).await?;
        }
        transaction.execute(raise_reader(id)).await?;
        self.record_for(&mut transaction, ActionKind::Abandon, id, signature).await?;
        crate::hosts::record_abandoned(&mut transaction, id, position).await?;
        if !header.state.is_final() {
            self.notify(&mut transaction, id, drover_model::Occasion::Error, &serde_json::json!({})).await?;
        }
        claims::give_up(&mut transaction, id).await?;
        transaction.commit().await.map(|()| true)
    }
}

/// The rows exist, so what does not change needs only a stand-in.
fn ended_node_rows<'a>(endings: &'a [(&OpenNode, NodeState, String)], position: u64) -> Rows<'a> {
    Rows::of("nodes", endings)
        .constant("position", position)
        .constant("ordinal", 0)
        .constant("address", "")
        .constant("tasks_ended", 0)
        .constant("tasks_total", 0)
        .constant("charged", false)
        .column("uid", |(node, ..)| &node.uid)
        .column("state", |(_, state, _)| <&str>::from(state))
        .column("cause", |(.., cause)| cause)
        .upserted(
            "ON CONFLICT (deployment_id, uid) DO UPDATE SET state = excluded.state, cause = excluded.cause, task = NULL,
             sealed_cause = NULL,
             task_started_at = NULL, running_on = NULL, running_as = NULL, position = excluded.position",
        )
}
