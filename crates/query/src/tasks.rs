//! Attempts, their output, and the timeline that they add up to.

use std::collections::HashMap;

use drover_api::{Attempt, Page, Paging, TaskSpan, Time};
use drover_model::{DeploymentId, NodeIx, TaskIx, TaskStatus, Verdict};
use drover_store::sql::Sql;
use drover_store::{Result, variant};

use crate::{NodeRow, Reader, among, time};

/// A cursor is a commit's position times this, plus a row's place in the commit.
const MAX_ROWS_PER_COMMIT: i64 = 1 << 20;
/// The index on `attempts` takes so many commits together.
const STRETCH: i64 = 32;

#[derive(Clone, Debug, Default)]
pub struct AttemptFilter {
    /// Empty for all.
    pub verdicts: Vec<Verdict>,
    pub node: Option<NodeIx>,
    pub task: Option<String>,
}

/// The end of an attempt, of a task, or of both at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub task: TaskIx,
    pub name: String,
    pub at: Time,
    pub attempt: Option<Attempt>,
    pub task_status: Option<TaskStatus>,
    /// Why it did not pass or, for a task that ended ready, what it had to say.
    pub cause: Option<String>,
}

/// The ended tasks of a deployment, summed up by name. It is kept so that each row need be read only once.
#[derive(Debug, Default)]
pub struct Timeline {
    position: i64,
    spans: HashMap<String, TaskSpan>,
}

const COLUMNS: &str = "position, ordinal, node, task_index, task, number, started_at, ended_at, verdict, exit_status, task_status, cause, sealed_cause";

drover_store::row! {
    struct Stored {
        position: i64,
        ordinal: i64,
        node: i64,
        task_index: i64,
        task: String,
        number: Option<i64>,
        started_at: i64,
        ended_at: i64,
        verdict: Option<String>,
        exit_status: Option<i64>,
        task_status: Option<String>,
        cause: Option<String>,
        sealed_cause: Option<String>,
    }
}

impl Stored {
    fn read(self, uid: &str) -> Result<Ending> {
        let verdict = self.verdict.as_deref().map(variant).transpose()?;
        let attempt = self.number.map(|number| Attempt {
            number: number.cast_unsigned(),
            node: uid.to_owned(),
            task: self.task.clone(),
            started_at: time(self.started_at),
            ended_at: Some(time(self.ended_at)),
            verdict,
            exit_status: self.exit_status.map(|status| status as i32),
            item: None,
            // The row has its task's cause, which may be that of another attempt.
            cause: self.cause.clone().filter(|_| verdict != Some(Verdict::Passed)),
        });
        Ok(Ending {
            task: TaskIx(self.task_index as u32),
            name: self.task,
            at: time(self.ended_at),
            attempt,
            task_status: self.task_status.as_deref().map(variant).transpose()?,
            cause: self.cause,
        })
    }
}

impl Reader {
    /// The attempts that have ended, in the order in which they did.
    pub async fn attempts(
        &self,
        id: DeploymentId,
        filter: &AttemptFilter,
        paging: Paging,
    ) -> Result<Page<Attempt>> {
        let cursor = paging.cursor.unwrap_or(0);
        let list = Sql::new(format!(
            "SELECT {COLUMNS} FROM attempts
             WHERE deployment_id = $1 AND position / {STRETCH} >= $2 / {STRETCH} AND (position, ordinal) > ($2, $3)
                 AND number IS NOT NULL AND {} AND ($4 IS NULL OR node = $4) AND ($5 IS NULL OR task = $5)
             ORDER BY position / {STRETCH}, position, ordinal LIMIT $6",
            among("verdict", &filter.verdicts)
        ));
        let list = list.bind(id).bind(cursor / MAX_ROWS_PER_COMMIT).bind(cursor % MAX_ROWS_PER_COMMIT);
        let list =
            list.bind(filter.node.map(|node| node.0)).bind(filter.task.as_ref()).bind(paging.rows_to_read());
        let uids = self.uids(id).await?;
        let mut attempts = Vec::new();
        for row in self.ended_rows(id, list).await? {
            let cursor = row.position * MAX_ROWS_PER_COMMIT + row.ordinal;
            let uid = uids.get(&row.node).map_or("", String::as_str);
            attempts.extend(row.read(uid)?.attempt.map(|attempt| (cursor, attempt)));
        }
        Ok(paging.page(attempts))
    }

    /// What has ended on a node in the commits up to `position`, in order.
    pub async fn endings(&self, id: DeploymentId, node: &NodeRow, position: u64) -> Result<Vec<Ending>> {
        let of_node = self.of_node();
        let list = Sql::new(format!(
            "SELECT {COLUMNS} FROM attempts WHERE {of_node} AND position <= $3 ORDER BY position, ordinal"
        ));
        let rows = self.ended_rows(id, list.bind(id).bind(node.ix.0).bind(position)).await?;
        rows.into_iter().map(|row| row.read(&node.node.uid)).collect()
    }

    async fn ended_rows(&self, id: DeploymentId, list: Sql<'_>) -> Result<Vec<Stored>> {
        let mut rows: Vec<Stored> = self.all(list).await?;
        for row in &mut rows {
            self.open_cause(id, row.sealed_cause.take(), &mut row.cause).await?;
        }
        Ok(rows)
    }

    /// What an attempt printed. None unless it is the node's, and has ended.
    pub async fn output(&self, id: DeploymentId, node: NodeIx, number: u64) -> Result<Option<String>> {
        let output = Sql::new(format!(
            "SELECT COALESCE(output, '') FROM attempts LEFT JOIN outputs USING (deployment_id, number)
             WHERE {} AND number = $3",
            self.of_node()
        ));
        Ok(self.first(output.bind(id).bind(node.0).bind(number)).await?.map(|(text,)| text))
    }

    /// The condition for the attempts of deployment `$1` on node `$2`, which are looked up in each stretch.
    fn of_node(&self) -> String {
        let all = format!(
            "WITH RECURSIVE stretches (n) AS (
                 SELECT position / {STRETCH} FROM deployments WHERE id = $1 UNION ALL SELECT n - 1 FROM stretches WHERE n > 0)
             SELECT n FROM stretches"
        );
        // PostgreSQL takes an array to the index, where it might make a join of `IN`.
        let among = if self.store.pool().is_postgres() {
            format!("= ANY (ARRAY({all}))")
        } else {
            format!("IN ({all})")
        };
        format!("deployment_id = $1 AND position / {STRETCH} {among} AND node = $2")
    }

    /// Brings `known` up to date, and adds the running tasks. The spans are in the order of their first starts.
    pub async fn timeline(&self, id: DeploymentId, known: &mut Timeline) -> Result<Vec<TaskSpan>> {
        let position = self.position(id).await?;
        let ended = Sql::new(format!(
            "SELECT task, task_status, min(started_at), max(ended_at), count(*) FROM attempts
             WHERE deployment_id = $1 AND position / {STRETCH} >= $2 / {STRETCH} AND position > $2 AND position <= $3
                 AND node IS NOT NULL
             GROUP BY 1, 2"
        ));
        let ended: Vec<(String, Option<String>, i64, i64, i64)> =
            self.all(ended.bind(id).bind(known.position).bind(position)).await?;
        for (name, status, started_at, ended_at, count) in ended {
            let span = span_of(&mut known.spans, name, started_at);
            span.last_ended_at = span.last_ended_at.max(Some(time(ended_at)));
            match status.as_deref().map(variant).transpose()? {
                Some(TaskStatus::Ready) => span.passed += count as u32,
                Some(TaskStatus::Ignored) => {
                    (span.passed, span.ignored) = (span.passed + count as u32, span.ignored + count as u32)
                }
                Some(TaskStatus::Error) => span.failed += count as u32,
                Some(TaskStatus::Skipped) => span.skipped += count as u32,
                Some(TaskStatus::Cancelled) | None => {}
            }
        }
        known.position = position;

        let running = Sql::new(
            "SELECT task, min(task_started_at), count(*) FROM nodes
             WHERE deployment_id = $1 AND task IS NOT NULL GROUP BY task",
        );
        let mut spans = known.spans.clone();
        for (name, started_at, count) in self.all::<(String, i64, i64)>(running.bind(id)).await? {
            span_of(&mut spans, name, started_at).running = count as u32;
        }
        let mut spans: Vec<_> = spans.into_values().collect();
        spans.sort_by(|a, b| (a.first_started_at, &a.name).cmp(&(b.first_started_at, &b.name)));
        Ok(spans)
    }
}

/// The span of a name, made to include a start.
fn span_of(spans: &mut HashMap<String, TaskSpan>, name: String, started_at: i64) -> &mut TaskSpan {
    let span = spans.entry(name).or_insert_with_key(|name| TaskSpan::new(name.clone(), time(started_at)));
    span.first_started_at = span.first_started_at.min(time(started_at));
    span
}
