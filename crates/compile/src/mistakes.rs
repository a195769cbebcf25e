//! What is allowed, but is probably not what was meant.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use drover_helper::Question;
use drover_inventory::tagged::tag_of;
use drover_inventory::{Inventory, Position, SourceError, SourceErrorKind};
use drover_jinja::{Form, is_template};
use drover_model::{ZONE_VARIABLE, text};
use drover_project::hosts;
use drover_variables::connection::is_password;
use serde_json::Value as Json;

use crate::batching::{BATCH_BY, FAULT_TOLERANCE};
use crate::rollout::{APPROVALS, HARMLESS, PAUSE_AFTER, SOAK, WINDOW};
use crate::whole::CompileOutput;
use crate::{Compiler, Mode, Options, Selection};

const OWN_VARIABLES: [&str; 8] =
    [FAULT_TOLERANCE, BATCH_BY, WINDOW, PAUSE_AFTER, APPROVALS, SOAK, HARMLESS, ZONE_VARIABLE];
const SPECIAL_TAGS: [&str; 5] = ["all", "always", "never", "tagged", "untagged"];
const MAX_WARNINGS: usize = 100;

impl Compiler {
    pub(super) fn warn(&mut self, at: Position, message: impl Into<String>) {
        self.warnings.push(self.placed(SourceError::at(at, message)));
    }

    pub(super) fn listed_warnings(&self) -> Vec<String> {
        let listed = indexmap::IndexSet::<_>::from_iter(self.warnings.iter().map(ToString::to_string));
        listed.into_iter().take(MAX_WARNINGS).collect()
    }

    fn knows_hosts(&self) -> bool {
        self.mode != Mode::ForADaemon
    }

    /// The terms of a pattern that match no host, and name no group.
    pub(super) fn check_pattern(&mut self, pattern: &str, at: Option<Position>) {
        if self.play.may_have_new_hosts || !self.knows_hosts() {
            return;
        }
        let inventory = Arc::clone(&self.world.variables.inventory);
        for term in inventory.unmatched(pattern) {
            let hint = hint(term, inventory.groups().chain(inventory.hosts()));
            let message = format!("the pattern `{term}` matches no host or group{hint}");
            let mistake = self.placed(SourceError { at, ..SourceError::new(message) });
            match self.world.setup.configuration.text("HOST_PATTERN_MISMATCH") {
                Some("ignore") => {}
                Some("error") => self.problems.push(mistake),
                _ => self.warnings.push(mistake),
            }
        }
    }

    /// A project for staging must not meet the hosts of production. `own` has been read, with nothing added to it.
    pub(super) fn check_inventory_is_meant(
        &self,
        own: &Inventory,
        selection: &Selection,
        options: &Options<'_>,
    ) -> Result<(), SourceError> {
        let setup = &self.world.setup;
        let configured = setup.configuration.paths("INVENTORY");
        let is_chosen = selection.drover_inventory || !selection.inventories.is_empty();
        let Some(path) = options.inventory.as_ref().filter(|_| !is_chosen && !configured.is_empty()) else {
            return Ok(());
        };
        if configured == std::slice::from_ref(path) {
            return Ok(());
        }
        let difference = match hosts::read_sources(&self.world.project, setup, &configured) {
            Ok(configured) => configured.difference(own),
            Err(error) if error.may_pass() => return Err(error),
            Err(error) => Some(error.to_string()),
        };
        difference.map_or(Ok(()), |difference| {
            Err(SourceError::new(format!(
                "the inventory that ansible.cfg names is not the same as drover's own, {}: {difference}; \
                 choose the first with -i, or the second with --drover-inventory",
                path.display()
            )))
        })
    }

    pub(super) fn check_limit(&mut self) {
        let setup = Arc::clone(&self.world.setup);
        let Some(limit) = setup.limit.as_ref().filter(|_| self.knows_hosts()) else { return };
        match self.world.variables.inventory.select(limit).map(|hosts| hosts.len()) {
            Ok(0) => {
                let problem = SourceError::new(format!("the limit `{limit}` matches no host"));
                self.report(problem.of_kind(SourceErrorKind::NotFound))
            }
            Ok(_) => self.check_pattern(limit, None),
            Err(problem) => self.report(SourceError::new(format!("in the limit: {problem}"))),
        }
    }

    pub(super) fn check_whole(&mut self, output: &CompileOutput<'_>) {
        let (setup, project) = (Arc::clone(&self.world.setup), Arc::clone(&self.world.project));
        let is_unknown = |tag: &&String| {
            !self.seen.has_unknown_tasks
                && !self.seen.tags.contains(*tag)
                && !SPECIAL_TAGS.contains(&tag.as_str())
        };
        for tag in Vec::from_iter(setup.tags.iter().chain(&setup.skip_tags).filter(is_unknown)) {
            let hint = hint(tag, self.seen.tags.iter().map(String::as_str));
            self.warnings.push(SourceError::new(format!("no task has the tag `{tag}`{hint}")));
        }
        if let Some(name) = output.selection.start_at_task.as_ref().filter(|_| self.awaited_task.is_some()) {
            self.problems.push(SourceError::new(format!(
                "no task is called `{name}`, or tags leave it out, so the playbook has nowhere to start"
            )));
        }
        let repeats = std::mem::take(&mut project.read_log.lock().repeated_keys);
        match setup.configuration.text("DUPLICATE_YAML_DICT_KEY") {
            Some("ignore") => {}
            Some("error") => self.problems.extend(repeats),
            _ => self.warnings.extend(repeats.into_iter().map(|repeat| SourceError {
                message: format!("{}, and the last one holds", repeat.message),
                ..repeat
            })),
        }
        self.check_outside_variables(output);
        for (name, host) in output.planner.connections.iter().filter(|_| project.helper.is_some()) {
            if let Err(fault) = project.ask::<()>("a connection", &Question::Connection { name }) {
                self.problems.push(SourceError::new(format!("host {host}: {fault}")));
            }
        }
        self.warnings.extend(project.plugin_warnings.take_new().into_iter().map(SourceError::new));
    }

    /// The extra variables, and the inventory's.
    fn check_outside_variables(&mut self, output: &CompileOutput<'_>) {
        let inventory = Arc::clone(&self.world.variables.inventory);
        let names = BTreeSet::from_iter(
            inventory.all_vars().chain([&output.selection.variables]).flat_map(|vars| vars.keys()),
        );
        for name in names {
            self.check_name(name, |this, message| this.locate(name, message));
        }
        let of_groups = Vec::from_iter(
            inventory.groups().filter_map(|group| inventory.group_var(group, FAULT_TOLERANCE)),
        );
        let is_own = |json: &Json| !of_groups.iter().any(|&of_group| std::ptr::eq(of_group, json));
        if let Some(host) =
            inventory.hosts().find(|host| inventory.var(host, FAULT_TOLERANCE).is_some_and(is_own))
        {
            self.problems.push(self.locate(
                FAULT_TOLERANCE,
                format!("`{FAULT_TOLERANCE}` belongs on a group, not on the host {host}"),
            ));
        }
        let folders = BTreeSet::from_iter(self.world.variables.plays.iter().map(|play| play.folder.clone()));
        let members = output.planner.batching.joining.iter();
        let layers = members.flat_map(|(_, node)| {
            folders
                .iter()
                .flat_map(|folder| inventory.layers_beside(&node.uid, [folder.as_path()].into_iter()))
        });
        let (mut seen_layers, mut seen_texts) = (HashSet::new(), HashSet::new());
        let mut unchecked = Vec::from_iter(
            layers
                .chain([&output.selection.variables])
                .filter(|&vars| seen_layers.insert(std::ptr::from_ref(vars)))
                .flatten(),
        );
        while let Some((name, json)) = unchecked.pop() {
            match json {
                Json::Array(items) => unchecked.extend(items.iter().map(|item| (name, item))),
                Json::Object(entries) if tag_of(json).is_none() => {
                    unchecked.extend(entries.values().map(|item| (name, item)))
                }
                Json::String(text) if is_template(text) && seen_texts.insert(text) => {
                    let fault = self.examine(Form::Inline, text);
                    self.problems.extend(
                        fault.map(|fault| self.locate(text, format!("in the variable `{name}`: {fault}"))),
                    );
                }
                _ => {}
            }
        }
    }

    /// A budget that is misspelt would be no budget, so that is refused.
    pub(super) fn check_name(&mut self, name: &str, placed: impl Fn(&Self, String) -> SourceError) {
        self.seen.has_secrets |= is_password(name);
        let lowered = name.to_lowercase().replace('-', "_");
        if !lowered.starts_with("drover_") || OWN_VARIABLES.contains(&name) {
            return;
        }
        match text::nearest(&lowered, OWN_VARIABLES) {
            Some(known) => self
                .problems
                .push(placed(self, format!("drover has no variable `{name}`; did you mean `{known}`?"))),
            None => self.warnings.push(placed(
                self,
                format!("drover has no variable `{name}`; it has {}", OWN_VARIABLES.join(", ")),
            )),
        }
    }

    /// Finds the place of a value that has lost it, as an inventory's variables have.
    pub(super) fn locate(&self, value: &str, message: String) -> SourceError {
        let read_log = self.world.project.read_log.lock();
        let wanted = value.lines().find(|line| is_template(line)).unwrap_or(value).trim();
        let places = read_log.texts.iter().filter_map(|(path, text)| {
            let (line, before) =
                text.lines().enumerate().find_map(|(ix, line)| Some((ix, line.split_once(wanted)?.0)))?;
            Some((path, Position { line: line as u32 + 1, column: before.chars().count() as u32 + 1 }))
        });
        match places.min() {
            Some((path, at)) => SourceError::at(at, message).in_file(path),
            None => SourceError::new(message),
        }
    }
}

/// The end of a message about `word`, if it may be one of `known` with a typing error.
pub(super) fn hint<'k>(word: &str, known: impl IntoIterator<Item = &'k str>) -> String {
    text::nearest(word, known).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
