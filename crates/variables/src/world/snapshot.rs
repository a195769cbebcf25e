//! A world in an engine's snapshot: what hosts share as the steps that made it, and each host's own variables as they are.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use drover_jinja::{SavedValue, Value};
use drover_model::playbook::{Growth, InventoryChange, StepIx};
use drover_model::snapshot::{SnapshotError, SnapshotReader, SnapshotWriter};
use drover_model::{NodeIx, Plan};
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{HostVars, World};
use crate::tree::{Layer, Stamped};

type Result<T> = std::result::Result<T, SnapshotError>;

/// A call of one of [`World`]'s methods.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Alteration {
    Changed(InventoryChange),
    Grown(Growth, StepIx),
    BatchBegan(usize),
    Included(StepIx),
}

/// A name, a stamp and a value. `run_once` gives one value to all hosts, so only the first with its stamp has it.
type SavedVariable = (String, u64, Option<SavedValue>);

impl World {
    pub fn save(&self, snapshot: &mut SnapshotWriter) -> Result<()> {
        snapshot.put(&(&self.alterations, self.is_rebatched, &self.absent))?;
        let mut stamps = HashSet::new();
        save_all(&self.saved_vars, &mut stamps, snapshot)?;
        save_all(&self.of_loops, &mut stamps, snapshot)
    }

    /// It must be as the saved one was before the run. `plan` has grown as that one's had.
    pub fn restore(&mut self, plan: &Arc<Plan>, snapshot: &mut SnapshotReader<'_>) -> Result<()> {
        let (alterations, is_rebatched, absent): (Vec<Alteration>, bool, Vec<NodeIx>) = snapshot.take()?;
        // A retry has inherited the first ones.
        for alteration in alterations.iter().skip(self.alterations.len()) {
            match alteration {
                Alteration::Changed(change) => self.change(change),
                Alteration::Grown(growth, entry) => self.grow(growth, *entry),
                Alteration::BatchBegan(play) => self.begin_batch(*play),
                Alteration::Included(entry) => self.include(*entry),
            }
        }
        if is_rebatched {
            self.set_plan(plan);
        }
        absent.into_iter().for_each(|node| self.set_live(node, false));
        let mut values = HashMap::new();
        self.saved_vars = restore_all(&mut values, snapshot)?;
        self.of_loops = restore_all(&mut values, snapshot)?;
        Ok(())
    }
}

/// One host at a time, so that the whole is never held twice.
fn save_all<K: Eq + std::hash::Hash + Serialize>(
    all: &rpds::HashTrieMapSync<K, Arc<HostVars>>,
    stamps: &mut HashSet<u64>,
    snapshot: &mut SnapshotWriter,
) -> Result<()> {
    snapshot.put(&all.size())?;
    all.iter().try_for_each(|(key, host_vars)| {
        snapshot.put(key)?;
        host_vars.save(stamps, snapshot)
    })
}

fn restore_all<K: Eq + std::hash::Hash + DeserializeOwned>(
    values: &mut HashMap<u64, Stamped<Value>>,
    snapshot: &mut SnapshotReader<'_>,
) -> Result<rpds::HashTrieMapSync<K, Arc<HostVars>>> {
    let count: usize = snapshot.take()?;
    (0..count).map(|_| Ok((snapshot.take()?, Arc::new(HostVars::restore(values, snapshot)?)))).collect()
}

impl HostVars {
    fn save(&self, stamps: &mut HashSet<u64>, snapshot: &mut SnapshotWriter) -> Result<()> {
        let Self { variables, included, facts, has_few_facts, resets, additions, results } = self;
        let variables = Vec::from_iter(variables.iter().map(|(name, Stamped { content, stamp })| {
            (name, stamp.0, stamps.insert(stamp.0).then(|| SavedValue(content.clone())))
        }));
        let facts = Vec::from_iter(facts.content.iter().map(|(name, fact)| (name, SavedValue(fact.clone()))));
        snapshot.put(&(variables, &included.content, facts))?;
        snapshot.put(&(has_few_facts, resets, additions, results))
    }

    fn restore(values: &mut HashMap<u64, Stamped<Value>>, snapshot: &mut SnapshotReader<'_>) -> Result<Self> {
        let (variables, included, facts): (Vec<SavedVariable>, Layer, Vec<(String, SavedValue)>) =
            snapshot.take()?;
        let (has_few_facts, resets, additions, results) = snapshot.take()?;
        let variable = |(name, stamp, value): SavedVariable| {
            values.extend(value.map(|SavedValue(value)| (stamp, value.into())));
            Ok((name, values.get(&stamp).ok_or(SnapshotError::Unreadable)?.clone()))
        };
        let facts = IndexMap::from_iter(facts.into_iter().map(|(name, SavedValue(fact))| (name, fact)));
        Ok(Self {
            variables: variables.into_iter().map(variable).collect::<Result<_>>()?,
            included: Arc::new(included.into()),
            facts: Arc::new(facts.into()),
            has_few_facts,
            resets,
            additions,
            results,
        })
    }
}
