//! What tasks do. A fleet repeats the same few on every node, so each is checked and stored once.

use std::borrow::Cow;
use std::collections::HashMap;
use std::num::NonZeroU32;

use drover_model::{Circumstances, Method, TaskFault, TaskTypes, Work};
use serde_json::Value;

use crate::json::{Checked, Fault, Field, Json};

/// The work of every task that runs nothing.
pub(super) const NOTHING: u32 = 0;

/// The part of a task that decides what it does.
pub(super) struct Definition<'a> {
    pub(super) task_type: Field<'a>,
    pub(super) parameters: Field<'a>,
    /// Whether many tasks have these very parameters, from one place in the body.
    pub(super) is_shared: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Parameters<'a> {
    Absent,
    Written(&'a str),
    /// Known by their address, which saves hashing them again for every node.
    Shared(usize),
}

pub(super) struct Works<'a, 'c> {
    task_types: &'c dyn TaskTypes,
    circumstances: Circumstances,
    works: Vec<Work>,
    /// For each work, how many nodes its strategy lets run it at once.
    limits: Vec<Option<NonZeroU32>>,
    known: HashMap<(Cow<'a, str>, Parameters<'a>, Circumstances), u32>,
}

impl<'a, 'c> Works<'a, 'c> {
    pub(super) fn new(task_types: &'c dyn TaskTypes, circumstances: Circumstances) -> Self {
        Self {
            task_types,
            circumstances,
            works: vec![Work::Nothing],
            limits: vec![None],
            known: HashMap::new(),
        }
    }

    pub(super) fn check(&mut self, definition: &Definition<'a>, node_is_local: bool) -> Checked<u32> {
        self.check_under(definition, Circumstances { node_is_local, ..self.circumstances })
    }

    /// Adds a work that no request states.
    pub(super) fn plan(
        &mut self,
        task_type: &str,
        parameters: &Value,
        node_is_local: bool,
    ) -> Result<u32, TaskFault> {
        let circumstances = Circumstances { method: Method::Planned, node_is_local, ..self.circumstances };
        let parameters = serde_json::value::to_raw_value(parameters).ok();
        self.works.push(self.task_types.check(task_type, parameters.as_deref(), circumstances)?);
        self.limits.push(None);
        Ok(self.works.len() as u32 - 1)
    }

    /// Whether the task would do anything outside a noop run.
    pub(super) fn has_work(&mut self, definition: &Definition<'a>) -> Checked<bool> {
        let work = self.check_under(definition, Circumstances { noop: false, ..self.circumstances })?;
        Ok(!matches!(self.works[work as usize], Work::Nothing))
    }

    pub(super) fn limit(&self, work: u32) -> Option<NonZeroU32> {
        self.limits[work as usize]
    }

    pub(super) fn take(&mut self) -> Vec<Work> {
        std::mem::take(&mut self.works)
    }

    fn check_under(&mut self, definition: &Definition<'a>, circumstances: Circumstances) -> Checked<u32> {
        let &Definition { task_type: written_type, parameters, is_shared } = definition;
        let task_type = written_type.required(Json::id)?;
        let identity = match parameters.value {
            None => Parameters::Absent,
            Some(parameters) if is_shared => Parameters::Shared(parameters.source().as_ptr().addr()),
            Some(parameters) => Parameters::Written(parameters.source()),
        };
        let key = (task_type, identity, circumstances);
        if let Some(&work) = self.known.get(&key) {
            return Ok(work);
        }
        let checked = self.task_types.check(&key.0, parameters.optional(Json::parse)?, circumstances);
        let work = checked.map_err(|fault| match parameters.value.filter(|_| fault.field != "type") {
            Some(parameters) => locate(parameters, &fault.field).fault(fault.to_string()),
            None => Fault { message: fault.to_string(), ..written_type.fault("") },
        })?;
        let limit = parameters.optional(strategy_limit)?.flatten();
        self.works.push(work);
        self.limits.push(limit);
        self.known.insert(key, self.works.len() as u32 - 1);
        Ok(self.works.len() as u32 - 1)
    }
}

/// The parameter that a field such as `parameters.files[2].dst` starts with, or else all of them.
fn locate<'a>(parameters: Json<'a>, field: &str) -> Json<'a> {
    let name = field.split(['.', '[']).nth(1).unwrap_or_default();
    let mut entries = parameters.entries().into_iter().flatten();
    entries.find(|(key, _)| key.as_text().is_some_and(|key| key == name)).map_or(parameters, |(key, _)| key)
}

fn strategy_limit(parameters: Json<'_>) -> Checked<Option<NonZeroU32>> {
    if !parameters.is_object() {
        return Ok(None);
    }
    let [strategy] = parameters.fields(["strategy"])?;
    let limit = strategy.optional(|strategy| {
        let [kind, amount] = strategy.fields(["type", "amount"])?;
        let count = |amount: Json<'_>| {
            amount.as_count().ok_or_else(|| amount.fault("must be a whole number, 0 or more"))
        };
        let amount = amount.optional(count)?.and_then(NonZeroU32::new);
        match kind.optional(Json::text)?.as_deref() {
            Some("one_by_one") => Ok(Some(NonZeroU32::MIN)),
            Some("parallel") | None => Ok(amount),
            Some(_) => Err(kind.fault("must be one_by_one or parallel")),
        }
    });
    Ok(limit?.flatten())
}
