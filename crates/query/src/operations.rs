//! What those who run drover look at: the audit trail, parked messages, and totals.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use drover_api::{Action, AuditEntry, NodeCounts, Page, Paging, Parked};
use drover_model::{DeploymentId, DeploymentState, Timestamp};
use drover_store::sql::Sql;
use drover_store::{Result, variant};

use crate::{Reader, time};

/// The state of the whole database, for metrics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Totals {
    pub deployments: HashMap<DeploymentState, i64>,
    /// Of the deployments that have not ended.
    pub nodes: NodeCounts,
    /// Nodes that an ended deployment still holds, because a command may be alive.
    pub held_nodes: i64,
    pub set_aside: i64,
    pub drifted_hosts: i64,
    pub parked: i64,
    pub awaiting_approval: i64,
    pub outbox_depth: i64,
    pub outbox_oldest: Duration,
}

impl Reader {
    pub(super) async fn actions(&self, id: DeploymentId) -> Result<Vec<Action>> {
        let trail = Sql::new(
            "SELECT kind, actor, reason, given_at FROM (
                 SELECT 0 AS number, kind, actor, reason, given_at FROM audit WHERE deployment_id = $1 AND uid IS NULL
                 UNION ALL SELECT number, kind, actor, reason, given_at FROM commands WHERE deployment_id = $1
             ) trail ORDER BY given_at, number",
        );
        self.trail(trail.bind(id)).await
    }

    pub(super) async fn releases(&self, uid: &str) -> Result<Vec<Action>> {
        let trail =
            Sql::new("SELECT kind, actor, reason, given_at FROM audit WHERE uid = $1 ORDER BY given_at");
        self.trail(trail.bind(uid)).await
    }

    pub(super) async fn trail(&self, trail: Sql<'_>) -> Result<Vec<Action>> {
        let action = |(kind, actor, reason, at): (String, _, _, _)| {
            Ok(Action { kind: variant(&kind)?, actor, reason, at: time(at) })
        };
        self.all(trail).await?.into_iter().map(action).collect()
    }

    /// Newest first.
    pub async fn audit_trail(&self, since: Timestamp, paging: Paging) -> Result<Page<AuditEntry>> {
        let list = Sql::new(
            "SELECT id, kind, actor, reason, given_at, deployment_id, subject FROM audit_trail
             WHERE id < $1 AND given_at >= $2 ORDER BY id DESC LIMIT $3",
        );
        let list = list.bind(paging.cursor.unwrap_or(i64::MAX)).bind(since).bind(paging.rows_to_read());
        let entry =
            |(id, kind, actor, reason, at, deployment, subject): (_, String, _, _, _, Option<_>, _)| {
                let action = Action { kind: variant(&kind)?, actor, reason, at: time(at) };
                Ok((id, AuditEntry { id, action, deployment: deployment.map(DeploymentId), subject }))
            };
        Ok(paging.page(self.all(list).await?.into_iter().map(entry).collect::<Result<Vec<_>>>()?))
    }

    /// Newest first.
    pub async fn parked(&self, paging: Paging) -> Result<Page<Parked>> {
        let list = Sql::new(
            "SELECT id, queue, cause, CAST(length(body) AS bigint), received_at FROM parked
             WHERE id < $1 ORDER BY id DESC LIMIT $2",
        );
        let rows = self.all(list.bind(paging.cursor.unwrap_or(i64::MAX)).bind(paging.rows_to_read())).await?;
        Ok(paging.page(rows.into_iter().map(|(id, queue, cause, bytes, at): (i64, _, _, i64, _)| {
            (id, Parked { id, queue, cause, bytes: bytes.cast_unsigned(), received_at: time(at) })
        })))
    }

    pub async fn parked_body(&self, id: i64) -> Result<Option<Vec<u8>>> {
        let body = Sql::new("SELECT body FROM parked WHERE id = $1").bind(id);
        Ok(self.first(body).await?.map(|(body,)| body))
    }

    /// `counts` gives rows of a state and a count.
    async fn node_counts(&self, counts: Sql<'_>) -> Result<NodeCounts> {
        let mut nodes = NodeCounts::default();
        for (state, count) in self.all::<(String, i64)>(counts).await? {
            *nodes.of_mut(variant(&state)?) = count as u32;
        }
        Ok(nodes)
    }

    pub async fn totals(&self) -> Result<Totals> {
        let deployments = Sql::new("SELECT state, count(*) FROM deployments GROUP BY state");
        let deployments = self.all::<(String, i64)>(deployments).await?.into_iter();
        let nodes = Sql::new(
            "SELECT state, count(*) FROM nodes
             WHERE deployment_id IN (SELECT id FROM deployments WHERE NOT settled AND ended_at IS NULL) GROUP BY state",
        );
        let rest = Sql::new(
            "SELECT (SELECT count(*) FROM claims JOIN deployments ON id = deployment_id WHERE ended_at IS NOT NULL),
                 (SELECT count(*) FROM deployments WHERE NOT settled AND set_aside IS NOT NULL),
                 (SELECT count(*) FROM parked), count(*), min(created_at), (SELECT now FROM clock) FROM outbox",
        );
        let (held_nodes, set_aside, parked, outbox_depth, oldest, now): (_, _, _, _, Option<i64>, i64) =
            self.first(rest).await?.unwrap_or_default();
        Ok(Totals {
            deployments: deployments
                .map(|(state, count)| Ok((variant(&state)?, count)))
                .collect::<Result<_>>()?,
            nodes: self.node_counts(nodes).await?,
            held_nodes,
            set_aside,
            awaiting_approval: self
                .held_deployments()
                .await?
                .iter()
                .filter(|it| it.holds.iter().any(|hold| hold.approval.is_some()))
                .count() as i64,
            drifted_hosts: HashSet::<_>::from_iter(
                self.drifted_hosts(None).await?.into_iter().map(|it| it.uid),
            )
            .len() as i64,
            parked,
            outbox_depth,
            outbox_oldest: Timestamp(now).since(Timestamp(oldest.unwrap_or(now))),
        })
    }
}
