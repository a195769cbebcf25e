//! The commands that start a deployment.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use drover_api::{
    Deployment, Digests, Justification, Redeployment, RedeploymentPreview, Submitted, Validation,
};
use drover_model::{DeploymentId, DeploymentState, Terms};
use reqwest::header::CONTENT_TYPE;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::commands::{Following, Repeat, Retry, Submission};
use super::{Client, render};
use crate::exit::Exit;
use crate::input::{self, Body};
use crate::terms::{TermFlags, warn_of_overrides};
use crate::{narrator, text};

impl Client {
    pub(super) async fn submit(&self, submission: Submission) -> Result<Exit> {
        let Submission { file, following, again, name, terms, inventory, playbook, .. } = submission;
        let input = input::Input { files: &file, inventories: &inventory, flags: &playbook };
        let (name, asked) =
            (name.unwrap_or_else(|| input.name()), terms.terms(file.first().map(AsRef::as_ref)));
        let submitted = self.post(input.body(&self.own_files)?, name, terms.reason, asked, again).await?;
        if !submitted.started {
            let earlier: Vec<_> = submitted.deployments.iter().map(render::headline).collect();
            eprintln!(
                "drover: nothing was started, because this task_uuid is stored already ({}). To run it anyway, add --again.",
                earlier.join("; ")
            );
            return Ok(Exit::Refused);
        } else if following.watch {
            return self.watch_all(&submitted.deployments, following.fail_on_change).await;
        }
        submitted.deployments.iter().for_each(tell_of_holds);
        self.show(&submitted, |submitted| {
            Vec::from_iter(submitted.deployments.iter().map(|deployment| deployment.id.to_string()))
                .join("\n")
        })?;
        Ok(Exit::Ready)
    }

    pub(crate) async fn exec(
        &self,
        (selection, withheld): (drover_playbook::Selection, Vec<PathBuf>),
        name: String,
        terms: &TermFlags,
    ) -> Result<Exit> {
        let submission = input::pack(selection, &[withheld, self.own_files.clone()].concat())?;
        let interrupt = signal(SignalKind::interrupt())?;
        let submitted = self
            .post(Body::Playbooks(submission), name, terms.reason.clone(), terms.terms(None), false)
            .await?;
        let [deployment] = &submitted.deployments[..] else {
            bail!("the daemon has not started one deployment")
        };
        let ended = self.await_end_or_stop(deployment.id, interrupt).await?;
        let output = async |node: &str, number| self.output(ended.id, node, number).await;
        let answers = narrator::grouped(&self.results(ended.id, 0).await?, output).await?;
        text::print(format_args!(
            "{answers}\n\ndeployment {} ({})",
            render::headline(&ended),
            render::counts(ended.nodes)
        ))?;
        Ok(if ended.state == DeploymentState::Ready { Exit::Ready } else { Exit::Error })
    }

    pub(super) async fn retry(
        &self,
        Retry { repeat, from_failure, force, labels, files, inventory, flags }: Retry,
    ) -> Result<Exit> {
        let (reason, overrides) = (repeat.order.reason.clone(), repeat.overrides.clone());
        let labels = labels.into_iter().collect();
        let mut retry =
            drover_api::Retry { reason, from_failure, force, overrides, labels, ..Default::default() };
        if files.is_empty() {
            ensure!(
                flags.has_only_variables(),
                "without --playbook, a retry takes no flag of a playbook but -e"
            );
            retry.variables =
                drover_playbook::read_extra_vars(&drover_inventory::Disk::default(), &flags.extra_vars)?;
        } else {
            let (selection, withheld) = flags.selection(&files, &inventory)?;
            ensure!(
                !selection.check,
                "a retry cannot be a check, since it would use up the one retry that a deployment has"
            );
            retry.playbook = Some(serde_json::value::to_raw_value(
                &self.slimmed(*input::pack(selection, &[withheld, self.own_files.clone()].concat())?).await?,
            )?);
        }
        let note = files.is_empty().then_some(
            "the retry uses the stored files, not those on this machine; --playbook sends new ones",
        );
        self.repeat(repeat, "retry", &retry, note).await
    }

    pub(super) async fn redeploy(
        &self,
        repeat: Repeat,
        limit: Option<String>,
        only_lists: bool,
    ) -> Result<Exit> {
        let limit = limit.as_deref().map(input::with_listed_hosts).transpose()?;
        let route =
            self.daemon.route(&["deployments", &repeat.order.subject.id, "redeploy"]).with("limit", &limit);
        if only_lists {
            return self.fetch(route, render::redeployment).await.map(|()| Exit::Ready);
        }
        // Whatever keeps this from being answered is told by the request itself.
        let preview = self.daemon.get::<RedeploymentPreview>(route).await.ok();
        if let Some(added) = preview.map(|preview| preview.added).filter(|added| !added.is_empty()) {
            input::warn(&[format!(
                "it also runs on hosts that the original never had: {}",
                text::folded(&added)
            )]);
        }
        let asked = Redeployment {
            reason: repeat.order.reason.clone(),
            key: None,
            limit,
            overrides: repeat.overrides.clone(),
            hosts: None,
        };
        self.repeat(repeat, "redeploy", &asked, None).await
    }

    async fn repeat(
        &self,
        repeat: Repeat,
        verb: &str,
        body: &impl serde::Serialize,
        note: Option<&str>,
    ) -> Result<Exit> {
        warn_of_overrides(&repeat.overrides);
        let new: Deployment = self.act(&["deployments", &repeat.order.subject.id, verb], body).await?;
        if let Some(note) = note {
            eprintln!("note: {note}");
        }
        self.announce(new, &repeat.following).await
    }

    /// Follows a new deployment, or prints its id.
    pub(super) async fn announce(&self, new: Deployment, following: &Following) -> Result<Exit> {
        if following.watch {
            return self.watch_all(&[new], following.fail_on_change).await;
        }
        tell_of_holds(&new);
        self.show(&new, |new| new.id.to_string()).map(|()| Exit::Ready)
    }

    async fn post(
        &self,
        body: Body,
        name: String,
        reason: Option<String>,
        terms: Terms,
        again: bool,
    ) -> Result<Submitted> {
        let body = self.envelope(body).await?;
        let exact = |time: drover_model::Timestamp| drover_api::Time::from(time).0;
        let route = self
            .daemon
            .route(&["deployments"])
            .with("name", Some(name))
            .with("reason", reason)
            .with("again", Some(again))
            .with("repair", terms.repairs.then_some(true))
            .with("at", terms.at.map(exact))
            .with("not_after", terms.not_after.map(exact))
            .with("label", terms.labels.iter().map(|(key, value)| format!("{key}={value}")))
            .with("override", &terms.overrides);
        let request = self.daemon.post(route).header(CONTENT_TYPE, "application/json");
        let submitted: Submitted = self.daemon.fetch(request.body(body)).await?;
        input::warn(&submitted.warnings);
        Ok(submitted)
    }

    pub(crate) async fn validate(&self, input: &input::Input<'_>) -> Result<Exit> {
        let body = self.envelope(input.body(&self.own_files)?).await?;
        let request =
            self.daemon.post(self.daemon.route(&["validations"])).header(CONTENT_TYPE, "application/json");
        let Validation { warnings } = self.daemon.fetch(request.body(body)).await?;
        input::warn(&warnings);
        text::print(format_args!("the daemon would accept {}", text::line(&input.name())))?;
        Ok(Exit::Ready)
    }

    async fn envelope(&self, body: Body) -> Result<String> {
        Ok(match body {
            Body::Requests(json) => json,
            Body::Playbooks(submission) => {
                let mut args = serde_json::to_value(self.slimmed(*submission).await?)?;
                args["task_uuid"] = DeploymentId::random().to_string().into();
                serde_json::json!({"method": "playbook_deploy", "args": args}).to_string()
            }
        })
    }

    /// As in `drover run`, Ctrl-C stops it and a second one kills it, so that no command that was given up runs later.
    async fn await_end_or_stop(&self, id: DeploymentId, mut interrupt: Signal) -> Result<Deployment> {
        let mut end = std::pin::pin!(self.await_end(id));
        for (verb, effect) in [("stop", "stopping; Ctrl-C again kills what runs"), ("kill", "killing")] {
            tokio::select! {
                ended = &mut end => return ended,
                _ = interrupt.recv() => eprintln!("{effect}"),
            }
            let because = Justification { reason: Some("Ctrl-C".to_owned()), ..Justification::default() };
            let stopped = self.act::<Deployment>(&["deployments", &id.to_string(), verb], &because).await;
            stopped.with_context(|| format!("it may still run; see `drover status {}`", id.short()))?;
        }
        tokio::select! {
            ended = end => ended,
            _ = interrupt.recv() => bail!("it is being killed; see `drover status {}`", id.short()),
        }
    }

    /// It keeps the content only of those files that the daemon lacks.
    async fn slimmed(
        &self,
        mut submission: drover_playbook::Submission,
    ) -> Result<drover_playbook::Submission> {
        let asked = Digests { digests: submission.digests().into_iter().collect() };
        let missing: Digests = self
            .daemon
            .fetch(self.daemon.post(self.daemon.route(&["files", "missing"])).json(&asked))
            .await?;
        submission.carry_only(&missing.digests.into_iter().collect());
        Ok(submission)
    }

    /// The members of a list run in turn, and none runs after one that failed. A rollback is followed too.
    pub(super) async fn watch_all(&self, deployments: &[Deployment], fails_on_change: bool) -> Result<Exit> {
        let mut changed_hosts = 0;
        for deployment in deployments {
            let ended = self.watch(deployment.id).await?;
            if ended.deployment.state == DeploymentState::Error {
                let ended: drover_api::Overview =
                    self.daemon.read(&["deployments", &deployment.id.to_string()]).await?;
                for rollback in ended.rollbacks.iter().map(|rollback| rollback.id) {
                    eprintln!("rolling back, as deployment {}", rollback.short());
                    self.watch(rollback).await?;
                }
                return Ok(Exit::Error);
            }
            changed_hosts += ended.deployment.changed_hosts as usize;
        }
        Ok(if fails_on_change && changed_hosts > 0 { Exit::for_changes(changed_hosts) } else { Exit::Ready })
    }
}

/// On standard error, since scripts read the id from standard output.
fn tell_of_holds(deployment: &Deployment) {
    deployment
        .holds
        .iter()
        .for_each(|hold| eprintln!("note: it waits, because {}", text::line(&hold.reason)));
}
