//! A task's keywords and arguments, as they come out for one host and item.
//!
//! They are evaluated once, when the conditions hold. The engine journals the values of those that are templates, and
//! every later evaluation of the task, by any owner, reads them from there.

use std::sync::Arc;
use std::time::Duration;

use drover_jinja::{self as jinja, Fault, Value, WouldBlock, json, python};
use drover_model::playbook::Pace;
use drover_project::Setup;
use drover_project::releases::Change;
use drover_variables::context::Context;
use drover_variables::keywords::{Evaluated, Keyword, Kind};
use drover_variables::tree::Tree;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::task::Evaluation;

pub(super) type Arguments = Map<String, Json>;

const DEFAULT_DELAY: Duration = Duration::from_secs(5);

pub(super) struct ResolvedTask {
    pub(super) delegates_facts: bool,
    pub(super) ignores_errors: bool,
    pub(super) ignores_unreachable: bool,
    pub(super) is_secret: bool,
    pub(super) is_check: bool,
    pub(super) shows_diff: bool,
    pub(super) timeout: Option<Duration>,
    pub(super) background: Option<Background>,
    pub(super) retries: Option<i64>,
    pub(super) delay: Duration,
    pub(super) notify: Vec<String>,
    pub(super) environment: Arguments,
    /// By keyword. The login's are read from here, and so are the `args` of a task that may be retried.
    values: Arguments,
}

/// `async`, and whether `poll` waits for it.
#[derive(Clone, Copy)]
pub(super) struct Background {
    pub(super) limit: Duration,
    pub(super) is_awaited: bool,
}

impl ResolvedTask {
    /// Each of the values is of its keyword's kind.
    fn new(mut values: Arguments, setup: &Setup) -> Self {
        let environment = values.remove("environment");
        let (flag, span) = (|name| json::truth(values.get(name)?), |name| json::duration(values.get(name)?));
        let limit = |name| span(name).filter(|limit: &Duration| !limit.is_zero());
        Self {
            delegates_facts: flag("delegate_facts") == Some(true),
            ignores_errors: flag("ignore_errors") == Some(true),
            ignores_unreachable: flag("ignore_unreachable") == Some(true),
            is_secret: flag("no_log") == Some(true),
            is_check: flag("check_mode").unwrap_or(setup.is_check),
            shows_diff: flag("diff").unwrap_or(setup.shows_diffs),
            timeout: limit("timeout"),
            background: limit("async")
                .map(|limit| Background { limit, is_awaited: span("poll") != Some(Duration::ZERO) }),
            retries: values.get("retries").and_then(json::integer),
            delay: span("delay").unwrap_or(DEFAULT_DELAY),
            notify: values.get("notify").and_then(json::names).unwrap_or_default(),
            environment: if let Some(Json::Object(entries)) = environment { entries } else { Map::new() },
            values,
        }
    }

    /// That of the keyword for which a variable such as `ansible_user` stands.
    pub(super) fn login(&self, variable: &str) -> Option<Json> {
        let is_behind = |name: &str| Keyword::find(name).is_some_and(|it| it.variable == Some(variable));
        self.values.iter().find(|(name, _)| is_behind(name)).map(|(_, json)| json.clone())
    }

    /// Those of its first run.
    pub(super) fn arguments(&self) -> Option<&Arguments> {
        self.values.get("args")?.as_object()
    }

    pub(super) fn awaited_job(&self) -> Option<Duration> {
        self.background.filter(|job| job.is_awaited).map(|job| job.limit)
    }

    pub(super) fn detached_job(&self) -> Option<Duration> {
        self.background.filter(|job| !job.is_awaited).map(|job| job.limit)
    }
}

impl Evaluation<'_> {
    /// The value of the last of `trees` that is not omitted.
    pub(super) fn read(&self, name: &str, trees: &[Tree], kind: Kind) -> jinja::Result<Option<Json>> {
        let json =
            self.context.innermost(trees).map_err(|fault| fault.within(format_args!("in `{name}`")))?;
        match json.as_ref().and_then(|json| kind.expected_for(json)) {
            Some(expected) => Err(format!("`{name}` must be {expected}").into()),
            None => Ok(json),
        }
    }

    fn keyword(&self, name: &str, trees: &[Tree]) -> jinja::Result<Json> {
        if let Some(known) = self.position.keywords.as_ref().and_then(|known| known.get(name)) {
            return Ok(known.clone());
        } else if name == "environment" {
            return self.environment(trees).map(Json::from);
        }
        let is_templated = || self.definition.settings.is_templated(name);
        Ok(match self.read(name, trees, Keyword::find(name).map_or(Kind::Structure, |it| it.kind))? {
            // The name is empty and not absent, so that the task does not fall to its own host.
            Some(Json::Null | Json::Bool(false)) if name == "delegate_to" && is_templated() => "".into(),
            json => json.unwrap_or_default(),
        })
    }

    pub(super) fn pace(&self) -> jinja::Result<Pace> {
        self.definition.pace(&self.world.setup, |name, trees| self.keyword(name, trees).map(Some))
    }

    fn keywords_before_action(&self) -> impl Iterator<Item = (&String, &Vec<Tree>)> {
        let is_due =
            |name: &str| Keyword::find(name).is_some_and(|it| it.evaluated == Evaluated::BeforeAction);
        // A `meta` task has no use for them, and Ansible evaluates none.
        let all = self.definition.settings.keywords.iter().filter(|_| self.definition.action != "meta");
        all.filter(move |(name, _)| is_due(name))
    }

    /// The values that have to be journalled, because a second evaluation might give others.
    pub(super) fn templated_keywords(&self) -> jinja::Result<Arguments> {
        let (settings, mut values) = (&self.definition.settings, Map::new());
        if settings.is_templated("delegate_to") {
            values.insert("delegate_to".to_owned(), self.context.view.delegate.as_deref().into());
        }
        for (name, trees) in self.keywords_before_action().filter(|(name, _)| settings.is_templated(name)) {
            values.insert(name.clone(), self.keyword(name, trees)?);
        }
        let may_be_retried = !self.definition.until.is_empty() || settings.keywords.contains_key("retries");
        if may_be_retried && self.definition.has_templated_arguments() {
            values.insert("args".to_owned(), self.arguments(&self.action()?.name)?.into());
        }
        Ok(values)
    }

    /// From the journalled values, and from those that are no templates.
    pub(super) fn resolve(&self) -> jinja::Result<ResolvedTask> {
        let mut values = self.position.keywords.as_deref().cloned().unwrap_or_default();
        for (name, trees) in self.keywords_before_action() {
            if !values.contains_key(name) {
                values.insert(name.clone(), self.keyword(name, trees)?);
            }
        }
        Ok(ResolvedTask::new(values, &self.world.setup))
    }

    /// For a task that ends before it is resolved. A `no_log` that cannot be evaluated hides, to be safe.
    pub(super) fn resolve_for_early_end(&self, has_failed: bool) -> Result<ResolvedTask, WouldBlock> {
        let mut values = Map::new();
        for (name, trees) in &self.definition.settings.keywords {
            if name == "no_log" || name == "ignore_errors" && has_failed {
                let json = jinja::caught(self.keyword(name, trees))?;
                values.insert(name.clone(), json.unwrap_or_else(|_| (name == "no_log").into()));
            }
        }
        Ok(ResolvedTask::new(values, &self.world.setup))
    }

    /// It may be chosen by chance, so the first choice holds for later steps, retries and the result.
    pub(super) fn find_delegate(&self) -> jinja::Result<Option<Arc<str>>> {
        #[derive(Deserialize)]
        struct Choice {
            delegate: Arc<str>,
        }
        let Some(trees) = self.definition.settings.keywords.get("delegate_to") else { return Ok(None) };
        // In format 2, only the attempts have it.
        let attempt = self.position.finished_attempts.last().filter(|_| self.position.keywords.is_none());
        if let Some(Ok(Choice { delegate })) =
            attempt.map(|it| serde_json::from_str(it.action.parameters.get()))
        {
            return Ok(Some(delegate));
        }
        // Unlike other keywords, one that is omitted does not let a parent's hold.
        let name = Some(self.keyword("delegate_to", &trees[trees.len().saturating_sub(1)..])?)
            .filter(|json| !json.is_null())
            .as_ref()
            .and_then(json::text);
        let is_templated = self.definition.settings.is_templated("delegate_to");
        let change = if is_templated { Change::NoEmptyTemplatedDelegate } else { Change::NoEmptyDelegate };
        if name.as_deref() == Some("") && self.world.setup.follows(change) {
            return Err("`delegate_to` is empty; use `omit` for no delegate".into());
        }
        Ok(name.filter(|name| !name.is_empty()).map(|name| self.world.canonical(&name).into()))
    }

    /// The variables of the host on which the task runs.
    pub(super) fn of_runner(&self) -> Context {
        let delegate = self.context.view.delegate.clone();
        delegate.map_or_else(|| self.context.clone(), |delegate| self.context.of_delegate(delegate))
    }

    fn environment(&self, trees: &[Tree]) -> jinja::Result<Arguments> {
        let gathers_facts = matches!(self.definition.action.as_str(), "setup" | "gather_facts");
        let one_by_one = |tree: &Tree| match tree {
            Tree::Map(entries) if gathers_facts => entries
                .iter()
                .map(|(name, tree)| Tree::Map(Arc::new([(name.clone(), tree.clone())].into())))
                .collect(),
            whole => vec![whole.clone()],
        };
        let mut environment = Map::new();
        for tree in trees.iter().flat_map(one_by_one) {
            let entries = match self.read("environment", &[tree], Kind::Mapping) {
                // An entry may need the very facts that are being gathered.
                Err(Fault::Undefined(_)) if gathers_facts => None,
                entries => entries?,
            };
            for (name, json) in entries.iter().filter_map(Json::as_object).flatten() {
                let value = Value::from(json);
                let text = python::text(&value).map_err(|fault| fault.within("in `environment`"))?;
                environment.insert(name.clone(), text.into());
            }
        }
        Ok(environment)
    }
}
