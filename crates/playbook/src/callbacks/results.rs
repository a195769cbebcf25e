//! A task's result as a callback plugin gets it: with Ansible's keys, and with no secret.

use drover_inventory::tagged::untagged;
use drover_model::playbook::{Status, TaskResult};
use drover_model::{Mask, NodeIx, TaskIx};
use serde_json::{Value as Json, json};

use super::Callbacks;

/// Ansible shows their results without being asked.
const TALKERS: [&str; 3] = ["assert", "debug", "fail"];
const CENSORED: &str = "hidden by no_log";

impl Callbacks {
    /// The `kind` is `retry`, `item` or `result`.
    pub(super) fn note_result(&mut self, kind: &str, node: NodeIx, task: TaskIx, result: &TaskResult) {
        self.note_arrival(node, task);
        let (Some(definition), true) = (self.definition(task).cloned(), self.at_work.contains_key(&node))
        else {
            return;
        };
        let mut value = if result.is_hidden {
            json!({"censored": CENSORED, "_ansible_no_log": true})
        } else {
            shown(result)
        };
        value["changed"] = result.changed.into();
        if TALKERS.contains(&definition.action.as_str()) && result.status != Status::Skipped {
            value["_ansible_verbose_always"] = true.into();
        } else if definition.is_implicit {
            value["_ansible_verbose_override"] = true.into();
        }
        let delegate = result.remarks.as_ref().and_then(|remarks| remarks.delegate.clone());
        if let Some(delegate) = &delegate {
            value["_ansible_delegated_vars"] = json!({"ansible_host": delegate});
        }
        hide(&self.mask, &mut value);
        let (items, attempts) = self.at_work.entry(node).or_default();
        let is_unreachable = |value: &Json| value["unreachable"] == true;
        let outcome = match result.status {
            Status::Ok => "ok",
            Status::Skipped => "skipped",
            Status::Unreachable => "unreachable",
            _ if items.iter().chain([&value]).any(is_unreachable) => "unreachable",
            _ => "failed",
        };
        if outcome != "ok" {
            value[outcome] = true.into();
        }
        if kind == "item" {
            value["_ansible_item_label"] = result.label.clone().into();
            items.push(value.clone());
            *attempts = 0;
        } else if kind == "result" && !items.is_empty() {
            value["results"] = std::mem::take(items).into();
        }
        let host = self.plan.node(node).uid.clone();
        let notice = json!({
            "task": task.0, "host": host, "outcome": outcome, "result": value, "delegate": delegate,
            "is_hidden": result.is_hidden, "is_ignored": result.status == Status::Ignored,
        });
        self.note(kind, notice);
        let file = result.message.as_deref().and_then(|message| message.strip_prefix("included "));
        if let (Some(file), [call]) = (file, &result.calls[..]) {
            let mut notice = json!({"task": task.0, "host": host, "file": file, "variables": call.variables});
            hide(&self.mask, &mut notice);
            self.note("include", notice);
        }
    }
}

fn shown(result: &TaskResult) -> Json {
    let mut value = result.value.clone();
    // The remarks have the warnings and deprecations as text.
    value.retain(|key, _| !matches!(key.as_str(), "exception" | "warnings" | "deprecations"));
    let warnings = result.remarks.iter().map(|remarks| &remarks.warnings).filter(|all| !all.is_empty());
    value.extend(warnings.map(|all| ("warnings".to_owned(), json!(all))));
    for stream in ["stdout", "stderr"] {
        let lines = value.get(stream).and_then(Json::as_str).map(|text| Json::from_iter(text.lines()));
        value.extend(lines.map(|lines| (format!("{stream}_lines"), lines)));
    }
    if !result.variables.is_empty() {
        value.entry("ansible_facts").or_insert_with(|| result.variables.clone().into());
    }
    if let Some(message) = result.message.as_deref().filter(|_| result.status > Status::Ok) {
        value.entry("msg").or_insert(message.into());
    }
    untagged(value.into())
}

pub(super) fn hide(mask: &Mask, json: &mut Json) {
    match json {
        Json::String(text) => mask.hide(text),
        Json::Array(items) => items.iter_mut().for_each(|item| hide(mask, item)),
        Json::Object(entries) => entries.values_mut().for_each(|item| hide(mask, item)),
        _ => {}
    }
}
