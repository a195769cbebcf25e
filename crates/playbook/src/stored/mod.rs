//! What plans and journals hold for the evaluator, in each format. Only this module knows that there are several.

mod format1;
mod format2;
mod format3;

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_inventory::Inventory;
use drover_model::playbook::{Evaluator, Source as Stored, Unready};
use drover_model::stored::{FromWorking, IntoWorking};
use drover_model::{DeploymentId, Plan};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::project::{PlaybookRuntime, StoredFiles};
use crate::source::{Part, SavedHostVars, Source};
use crate::{Inputs, evaluate};

const FORMAT: u32 = 3;

/// It has no detail, because the parser's own message could quote a secret.
#[derive(Debug, thiserror::Error)]
#[error("the plan's playbook is damaged")]
pub(crate) struct Damaged;

impl From<Damaged> for String {
    fn from(damaged: Damaged) -> Self {
        damaged.to_string()
    }
}

/// What the engine needs in order to run the plan, unless that is no playbook. It may block.
pub fn evaluator(
    deployment: DeploymentId,
    plan: &Arc<Plan>,
    runtime: &PlaybookRuntime,
    files: StoredFiles<'_>,
) -> Result<Option<Box<dyn Evaluator>>, Unready> {
    open(plan, runtime, |source| evaluate::evaluator(deployment, plan, source, runtime, files))
}

/// One that only follows a journal, for its memories. It needs neither the project's files nor ansible-core.
pub fn listener(plan: &Arc<Plan>, runtime: &PlaybookRuntime) -> Result<Option<Box<dyn Evaluator>>, String> {
    open(plan, runtime, |source| evaluate::listener(plan, source, runtime))
}

fn open<E: From<String>>(
    plan: &Arc<Plan>,
    runtime: &PlaybookRuntime,
    build: impl FnOnce(Source) -> Result<Box<dyn Evaluator>, E>,
) -> Result<Option<Box<dyn Evaluator>>, E> {
    let Some(stored) = plan.playbook().map(|playbook| &playbook.source) else { return Ok(None) };
    let evaluator = match stored.format {
        1 => format1::evaluator(plan, stored, runtime).map_err(E::from),
        2 => build(read::<format2::Source, _>(stored).map_err(String::from)?),
        _ => build(read::<format3::Source, _>(stored).map_err(String::from)?),
    };
    evaluator.map(Some)
}

pub(crate) fn write_source(source: &Source) -> serde_json::Result<Stored> {
    write::<format3::Source, _>(source)
}

/// None for one of format 1, and for one that is damaged.
pub(crate) fn read_source(stored: &Stored) -> Option<Source> {
    match stored.format {
        1 => None,
        2 => read::<format2::Source, _>(stored).ok(),
        _ => read::<format3::Source, _>(stored).ok(),
    }
}

/// Format 1 does not keep them.
pub(crate) fn read_inputs(stored: &Stored) -> Option<Inputs> {
    (stored.format > 1).then(|| read::<format3::Inputs, _>(stored).ok())?
}

pub(crate) fn write_part(part: &Part) -> serde_json::Result<Stored> {
    write::<format3::Part, _>(part)
}

pub(crate) fn read_part(stored: &Stored) -> Result<Part, Damaged> {
    match stored.format {
        2 => read::<format2::Part, _>(stored),
        _ => read::<format3::Part, _>(stored),
    }
}

pub(crate) fn write_inventory(inventory: &Inventory) -> serde_json::Result<Stored> {
    write::<drover_inventory::format2::Inventory, _>(inventory)
}

pub(crate) fn read_inventory(stored: &Stored) -> Result<Inventory, Damaged> {
    read::<drover_inventory::format2::Inventory, _>(stored)
}

pub(crate) fn write_host_vars(by_host: &BTreeMap<String, SavedHostVars>) -> serde_json::Result<Stored> {
    write::<BTreeMap<String, format3::SavedHostVars>, _>(by_host)
}

pub(crate) fn read_host_vars(stored: &Stored) -> Result<BTreeMap<String, SavedHostVars>, Damaged> {
    read::<BTreeMap<String, format3::SavedHostVars>, _>(stored)
}

fn write<S: FromWorking<W> + Serialize, W>(working: &W) -> serde_json::Result<Stored> {
    Ok(Stored { format: FORMAT, json: serde_json::value::to_raw_value(&S::from_working(working))?.into() })
}

fn read<S: IntoWorking<W> + DeserializeOwned, W>(stored: &Stored) -> Result<W, Damaged> {
    parse(stored).map(S::into_working)
}

fn parse<S: DeserializeOwned>(stored: &Stored) -> Result<S, Damaged> {
    serde_json::from_str(stored.json.get()).map_err(|_| Damaged)
}
