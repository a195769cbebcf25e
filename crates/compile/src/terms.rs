//! The terms of a deployment that its own files decide.

use std::collections::{BTreeMap, BTreeSet};

use drover_inventory::Inventory;
use drover_model::playbook::Batching;
use drover_model::{Purpose, Rehearsal, Terms};

use crate::Selection;

pub(super) fn terms(selection: &Selection, inventory: &Inventory, batching: &Batching) -> Terms {
    // But for a job's, the folders are left out, because they differ from one checkout to the next.
    let files = selection.playbooks.iter().filter_map(|path| {
        Some(if selection.job.is_some() { path.as_os_str() } else { path.file_name()? }.to_string_lossy())
    });
    let project = selection.job.as_ref().map(|job| format!("{}/", job.project)).unwrap_or_default();
    Terms {
        job: selection.job.as_ref().map(|job| format!("{project}{}", job.name)),
        repairs: selection.job.as_ref().is_some_and(|job| job.repairs),
        rehearsal: selection.check.then_some(Rehearsal::Check),
        is_ad_hoc: selection.ad_hoc.is_some(),
        redeploys_on_failure: selection.on_failure.is_some() && selection.rollback_playbook().is_none(),
        playbook: selection
            .ad_hoc
            .is_none()
            .then(|| project + &Vec::from_iter(files).join(" ") + &part(selection)),
        listed_addresses: listed_addresses(selection, inventory, batching),
        ..Terms::default()
    }
}

/// The same for all ways of writing one selection, and empty for the whole playbook.
fn part(selection: &Selection) -> String {
    // Beside `all`, another tag may select tasks that are tagged `never`.
    let is_whole = selection.tags.iter().all(|tag| tag == "all");
    let flags = [
        ("tags", if is_whole { &[] } else { selection.tags.as_slice() }),
        ("skip-tags", selection.skip_tags.as_slice()),
        ("start-at-task", selection.start_at_task.as_slice()),
    ];
    let flag = |(name, values): (_, &[String])| {
        let values = BTreeSet::from_iter(values.iter().map(String::as_str));
        format!("{}{name} {}", Purpose::PART_MARK, Vec::from_iter(values).join(","))
    };
    flags.into_iter().filter(|(_, values)| !values.is_empty()).map(flag).collect()
}

/// A port in `ansible.cfg` or in a play does not make a host another machine, but an address in `-e` may.
fn listed_addresses(
    selection: &Selection,
    inventory: &Inventory,
    batching: &Batching,
) -> BTreeMap<String, String> {
    if drover_inventory::ADDRESS_VARIABLES.iter().any(|&name| selection.variables.contains_key(name)) {
        return BTreeMap::new();
    }
    let differing = batching.joining.iter().filter_map(|(_, node)| {
        let listed = inventory.target(&node.uid).ok()??.address();
        (listed != node.target.address()).then(|| (node.uid.clone(), listed))
    });
    differing.collect()
}

#[cfg(test)]
mod tests {
    use super::{Selection, part};

    #[test]
    fn only_the_tag_all_by_itself_selects_the_whole_playbook() {
        let with_tags = |tags: &str| {
            part(&Selection { tags: tags.split(',').map(str::to_owned).collect(), ..Selection::default() })
        };
        assert_eq!(with_tags("all"), part(&Selection::default()));
        assert_ne!(with_tags("all,wipe"), with_tags("all"));
        assert_eq!(with_tags("all,wipe"), with_tags("wipe,all"));
    }
}
