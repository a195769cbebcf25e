//! What tasks do. A fleet repeats the same few on every node, so each is checked and stored once.

use std::borrow::Cow;
use std::collections::HashMap;
use std::num::NonZeroU32;

use drover_model::{Circumstances, TaskTypes, Work};
use serde::Deserialize;

use crate::json::{Checked, Json, optional};

/// The work of every task that runs nothing.
pub(super) const NOTHING: u32 = 0;

/// The part of a task that decides what it does.
pub(super) struct Definition<'a> {
    pub(super) task_type: Json<'a>,
    pub(super) parameters: Option<Json<'a>>,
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

    pub(super) fn check(&mut self, definition: &Definition<'a>, node_is_local: bool) -> Checked<'a, u32> {
        self.check_under(definition, Circumstances { node_is_local, ..self.circumstances })
    }

    /// Whether the task would do anything outside a noop run.
    pub(super) fn has_work(&mut self, definition: &Definition<'a>) -> Checked<'a, bool> {
        let work = self.check_under(definition, Circumstances { noop: false, ..self.circumstances })?;
        Ok(!matches!(self.works[work as usize], Work::Nothing))
    }

    pub(super) fn limit(&self, work: u32) -> Option<NonZeroU32> {
        self.limits[work as usize]
    }

    pub(super) fn take(&mut self) -> Vec<Work> {
        std::mem::take(&mut self.works)
    }

    fn check_under(&mut self, definition: &Definition<'a>, circumstances: Circumstances) -> Checked<'a, u32> {
        let &Definition { task_type: written_type, parameters, is_shared } = definition;
        let task_type = written_type.id().map_err(|fault| fault.within("type"))?;
        let identity = match parameters {
            None => Parameters::Absent,
            Some(parameters) if is_shared => Parameters::Shared(parameters.source().as_ptr().addr()),
            Some(parameters) => Parameters::Written(parameters.source()),
        };
        let key = (task_type, identity, circumstances);
        if let Some(&work) = self.known.get(&key) {
            return Ok(work);
        }
        optional("parameters", parameters, Json::fit_for_a_tree)?;
        let work =
            self.task_types.check(&key.0, parameters.map(Json::raw), circumstances).map_err(|fault| {
                let at = parameters.filter(|_| fault.field != "type");
                at.map_or(written_type, |parameters| locate(parameters, &fault.field))
                    .fault(fault.to_string())
            })?;
        let limit =
            parameters.filter(|parameters| parameters.is_object()).map_or(Ok(None), strategy_limit)?;
        self.works.push(work);
        self.limits.push(limit);
        self.known.insert(key, self.works.len() as u32 - 1);
        Ok(self.works.len() as u32 - 1)
    }
}

/// The parameter that a field such as `parameters.files[2].dst` starts with, or else all of them.
fn locate<'a>(parameters: Json<'a>, field: &str) -> Json<'a> {
    let name = field.split(['.', '[']).nth(1).unwrap_or_default();
    let by_name = parameters.object::<HashMap<String, Json<'a>>>().unwrap_or_default();
    by_name.get(name).copied().unwrap_or(parameters)
}

fn strategy_limit<'a>(parameters: Json<'a>) -> Checked<'a, Option<NonZeroU32>> {
    #[derive(Deserialize)]
    struct Parameters<'a> {
        #[serde(borrow)]
        strategy: Option<Json<'a>>,
    }

    #[derive(Deserialize)]
    #[serde(bound = "'de: 'a")]
    struct Strategy<'a> {
        #[serde(rename = "type")]
        kind: Option<Json<'a>>,
        amount: Option<Json<'a>>,
    }

    let Parameters { strategy } = parameters.object().map_err(|fault| fault.within("parameters"))?;
    let Some(Strategy { kind, amount }) = optional("parameters.strategy", strategy, Json::object)? else {
        return Ok(None);
    };
    let amount = optional("parameters.strategy.amount", amount, Json::count)?.and_then(NonZeroU32::new);
    let limit = optional("parameters.strategy.type", kind, |kind| match &*kind.text()? {
        "one_by_one" => Ok(Some(NonZeroU32::MIN)),
        "parallel" => Ok(amount),
        _ => Err(kind.fault("must be one_by_one or parallel")),
    })?;
    Ok(limit.unwrap_or(amount))
}
