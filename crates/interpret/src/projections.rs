//! `_task`, through which a task reads its own results, and `register` as a mapping of expressions.

use std::sync::Arc;

use drover_actions::Raw;
use drover_jinja::value::Lazy;
use drover_jinja::{self as jinja, Value, WouldBlock};
use drover_model::playbook::{Status, TaskResult};
use drover_project::releases::Change;
use drover_variables::context::Context;
use drover_variables::source::Definition;
use drover_variables::world::World;
use serde_json::{Map, Value as Json, json};

use crate::host_vars;
use crate::task::{Evaluation, Run};

const OWN_RESULTS: &str = "_task";

/// The value of `_task`. A loop's result is put together only if it is read.
struct OwnResults {
    world: Arc<World>,
    definition: Arc<Definition>,
    results: rpds::VectorSync<Arc<TaskResult>>,
    is_loop: bool,
    has_ended: bool,
}

impl OwnResults {
    fn of_loop(&self) -> Value {
        let items = Vec::from_iter(self.results.iter().cloned());
        let count = |key| items.iter().filter(|item| item.value.get(key) == Some(&true.into())).count();
        let status = match () {
            () if count("skipped") == items.len() => Status::Skipped,
            () if count("failed") > 0 => Status::Failed,
            () => Status::Ok,
        };
        let sum = TaskResult { status, changed: count("changed") > 0, ..TaskResult::default() };
        host_vars::loop_value(&self.world, &self.definition, &sum, &items)
    }
}

impl Lazy for OwnResults {
    fn get(&self, key: &str) -> jinja::Result<Option<Value>> {
        let latest = || Some(host_vars::result_value(&self.world, &self.definition, self.results.last()?));
        Ok(match key {
            "loop_result" => self.is_loop.then(|| self.of_loop()),
            "polymorphic_result" if self.is_loop && self.has_ended => Some(self.of_loop()),
            "result" | "polymorphic_result" => latest(),
            _ => None,
        })
    }

    fn keys(&self) -> jinja::Result<Vec<Arc<str>>> {
        let of_any = ["result", "polymorphic_result"].into_iter().filter(|_| !self.results.is_empty());
        Ok(of_any.chain(self.is_loop.then_some("loop_result")).map(Arc::from).collect())
    }
}

impl Evaluation<'_> {
    /// Adds `_task`, and once there is a result the expressions of `register`, which may read each other.
    pub(super) fn with_own_results(
        &self,
        context: Context,
        latest: Option<&TaskResult>,
        has_ended: bool,
    ) -> Context {
        let Some(definition) = context.view.task.clone().filter(|task| task.reads_own_results) else {
            return context;
        };
        let mut results =
            self.world.of_loop(self.position.node).map(|it| it.results.clone()).unwrap_or_default();
        results.extend(latest.cloned().map(Arc::new));
        let projections = Some(&self.definition.projections).filter(|_| !results.is_empty());
        let (world, is_loop) = (Arc::clone(&context.world), self.position.items.is_some());
        let own = Value::Lazy(Arc::new(OwnResults { world, definition, results, is_loop, has_ended }));
        // The name is free for other uses, unless an ansible-core has taken it.
        let is_free = self.world.setup.has(Change::Projections)
            || !self.context.of_play_and_host().find(OWN_RESULTS).is_ok_and(|found| found.is_some());
        context.with(|view| {
            let fresh = Arc::make_mut(view.fresh.get_or_insert_default());
            fresh.set(is_free.then(|| (OWN_RESULTS.to_owned(), own.into())));
            projections
                .into_iter()
                .flatten()
                .for_each(|(name, tree)| fresh.assign(name, &tree.clone().into()));
        })
    }

    /// The engine would sum such a loop up by itself, and so evaluate no `register`.
    pub(super) fn of_empty_loop(&self) -> Raw {
        let reason = "No items in the list";
        let raw = Raw::default().with("skipped", true).with("results", json!([]));
        raw.with("skip_reason", reason).with("skipped_reason", reason)
    }
}

impl Run<'_> {
    /// The values of `register`'s expressions, at the task's last result. One that fails fails the task, and
    /// then the flag is set.
    pub(super) fn projected(&self, raw: &mut Raw) -> Result<(Map<String, Json>, bool), WouldBlock> {
        let is_last = self.position.items.is_none_or(|(items, index)| index + 1 == items.len());
        if self.definition.projections.is_empty() || !(is_last || raw.result.ends_loop) {
            return Ok(Default::default());
        }
        let context =
            self.with_own_results(self.with_registered(raw), Some(&raw.result), true).keeping_marks();
        let (mut values, mut has_failed) = (Map::new(), false);
        for (name, tree) in &self.definition.projections {
            let found = jinja::caught(context.value(tree))?;
            match found.and_then(|json| json.ok_or_else(|| "`omit` is no value".into())) {
                Ok(json) => _ = values.insert(name.clone(), json),
                // The result is made up, and may lack what is read of it.
                Err(_) if self.world.setup.simulated => {}
                Err(problem) => {
                    let earlier = raw.result.message.as_ref().filter(|_| raw.is("failed"));
                    let earlier = earlier.map(|earlier| format!("{earlier}; and ")).unwrap_or_default();
                    raw.fail(format!("{earlier}in `register`, for `{name}`: {problem}"));
                    has_failed = true;
                }
            }
        }
        Ok((values, has_failed))
    }
}
