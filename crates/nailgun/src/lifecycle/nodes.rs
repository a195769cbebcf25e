//! The `nodes` of a request.

use std::collections::HashSet;

use drover_model::{Attributes, Group, MASTER, NodeIx};
use serde_json::Value;

use crate::json::{Checked, Field, Json};
use crate::limits;

pub(super) struct Listed<'a> {
    pub(super) uid: String,
    /// All that the request says of it.
    pub(super) description: Value,
    pub(super) at: Json<'a>,
}

/// Nailgun drops a report that names any other node where it expects one of a cluster.
pub(crate) fn is_number(uid: &str) -> bool {
    uid.bytes().all(|byte| byte.is_ascii_digit())
}

/// Nodes of a cluster, each once.
pub(super) fn read(list: Field<'_>) -> Checked<Vec<Listed<'_>>> {
    read_where(list, is_number)
}

pub(super) fn read_with_master(list: Field<'_>) -> Checked<Vec<Listed<'_>>> {
    read_where(list, |uid| uid == MASTER || is_number(uid))
}

fn read_where<'a>(list: Field<'a>, is_fit: fn(&str) -> bool) -> Checked<Vec<Listed<'a>>> {
    let mut seen = HashSet::new();
    let mut read = |at: Json<'a>| {
        let [written] = at.fields(["uid"])?;
        let uid = written.required(Json::id)?.into_owned();
        if !is_fit(&uid) {
            return Err(written.fault(format!("must be the number of a node, and not {uid:?}")));
        } else if !seen.insert(uid.clone()) {
            return Err(written.fault(format!("node {uid} is listed twice")));
        }
        at.within_limit(seen.len(), limits::NODES, "nodes")?;
        Ok(Listed { uid, description: at.parse::<Attributes>()?.into(), at })
    };
    let in_item = |(number, at)| read(at).map_err(|fault| fault.within(format!("item {number}")));
    list.required(|list| (1..).zip(list.items()?).map(in_item).collect())
}

fn items(args: Json<'_>) -> Option<impl Iterator<Item = Json<'_>>> {
    args.fields(["nodes"]).ok()?[0].value?.items().ok()
}

pub(super) fn is_empty(args: Json<'_>) -> bool {
    items(args).is_some_and(|mut items| items.next().is_none())
}

pub(crate) fn readable_uids(args: Json<'_>) -> Vec<String> {
    let uid = |node: Json<'_>| Some(node.fields(["uid"]).ok()?[0].value?.id().ok()?.into_owned());
    let uids = items(args).into_iter().flatten().take(limits::NODES).filter_map(uid);
    uids.filter(|uid| is_number(uid)).collect()
}

/// Nodes of which each goes on when another fails. The deployment then fails at its end.
pub(super) fn independent(members: Vec<NodeIx>) -> Vec<Group> {
    vec![Group { name: "nodes".to_owned(), members, budget: None }]
}

impl Listed<'_> {
    pub(super) fn has_role(&self, role: &str) -> bool {
        self.description["roles"].as_array().is_some_and(|roles| roles.iter().any(|own| own == role))
    }
}
