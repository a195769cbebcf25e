//! The commands that change something.

use anyhow::Result;
use drover_api::{Deployment, Digests, Justification, Submitted};
use drover_model::{CommandKind, DeploymentId, DeploymentState, Hold};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;

use super::commands::{Order, Submission};
use super::{Client, render};
use crate::exit::Exit;
use crate::input::{self, Body};
use crate::text;

impl Client {
    pub(super) async fn submit(&self, submission: Submission) -> Result<Exit> {
        let Submission { file, watch, again, name, reason, inventory, playbook, .. } = submission;
        let input = input::Input { files: &file, inventories: &inventory, flags: &playbook };
        let body = match input.body() {
            Ok(Body::Requests(json)) => json,
            Ok(Body::Playbooks(submission)) => self.request_for(*submission).await?,
            Err(refusal) => {
                eprintln!("drover: {}", text::lines(&refusal.to_string()));
                return Ok(Exit::Refused);
            }
        };
        let name = Some(name.unwrap_or_else(|| input.name()));
        let route = self.daemon.route(&["deployments"]).with("name", name).with("reason", reason);
        let request = self.daemon.request(Method::POST, route.with("again", Some(again)));
        let submitted: Submitted =
            self.daemon.fetch(request.header(CONTENT_TYPE, "application/json").body(body)).await?;
        input::warn(&submitted.warnings);
        if !submitted.started {
            let earlier: Vec<_> = submitted.deployments.iter().map(render::headline).collect();
            eprintln!(
                "drover: nothing was started, because this task_uuid is stored already ({}). To run it anyway, add --again.",
                earlier.join("; ")
            );
            return Ok(Exit::Refused);
        }
        if watch {
            return self.watch_all(&submitted.deployments).await;
        }
        self.show(&submitted, |submitted| {
            submitted
                .deployments
                .iter()
                .map(|deployment| deployment.id.to_string())
                .collect::<Vec<_>>()
                .join("\n")
        })?;
        Ok(Exit::Ready)
    }

    /// It has the content only of those files that the daemon lacks.
    async fn request_for(&self, mut submission: drover_playbook::Submission) -> Result<String> {
        let asked = Digests { digests: submission.digests().into_iter().collect() };
        let missing: Digests = self
            .daemon
            .fetch(self.daemon.request(Method::POST, self.daemon.route(&["files", "missing"])).json(&asked))
            .await?;
        submission.carry_only(&missing.digests.into_iter().collect());
        let mut args = serde_json::to_value(submission)?;
        args["task_uuid"] = DeploymentId::random().to_string().into();
        Ok(serde_json::json!({"method": "playbook_deploy", "args": args}).to_string())
    }

    pub(super) async fn retry(&self, order: Order, watch: bool) -> Result<Exit> {
        let retry = self
            .act(
                &order.subject.id,
                "retry",
                Justification { reason: order.reason, ..Justification::default() },
            )
            .await?;
        if watch {
            return self.watch_all(&[retry]).await;
        }
        self.show(&retry, |retry| retry.id.to_string())?;
        Ok(Exit::Ready)
    }

    pub(super) async fn command(&self, Order { subject, reason }: Order, kind: CommandKind) -> Result<()> {
        let deployment =
            self.act(&subject.id, kind.into(), Justification { reason, ..Justification::default() }).await?;
        let effect = match kind {
            _ if deployment.set_aside.is_some() => {
                "is set aside, so that takes effect only once it is resumed. See `drover abandon`."
            }
            CommandKind::Stop => "is stopping. Running tasks are awaited, and no other starts.",
            CommandKind::Kill => "is stopping, and its running tasks are being killed.",
            _ => "is paused. Running tasks finish, and no other starts until `drover resume`.",
        };
        self.show(&deployment, |deployment| format!("Deployment {} {effect}", deployment.id.short()))
    }

    pub(super) async fn resume(&self, Order { subject, reason }: Order, hold: Option<String>) -> Result<()> {
        let before: Deployment = self.daemon.get(self.daemon.route(&["deployments", &subject.id])).await?;
        let ended = hold.as_deref().or(Hold::first_to_end(&before.holds).map(|hold| hold.name.as_str()));
        let others = before.holds.iter().filter(|hold| Some(hold.name.as_str()) != ended);
        let effect = match Vec::from_iter(others.map(render::hold)).join("; ") {
            _ if before.set_aside.is_some() && hold.is_none() => "is taken up again.".to_owned(),
            others if others.is_empty() => "is not paused any more.".to_owned(),
            others => format!("is still paused, by {others}"),
        };
        let deployment =
            self.act(&before.id.to_string(), "resume", Justification { reason, hold, key: None }).await?;
        self.show(&deployment, |deployment| format!("Deployment {} {effect}", deployment.id.short()))
    }

    pub(super) async fn abandon(&self, id: &str, reason: Option<String>) -> Result<Exit> {
        let deployment =
            self.act(id, "abandon", Justification { reason, ..Justification::default() }).await?;
        text::print(abandoned(deployment.id))?;
        Ok(Exit::Ready)
    }

    async fn act(&self, id: &str, verb: &str, justification: Justification) -> Result<Deployment> {
        let request = self.daemon.request(Method::POST, self.daemon.route(&["deployments", id, verb]));
        self.daemon.fetch(request.json(&justification)).await
    }

    /// The members of a list run in turn, and none runs after one that failed.
    pub(super) async fn watch_all(&self, deployments: &[Deployment]) -> Result<Exit> {
        for deployment in deployments {
            if self.watch(deployment.id).await? == DeploymentState::Error {
                return Ok(Exit::Error);
            }
        }
        Ok(Exit::Ready)
    }
}

pub(crate) fn abandoned(id: DeploymentId) -> String {
    format!(
        "Deployment {} is abandoned. A node that may still run a command is held until that is dead.",
        id.short()
    )
}
