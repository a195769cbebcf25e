//! Works off what each webhook is owed. Any number of processes may, side by side.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use drover_model::{Occasion, Timestamp};
use drover_query::Reader;
use drover_store::{Notification, Result, Store, StoreError, WebhookPause};
use futures_util::future::{join_all, try_join_all};

use crate::Webhook;
use crate::failure::{Failure, FailureKind};
use crate::message::Aside;
use crate::webhook::ANSWER_DEADLINE;

const POLL: Duration = Duration::from_millis(250);
const AT_ONCE: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(24 * 3600);
const NOT_SENT: &str = "it was not sent, since the receiver has answered 410 Gone; \
    change the URL, or send a test that it takes";

pub struct Notifier {
    pub webhooks: Vec<Webhook>,
    store: Store,
    reader: Reader,
}

impl Notifier {
    pub fn new(webhooks: Vec<Webhook>, store: &Store) -> Self {
        Self { webhooks, store: store.clone(), reader: Reader::new(store) }
    }

    /// Each webhook goes at its own pace, so a slow one delays no other.
    pub async fn keep_sending(&self) -> Infallible {
        let serve = async |webhook| {
            loop {
                if let Err(error) = self.send_due(webhook).await {
                    tracing::debug!(%error, "notifications wait for the database");
                }
                tokio::time::sleep(POLL).await;
            }
        };
        let _: Vec<Infallible> = join_all(self.webhooks.iter().map(serve)).await;
        std::future::pending().await
    }

    /// For a process that is about to leave, while it still [keeps sending](Self::keep_sending). Returns once each
    /// webhook has taken all that it is owed, or has refused something.
    pub async fn flush(&self) {
        for webhook in &self.webhooks {
            let is_under_way = |owed: Vec<drover_api::Undelivered>| {
                owed.iter().any(|it| !it.given_up) && owed.iter().all(|it| it.given_up || it.error.is_none())
            };
            while self.reader.undelivered(&webhook.name).await.is_ok_and(is_under_way) {
                tokio::time::sleep(POLL / 5).await;
            }
        }
    }

    /// Sends a message that is about no deployment. A receiver that takes it is no longer left alone.
    pub async fn test(&self, webhook: &Webhook, actor: &str) -> Result<std::result::Result<(), String>> {
        match webhook.test(actor).await {
            Ok(()) => self.store.end_webhook_pause(&webhook.name).await.map(Ok),
            Err(failure) => Ok(Err(failure.cause)),
        }
    }

    async fn send_due(&self, webhook: &Webhook) -> Result<()> {
        loop {
            let is_gone = match self.store.webhook_pause(&webhook.name, &webhook.url_digest()).await? {
                Some(WebhookPause::For(_)) => return Ok(()),
                Some(WebhookPause::ForGood) => true,
                None => false,
            };
            let due =
                self.store.take_notifications(&webhook.name, AT_ONCE, ANSWER_DEADLINE + FIRST_PAUSE).await?;
            if due.is_empty() {
                return Ok(());
            }
            let settle = async |notification| match is_gone {
                true => self.put_off(webhook, notification, NOT_SENT, None).await,
                false => self.send(webhook, notification).await,
            };
            try_join_all(due.iter().map(settle)).await?;
        }
    }

    async fn body(&self, webhook: &Webhook, notification: &Notification) -> Result<String> {
        if matches!(notification.occasion, Occasion::Action | Occasion::Skipped) {
            return Ok(webhook.format.action(notification));
        }
        let deployment = notification.deployment;
        let overview = self.reader.overview(deployment).await?;
        let aside = Aside {
            reason: overview.actions.into_iter().next().and_then(|first| first.reason),
            link: webhook.link_to(deployment),
        };
        let mut subject = serde_json::to_value(overview.deployment).map_err(StoreError::damaged)?;
        notification.snapshot.iter().for_each(|(field, then)| subject[field] = then.clone());
        let node = match &notification.uid {
            Some(uid) => {
                self.reader.node(deployment, uid).await?.and_then(|row| serde_json::to_value(row.node).ok())
            }
            None => None,
        };
        Ok(webhook.format.body(notification, &subject, node.as_ref(), &aside))
    }

    async fn send(&self, webhook: &Webhook, notification: &Notification) -> Result<()> {
        let (id, deployment, body) =
            (notification.id, notification.deployment, self.body(webhook, notification).await?);
        let sent = webhook.send(&format!("msg_{}_{id}", deployment.0.simple()), body).await;
        let Err(Failure { kind, cause }) = sent else {
            return self.store.mark_notified(id).await;
        };
        let usual =
            pause(notification.tries, Timestamp::from(SystemTime::now()).since(notification.created_at));
        let (own_pause, pause_of_all) = match kind {
            FailureKind::Passing => (usual, None),
            FailureKind::Busy(asked) => {
                (usual, asked.or(usual).map(|it| WebhookPause::For(it.min(PATIENCE))))
            }
            FailureKind::Rejected => (None, None),
            FailureKind::Gone => (None, Some(WebhookPause::ForGood)),
        };
        if let Some(pause) = pause_of_all {
            self.store.pause_webhook(&webhook.name, &webhook.url_digest(), pause).await?;
        }
        self.put_off(webhook, notification, &cause, own_pause).await
    }

    /// Without a pause it is given up.
    async fn put_off(
        &self,
        webhook: &Webhook,
        notification: &Notification,
        error: &str,
        pause: Option<Duration>,
    ) -> Result<()> {
        match pause {
            Some(_) if notification.tries > 1 => {}
            Some(_) => tracing::warn!(webhook = webhook.name, error, "a notification waits for its receiver"),
            None => tracing::error!(webhook = webhook.name, error, "a notification is given up"),
        }
        self.store.put_off_notification(notification.id, error, pause).await
    }
}

/// Before the next try, if there is to be one.
fn pause(tries: u32, age: Duration) -> Option<Duration> {
    (age < PATIENCE)
        .then(|| FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(tries.saturating_sub(1))).min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_from_a_second_to_ten_minutes_for_a_day() {
        assert_eq!(
            [1, 2, 10, 11, 200].map(|tries| pause(tries, Duration::ZERO).unwrap().as_secs()),
            [1, 2, 512, 600, 600]
        );
        assert_eq!(pause(1, PATIENCE), None);
    }
}
