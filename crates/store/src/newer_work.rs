//! What later deployments have done on the hosts of one that waited, or that is retried.

use std::collections::HashSet;

use drover_model::{DeploymentId, Plan, Purpose, text};
use uuid::Uuid;

use crate::sql::Sql;
use crate::{Result, Store};

/// A condition on two texts of [`Purpose::work`]: the first runs all that the second does.
pub fn covers(whole: &str, part: &str) -> String {
    let mark = Purpose::PART_MARK;
    format!("({part} = {whole} OR substr({part}, 1, length({whole}) + {}) = {whole} || '{mark}')", mark.len())
}

/// Why a deployment may not run, if it would undo newer work on these hosts.
pub fn undoing(overtaken: &[(String, DeploymentId)]) -> Option<String> {
    (!overtaken.is_empty()).then(|| {
        format!(
            "it would undo newer work, since later deployments have made these ready: {}; `drover retry --force` goes \
             on all the same with the hosts that it has not finished, and `drover redeploy` with all",
            listed(overtaken)
        )
    })
}

fn listed(hosts: &[(String, DeploymentId)]) -> String {
    let hosts = Vec::from_iter(hosts.iter().map(|(uid, later)| format!("{uid} (in {})", later.short())));
    text::some_of(hosts.iter().map(String::as_str), text::HOSTS_NAMED)
}

impl Store {
    /// Why a deployment that is about to get its nodes may not use them, if it may not.
    pub(crate) async fn newer_work_against(
        &self,
        deployment: DeploymentId,
        plan: &Plan,
    ) -> Result<Option<String>> {
        let original = plan.terms.retry.map_or(deployment, |retry| retry.original);
        let inherited = plan.playbook().and_then(|playbook| playbook.inherited.as_ref());
        if inherited.is_some_and(|inherited| inherited.from_failure)
            && let obstacle @ Some(_) = self.obstacle_to_going_on(original).await?
        {
            return Ok(obstacle);
        }
        match plan.gives_way_to_newer_work() {
            true => Ok(undoing(&self.overtaken(original, deployment).await?)),
            false => Ok(None),
        }
    }

    /// The nodes that `unfinished` has not made ready, and that newer work has. Each has that deployment. A later
    /// submission of the same playbook is newer than `original`, and once that has ended, so is all work since it began.
    pub async fn overtaken(
        &self,
        original: DeploymentId,
        unfinished: DeploymentId,
    ) -> Result<Vec<(String, DeploymentId)>> {
        let overtaken = Sql::new(format!(
            "SELECT own.uid, later.id FROM deployments original
             JOIN deployments later ON NOT later.simulated AND later.rehearsal IS NULL
                 AND (later.arrival > original.arrival OR original.ended_at IS NOT NULL)
             JOIN nodes theirs ON theirs.deployment_id = later.id AND theirs.state = 'ready'
             JOIN nodes own ON own.deployment_id = $2 AND own.uid = theirs.uid AND own.address = theirs.address
             WHERE original.id = $1 AND own.state <> 'ready'
                 AND (own.state IN ('pending', 'running') OR $1 = $2 AND original.ended_at IS NOT NULL)
                 AND (original.ended_at IS NOT NULL
                         AND COALESCE(theirs.worked_at, later.ended_at) > COALESCE(original.began_at, original.accepted_at)
                     OR {} AND theirs.worked_at > 0 AND NOT later.only_looks
                         AND later.rollback_of IS NULL AND original.rollback_of IS NULL
                         AND COALESCE(later.first_arrival, later.arrival) > NULLIF(COALESCE(original.first_arrival, original.arrival), 0))
             ORDER BY own.ordinal, later.arrival DESC",
            covers("$3", "later.work")
        ));
        self.latest_by_host(overtaken.bind(original).bind(unfinished).bind(self.whole_work(original).await?))
            .await
    }

    /// Why the unfinished hosts of a playbook cannot go on where they have stopped, if they cannot. Its rollback, or
    /// another run of it, may have undone the tasks before that place, however it has ended itself.
    pub async fn obstacle_to_going_on(&self, original: DeploymentId) -> Result<Option<String>> {
        let is_undoing =
            format!("own.state <> 'ready' AND (later.rollback_of = $1 OR {})", covers("$2", "later.work"));
        let redone = self.later_work(original, &is_undoing).await?;
        Ok((!redone.is_empty()).then(|| {
            format!(
                "what passed may have been undone on {}, so they cannot go on where they stopped; retry without --from-failure",
                listed(&redone)
            )
        }))
    }

    /// Whether another run of the same playbook, such as a rollback by `redeploy`, has worked on one of its hosts since.
    pub async fn has_been_run_again(&self, original: DeploymentId) -> Result<bool> {
        Ok(!self.later_work(original, &covers("$2", "later.work")).await?.is_empty())
    }

    /// The hosts on which others have worked since it began. `condition` sees `own`, `later`, and its whole work as `$2`.
    async fn later_work(
        &self,
        original: DeploymentId,
        condition: &str,
    ) -> Result<Vec<(String, DeploymentId)>> {
        let later = Sql::new(format!(
            "SELECT own.uid, later.id FROM deployments original
             JOIN deployments later ON later.id <> $1 AND later.retry_of IS DISTINCT FROM $1
                 AND NOT later.simulated AND later.rehearsal IS NULL AND NOT later.only_looks
             JOIN nodes theirs ON theirs.deployment_id = later.id
                 AND theirs.worked_at > COALESCE(original.began_at, original.accepted_at)
             JOIN nodes own ON own.deployment_id = $1 AND own.uid = theirs.uid AND own.address = theirs.address
             WHERE original.id = $1 AND original.rehearsal IS NULL AND {condition}
             ORDER BY own.ordinal, later.arrival DESC"
        ));
        self.latest_by_host(later.bind(original).bind(self.whole_work(original).await?)).await
    }

    /// The hosts that another run of the same playbook has made ready since this deployment worked on them, as a repair
    /// that has passed it does.
    pub(crate) async fn superseded(&self, deployment: DeploymentId) -> Result<HashSet<String>> {
        let superseded = Sql::new(format!(
            "SELECT own.uid FROM deployments original
             JOIN deployments later ON later.arrival > original.arrival AND {}
                 AND later.simulated = original.simulated AND later.rehearsal IS NULL AND NOT later.only_looks
             JOIN nodes theirs ON theirs.deployment_id = later.id AND theirs.state = 'ready'
             JOIN nodes own ON own.deployment_id = $1 AND own.uid = theirs.uid AND own.address = theirs.address
             WHERE original.id = $1 AND theirs.worked_at > own.worked_at",
            covers("later.work", "original.work")
        ));
        let uids = self.pool.all::<(String,)>(superseded.bind(deployment).planned_afresh()).await?;
        Ok(uids.into_iter().map(|(uid,)| uid).collect())
    }

    async fn whole_work(&self, deployment: DeploymentId) -> Result<Option<String>> {
        let work = Sql::new("SELECT work FROM deployments WHERE id = $1").bind(deployment);
        let (work,): (Option<String>,) = self.pool.first(work).await?.unwrap_or_default();
        Ok(work.map(|work| Purpose::whole_of(&work).to_owned()))
    }

    /// The rows must come by host, and each host's latest deployment first.
    async fn latest_by_host(&self, query: Sql<'_>) -> Result<Vec<(String, DeploymentId)>> {
        let mut rows: Vec<(String, Uuid)> = self.pool.all(query.planned_afresh()).await?;
        rows.dedup_by(|one, other| one.0 == other.0);
        Ok(rows.into_iter().map(|(uid, later)| (uid, DeploymentId(later))).collect())
    }
}
