//! Finding, listing and summing up deployments.

use drover_api::{Deployment, Group, NodeCounts, Overview, Page, Paging, Rollback};
use drover_model::{Command, CommandKind, DeploymentId, DeploymentState, Hold, HoldKind};
use drover_store::sql::Sql;
use drover_store::{Reasons, Result, StoreError, from_json, ids_beginning, variant};
use uuid::Uuid;

use crate::{Reader, among, time};

#[derive(Clone, Debug, Default)]
pub struct DeploymentFilter {
    /// Empty for all.
    pub states: Vec<DeploymentState>,
    /// A part of the name or `task_uuid`, or the start of the id.
    pub search: Option<String>,
    /// It has each, with this value if one is given.
    pub labels: Vec<(String, Option<String>)>,
    pub has_failed_nodes: bool,
    /// If it is set, only these jobs' are listed.
    pub jobs: Option<Vec<String>>,
}

/// A column of the last command that begins or ends an operator's pause.
macro_rules! last_pause_command {
    ($column:literal) => {
        concat!(
            "(SELECT commands.",
            $column,
            " FROM commands WHERE deployment_id = deployments.id AND ended_at IS NULL
                AND (kind IN ('pause', 'pause_after_host', 'stop_after_host')
                    OR kind = 'resume' AND COALESCE(hold, '*') IN ('operator', '*'))
                ORDER BY number DESC LIMIT 1) AS pause_",
            $column,
            ", "
        )
    };
}

const COLUMNS: &str = concat!(last_pause_command!("kind"), last_pause_command!("actor"), last_pause_command!("reason"), "arrival, id, task_uuid, name, origin, simulated, state, holds, waits, set_aside, sealed_reasons,
    rehearsal, submitter, labels, overrides, stage, rollback_of, is_killing,
    (SELECT string_agg(kind, ',') FROM commands
        WHERE deployment_id = deployments.id AND ended_at IS NULL AND kind IN ('stop', 'kill', 'reject')) AS stops,
    ended_at IS NULL AND set_aside IS NULL
        AND NOT EXISTS (SELECT 1 FROM owners WHERE owners.id = owner AND lease_until > (SELECT now FROM clock)) AS unowned,
    COALESCE('set aside: ' || set_aside, reason, waiting_reason) AS reason,
    (SELECT string_agg(counted, ',') FROM (
        SELECT nodes.state || ' ' || count(*) AS counted FROM nodes WHERE deployment_id = deployments.id GROUP BY nodes.state
    ) counts) AS node_counts,
    (SELECT count(*) FROM nodes WHERE deployment_id = deployments.id AND changed > 0) AS changed_hosts,
    job, progress, waiting_for, retry_of, accepted_at, began_at, ended_at");

drover_store::row! {
    struct Stored {
        arrival: i64,
        id: Uuid,
        task_uuid: String,
        name: String,
        origin: String,
        simulated: bool,
        rehearsal: Option<String>,
        submitter: Option<String>,
        labels: Option<String>,
        overrides: Option<String>,
        stage: Option<String>,
        rollback_of: Option<Uuid>,
        is_killing: bool,
        /// A stop holds from the moment that it is stored, though no owner may have heard of it.
        stops: Option<String>,
        /// So does a pause.
        pause_kind: Option<String>,
        pause_actor: Option<String>,
        pause_reason: Option<String>,
        unowned: bool,
        waits: Option<String>,
        state: String,
        reason: Option<String>,
        holds: Option<String>,
        set_aside: Option<String>,
        sealed_reasons: Option<String>,
        /// Such as `ready 3,error 1`.
        node_counts: Option<String>,
        changed_hosts: i64,
        job: Option<String>,
        progress: i64,
        waiting_for: Option<Uuid>,
        retry_of: Option<Uuid>,
        accepted_at: i64,
        began_at: Option<i64>,
        ended_at: Option<i64>,
    }
}

impl Reader {
    /// Newest first.
    pub async fn deployments(&self, filter: &DeploymentFilter, paging: Paging) -> Result<Page<Deployment>> {
        let search = filter.search.as_deref().unwrap_or_default();
        let pattern =
            format!("%{}%", search.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let (low, high) = ids_beginning(search).unzip();
        // Neither database has the other's function for finding text.
        let labelled = String::from_iter(
            (8..)
                .take(filter.labels.len())
                .map(|number| format!(" AND replace(labels, ${number}, '') <> labels")),
        );
        let list = Sql::new(format!(
            "SELECT {COLUMNS} FROM deployments WHERE arrival < $1 AND {} AND (id BETWEEN $3 AND $4
                 OR COALESCE(search, lower(name || ' ' || task_uuid)) LIKE $2 ESCAPE '!') {labelled}
             AND (NOT $6 OR EXISTS (SELECT 1 FROM nodes WHERE deployment_id = id AND nodes.state = 'error'))
             AND ($7 IS NULL OR replace($7, ' ' || job || ' ', '') <> $7)
             ORDER BY arrival DESC LIMIT $5",
            among("state", &filter.states)
        ));
        let list = list.bind(paging.cursor.unwrap_or(i64::MAX)).bind(pattern).bind(low).bind(high);
        let jobs = filter.jobs.as_ref().map(|jobs| format!(" {} ", jobs.join(" ")));
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let labels = filter.labels.iter().map(|(key, value)| {
            let mut text = format!("{}:{}", quoted(key), value.as_deref().map(quoted).unwrap_or_default());
            // As in git, the start of a commit's name is enough.
            if key == "git.commit" && value.is_some() {
                text.pop();
            }
            text
        });
        let rows = self
            .all::<Stored>(
                labels.fold(
                    list.bind(paging.rows_to_read()).bind(filter.has_failed_nodes).bind(jobs),
                    Sql::bind,
                ),
            )
            .await?;
        let mut deployments = Vec::new();
        for row in rows {
            deployments.push((row.arrival, self.open_deployment(row).await?));
        }
        Ok(paging.page(deployments))
    }

    /// Those that have not ended and have a hold, oldest first.
    pub async fn held_deployments(&self) -> Result<Vec<Deployment>> {
        let held = format!(
            "SELECT {COLUMNS} FROM deployments WHERE NOT settled AND (holds <> '[]' OR waits <> '[]' OR waiting_node IS NOT NULL)
             ORDER BY arrival"
        );
        self.open_deployments(Sql::new(held)).await
    }

    /// The latest of each job. A rollback would hide that it has failed.
    pub async fn last_of_jobs(&self) -> Result<Vec<Deployment>> {
        let latest =
            "SELECT max(arrival) FROM deployments WHERE job IS NOT NULL AND rollback_of IS NULL GROUP BY job";
        self.open_deployments(Sql::new(format!(
            "SELECT {COLUMNS} FROM deployments WHERE arrival IN ({latest})"
        )))
        .await
    }

    /// The job's latest that was real and has ended ready.
    pub async fn last_good_of(&self, job: &str) -> Result<Option<Deployment>> {
        let last = Sql::new(format!(
            "SELECT {COLUMNS} FROM deployments WHERE job = $1 AND state = 'ready' AND rehearsal IS NULL
             ORDER BY arrival DESC LIMIT 1"
        ));
        Ok(self.open_deployments(last.bind(job)).await?.pop())
    }

    /// All that have a deployment, whether or not they are still defined.
    pub async fn job_names(&self) -> Result<Vec<String>> {
        let names = self.all(Sql::new("SELECT DISTINCT job FROM deployments WHERE job IS NOT NULL")).await?;
        Ok(names.into_iter().map(|(name,)| name).collect())
    }

    async fn open_deployments(&self, list: Sql<'_>) -> Result<Vec<Deployment>> {
        let mut deployments = Vec::new();
        for row in self.all(list).await? {
            deployments.push(self.open_deployment(row).await?);
        }
        Ok(deployments)
    }

    pub async fn deployment(&self, id: DeploymentId) -> Result<Deployment> {
        let one = Sql::new(format!("SELECT {COLUMNS} FROM deployments WHERE id = $1")).bind(id);
        self.open_deployment(self.first(one).await?.ok_or(StoreError::NoSuchDeployment(id))?).await
    }

    async fn open_deployment(&self, mut row: Stored) -> Result<Deployment> {
        let Some(sealed) = row.sealed_reasons.take() else { return row.read(None) };
        let _turn = self.turns.acquire().await;
        let reasons = self.store.open_reasons(DeploymentId(row.id), Some(sealed)).await?;
        row.read(reasons)
    }

    /// How many commits the deployment has. Whatever is read afterwards includes at least those.
    pub async fn position(&self, id: DeploymentId) -> Result<i64> {
        let position = Sql::new("SELECT position FROM deployments WHERE id = $1").bind(id);
        Ok(self.first::<(i64,)>(position).await?.ok_or(StoreError::NoSuchDeployment(id))?.0)
    }

    pub async fn has_begun_a_play(&self, id: DeploymentId) -> Result<bool> {
        let stage = Sql::new("SELECT stage FROM deployments WHERE id = $1 AND stage IS NOT NULL").bind(id);
        Ok(self.first::<(String,)>(stage).await?.is_some())
    }

    pub async fn overview(&self, id: DeploymentId) -> Result<Overview> {
        let deployment = self.deployment(id).await?;
        // A list of n numbers has n - 1 commas, and counting them here keeps long lists off the wire.
        let groups = Sql::new(
            "SELECT name, members = '[]', CAST(length(members) - length(replace(members, ',', '')) AS bigint),
                 budget, spent
             FROM node_groups WHERE deployment_id = $1 ORDER BY ordinal",
        );
        let group = |(name, is_empty, commas, budget, spent): (String, bool, i64, Option<i64>, i64)| Group {
            name,
            size: if is_empty { 0 } else { commas as u32 + 1 },
            budget: budget.map(|budget| budget as u32),
            spent: spent as u32,
        };
        let retries = Sql::new("SELECT id FROM deployments WHERE retry_of = $1 ORDER BY arrival").bind(id);
        let rollbacks =
            Sql::new("SELECT id, state FROM deployments WHERE rollback_of = $1 ORDER BY arrival").bind(id);
        let rollback =
            |(id, state): (_, String)| Ok(Rollback { id: DeploymentId(id), state: variant(&state)? });
        let rollbacks = self.all(rollbacks).await?.into_iter().map(rollback).collect::<Result<Vec<_>>>()?;
        Ok(Overview {
            deployment,
            groups: self.all(groups.bind(id)).await?.into_iter().map(group).collect(),
            rollback: rollbacks.first().map(|first: &Rollback| first.id),
            rollbacks,
            actions: self.actions(id).await?,
            retries: self.all(retries).await?.into_iter().map(|(id,)| DeploymentId(id)).collect(),
        })
    }
}

impl Stored {
    fn read(self, opened: Option<Reasons>) -> Result<Deployment> {
        let (pause, mut deployment) = (self.pause()?, self.committed(opened)?);
        let may_pause = matches!(
            deployment.state,
            DeploymentState::Waiting | DeploymentState::Running | DeploymentState::Paused
        );
        if let Some(pause) = pause.filter(|pause| may_pause && !deployment.holds.contains(pause)) {
            deployment.holds.retain(|hold| hold.kind != HoldKind::Operator);
            deployment.holds.push(pause);
            (deployment.state, deployment.reason) =
                (DeploymentState::Paused, Some(Hold::reasons(&deployment.holds)));
        }
        Ok(deployment)
    }

    /// The operator's hold that the stored commands come to, though no owner may have heard of them.
    fn pause(&self) -> Result<Option<Hold>> {
        let kind =
            self.pause_kind.as_deref().filter(|_| self.set_aside.is_none()).map(variant).transpose()?;
        let Some(kind @ (CommandKind::Pause | CommandKind::PauseAfterHost)) = kind else { return Ok(None) };
        let command =
            Command::new(kind, self.pause_actor.clone().unwrap_or_default(), self.pause_reason.clone());
        let hold = Hold::new(Hold::OPERATOR, HoldKind::Operator, command.describe());
        Ok(Some(Hold { after_host: kind == CommandKind::PauseAfterHost, ..hold }))
    }

    fn committed(mut self, opened: Option<Reasons>) -> Result<Deployment> {
        let mut nodes = NodeCounts::default();
        for (state, count) in self
            .node_counts
            .iter()
            .flat_map(|counts| counts.split(','))
            .filter_map(|pair| pair.split_once(' '))
        {
            *nodes.of_mut(variant(state)?) = count.parse().map_err(StoreError::damaged)?;
        }
        let mut holds: [Vec<_>; 2] = [from_json(self.holds.as_deref())?, from_json(self.waits.as_deref())?];
        if let Some(opened) = opened {
            self.reason = opened.reason.filter(|_| self.set_aside.is_none()).or(self.reason);
            holds[0] = opened.holds;
        }
        let stops = self.stops.as_deref().filter(|_| self.set_aside.is_none());
        Ok(Deployment {
            id: DeploymentId(self.id),
            task_uuid: self.task_uuid,
            name: self.name,
            origin: variant(&self.origin)?,
            simulated: self.simulated,
            rehearsal: crate::rehearsal(self.rehearsal.as_deref(), self.simulated)?,
            submitter: self.submitter,
            labels: from_json(self.labels.as_deref())?,
            overrides: from_json(self.overrides.as_deref())?,
            stage: from_json(self.stage.as_deref())?,
            killing: self.ended_at.is_none()
                && (self.is_killing || stops.is_some_and(|kinds| kinds.contains("kill"))),
            unowned: self.unowned,
            rollback_of: self.rollback_of.map(DeploymentId),
            state: if stops.is_some() { DeploymentState::Stopping } else { variant(&self.state)? },
            reason: self.reason,
            progress: self.progress as u8,
            nodes,
            changed_hosts: self.changed_hosts as u32,
            job: self.job,
            holds: if stops.is_some() { Vec::new() } else { holds.concat() },
            set_aside: self.set_aside,
            waiting_for: self.waiting_for.map(DeploymentId),
            retry_of: self.retry_of.map(DeploymentId),
            accepted_at: time(self.accepted_at),
            began_at: self.began_at.map(time),
            ended_at: self.ended_at.map(time),
        })
    }
}
