//! Nodes: within a deployment, and across them.

use std::collections::{HashMap, HashSet};

use drover_api::{Claim, Membership, Node, NodeHistory, Page, Paging, Visit};
use drover_model::{DeploymentId, NodeIx, NodeState, Timestamp};
use drover_store::sql::{Joined, Sql};
use drover_store::{Result, StoreError, from_json, variant};
use uuid::Uuid;

use crate::{Reader, among, time};

#[derive(Clone, Debug, Default)]
pub struct NodeFilter {
    /// Empty for all.
    pub states: Vec<NodeState>,
    pub group: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeRow {
    pub ix: NodeIx,
    /// The commit that last changed it.
    pub position: i64,
    pub node: Node,
}

const COLUMNS: &str = "ordinal, nodes.position, uid, address, nodes.state, task, task_started_at, tasks_ended, \
    tasks_total, charged, cause, sealed_cause, failed_task, failed_at, changed, worked_at, owed_handlers";
/// When a deployment is in a node's history. A row of an earlier release says only when the deployment began.
const DATE: &str =
    "CASE WHEN worked_at > 0 THEN worked_at WHEN worked_at IS NULL THEN COALESCE(began_at, accepted_at)
    ELSE accepted_at END";

drover_store::row! {
    struct Stored {
        ordinal: i64,
        position: i64,
        uid: String,
        address: String,
        state: String,
        task: Option<String>,
        task_started_at: Option<i64>,
        tasks_ended: i64,
        tasks_total: i64,
        charged: bool,
        cause: Option<String>,
        sealed_cause: Option<String>,
        failed_task: Option<String>,
        failed_at: Option<i64>,
        changed: Option<i64>,
        worked_at: Option<i64>,
        owed_handlers: Option<String>,
    }
}

drover_store::row! {
    struct StoredVisit {
        arrival: i64,
        id: Uuid,
        name: String,
        simulated: bool,
        rehearsal: Option<String>,
        submitter: Option<String>,
        labels: Option<String>,
        accepted_at: i64,
        motive: Option<String>,
        obstacle: Option<String>,
        sealed_reasons: Option<String>,
    }
}

impl Stored {
    fn read(self) -> Result<NodeRow> {
        let node = Node {
            uid: self.uid,
            address: self.address,
            state: variant(&self.state)?,
            task: self.task,
            task_started_at: self.task_started_at.map(time),
            tasks_ended: self.tasks_ended as u32,
            tasks_total: self.tasks_total as u32,
            charged: self.charged,
            cause: self.cause.or((self.charged && self.state == "ready")
                .then(|| "it failed, and clear_host_errors forgave it".to_owned())),
            failed_task: self.failed_task,
            failed_at: self.failed_at.map(time),
            changed: self.changed.map(|changed| changed as u32),
            worked_at: self.worked_at.filter(|&at| at > 0).map(time),
            owed_handlers: from_json(self.owed_handlers.as_deref())?,
        };
        Ok(NodeRow { ix: NodeIx(self.ordinal as u32), position: self.position, node })
    }
}

impl StoredVisit {
    fn read(self, node: Node) -> Result<Visit> {
        Ok(Visit {
            deployment: DeploymentId(self.id),
            name: self.name,
            simulated: self.simulated,
            rehearsal: crate::rehearsal(self.rehearsal.as_deref(), self.simulated)?,
            actor: self.submitter,
            labels: from_json(self.labels.as_deref())?,
            accepted_at: time(self.accepted_at),
            reason: self.motive,
            obstacle: self.obstacle,
            node,
        })
    }
}

impl Reader {
    pub async fn node(&self, id: DeploymentId, uid: &str) -> Result<Option<NodeRow>> {
        let one = Sql::new(format!("SELECT {COLUMNS} FROM nodes WHERE deployment_id = $1 AND uid = $2"));
        self.node_rows(id, one.bind(id).bind(uid)).await?.pop().map(Stored::read).transpose()
    }

    /// In the order of the plan. None if the deployment has no such group.
    pub async fn nodes(
        &self,
        id: DeploymentId,
        filter: &NodeFilter,
        paging: Paging,
    ) -> Result<Option<Page<Node>>> {
        let mut members: Option<HashSet<i64>> = None;
        if let Some(wanted) = &filter.group {
            // Plays may repeat a name.
            let named = self.member_lists(id).await?.into_iter().filter(|(name, _)| name == wanted);
            named.for_each(|(_, ordinals)| members.get_or_insert_default().extend(ordinals));
            if members.is_none() {
                return Ok(None);
            }
        }
        let list = Sql::new(format!(
            "SELECT {COLUMNS} FROM nodes WHERE deployment_id = $1 AND ordinal > $2 AND {} ORDER BY ordinal LIMIT $3",
            among("state", &filter.states)
        ));
        let most = if members.is_some() { i64::MAX } else { paging.rows_to_read() };
        let mut rows = self.node_rows(id, list.bind(id).bind(paging.cursor.unwrap_or(-1)).bind(most)).await?;
        rows.retain(|row| members.as_ref().is_none_or(|members| members.contains(&row.ordinal)));
        let nodes = rows.into_iter().map(|row| Ok((row.ordinal, row.read()?.node)));
        Ok(Some(paging.page(nodes.collect::<Result<Vec<_>>>()?)))
    }

    /// The nodes that a commit after `position` has changed, or all of them.
    pub async fn nodes_changed(&self, id: DeploymentId, after: Option<i64>) -> Result<Vec<NodeRow>> {
        let changed =
            Sql::new(format!("SELECT {COLUMNS} FROM nodes WHERE deployment_id = $1 AND position > $2"));
        self.node_rows(id, changed.bind(id).bind(after.unwrap_or(-1)))
            .await?
            .into_iter()
            .map(Stored::read)
            .collect()
    }

    pub async fn memberships(&self, id: DeploymentId) -> Result<Vec<Membership>> {
        let uids = self.uids(id).await?;
        let membership = |(name, ordinals): (String, Vec<i64>)| Membership {
            name,
            members: ordinals.iter().filter_map(|ordinal| uids.get(ordinal).cloned()).collect(),
        };
        Ok(self.member_lists(id).await?.into_iter().map(membership).collect())
    }

    pub async fn node_history(&self, uid: &str, since: Timestamp, paging: Paging) -> Result<NodeHistory> {
        let visits = Sql::new(format!(
            "SELECT arrival, id, name, simulated, rehearsal, submitter, labels, accepted_at,
                 COALESCE(reason, waiting_reason) AS obstacle, sealed_reasons, {COLUMNS},
                 (SELECT min(reason) FROM audit WHERE audit.deployment_id = id AND kind IN ('submit', 'launch', 'retry', 'redeploy', 'rollback')) AS motive
             FROM nodes JOIN deployments ON id = deployment_id
             WHERE uid = $1 AND COALESCE(ended_at, $4) >= $4 AND ($2 IS NULL OR ({DATE}, arrival) < (
                 SELECT {DATE}, arrival FROM nodes JOIN deployments ON id = deployment_id WHERE uid = $1 AND arrival = $2))
             ORDER BY {DATE} DESC, arrival DESC LIMIT $3"
        ));
        let visits = visits.bind(uid).bind(paging.cursor).bind(paging.rows_to_read()).bind(since);
        let mut visits = self.all::<Joined<StoredVisit, Stored>>(visits).await?;
        for Joined(visit, node) in &mut visits {
            self.open_cause(DeploymentId(visit.id), node.sealed_cause.take(), &mut node.cause).await?;
            let reasons =
                self.store.open_reasons(DeploymentId(visit.id), visit.sealed_reasons.take()).await?;
            visit.obstacle = reasons.and_then(|reasons| reasons.reason).or(visit.obstacle.take());
        }
        let visits =
            visits.into_iter().map(|Joined(visit, node)| Ok((visit.arrival, visit.read(node.read()?.node)?)));
        let deployments = paging.page(visits.collect::<Result<Vec<_>>>()?);
        let claims = Sql::new(
            "SELECT id, address, ended_at IS NOT NULL FROM claims JOIN deployments ON id = deployment_id
             WHERE uid = $1 AND (held OR ended_at IS NOT NULL) ORDER BY address",
        );
        let claim =
            |(id, address, needs_release)| Claim { deployment: DeploymentId(id), address, needs_release };
        Ok(NodeHistory {
            claims: self.all(claims.bind(uid)).await?.into_iter().map(claim).collect(),
            delegations: self.delegations(uid, since, paging).await?,
            host: self.hosts(Some(uid)).await?.pop(),
            releases: self.releases(uid).await?,
            deployments,
        })
    }

    async fn node_rows(&self, id: DeploymentId, list: Sql<'_>) -> Result<Vec<Stored>> {
        let mut rows: Vec<Stored> = self.all(list).await?;
        for row in &mut rows {
            self.open_cause(id, row.sealed_cause.take(), &mut row.cause).await?;
        }
        Ok(rows)
    }

    /// By ordinal.
    pub(super) async fn uids(&self, id: DeploymentId) -> Result<HashMap<i64, String>> {
        let uids = Sql::new("SELECT ordinal, uid FROM nodes WHERE deployment_id = $1").bind(id);
        Ok(self.all(uids).await?.into_iter().collect())
    }

    async fn member_lists(&self, id: DeploymentId) -> Result<Vec<(String, Vec<i64>)>> {
        let groups =
            Sql::new("SELECT name, members FROM node_groups WHERE deployment_id = $1 ORDER BY ordinal");
        let read = |(name, members): (String, String)| {
            Ok((name, serde_json::from_str(&members).map_err(StoreError::damaged)?))
        };
        self.all(groups.bind(id)).await?.into_iter().map(read).collect()
    }
}
