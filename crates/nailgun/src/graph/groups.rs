//! `fault_tolerance_groups`: the budgets of a graph.

use drover_model::{Group, Tolerance, ToleranceError};
use serde::Deserialize;

use super::draft::Draft;
use crate::json::{Checked, Fault, Json, optional};
use crate::limits;

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct WrittenGroup<'a> {
    name: Option<Json<'a>>,
    node_ids: Option<Json<'a>>,
    fault_tolerance: Option<Json<'a>>,
}

pub(super) fn read<'a>(list: Json<'a>, draft: &Draft<'a, '_>) -> Checked<'a, Vec<Group>> {
    let mut groups = Vec::new();
    list.each(|written: Json<'a>| {
        let number = groups.len() + 1;
        written.within_limit(number, limits::GROUPS, "groups")?;
        let in_item = |fault: Fault<'a>| fault.within(format!("item {number}"));
        let written: WrittenGroup<'a> = written.object().map_err(in_item)?;
        let name = optional("name", written.name, Json::id).map_err(in_item)?;
        let name = name.map_or_else(|| format!("group-{number}"), Into::into);
        groups.push(group(&name, &written, draft).map_err(|fault| fault.within(format!("group {name:?}")))?);
        Ok(())
    })?;
    Ok(groups)
}

fn group<'a>(name: &str, written: &WrittenGroup<'a>, draft: &Draft<'a, '_>) -> Checked<'a, Group> {
    let mut members = Vec::new();
    optional("node_ids", written.node_ids, |uids| {
        uids.each(|uid: Option<Json<'a>>| {
            members.extend(uid.map(Json::id).transpose()?.and_then(|uid| draft.find_node(&uid)));
            Ok(())
        })
    })?;
    members.sort_unstable();
    members.dedup();
    let tolerance = optional("fault_tolerance", written.fault_tolerance, tolerance)?;
    let budget = tolerance.map_or(0, |tolerance| tolerance.of(members.len()));
    Ok(Group { name: name.to_owned(), members, budget: Some(budget) })
}

fn tolerance(written: Json<'_>) -> Checked<'_, Tolerance> {
    let tolerance = written.count().map(Tolerance::Nodes).ok().or_else(|| written.text().ok()?.parse().ok());
    tolerance.ok_or_else(|| written.fault(ToleranceError.to_string()))
}
