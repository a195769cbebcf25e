//! `fault_tolerance_groups`: the budgets of a graph.

use std::collections::BTreeSet;

use drover_model::{Group, Tolerance, ToleranceError};

use super::draft::Draft;
use crate::json::{Checked, Json};
use crate::limits;

pub(super) fn read(list: Json<'_>, draft: &Draft<'_, '_>) -> Checked<Vec<Group>> {
    let read_group = |(number, written): (usize, Json<'_>)| {
        written.within_limit(number, limits::GROUPS, "groups")?;
        let name = written.fields(["name"]).and_then(|[name]| name.optional(Json::id));
        let name = name.map_err(|fault| fault.within(format!("item {number}")))?;
        let name = name.map_or_else(|| format!("group-{number}"), Into::into);
        group(&name, written, draft).map_err(|fault| fault.within(format!("group {name:?}")))
    };
    (1..).zip(list.items()?).map(read_group).collect()
}

fn group(name: &str, written: Json<'_>, draft: &Draft<'_, '_>) -> Checked<Group> {
    let [node_ids, fault_tolerance] = written.fields(["node_ids", "fault_tolerance"])?;
    let mut members = BTreeSet::new();
    node_ids.optional(|uids| {
        let mut uids = uids.items()?.filter_map(Json::non_null);
        uids.try_for_each(|uid| uid.id().map(|uid| members.extend(draft.find_node(&uid))))
    })?;
    let budget = fault_tolerance.optional(tolerance)?.map_or(0, |tolerance| tolerance.of(members.len()));
    Ok(Group { name: name.to_owned(), members: members.into_iter().collect(), budget: Some(budget) })
}

fn tolerance(written: Json<'_>) -> Checked<Tolerance> {
    let tolerance = written.as_count().map(Tolerance::Nodes).or_else(|| written.as_text()?.parse().ok());
    tolerance.ok_or_else(|| written.fault(ToleranceError.to_string()))
}
