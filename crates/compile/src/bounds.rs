//! The hosts to which a project's settings and a job's inputs keep a playbook.

use std::collections::{BTreeSet, HashSet};

use drover_inventory::{Inventory, SourceError};
use drover_model::text;
use drover_project::{HostChoice, Setup};

use crate::{Options, Selection};

/// The setup, with its allowed hosts and with the limit that the inputs leave.
pub(super) fn narrowed(
    setup: &Setup,
    inventory: &Inventory,
    selection: &Selection,
    options: &Options<'_>,
) -> Result<Setup, SourceError> {
    let mut setup = setup.clone();
    if let Some(pattern) = &options.allowed_hosts {
        let allowed = inventory.select(pattern);
        let allowed =
            allowed.map_err(|error| SourceError::new(format!("in the project's `hosts`: {error}")))?;
        setup.allowed_hosts = Some(BTreeSet::from_iter(allowed.into_iter().map(str::to_owned)));
    }
    for choice in selection.job.iter().flat_map(|job| &job.host_choices) {
        let limit = limit_with(choice, setup.limit.as_deref(), inventory);
        setup.limit =
            Some(limit.map_err(|problem| SourceError::new(format!("input {}: {problem}", choice.input)))?);
    }
    Ok(setup)
}

fn limit_with(choice: &HostChoice, limit: Option<&str>, inventory: &Inventory) -> Result<String, String> {
    // A play's limit takes a name for the host, where a group has the same.
    let select = |pattern: &str| inventory.select_for_play(pattern).map_err(|error| error.to_string());
    let mut chosen = select(&choice.pattern)?;
    if let Some(term) = inventory.unmatched(&choice.pattern).first() {
        return Err(format!("`{term}` matches no host or group"));
    }
    if let Some(within) = &choice.within {
        let permitted = HashSet::<_>::from_iter(select(within)?);
        let beyond = chosen.iter().copied().filter(|host| !permitted.contains(host));
        match text::some_of(beyond, text::HOSTS_NAMED) {
            beyond if beyond.is_empty() => {}
            beyond => return Err(format!("it must lie within `{within}`, and has {beyond}")),
        }
    }
    if let Some(limit) = limit {
        let limited = HashSet::<_>::from_iter(select(limit)?);
        chosen.retain(|host| limited.contains(host));
    }
    match limit {
        _ if chosen.is_empty() => Err("it matches none of the job's hosts".to_owned()),
        None => Ok(choice.pattern.clone()),
        // With a comma, no colon in a name parts it.
        Some(_) => Ok(chosen.join(",") + ","),
    }
}
