//! What a submitter should know of a plan that has been accepted.

use drover_model::{Plan, text};

use super::Api;
use super::error::ApiError;

pub(super) async fn of(api: &Api, plan: &Plan) -> Result<Vec<String>, ApiError> {
    let Some(playbook) = plan.playbook() else { return Ok(Vec::new()) };
    let (mut warnings, guards) = (playbook.warnings.clone(), api.daemon.planner.guards().current());
    if plan.terms.rehearsal.is_some() || plan.only_looks() {
        return Ok(warnings);
    }
    let namesakes = plan.members().filter(|&(node, _)| guards.identify_member(plan, node).is_namesake);
    let namesakes = text::some_of(namesakes.map(|(_, node)| node.uid.as_str()), text::HOSTS_NAMED);
    warnings.extend((!namesakes.is_empty()).then(|| {
        format!("the daemon's inventory gives other addresses to {namesakes}, so this neither repairs nor labels those hosts")
    }));
    let mut owing = api
        .reader
        .hosts_that_owe_handlers(plan.purpose().work.as_deref().map(drover_model::Purpose::whole_of))
        .await?;
    let owing = plan.members().filter_map(|(_, node)| Some((&node.uid, owing.remove(&node.uid)?)));
    warnings.extend(owing.take(text::HOSTS_NAMED).map(|(uid, handlers)| {
        format!(
            "an earlier run left {uid} before these handlers ran, and this one runs them only if it changes something: {}; \
             `drover retry` of that run would run them",
            handlers.join(", ")
        )
    }));
    Ok(warnings)
}
