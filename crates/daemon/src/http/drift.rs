//! Which hosts differ from their repository, and how.

use std::collections::HashMap;

use axum::extract::State;
use axum::{Extension, Json};
use drover_api::{Caller, Change, Drift, Entry, Permission};
use drover_model::DeploymentId;

use super::Api;
use super::error::{Answer, ApiError};

/// List the hosts that have drifted, grouped by equal changes
#[utoipa::path(
    get, path = "/api/v1/drift", tag = "fleet",
    responses((status = OK, description = "By job, and the largest group first", body = Vec<Drift>)),
)]
pub(super) async fn list_drift(
    State(api): State<Api>,
    Extension(caller): Extension<Caller>,
) -> Answer<Vec<Drift>> {
    let mut drifted = api.reader.drifted_hosts(None).await?;
    drifted.retain(|host| caller.may(Permission::Read, Some(&host.job)));
    let mut groups = Vec::new();
    for of_one_check in drifted.chunk_by(|one, other| one.check == other.check) {
        let (mut changes, mut places) = (changes_by_host(&api, of_one_check[0].check).await?, HashMap::new());
        for host in of_one_check {
            let changes = changes.remove(&host.uid).unwrap_or_default();
            let place =
                *places.entry(Vec::from_iter(changes.iter().map(without_paths))).or_insert_with(|| {
                    let job = host.job.clone();
                    groups.push(Drift {
                        job,
                        deployment: host.check,
                        at: host.at,
                        hosts: Vec::new(),
                        changes,
                    });
                    groups.len() - 1
                });
            groups[place].hosts.push(host.uid.clone());
        }
    }
    groups.sort_by(|one, other| (&one.job, other.hosts.len()).cmp(&(&other.job, one.hosts.len())));
    Ok(Json(groups))
}

async fn changes_by_host(api: &Api, check: DeploymentId) -> Result<HashMap<String, Vec<Change>>, ApiError> {
    let mut changes = HashMap::<_, Vec<_>>::new();
    for entry in &api.story(check).await?.entries {
        // A loop's items stand for it.
        if let Entry::Item(outcome) | Entry::Result(outcome @ drover_api::Outcome { items: 0, .. }) = entry
            && outcome.changed
        {
            let (task, item) = (outcome.task.clone(), outcome.item.clone());
            let diff = outcome.diff.clone();
            changes.entry(outcome.node.clone()).or_default().push(Change { task, item, diff });
        }
    }
    Ok(changes)
}

/// A diff's sides are named after temporary files, and after files that may have their host's name.
fn without_paths(change: &Change) -> Change {
    let is_a_name = |line: &&str| line.starts_with("--- before") || line.starts_with("+++ after");
    let rest = |diff: &String| Vec::from_iter(diff.lines().filter(|line| !is_a_name(line))).join("\n");
    Change { diff: change.diff.as_ref().map(rest), ..change.clone() }
}
