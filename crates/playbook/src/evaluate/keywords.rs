//! A task's keywords and arguments, as they come out for one host.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::task::Evaluation;
use crate::context::Context;
use crate::jinja::{Value, is_template, json, python};
use crate::releases::Change;
use crate::tree::Tree;

pub(super) type Arguments = Map<String, Json>;
type Reading<T> = (fn(&Json) -> Option<T>, &'static str);

pub(super) const TRUTH: Reading<bool> = (json::truth, "true or false");
pub(super) const TEXT: Reading<String> = (json::text, "text");
pub(super) const SECONDS: Reading<Duration> =
    (|json| Duration::try_from_secs_f64(json::number(json)?.max(0.0)).ok(), "a number of seconds");
const MAPPING: Reading<Arguments> = (|json| json.as_object().cloned(), "a mapping");

impl Evaluation<'_> {
    /// The value of the last of `trees` that is not omitted, unless that is null.
    pub(super) fn read<T>(
        &self,
        name: &str,
        trees: &[Tree],
        (read, expected): Reading<T>,
    ) -> Result<Option<T>, String> {
        let json = self
            .context
            .innermost(trees)
            .map_err(|fault| format!("in `{name}`: {fault}"))?
            .filter(|json| !json.is_null());
        json.map(|json| read(&json).ok_or_else(|| format!("`{name}` must be {expected}"))).transpose()
    }

    /// One of those that a task inherits.
    pub(super) fn keyword<T>(&self, name: &str, reading: Reading<T>) -> Result<Option<T>, String> {
        self.read(name, self.definition.settings.keywords.get(name).map_or(&[], Vec::as_slice), reading)
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, String> {
        Ok(self.keyword(name, TRUTH)?.unwrap_or(false))
    }

    /// A `no_log` that cannot be evaluated hides, to be safe.
    pub(super) fn is_secret(&self) -> bool {
        self.flag("no_log").unwrap_or(true)
    }

    pub(super) fn is_check(&self) -> Result<bool, String> {
        Ok(self.keyword("check_mode", TRUTH)?.unwrap_or(self.world.setup.is_check))
    }

    pub(super) fn shows_diff(&self) -> Result<bool, String> {
        Ok(self.keyword("diff", TRUTH)?.unwrap_or(self.world.setup.shows_diffs))
    }

    /// How long an `async` task may take, and whether anyone waits for it.
    pub(super) fn background(&self) -> Result<Option<(Duration, bool)>, String> {
        let Some(limit) = self
            .read("async", self.definition.background.as_slice(), SECONDS)?
            .filter(|limit| !limit.is_zero())
        else {
            return Ok(None);
        };
        Ok(Some((
            limit,
            self.read("poll", self.definition.poll.as_slice(), SECONDS)? != Some(Duration::ZERO),
        )))
    }

    /// It may be chosen by chance, so the choice of the first attempt holds for later steps, retries and the result.
    pub(super) fn delegate(&self) -> Result<Option<Arc<str>>, String> {
        #[derive(Deserialize)]
        struct Choice {
            delegate: Arc<str>,
        }
        let find = || {
            let last = self.scene.last_action.as_ref();
            let last = last.filter(|_| self.definition.settings.keywords.contains_key("delegate_to"));
            if let Some(Ok(Choice { delegate })) =
                last.map(|last| serde_json::from_str(last.parameters.get()))
            {
                return Ok(Some(delegate));
            }
            let name = self.keyword("delegate_to", TEXT)?;
            if name.as_deref() == Some("") {
                let written =
                    self.definition.settings.keywords.get("delegate_to").and_then(|trees| trees.last());
                let is_plain = written.and_then(Tree::literal).is_some();
                let change =
                    if is_plain { Change::NoEmptyDelegate } else { Change::NoEmptyTemplatedDelegate };
                if self.world.setup.follows(change) {
                    return Err("`delegate_to` is empty; use `omit` for no delegate".to_owned());
                }
            }
            Ok(name.filter(|name| !name.is_empty()).map(|name| self.world.canonical(&name).into()))
        };
        self.delegate.get_or_init(find).clone()
    }

    /// The variables of the host on which the task runs.
    pub(super) fn of_runner(&self) -> Result<Context, String> {
        Ok(self
            .delegate()?
            .map_or_else(|| self.context.clone(), |delegate| self.context.of_delegate(delegate)))
    }

    /// What `module_defaults` has for an action: first from its groups, and then under its own name.
    pub(super) fn defaults(&self, action: &str) -> Result<Arguments, String> {
        let is_named = |name: &String| name == action || action == "setup" && name == "gather_facts";
        let mut entries = Vec::from_iter(
            self.definition
                .settings
                .module_defaults
                .iter()
                .filter(|(_, (actions, _))| actions.iter().any(is_named)),
        );
        entries.sort_by_key(|(name, _)| !name.starts_with("group/"));
        self.merged("module_defaults", entries.into_iter().map(|(_, (_, tree))| tree))
    }

    fn merged<'t>(&self, name: &str, trees: impl Iterator<Item = &'t Tree>) -> Result<Arguments, String> {
        let mappings = trees
            .map(|tree| self.read(name, std::slice::from_ref(tree), MAPPING))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(mappings.into_iter().flatten().flatten().collect())
    }

    /// One that is omitted is left out, even if it has a default.
    pub(super) fn arguments(&self, action: &str) -> Result<Arguments, String> {
        let mut arguments = self.defaults(action)?;
        arguments.extend(self.merged("args", self.definition.more_arguments.iter())?);
        let sets_variables = matches!(action, "set_fact" | "add_host");
        let context = if sets_variables { &self.context.keeping_marks() } else { &self.context };
        // Only one of an assertion's messages is used, and the other need not be defined.
        for (name, tree) in self
            .definition
            .arguments
            .iter()
            .filter(|(name, _)| self.definition.that.is_empty() || !name.ends_with("msg"))
        {
            let json = context.value(tree).map_err(|fault| format!("in `{name}`: {fault}"))?;
            let name = if is_template(name) && action == "set_fact" {
                self.context.text(&Json::from(name.as_str()).into())?
            } else {
                name.clone()
            };
            match json {
                Some(json) => arguments.insert(name, json),
                None => arguments.shift_remove(&name),
            };
        }
        Ok(arguments)
    }

    pub(super) fn environment(&self, gathers_facts: bool) -> Result<Arguments, String> {
        let mut environment = Map::new();
        let one_by_one = |tree: &Tree| match tree {
            Tree::Map(entries) if gathers_facts => entries
                .iter()
                .map(|(name, tree)| Tree::Map(Arc::new([(name.clone(), tree.clone())].into())))
                .collect(),
            whole => vec![whole.clone()],
        };
        for tree in self.definition.settings.environment.iter().flat_map(one_by_one) {
            let entries = match self.read("environment", &[tree], MAPPING) {
                // An entry may need the very facts that are being gathered.
                Err(_) if gathers_facts => None,
                entries => entries?,
            };
            for (name, json) in entries.unwrap_or_default() {
                let text = python::text(&Value::from(&json))
                    .map_err(|fault| format!("in `environment`: {fault}"))?
                    .into_owned();
                environment.insert(name, text.into());
            }
        }
        Ok(environment)
    }
}
