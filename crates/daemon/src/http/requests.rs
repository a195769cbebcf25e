//! What a deployment was asked to do.

use std::path::PathBuf;

use axum::extract::State;
use axum::{Extension, Json};
use drover_api::{Caller, Permission, PlannedPlay, PlannedTask, Request};
use drover_model::{NodeIx, Plan, Program, Work};
use drover_playbook::{Inputs, ListedTask, Selection};

use super::Api;
use super::error::Answer;
use super::subjects::{DeploymentPath, Named};

/// Read what a deployment runs, where, and with which variables
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/request", tag = "deployments", params(DeploymentPath),
    responses((status = OK, description = "What was asked", body = Request)),
)]
pub(super) async fn read_request(
    State(api): State<Api>,
    Extension(caller): Extension<Caller>,
    Named(id): Named,
) -> Answer<Request> {
    let (overview, plan) = (api.reader.overview(id).await?, api.daemon.store.plan(id).await?);
    let shows_inputs = caller.may(Permission::ReadInputs, overview.deployment.job.as_deref());
    let describe = move || {
        let (inputs, nothing) = (Inputs::of(&plan), Selection::default());
        let selection = inputs.as_ref().map_or(&nothing, |inputs| &inputs.selection);
        let texts = |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect();
        Request {
            reason: overview
                .actions
                .first()
                .filter(|_| overview.deployment.submitter.is_some())
                .and_then(|action| action.reason.clone()),
            at: plan.terms.at.map(Into::into),
            not_after: plan.terms.not_after.map(Into::into),
            playbooks: texts(&selection.playbooks),
            on_failure: (plan.terms.rollback.as_ref().map(|rollback| rollback.name.clone()))
                .or(plan.terms.redeploys_on_failure.then(|| "redeploy".to_owned())),
            inventories: texts(&selection.inventories),
            files: inputs.iter().flat_map(Inputs::files).map(str::to_owned).collect(),
            folder: inputs.as_ref().and_then(Inputs::folder).map(|folder| folder.display().to_string()),
            limit: selection.limit.clone(),
            tags: selection.tags.clone(),
            skip_tags: selection.skip_tags.clone(),
            variables: shows_inputs
                .then(|| inputs.as_ref().map(Inputs::masked_variables).unwrap_or_default()),
            plays: plays(&plan, &overview.deployment.name, shows_inputs),
            rollback_plays: Vec::from_iter(
                plan.terms
                    .rollback
                    .iter()
                    .flat_map(|rollback| plays(&rollback.plan, &rollback.name, shows_inputs)),
            ),
            repair: plan.terms.repairs,
            credentials: selection.credentials.clone(),
            deployment: overview.deployment,
        }
    };
    Ok(Json(tokio::task::spawn_blocking(describe).await?))
}

pub(super) fn plays(plan: &Plan, name: &str, shows_arguments: bool) -> Vec<PlannedPlay> {
    let uid = |&node: &NodeIx| plan.node(node).uid.clone();
    let planned = |ListedTask { name, place, is_handler, depth, action, arguments }| PlannedTask {
        name,
        place,
        is_handler,
        depth,
        action: Some(action).filter(|action| !action.is_empty()),
        arguments: shows_arguments.then_some(arguments),
    };
    let listed = drover_playbook::listed_tasks(plan).into_iter().enumerate();
    match &plan.program {
        Program::Playbook(playbook) => {
            Vec::from_iter(playbook.plays.iter().zip(listed).map(|(play, (ix, tasks))| {
                PlannedPlay {
                    name: play.name.clone(),
                    harmless: play.is_harmless,
                    batches: playbook
                        .batches
                        .iter()
                        .filter(|batch| batch.play == ix)
                        .map(|batch| batch.hosts.iter().map(uid).collect())
                        .collect(),
                    tasks: tasks.into_iter().map(planned).collect(),
                }
            }))
        }
        Program::Graph(graph) => {
            let working = graph.tasks.iter().filter(|task| graph.works[task.work as usize] != Work::Nothing);
            let names = std::collections::BTreeSet::from_iter(working.map(|task| task.name as usize));
            let task =
                |name: usize| PlannedTask { name: graph.names[name].text.clone(), ..PlannedTask::default() };
            let batches = vec![plan.members().map(|(node, _)| uid(&node)).collect()];
            vec![PlannedPlay {
                name: name.to_owned(),
                harmless: false,
                batches,
                tasks: names.into_iter().map(task).collect(),
            }]
        }
    }
}
