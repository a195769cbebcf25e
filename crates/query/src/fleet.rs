//! Hosts, guards and webhooks, across all deployments.

use std::collections::{BTreeMap, HashMap};

use drover_api::{Action, Delegation, Host, Paging, Undelivered};
use drover_model::{DeploymentId, NodeState, Timestamp};
use drover_store::sql::Sql;
use drover_store::{Result, from_json, variant};
use uuid::Uuid;

use crate::{Reader, time};

const ACTIONS_SHOWN: u32 = 20;
const UNDELIVERED_SHOWN: u32 = 100;

impl Reader {
    /// All that a real deployment has had, or only one, by name.
    pub async fn hosts(&self, only: Option<&str>) -> Result<Vec<Host>> {
        let ended = Sql::new(
            "SELECT uid, deployment_id, state, ended_at, actor, labels, broken_in IS NOT NULL FROM hosts WHERE $1 IS NULL OR uid = $1",
        );
        let mut hosts = BTreeMap::new();
        for (uid, id, state, at, actor, labels, broken) in
            self.all::<(String, _, Option<String>, Option<_>, _, Option<String>, _)>(ended.bind(only)).await?
        {
            let (state, labels) = (state.as_deref().map(variant).transpose()?, from_json(labels.as_deref())?);
            let deployment = state.map(|_: NodeState| DeploymentId(id));
            hosts.insert(
                uid.clone(),
                Host { uid, deployment, state, at: at.map(time), actor, labels, broken },
            );
        }
        let running = Sql::new(
            "SELECT uid, id, began_at, submitter FROM deployments JOIN nodes ON deployment_id = id
             WHERE NOT settled AND NOT simulated AND rehearsal IS NULL AND nodes.state = 'running' AND ($1 IS NULL OR uid = $1)",
        );
        for (uid, id, at, actor) in self.all::<(String, _, Option<_>, _)>(running.bind(only)).await? {
            let host = hosts.entry(uid.clone()).or_insert_with(|| Host { uid, ..Host::default() });
            (host.deployment, host.state, host.at, host.actor) =
                (Some(DeploymentId(id)), Some(NodeState::Running), at.map(time), actor);
        }
        Ok(hosts.into_values().collect())
    }

    /// The deployment's nodes that it did not make ready, and a later one has. Each has that one.
    pub async fn overtaken(&self, id: DeploymentId) -> Result<Vec<(String, DeploymentId)>> {
        let overtaken = Sql::new(
            "SELECT nodes.uid, ready_in FROM deployments JOIN nodes ON nodes.deployment_id = id JOIN hosts ON hosts.uid = nodes.uid
             WHERE id = $1 AND nodes.state <> 'ready' AND ready_at > COALESCE(began_at, accepted_at) ORDER BY ordinal",
        );
        Ok(self
            .all(overtaken.bind(id))
            .await?
            .into_iter()
            .map(|(uid, later)| (uid, DeploymentId(later)))
            .collect())
    }

    pub(super) async fn delegations(
        &self,
        uid: &str,
        since: Timestamp,
        paging: Paging,
    ) -> Result<Vec<Delegation>> {
        let list = Sql::new(
            "SELECT id, name, rehearsal, submitter, labels, accepted_at FROM delegates JOIN deployments ON id = deployment_id
             WHERE uid = $1 AND COALESCE(ended_at, $2) >= $2 ORDER BY arrival DESC LIMIT $3",
        );
        let delegation =
            |(id, name, rehearsal, actor, labels, at): (_, _, Option<String>, _, Option<String>, _)| {
                let (rehearsal, labels) =
                    (crate::rehearsal(rehearsal.as_deref(), false)?, from_json(labels.as_deref())?);
                Ok(Delegation {
                    deployment: DeploymentId(id),
                    name,
                    rehearsal,
                    actor,
                    labels,
                    accepted_at: time(at),
                })
            };
        self.all(list.bind(uid).bind(since).bind(paging.size())).await?.into_iter().map(delegation).collect()
    }

    pub async fn guard_actions(&self, guard: &str) -> Result<Vec<Action>> {
        let trail = Sql::new(
            "SELECT kind, actor, reason, given_at FROM (SELECT * FROM guard_actions WHERE guard = $1 ORDER BY id DESC LIMIT $2) latest ORDER BY id",
        );
        self.trail(trail.bind(guard).bind(ACTIONS_SHOWN)).await
    }

    /// For each webhook, how many notifications wait, and how many are given up.
    pub async fn backlogs(&self) -> Result<HashMap<String, (u32, u32)>> {
        let counts = Sql::new(
            "SELECT webhook, count(due_at), count(*) - count(due_at) FROM notifications GROUP BY webhook",
        );
        let backlog =
            |(webhook, waiting, given_up): (_, i64, i64)| (webhook, (waiting as u32, given_up as u32));
        Ok(self.all(counts).await?.into_iter().map(backlog).collect())
    }

    /// Newest first.
    pub async fn undelivered(&self, webhook: &str) -> Result<Vec<Undelivered>> {
        let list = Sql::new(
            "SELECT deployment_id, occasion, created_at, tries, due_at IS NULL, error FROM notifications WHERE webhook = $1 ORDER BY id DESC LIMIT $2",
        );
        let read = |(id, occasion, at, tries, given_up, error): (Uuid, String, _, i64, _, _)| {
            Ok(Undelivered {
                deployment: DeploymentId(id),
                occasion: variant(&occasion)?,
                created_at: time(at),
                tries: tries as u32,
                given_up,
                error,
            })
        };
        self.all(list.bind(webhook).bind(UNDELIVERED_SHOWN)).await?.into_iter().map(read).collect()
    }
}
