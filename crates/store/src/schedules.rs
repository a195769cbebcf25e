//! How far each job's schedule has got. A due time is settled in the transaction that starts or skips it, so only one
//! daemon does either.

use std::collections::HashMap;

use drover_model::{ActionKind, DeploymentId, Timestamp};

use crate::sql::{Connection, Sql};
use crate::{NewDeployment, Owner, Result, Signature, Store, Subject};

/// Who the audit trail says has acted.
const ACTOR: &str = "the schedule";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScheduleState {
    pub definition: String,
    pub settled_until: Timestamp,
    pub paused_by: Option<String>,
    /// Why the last due time has started nothing.
    pub skipped: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct DueTime<'a> {
    pub job: &'a str,
    pub simulated: bool,
    /// A daemon that has not fetched a changed schedule yet settles nothing.
    pub definition: &'a str,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Started {
    Now,
    /// Another daemon has settled it, or the schedule is paused or has changed.
    NotDue,
    /// The schedule's deployment before it has not ended.
    Behind(DeploymentId),
}

impl DueTime<'_> {
    pub fn signature(reason: Option<String>) -> Signature {
        Signature::new(ACTOR, reason)
    }

    /// False if it is not due any more.
    async fn settle(self, transaction: &mut Connection, skipped: Option<&str>) -> Result<bool> {
        let settle = Sql::new(
            "UPDATE schedules SET settled_until = $4, skipped = $5
             WHERE job = $1 AND simulated = $2 AND definition = $3 AND settled_until < $4 AND paused_by IS NULL",
        );
        let settle = settle.bind(self.job).bind(self.simulated).bind(self.definition).bind(self.at);
        Ok(transaction.execute(settle.bind(skipped)).await? == 1)
    }
}

impl Store {
    /// All of them or only one, by job.
    pub async fn schedules(
        &self,
        simulated: bool,
        only: Option<&str>,
    ) -> Result<HashMap<String, ScheduleState>> {
        let list = Sql::new(
            "SELECT job, definition, settled_until, paused_by, skipped FROM schedules
             WHERE simulated = $1 AND ($2 IS NULL OR job = $2)",
        );
        let state = |(job, definition, until, paused_by, skipped)| {
            (job, ScheduleState { definition, settled_until: Timestamp(until), paused_by, skipped })
        };
        Ok(self
            .pool
            .all(list.bind(simulated).bind(only).planned_afresh())
            .await?
            .into_iter()
            .map(state)
            .collect())
    }

    /// These are now all of a project's, each a job and its definition. One that is new or has changed counts from `now`.
    pub async fn define_schedules(
        &self,
        (project, simulated): (&str, bool),
        defined: &HashMap<String, String>,
        now: Timestamp,
    ) -> Result<()> {
        let known = self.schedules(simulated, None).await?;
        let is_own = |job: &&String| job.split_once('/').is_some_and(|(own, _)| own == project);
        let mut transaction = self.pool.transaction().await?;
        transaction.lock(&format!("drover schedules {project}")).await?;
        for job in known.keys().filter(is_own).filter(|job| !defined.contains_key(*job)) {
            // A pause must still hold when a revert brings the job back.
            let remove =
                Sql::new("DELETE FROM schedules WHERE job = $1 AND simulated = $2 AND paused_by IS NULL");
            transaction.execute(remove.bind(job).bind(simulated)).await?;
        }
        for (job, definition) in
            defined.iter().filter(|(job, new)| known.get(*job).is_none_or(|old| old.definition != **new))
        {
            let define = Sql::new(
                "INSERT INTO schedules (job, simulated, definition, settled_until) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (job, simulated) DO UPDATE SET definition = $3, skipped = NULL,
                     settled_until = CASE WHEN schedules.settled_until > $4 THEN schedules.settled_until ELSE $4 END
                 WHERE schedules.definition <> $3",
            );
            transaction.execute(define.bind(job).bind(simulated).bind(definition).bind(now)).await?;
        }
        transaction.commit().await
    }

    /// The due times of a pause are not made up for. False if the job has no schedule.
    pub async fn set_schedule_paused(
        &self,
        (job, simulated): (&str, bool),
        is_paused: bool,
        signature: &Signature,
        now: Timestamp,
    ) -> Result<bool> {
        let mut transaction = self.pool.transaction().await?;
        let set = Sql::new(
            "UPDATE schedules SET paused_by = $3, settled_until = CASE WHEN $4 OR settled_until > $5 THEN settled_until ELSE $5 END
             WHERE job = $1 AND simulated = $2 AND (paused_by IS NULL) = $4",
        );
        let set = set
            .bind(job)
            .bind(simulated)
            .bind(is_paused.then_some(&signature.actor))
            .bind(is_paused)
            .bind(now);
        if transaction.execute(set).await? == 1 {
            let kind = if is_paused { ActionKind::PauseSchedule } else { ActionKind::ResumeSchedule };
            self.add_to_trail(&mut transaction, kind, Subject::Named(job), signature).await?;
        }
        transaction.commit().await?;
        Ok(!self.schedules(simulated, Some(job)).await?.is_empty())
    }

    /// Settles it and all before it. False if they were not due any more.
    pub async fn skip_due_time(&self, due: DueTime<'_>, cause: &str) -> Result<bool> {
        let mut transaction = self.pool.transaction().await?;
        let is_due = due.settle(&mut transaction, Some(cause)).await?;
        if is_due {
            let signature = DueTime::signature(Some(cause.to_owned()));
            self.add_to_trail(&mut transaction, ActionKind::Skip, Subject::Named(due.job), &signature)
                .await?;
        }
        transaction.commit().await.map(|()| is_due)
    }

    /// Records that the deployment of a due time has ended without having begun.
    pub(crate) async fn record_late_run(
        &self,
        transaction: &mut Connection,
        id: DeploymentId,
        job: &str,
    ) -> Result<()> {
        let cause = format!("deployment {} could not begin in time", id.short());
        let note = Sql::new(
            "UPDATE schedules SET skipped = $3 WHERE job = $2 AND simulated = (SELECT simulated FROM deployments WHERE id = $1)",
        );
        transaction.execute(note.bind(id).bind(job).bind(&cause)).await?;
        self.add_to_trail(
            transaction,
            ActionKind::Skip,
            Subject::Named(job),
            &DueTime::signature(Some(cause)),
        )
        .await
    }

    /// The schedule's deployment that has not ended, if there is one for an earlier time.
    pub async fn predecessor(&self, due: DueTime<'_>) -> Result<Option<DeploymentId>> {
        Ok(self.pool.first(predecessor(due)).await?.map(|(id,)| DeploymentId(id)))
    }

    pub async fn start_due_time(
        &self,
        owner: &Owner,
        due: DueTime<'_>,
        new: &NewDeployment,
    ) -> Result<Started> {
        let keys = self.keys_for(new).await?;
        let mut transaction = self.pool.transaction().await?;
        if !due.settle(&mut transaction, None).await? {
            return Ok(Started::NotDue);
        } else if let Some((id,)) = transaction.first(predecessor(due)).await? {
            return Ok(Started::Behind(DeploymentId(id)));
        }
        self.insert(&mut transaction, owner.id, new, &keys, None).await?;
        let mark = Sql::new("UPDATE deployments SET due_at = $2 WHERE id = $1").bind(new.id).bind(due.at);
        transaction.execute(mark).await?;
        transaction.commit().await.map(|()| Started::Now)
    }
}

fn predecessor(due: DueTime<'_>) -> Sql<'_> {
    let find = Sql::new(
        "SELECT id FROM deployments WHERE NOT settled AND ended_at IS NULL AND job = $1 AND simulated = $2 AND due_at < $3",
    );
    find.bind(due.job).bind(due.simulated).bind(due.at)
}
