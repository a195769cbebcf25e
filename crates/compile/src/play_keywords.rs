//! A play's own keywords: its hosts, its strategy and its limits.

use std::num::NonZeroU32;
use std::sync::Arc;

use drover_inventory::yaml::{Entry, Node};
use drover_inventory::{SourceError, SourceErrorKind};
use drover_jinja::{Fault, json};
use drover_model::Tolerance;
use drover_model::playbook::Strategy;
use drover_project::short_name;
use drover_variables::keywords::Place;
use drover_variables::parents::Inherited;
use drover_variables::tree;
use serde_json::Value as Json;

use crate::values::{Reading, TEXT, TRUTH};
use crate::whole::CompileOutput;
use crate::{Compiler, Mode};

const MAX_FAIL: Reading<Option<Tolerance>> = (
    |json| match json {
        Json::Null => Some(None),
        _ => format!("{}%", json::text(json)?.trim().trim_end_matches('%')).parse().ok().map(Some),
    },
    "a percentage, 0 or more",
);

/// The keywords that only a play has.
#[derive(Default)]
pub(super) struct Header {
    pub(super) gathers_facts: Option<bool>,
    pub(super) forces_handlers: Option<bool>,
    pub(super) strategy: Option<Strategy>,
    pub(super) max_fail: Option<Tolerance>,
}

impl Compiler {
    /// The names and tags of the play's tasks may need its hosts, before its roles are known. Gives the pattern.
    pub(super) fn foresee_hosts(&mut self, node: &Node, output: &CompileOutput<'_>) -> String {
        let [hosts, order, serial] =
            ["hosts", "order", "serial"].map(|key| node.get(key).map(|value| self.tree(value)));
        let source = self.play_source();
        (source.hosts, source.order, source.serial) = (hosts, order, serial);
        let as_written =
            |_| (node.get("hosts").map(|it| json::shown(&it.to_json())).unwrap_or_default(), Vec::new());
        let pattern;
        (pattern, self.play.hosts) =
            output.planner.select(&self.of_play(), self.play.index).unwrap_or_else(as_written);
        pattern
    }

    /// Gives the pattern, if it is known, and whether only the run can tell the hosts.
    pub(super) fn select_hosts(&mut self, node: &Node, output: &CompileOutput<'_>) -> (Option<String>, bool) {
        self.play.hosts.clear();
        let Some(written) = node.get("hosts") else {
            self.refuse(node.at, "a play needs `hosts`");
            return (None, false);
        };
        let (source, is_later) = (self.play_source(), !output.planner.batching.batches.is_empty());
        let is_plain = source.hosts.as_ref().and_then(tree::Tree::literal).is_some();
        let has_template = [&source.hosts, &source.order, &source.serial]
            .into_iter()
            .flatten()
            .any(|tree| tree.literal().is_none());
        let may_read_new_file = has_template && !source.chosen_files.is_empty() && is_later;
        let (serial, context) = (source.serial.clone(), self.of_play());
        // Only what it reads matters here. Its mistakes show when the hosts are batched.
        serial.iter().for_each(|serial| _ = context.json(serial));
        let may_change = !is_plain && is_later;
        match output.planner.select(&context, self.play.index) {
            Ok((pattern, _)) if pattern.trim().is_empty() && is_plain => {
                self.refuse(written.at, "`hosts` is empty")
            }
            Ok((pattern, hosts)) => {
                self.check_pattern(&pattern, Some(written.at));
                let inventory = Arc::clone(&self.world.variables.inventory);
                match hosts.iter().find_map(|host| inventory.unreadable(host)) {
                    Some(cause) => self.report(SourceError::new(cause).of_kind(SourceErrorKind::NoPassword)),
                    None => self.play.hosts = hosts,
                }
                return (Some(pattern), may_read_new_file || is_later && context.effort.has_read_hostvars());
            }
            // An earlier play may set the variable, or add the host.
            Err(Fault::Undefined(_) | Fault::Wrong(_)) if may_change || self.play.may_have_new_hosts => {
                return (None, true);
            }
            Err(_) if self.mode == Mode::ForADaemon && !is_plain => {}
            Err(fault) => self.refuse(written.at, format!("`hosts`: {fault}")),
        }
        (None, false)
    }

    pub(super) fn play_keywords(&mut self, node: &Node, inherited: &mut Inherited) {
        for entry in node.as_map().unwrap_or_default() {
            let renamed =
                (&*entry.key == "user").then(|| Entry { key: "remote_user".into(), ..entry.clone() });
            if !self.inherit(inherited, renamed.as_ref().unwrap_or(entry), Place::Play) {
                self.refuse(entry.at, format!("`{}` is no keyword of a play", entry.key));
            }
        }
    }

    pub(super) fn header(&mut self, node: &Node) -> Header {
        let (mut header, context) = (Header::default(), self.of_play());
        let mut strategy =
            self.world.setup.configuration.text("STRATEGY").map(|name| (name.to_owned(), node.at));
        for entry in node.as_map().unwrap_or_default() {
            match &*entry.key {
                "gather_facts" if entry.value.is_null() => {}
                "gather_facts" => header.gathers_facts = self.settled(entry, &context, TRUTH),
                "force_handlers" => header.forces_handlers = self.settled(entry, &context, TRUTH),
                "max_fail_percentage" => header.max_fail = self.settled(entry, &context, MAX_FAIL).flatten(),
                "strategy" => {
                    strategy = self.settled(entry, &context, TEXT).map(|name| (name, entry.value.at))
                }
                _ => {}
            }
            if self.play.index > 0 && context.effort.has_read_hostvars() {
                let problem =
                    "is needed before the run, and reads `hostvars`, which an earlier play may change";
                self.refuse(entry.at, format!("`{}` {problem}", entry.key));
                break;
            }
        }
        let forks = self.world.setup.configuration.count("FORKS").and_then(NonZeroU32::new);
        // Mitogen's strategies differ from Ansible's only in how they reach hosts.
        header.strategy =
            strategy.and_then(|(name, at)| match short_name(&name).trim_start_matches("mitogen_") {
                "linear" => Some(Strategy::Linear),
                "free" => Some(Strategy::Free),
                "host_pinned" => Some(forks.map_or(Strategy::Free, Strategy::Window)),
                other => self.checked(Err(SourceError::at(
                    at,
                    format!("the strategy `{other}` is not supported; use linear, free or host_pinned"),
                ))),
            });
        header
    }
}
