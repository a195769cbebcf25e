//! The commands that change a deployment, a guard or a node.

use std::time::Duration;

use anyhow::{Context, Result};
use drover_api::{Deployment, Guard, Host, Justification, Release};
use drover_model::{CommandKind, DeploymentId, Hold, Origin};
use reqwest::{Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::commands::{GuardOrder, Order};
use super::connection::Refusal;
use super::{Client, render};
use crate::exit::Exit;
use crate::text;

const TRIES: u32 = 3;
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(1);

impl Client {
    pub(super) async fn command(
        &self,
        Order { subject, reason }: Order,
        kind: CommandKind,
        after_host: bool,
    ) -> Result<()> {
        let deployment: Deployment = self
            .act(&["deployments", &subject.id, kind.into()], &Justification { after_host, ..because(reason) })
            .await?;
        self.show(&deployment, |deployment| {
            format!("Deployment {} {}", deployment.id.short(), effect(deployment, kind, after_host))
        })
    }

    pub(super) async fn approve(&self, Order { subject, reason }: Order, hold: Option<String>) -> Result<()> {
        let deployment: Deployment = self
            .act(&["deployments", &subject.id, "approve"], &Justification { hold, ..because(reason) })
            .await?;
        self.show(&deployment, |deployment| {
            format!("Deployment {} has your approval.", deployment.id.short())
        })
    }

    pub(super) async fn resume(&self, Order { subject, reason }: Order, hold: Option<String>) -> Result<()> {
        let before: Deployment = self.daemon.read(&["deployments", &subject.id]).await?;
        let ended = hold.as_deref().or(Hold::first_to_end(&before.holds).map(|hold| hold.name.as_str()));
        let others = before.holds.iter().filter(|hold| Some(hold.name.as_str()) != ended);
        let effect = match Vec::from_iter(others.clone().map(render::hold)).join("; ") {
            _ if before.set_aside.is_some() && hold.is_none() => "is taken up again.".to_owned(),
            listed if listed.is_empty() => "is not paused any more.".to_owned(),
            listed if others.clone().any(Hold::ends_by_resume) => format!("is still paused, by {listed}"),
            listed => format!("still waits, and no resume ends that: {listed}"),
        };
        let deployment: Deployment = self
            .act(
                &["deployments", &before.id.to_string(), "resume"],
                &Justification { hold, ..because(reason) },
            )
            .await?;
        self.show(&deployment, |deployment| format!("Deployment {} {effect}", deployment.id.short()))
    }

    pub(crate) async fn abandon(&self, id: &str, reason: Option<String>) -> Result<Exit> {
        let deployment: Deployment = self.act(&["deployments", id, "abandon"], &because(reason)).await?;
        text::print(abandoned(deployment.id))?;
        Ok(Exit::Ready)
    }

    pub(crate) async fn release(&self, node: &str, reason: Option<String>) -> Result<Exit> {
        let is_conflict = |refusal: &Refusal| refusal.status == StatusCode::CONFLICT;
        let before: Vec<Host> = self.daemon.read(&["fleet"]).await?;
        // A uid goes before a pattern, since it may have a pattern's characters.
        let uids: Vec<String> =
            match self.deliver(&["nodes", node, "release"], &because(reason.clone())).await {
                Err(error) if error.downcast_ref().is_some_and(is_conflict) => {
                    let asked = Release { reason, pattern: node.to_owned(), ..Release::default() };
                    self.act(&["fleet", "release"], &asked).await?
                }
                answer => answer.map(|_| vec![node.to_owned()])?,
            };
        text::print(released(&uids))?;
        for Host { uid, .. } in before.iter().filter(|host| host.held && uids.contains(&host.uid)) {
            eprintln!(
                "warning: a command may still be running on {}, and other work can now start beside it",
                text::line(uid)
            );
        }
        Ok(Exit::Ready)
    }

    pub(super) async fn set_frozen(
        &self,
        GuardOrder { guard, reason, .. }: GuardOrder,
        verb: &str,
    ) -> Result<()> {
        let guard: Guard = self.act(&["guards", &guard, verb], &because(reason)).await?;
        self.show(&guard, render::guard)
    }

    pub(super) async fn test_webhook(&self, name: &str) -> Result<()> {
        self.daemon.send(self.daemon.post(self.daemon.route(&["webhooks", name, "test"]))).await?;
        Ok(text::print(format_args!("Webhook {} has taken the message.", text::line(name)))?)
    }

    pub(super) async fn act<T: DeserializeOwned>(&self, route: &[&str], body: &impl Serialize) -> Result<T> {
        self.deliver(route, body)
            .await?
            .json()
            .await
            .context("it was done, but the daemon's answer cannot be read")
    }

    /// Under a key, so that it can be sent again when an answer is lost.
    pub(super) async fn deliver(&self, route: &[&str], body: &impl Serialize) -> Result<Response> {
        let mut body = serde_json::to_value(body)?;
        body["key"] = uuid::Uuid::new_v4().simple().to_string().into();
        let is_in_doubt = |error: &anyhow::Error| match error.downcast_ref::<Refusal>() {
            Some(refusal) => {
                (StatusCode::BAD_GATEWAY..=StatusCode::GATEWAY_TIMEOUT).contains(&refusal.status)
            }
            None => !error.is::<super::connection::Unsent>(),
        };
        let send = async || self.daemon.send(self.daemon.post(self.daemon.route(route)).json(&body)).await;
        let mut sent = send().await;
        if !sent.as_ref().is_err_and(is_in_doubt) {
            return sent;
        }
        for _ in 1..TRIES {
            tokio::time::sleep(PAUSE_BETWEEN_TRIES).await;
            sent = send().await;
            if !sent.as_ref().is_err_and(|error| is_in_doubt(error) || !error.is::<Refusal>()) {
                return sent;
            }
        }
        sent.context("it is not known whether this was done; look before you repeat it")
    }
}

pub(super) fn because(reason: Option<String>) -> Justification {
    Justification { reason, ..Justification::default() }
}

fn effect(deployment: &Deployment, kind: CommandKind, after_host: bool) -> &'static str {
    match kind {
        _ if deployment.set_aside.is_some() => {
            "is set aside, so that takes effect only once it is resumed. See `drover abandon`."
        }
        _ if deployment.unowned && deployment.origin == Origin::Run => {
            "has lost its `drover run`, so that takes effect only with `drover run --continue`. `drover stop --kill` ends it now."
        }
        CommandKind::Stop if after_host => {
            "is stopping. The hosts that have begun finish their play, and no other begins."
        }
        CommandKind::Stop => "is stopping. Running tasks are awaited, and no other starts.",
        CommandKind::Kill => "is stopping, and its running tasks are being killed.",
        CommandKind::Reject => "is rejected, and runs nothing more.",
        _ if after_host => {
            "is paused. The hosts that have begun finish their play, and no other begins until `drover resume`."
        }
        _ => "is paused. Running tasks finish, and no other starts until `drover resume`.",
    }
}

pub(crate) fn abandoned(id: DeploymentId) -> String {
    format!(
        "Deployment {} is abandoned. A node that may still run a command is held until that is dead.",
        id.short()
    )
}

pub(crate) fn released(uids: &[String]) -> String {
    Vec::from_iter(uids.iter().map(|uid| format!("node {} is released", text::line(uid)))).join("\n")
}
