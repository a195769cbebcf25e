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

drover_store::row! {
    struct StoredHost {
        uid: String,
        deployment_id: Uuid,
        state: Option<String>,
        ended_at: Option<i64>,
        actor: Option<String>,
        labels: Option<String>,
        broken_in: Option<Uuid>,
        failed_task: Option<String>,
        owed_handlers: Option<String>,
    }
}

pub struct DriftedHost {
    pub uid: String,
    pub job: String,
    pub check: DeploymentId,
    pub at: drover_api::Time,
}

impl StoredHost {
    fn read(self) -> Result<Host> {
        let state: Option<NodeState> = self.state.as_deref().map(variant).transpose()?;
        Ok(Host {
            uid: self.uid,
            deployment: state.map(|_| DeploymentId(self.deployment_id)),
            state,
            at: self.ended_at.map(time),
            actor: self.actor,
            labels: from_json(self.labels.as_deref())?,
            labelled_by: BTreeMap::new(),
            broken: self.broken_in.is_some(),
            broken_in: self.broken_in.map(DeploymentId),
            failed_task: self.failed_task.filter(|_| self.broken_in.is_some()),
            owed_handlers: from_json(self.owed_handlers.as_deref())?,
            held: false,
            drifted: Vec::new(),
        })
    }
}

impl Reader {
    /// All that a real deployment has had, or only one, by name.
    pub async fn hosts(&self, only: Option<&str>) -> Result<Vec<Host>> {
        let ended = Sql::new(
            "SELECT uid, deployment_id, state, ended_at, actor, labels, broken_in, failed_task, owed_handlers
             FROM hosts WHERE $1 IS NULL OR uid = $1",
        );
        let mut hosts = BTreeMap::new();
        for row in self.all::<StoredHost>(ended.bind(only)).await? {
            hosts.insert(row.uid.clone(), row.read()?);
        }
        let labels = Sql::new(
            "SELECT uid, key, value, deployment_id FROM host_labels WHERE value IS NOT NULL AND ($1 IS NULL OR uid = $1)",
        );
        for (uid, key, value, id) in self.all::<(String, String, _, _)>(labels.bind(only)).await? {
            if let Some(host) = hosts.get_mut(&uid) {
                host.labelled_by.insert(key.clone(), DeploymentId(id));
                host.labels.insert(key, value);
            }
        }
        let running = Sql::new(
            "SELECT uid, id, began_at, submitter FROM deployments JOIN nodes ON deployment_id = id
             WHERE NOT settled AND NOT simulated AND rehearsal IS NULL AND NOT only_looks AND nodes.state = 'running'
                 AND ($1 IS NULL OR uid = $1)",
        );
        for (uid, id, at, actor) in self.all::<(String, _, Option<_>, _)>(running.bind(only)).await? {
            let host = hosts.entry(uid.clone()).or_insert_with(|| Host { uid, ..Host::default() });
            (host.deployment, host.state, host.at, host.actor) =
                (Some(DeploymentId(id)), Some(NodeState::Running), at.map(time), actor);
        }
        for uid in self.held_hosts(only).await? {
            hosts.entry(uid.clone()).or_insert_with(|| Host { uid, ..Host::default() }).held = true;
        }
        for DriftedHost { uid, job, .. } in self.drifted_hosts(only).await? {
            hosts.entry(uid.clone()).or_insert_with(|| Host { uid, ..Host::default() }).drifted.push(job);
        }
        Ok(hosts.into_values().collect())
    }

    /// All or only one of those on which a deployment that has ended has left a command that may be alive.
    pub async fn held_hosts(&self, only: Option<&str>) -> Result<Vec<String>> {
        let held = Sql::new(
            "SELECT DISTINCT uid FROM strays JOIN deployments ON deployments.id = deployment_id
             WHERE ended_at IS NOT NULL AND ($1 IS NULL OR uid = $1)",
        );
        Ok(self.all(held.bind(only)).await?.into_iter().map(|(uid,)| uid).collect())
    }

    /// All or only one, by job, check and name.
    pub async fn drifted_hosts(&self, only: Option<&str>) -> Result<Vec<DriftedHost>> {
        let list = Sql::new(format!(
            "SELECT uid, job, deployment_id, ended_at FROM checks WHERE changed > 0 AND ($1 IS NULL OR uid = $1)
             AND NOT EXISTS (SELECT 1 FROM good_runs good
                 WHERE good.uid = checks.uid AND {} AND good.ended_at > checks.ended_at)
             ORDER BY job, deployment_id, uid",
            drover_store::covers("good.work", "checks.work")
        ));
        let host = |(uid, job, id, at)| DriftedHost { uid, job, check: DeploymentId(id), at: time(at) };
        Ok(self.all(list.bind(only)).await?.into_iter().map(host).collect())
    }

    /// The uids that an action with this key has released.
    pub async fn released_under(&self, key: &str) -> Result<Vec<String>> {
        let released = Sql::new(
            "SELECT DISTINCT uid FROM audit WHERE kind = 'release' AND key = $1 AND uid IS NOT NULL ORDER BY uid",
        );
        Ok(self.all(released.bind(key)).await?.into_iter().map(|(uid,)| uid).collect())
    }

    /// By uid, the handlers that deployments of this work have notified and not run.
    pub async fn hosts_that_owe_handlers(&self, work: Option<&str>) -> Result<HashMap<String, Vec<String>>> {
        let owing =
            Sql::new("SELECT uid, owed_handlers FROM hosts WHERE owed_handlers IS NOT NULL AND owed_by = $1");
        let read = |(uid, handlers): (_, String)| Ok((uid, from_json(Some(&handlers))?));
        self.all(owing.bind(work)).await?.into_iter().map(read).collect()
    }

    /// The uids that each deployment wants which waits until another is done with one of them, or for a repair.
    pub async fn wanted_nodes(&self) -> Result<HashMap<DeploymentId, Vec<String>>> {
        let wanted = Sql::new(
            "SELECT id, uid FROM deployments JOIN claims ON deployment_id = id
             WHERE NOT settled AND (has_yielded OR waiting_for IS NOT NULL AND waiting_node IS NOT NULL) ORDER BY uid",
        );
        let mut by_deployment = HashMap::<_, Vec<_>>::new();
        for (id, uid) in self.all(wanted).await? {
            by_deployment.entry(DeploymentId(id)).or_default().push(uid);
        }
        Ok(by_deployment)
    }

    pub(super) async fn delegations(
        &self,
        uid: &str,
        since: Timestamp,
        paging: Paging,
    ) -> Result<Vec<Delegation>> {
        let list = Sql::new(
            "SELECT id, name, rehearsal, submitter, labels, accepted_at, began_at FROM delegates JOIN deployments ON id = deployment_id
             WHERE uid = $1 AND COALESCE(ended_at, $2) >= $2 ORDER BY arrival DESC LIMIT $3",
        );
        let delegation = |(id, name, rehearsal, actor, labels, at, began_at): (
            _,
            _,
            Option<String>,
            _,
            Option<String>,
            _,
            Option<_>,
        )| {
            let (rehearsal, labels) =
                (crate::rehearsal(rehearsal.as_deref(), false)?, from_json(labels.as_deref())?);
            Ok(Delegation {
                deployment: DeploymentId(id),
                name,
                rehearsal,
                actor,
                labels,
                accepted_at: time(at),
                began_at: began_at.map(time),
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
