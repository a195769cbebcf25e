//! Reports on their way out: sealed, then sent, then marked.

use drover_model::{DeploymentId, PartKind, ReportPart};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::sql::{Connection, Sql};
use crate::{Lease, Store, codec, sealing};

const MAX_PARTS_PER_REPORT: u32 = 512;
const LEASE_HOLDS: &str = "EXISTS (SELECT 1 FROM deployments WHERE id = $1 AND epoch = $2)";

/// A sealed report. Until it is marked as sent, every owner gets this same one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub seq: u64,
    pub parts: Vec<ReportPart>,
    /// More parts were waiting than it could take.
    pub has_backlog: bool,
}

/// Names a report that ends its request, and that the controller must therefore not get twice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LastReport {
    Final { deployment: DeploymentId, seq: u64 },
    StopAnswer { target: String, task_uuid: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastReportState {
    Unsent,
    /// It is not sent, and the broker has refused it at least once.
    Refused,
    Sent,
}

impl Store {
    pub async fn last_report_state(&self, report: &LastReport) -> Result<LastReportState> {
        let find = of_unsent(report, |table| format!("SELECT refused FROM {table}"));
        Ok(match self.pool.first::<(bool,)>(find).await? {
            Some((false,)) => LastReportState::Unsent,
            Some((true,)) => LastReportState::Refused,
            None => LastReportState::Sent,
        })
    }

    pub async fn mark_last_refused(&self, report: &LastReport) -> Result<()> {
        self.pool
            .execute(of_unsent(report, |table| format!("UPDATE {table} SET refused = TRUE")))
            .await
            .map(drop)
    }

    pub async fn mark_last_sent(&self, report: &LastReport) -> Result<()> {
        match report {
            LastReport::Final { deployment, seq } => self.mark_sent(*deployment, *seq).await,
            LastReport::StopAnswer { target, task_uuid } => {
                let mark = Sql::new("UPDATE stops SET answered = TRUE WHERE target = $1 AND task_uuid = $2");
                self.pool.execute(mark.bind(target).bind(task_uuid)).await.map(drop)
            }
        }
    }

    /// The report to send next. None if nothing waits, or the lease is lost.
    pub async fn next_report(&self, lease: Lease) -> Result<Option<Report>> {
        let mut connection = self.pool.writer().await?;
        // A deposed owner can mark the sealed report as sent between any two statements. Others may wait behind it.
        loop {
            let waiting = of_lease(
                lease,
                format!(
                    "SELECT number, kind, size FROM outbox WHERE deployment_id = $1 AND {LEASE_HOLDS}
                         AND number > (SELECT sent_through FROM outbox_cursors WHERE deployment_id = $1)
                     ORDER BY number LIMIT {MAX_PARTS_PER_REPORT}"
                ),
            );
            let waiting: Vec<(i64, String, i64)> = connection.all(waiting).await?;
            let Some(&(last_that_fits, ..)) = waiting.get(joinable(&waiting).saturating_sub(1)) else {
                return Ok(None);
            };
            if let Some((seq, parts)) = seal(&mut connection, lease, last_that_fits).await? {
                drop(connection);
                let parts = self.open_parts(lease.deployment, parts).await?;
                return Ok(Some(Report { seq, has_backlog: parts.len() < waiting.len(), parts }));
            }
        }
    }

    async fn open_parts(
        &self,
        deployment: DeploymentId,
        mut parts: Vec<ReportPart>,
    ) -> Result<Vec<ReportPart>> {
        let key = self.key_to_open(deployment, Vec::from_iter(parts.iter().map(|part| &part.body))).await?;
        for part in &mut parts {
            part.body = codec::decompress(&sealing::open(key.as_deref(), std::mem::take(&mut part.body))?)?;
        }
        Ok(parts)
    }

    /// Needs no lease: whoever has had the report confirmed saves the next owner a repeat by saying so.
    pub async fn mark_sent(&self, deployment: DeploymentId, seq: u64) -> Result<()> {
        let mut connection = self.pool.writer().await?;
        let mark = Sql::new(
            "UPDATE outbox_cursors SET sent = $2, sent_through = sealed_through WHERE deployment_id = $1 AND sent = $2 - 1",
        );
        connection.execute(mark.bind(deployment).bind(seq)).await?;
        let tidy = Sql::new(
            "DELETE FROM outbox WHERE deployment_id = $1
                 AND number <= (SELECT sent_through FROM outbox_cursors WHERE deployment_id = $1)",
        );
        connection.execute(tidy.bind(deployment)).await.map(drop)
    }
}

/// A statement on the row of a last report, which finds none once that is sent.
fn of_unsent(report: &LastReport, statement: impl Fn(&str) -> String) -> Sql<'_> {
    match report {
        LastReport::Final { deployment, seq } => {
            Sql::new(statement("outbox_cursors") + " WHERE deployment_id = $1 AND sent < $2")
                .bind(*deployment)
                .bind(*seq)
        }
        LastReport::StopAnswer { target, task_uuid } => {
            Sql::new(statement("stops") + " WHERE target = $1 AND task_uuid = $2 AND NOT answered")
                .bind(target)
                .bind(task_uuid)
        }
    }
}

fn of_lease(lease: Lease, text: String) -> Sql<'static> {
    Sql::new(text).bind(lease.deployment).bind(lease.epoch)
}

/// Seals the parts up to `last`, unless an earlier seal stands. Gives the report's number, and its parts as
/// they are stored.
async fn seal(
    connection: &mut Connection,
    lease: Lease,
    last: i64,
) -> Result<Option<(u64, Vec<ReportPart>)>> {
    let seal = format!(
        "UPDATE outbox_cursors SET sealed_through = CASE WHEN sealed_through > sent_through THEN sealed_through ELSE $3 END
         WHERE deployment_id = $1 AND sent_through < $3 AND {LEASE_HOLDS} RETURNING sent + 1, sent_through, sealed_through"
    );
    let Some((seq, after, through)) =
        connection.first::<(i64, i64, i64)>(of_lease(lease, seal).bind(last)).await?
    else {
        return Ok(None);
    };
    let sealed = Sql::new(
        "SELECT kind, progress, body FROM outbox WHERE deployment_id = $1 AND number > $2 AND number <= $3 ORDER BY number",
    );
    let sealed = connection.all(sealed.bind(lease.deployment).bind(after).bind(through)).await?;
    let part = |(kind, progress, body): (String, i64, Vec<u8>)| {
        Ok(ReportPart { kind: codec::variant(&kind)?, progress: progress as u8, body })
    };
    let parts = sealed.into_iter().map(part).collect::<Result<Vec<_>>>()?;
    Ok((!parts.is_empty()).then_some((seq.cast_unsigned(), parts)))
}

/// How many of the first parts are entries that fit into one report.
fn joinable(waiting: &[(i64, String, i64)]) -> usize {
    let mut bytes = 0;
    let fits = |(_, kind, size): &&(i64, String, i64)| {
        // One more for what joins two parts.
        bytes += *size as usize + 1;
        kind.parse() == Ok(PartKind::Entries) && bytes <= ReportPart::MAX_BYTES
    };
    waiting.iter().take_while(fits).count()
}
