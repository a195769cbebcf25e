//! What webhooks are owed. A row is written with its cause, and goes once its receiver has taken it.

use std::time::Duration;

use drover_model::{DeploymentId, Ledger, NodeState, Occasion, Timestamp};
use serde_json::{Value, json};
use strum::VariantArray;
use uuid::Uuid;

use crate::causes::{Reasons, StoredReasons};
use crate::leases::micros;
use crate::sql::{Connection, Rows, Sql};
use crate::{Commit, Result, Store, codec};

#[derive(Clone, Debug)]
pub struct Subscription {
    pub webhook: String,
    pub occasions: Vec<Occasion>,
}

#[derive(Clone, Debug)]
pub struct Notification {
    pub id: i64,
    pub deployment: DeploymentId,
    pub occasion: Occasion,
    /// The node that has failed.
    pub uid: Option<String>,
    /// Fields of the API's deployment, as they were then.
    pub snapshot: serde_json::Map<String, Value>,
    pub created_at: Timestamp,
    /// This one included.
    pub tries: u32,
}

/// What a receiver has asked of all its notifications.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebhookPause {
    For(Duration),
    ForGood,
}

/// Each deployment's oldest, so that a receiver hears of it in order.
const IS_DUE: &str = "webhook = $1 AND due_at <= (SELECT now FROM clock) AND id IN (
    SELECT min(id) FROM notifications WHERE webhook = $1 AND due_at IS NOT NULL GROUP BY deployment_id)";

impl Store {
    #[must_use]
    pub fn with_subscriptions(self, subscriptions: Vec<Subscription>) -> Self {
        Self { subscriptions: subscriptions.into(), ..self }
    }

    /// Takes some that are due. No other process gets them for `a_while`.
    pub async fn take_notifications(
        &self,
        webhook: &str,
        most: usize,
        a_while: Duration,
    ) -> Result<Vec<Notification>> {
        let due = Sql::new(format!("SELECT id FROM notifications WHERE {IS_DUE} ORDER BY id LIMIT $2"));
        let mut taken = Vec::new();
        for (id,) in self.pool.all::<(i64,)>(due.bind(webhook).bind(most).planned_afresh()).await? {
            let take = Sql::new(
                "UPDATE notifications SET due_at = (SELECT now FROM clock) + $2, tries = tries + 1
                 WHERE id = $1 AND due_at <= (SELECT now FROM clock)
                 RETURNING deployment_id, occasion, uid, snapshot, sealed_reasons, created_at, tries",
            );
            let row: Option<(Uuid, String, _, String, _, _, i64)> =
                self.pool.writer().await?.first(take.bind(id).bind(micros(a_while))).await?;
            let Some((deployment, occasion, uid, snapshot, sealed, created_at, tries)) = row else {
                continue;
            };
            let occasion = codec::variant(&occasion)?;
            let mut snapshot: serde_json::Map<_, _> = codec::from_json(Some(&snapshot))?;
            let (deployment, created_at) = (DeploymentId(deployment), Timestamp(created_at));
            if let Some(Reasons { reason, holds }) = self.open_reasons(deployment, sealed).await? {
                snapshot.extend([("reason".to_owned(), json!(reason)), ("holds".to_owned(), json!(holds))]);
            }
            taken.push(Notification {
                id,
                deployment,
                occasion,
                uid,
                snapshot,
                created_at,
                tries: tries as u32,
            });
        }
        Ok(taken)
    }

    pub async fn mark_notified(&self, id: i64) -> Result<()> {
        self.pool.execute(Sql::new("DELETE FROM notifications WHERE id = $1").bind(id)).await.map(drop)
    }

    /// Without a pause it is given up.
    pub async fn put_off_notification(&self, id: i64, error: &str, pause: Option<Duration>) -> Result<()> {
        let put_off = Sql::new(
            "UPDATE notifications SET error = $2, due_at = (SELECT now FROM clock) + $3 WHERE id = $1",
        );
        self.pool.execute(put_off.bind(id).bind(error).bind(pause.map(micros))).await.map(drop)
    }

    /// What is left of the pause that the receiver at this URL has asked for.
    pub async fn webhook_pause(&self, webhook: &str, url_digest: &str) -> Result<Option<WebhookPause>> {
        let find = Sql::new(
            "SELECT ends_at - (SELECT now FROM clock) FROM webhook_pauses WHERE webhook = $1 AND url_digest = $2",
        );
        Ok(match self.pool.first::<(Option<i64>,)>(find.bind(webhook).bind(url_digest)).await? {
            Some((None,)) => Some(WebhookPause::ForGood),
            Some((Some(left @ 1..),)) => Some(WebhookPause::For(Duration::from_micros(left.cast_unsigned()))),
            _ => None,
        })
    }

    /// A longer pause for the same URL stands.
    pub async fn pause_webhook(&self, webhook: &str, url_digest: &str, pause: WebhookPause) -> Result<()> {
        let length = if let WebhookPause::For(length) = pause { Some(micros(length)) } else { None };
        let insert = Sql::new(
            "INSERT INTO webhook_pauses (webhook, url_digest, ends_at) VALUES ($1, $2, (SELECT now FROM clock) + $3)
             ON CONFLICT (webhook) DO UPDATE SET url_digest = excluded.url_digest, ends_at = excluded.ends_at
             WHERE webhook_pauses.url_digest <> excluded.url_digest
                 OR excluded.ends_at IS NULL OR excluded.ends_at > webhook_pauses.ends_at",
        );
        self.pool.execute(insert.bind(webhook).bind(url_digest).bind(length)).await.map(drop)
    }

    pub async fn end_webhook_pause(&self, webhook: &str) -> Result<()> {
        self.pool
            .execute(Sql::new("DELETE FROM webhook_pauses WHERE webhook = $1").bind(webhook))
            .await
            .map(drop)
    }

    pub(crate) async fn notify(
        &self,
        transaction: &mut Connection,
        id: DeploymentId,
        occasion: Occasion,
        snapshot: &Value,
    ) -> Result<()> {
        for webhook in self.subscribers(occasion) {
            let insert = Sql::new(
                "INSERT INTO notifications (deployment_id, webhook, occasion, snapshot, created_at, due_at)
                 VALUES ($1, $2, $3, $4, (SELECT now FROM clock), 0)",
            );
            transaction
                .execute(
                    insert.bind(id).bind(webhook).bind(<&str>::from(occasion)).bind(snapshot.to_string()),
                )
                .await?;
        }
        Ok(())
    }

    pub(crate) fn notification_rows<'a>(
        &'a self,
        commit: &Commit,
        ledger: &'a Ledger,
        reasons: &StoredReasons,
    ) -> Rows<'a> {
        let owed = commit.occasions.iter().flat_map(|&(occasion, node)| {
            self.subscribers(occasion).map(move |webhook| (webhook, occasion, node))
        });
        let owed = Vec::from_iter(owed);
        Rows::of("notifications", &owed)
            .constant("snapshot", owed.first().map(|_| snapshot(ledger, &reasons.clear).to_string()))
            .constant("sealed_reasons", reasons.sealed.clone())
            .constant("created_at", commit.at)
            .constant("due_at", 0)
            .column("webhook", |row| row.0)
            .column("occasion", |row| <&str>::from(row.1))
            .column("uid", |row| row.2.map(|node| &ledger.plan().node(node).uid))
            .inserted()
    }

    fn subscribers(&self, occasion: Occasion) -> impl Iterator<Item = &str> {
        self.subscriptions
            .iter()
            .filter(move |it| it.occasions.contains(&occasion))
            .map(|it| it.webhook.as_str())
    }
}

pub(crate) fn snapshot(ledger: &Ledger, reasons: &Reasons) -> Value {
    let count = |state| ledger.plan().members().filter(|&(node, _)| ledger.node(node).state == state).count();
    let nodes =
        Value::from_iter(NodeState::VARIANTS.iter().map(|&state| (<&str>::from(state), count(state))));
    let mut snapshot = json!({
        "state": ledger.state(), "reason": reasons.reason, "holds": reasons.holds, "progress": ledger.progress(),
        "nodes": nodes, "stage": ledger.stage(),
    });
    if !ledger.has_ended() {
        snapshot["ended_at"] = Value::Null;
    }
    snapshot
}
