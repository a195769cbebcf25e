//! The commands that change something.

use anyhow::Result;
use drover_api::{Deployment, Justification, Submitted};
use drover_model::{CommandKind, DeploymentState};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;

use super::commands::{Order, Submission};
use super::{Client, render};
use crate::exit::Exit;
use crate::{input, text};

impl Client {
    pub(super) async fn submit(&self, submission: Submission) -> Result<Exit> {
        let Submission { file, watch, again, name, reason, inventory, playbook, .. } = submission;
        let body = match input::body(&file, &playbook, inventory.as_deref()) {
            Ok(body) => body,
            Err(refusal) => {
                eprintln!("drover: {}", text::lines(&refusal.to_string()));
                return Ok(Exit::Refused);
            }
        };
        let name = name.or_else(|| Some(file.file_name()?.to_string_lossy().into_owned()));
        let route = self.daemon.route(&["deployments"]).with("name", name).with("reason", reason);
        let request = self.daemon.request(Method::POST, route.with("again", Some(again)));
        let submitted: Submitted =
            self.daemon.fetch(request.header(CONTENT_TYPE, "application/json").body(body)).await?;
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

    pub(super) async fn retry(&self, order: Order, watch: bool) -> Result<Exit> {
        let retry = self.act(order, "retry").await?;
        if watch {
            return self.watch_all(&[retry]).await;
        }
        self.show(&retry, |retry| retry.id.to_string())?;
        Ok(Exit::Ready)
    }

    pub(super) async fn command(&self, order: Order, kind: CommandKind) -> Result<()> {
        let effect = match kind {
            CommandKind::Pause => {
                "is paused. Running tasks finish, and no other starts until `drover resume`."
            }
            CommandKind::Resume => "is not paused any more.",
            CommandKind::Stop => "is stopping. Running tasks are awaited, and no other starts.",
            CommandKind::Kill => "is stopping, and its running tasks are being killed.",
        };
        self.show(&self.act(order, kind.into()).await?, |deployment| {
            format!("Deployment {} {effect}", deployment.id.short())
        })
    }

    async fn act(&self, Order { subject, reason }: Order, verb: &str) -> Result<Deployment> {
        let request =
            self.daemon.request(Method::POST, self.daemon.route(&["deployments", &subject.id, verb]));
        self.daemon.fetch(request.json(&Justification { reason })).await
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
