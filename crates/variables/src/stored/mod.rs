//! What plans and journals hold for the evaluator, in formats 2 and 3.

mod format2;
mod format3;

use std::collections::BTreeMap;

use drover_inventory::Inventory;
use drover_model::playbook::Source as Stored;
use drover_model::stored::{FromWorking, IntoWorking};
use drover_project::{Home, Selection};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::source::{Part, SavedHostVars, Source};

pub use self::format2::conditions;

const FORMAT: u32 = 3;

/// It has no detail, because the parser's own message could quote a secret.
#[derive(Debug, thiserror::Error)]
#[error("the plan's playbook is damaged")]
pub struct Damaged;

impl From<Damaged> for String {
    fn from(damaged: Damaged) -> Self {
        damaged.to_string()
    }
}

pub fn write_source(source: &Source) -> serde_json::Result<Stored> {
    write::<format3::Source, _>(source)
}

/// None for one of format 1, and for one that is damaged.
pub fn read_source(stored: &Stored) -> Option<Source> {
    match stored.format {
        1 => None,
        2 => read::<format2::Source, _>(stored).ok(),
        _ => read::<format3::Source, _>(stored).ok(),
    }
}

/// Format 1 does not keep them.
pub fn read_inputs(stored: &Stored) -> Option<(Home, Selection)> {
    (stored.format > 1).then(|| read::<format3::Inputs, _>(stored).ok())?
}

/// It parses nothing else of the source. Format 1 has none.
pub fn read_setup(stored: &Stored) -> Option<drover_project::Setup> {
    parse::<format3::OnlySetup>(stored).ok().map(|source| source.setup.into_working())
}

pub fn write_part(part: &Part) -> serde_json::Result<Stored> {
    write::<format3::Part, _>(part)
}

pub(crate) fn read_part(stored: &Stored) -> Result<Part, Damaged> {
    match stored.format {
        2 => read::<format2::Part, _>(stored),
        _ => read::<format3::Part, _>(stored),
    }
}

pub fn write_inventory(inventory: &Inventory) -> serde_json::Result<Stored> {
    write::<drover_inventory::format2::Inventory, _>(inventory)
}

pub(crate) fn read_inventory(stored: &Stored) -> Result<Inventory, Damaged> {
    read::<drover_inventory::format2::Inventory, _>(stored)
}

pub fn write_host_vars(by_host: &BTreeMap<String, SavedHostVars>) -> serde_json::Result<Stored> {
    write::<BTreeMap<String, format3::SavedHostVars>, _>(by_host)
}

pub fn read_host_vars(stored: &Stored) -> Result<BTreeMap<String, SavedHostVars>, Damaged> {
    read::<BTreeMap<String, format3::SavedHostVars>, _>(stored)
}

fn write<S: FromWorking<W> + Serialize, W>(working: &W) -> serde_json::Result<Stored> {
    Ok(Stored { format: FORMAT, json: serde_json::value::to_raw_value(&S::from_working(working))?.into() })
}

fn read<S: IntoWorking<W> + DeserializeOwned, W>(stored: &Stored) -> Result<W, Damaged> {
    parse(stored).map(S::into_working)
}

pub fn parse<S: DeserializeOwned>(stored: &Stored) -> Result<S, Damaged> {
    serde_json::from_str(stored.json.get()).map_err(|_| Damaged)
}
