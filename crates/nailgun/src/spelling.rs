//! Keys that drover passes over, but that are probably one of its own, misspelt.
//!
//! A controller sends many keys that mean nothing to drover, so from the queue these are only logged.

use std::collections::BTreeMap;

use crate::json::{Json, Outline};

const ARGUMENTS: &str = "task_uuid tasks tasks_graph tasks_directory tasks_metadata noop_run dry_run debug";
const METADATA: &str = "subgraphs fault_tolerance_groups node_statuses_transitions";
const GROUP: &str = "name node_ids fault_tolerance";
const TASK: &str = "id type parameters fail_on_error requires required_for uids priority";
const EDGE: &str = "name node_id";
const PARAMETERS: &str = "cmd cwd timeout retries interval strategy path data files src dst permissions dir_permissions \
    overwrite parents user_owner group_owner puppet_manifest puppet_modules succeed_retries";
/// Nobody writes more by hand.
const MOST_BYTES: usize = 1 << 20;

/// Each with its line, and each key once.
pub fn misspellings(body: &str) -> Vec<(usize, String)> {
    let Some(Ok(outline)) = (body.len() <= MOST_BYTES).then(|| Outline::new(body)) else { return Vec::new() };
    let (root, mut found) = (Json::root(&outline), BTreeMap::new());
    let mut check = |object: Json<'_>, known: &str| {
        let keys = Vec::from_iter(
            object.entries().into_iter().flatten().filter_map(|(key, _)| Some((key.as_text()?, key))),
        );
        for (key, at) in keys.iter().filter(|(key, _)| !known.split(' ').any(|own| own == key)) {
            let absent = known.split(' ').filter(|own| keys.iter().all(|(key, _)| key != own));
            let distance = |own| strsim::damerau_levenshtein(&key.to_lowercase().replace('-', "_"), own);
            let nearest = absent
                .map(|own| (distance(own), own))
                .filter(|&(distance, own)| distance <= (own.len() / 4).min(2))
                .min();
            if let Some((_, own)) = nearest {
                found
                    .entry(format!("`{key}` is unknown; did you mean `{own}`?"))
                    .or_insert_with(|| at.fault("").line);
            }
        }
    };
    for args in items(Some(root)).chain([root]).filter_map(|envelope| field(envelope, "args")) {
        check(args, ARGUMENTS);
        if let Some(metadata) = field(args, "tasks_metadata") {
            check(metadata, METADATA);
            items(field(metadata, "fault_tolerance_groups")).for_each(|group| check(group, GROUP));
        }
        let in_graph = values(field(args, "tasks_graph")).flat_map(|tasks| items(Some(tasks)));
        for task in in_graph.chain(values(field(args, "tasks_directory"))).chain(items(field(args, "tasks")))
        {
            check(task, TASK);
            field(task, "parameters").into_iter().for_each(|parameters| check(parameters, PARAMETERS));
            items(field(task, "requires"))
                .chain(items(field(task, "required_for")))
                .for_each(|edge| check(edge, EDGE));
        }
    }
    let mut found = Vec::from_iter(found.into_iter().map(|(message, line)| (line, message)));
    found.sort();
    found
}

fn field<'a>(object: Json<'a>, name: &'static str) -> Option<Json<'a>> {
    object.fields([name]).ok()?[0].value
}

fn items(list: Option<Json<'_>>) -> impl Iterator<Item = Json<'_>> {
    list.filter(|list| list.is_list()).and_then(|list| list.items().ok()).into_iter().flatten()
}

fn values(object: Option<Json<'_>>) -> impl Iterator<Item = Json<'_>> {
    object.and_then(|object| object.entries().ok()).into_iter().flatten().map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_near_miss_is_named_with_its_line_and_a_controllers_own_keys_are_not() {
        let body = r#"{"args": {"tasks_graph": {"1": [{"id": "a", "version": "2.0", "role": "*",
            "require": [], "parameters": {"cmd": "x", "timout": 5}}]}}}"#;
        let expected = [
            "`require` is unknown; did you mean `requires`?",
            "`timout` is unknown; did you mean `timeout`?",
        ];
        assert_eq!(super::misspellings(body), expected.map(|message| (2, message.to_owned())));
    }
}
