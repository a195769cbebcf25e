//! How much memory the results take that a deployment keeps, so that it cannot exhaust its daemon's.

use drover_jinja as jinja;
use drover_model::playbook::{News, TaskResult};
use drover_model::{NodeIx, weight};
use drover_variables::world::World;
use serde::{Deserialize, Serialize};

use crate::task::Evaluation;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Place {
    Variable(String),
    /// The results of the items of a loop that has not ended.
    Loop,
}

/// A variable that is set again counts once, and so does one that `run_once` gives to all hosts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Kept {
    bytes: rpds::HashTrieMapSync<(NodeIx, Place), usize>,
    total: usize,
}

impl Kept {
    pub(super) fn learn(&mut self, world: &World, news: News<'_>) {
        match news {
            News::Item { node, result, .. } => {
                let so_far = self.at(node, Place::Loop);
                self.set(node, Place::Loop, so_far + weight::of_map(&result.value));
                self.set_variables(node, result);
            }
            News::Result { node, definition, result, .. } => {
                if let Some(name) = &world.definitions[definition].register {
                    let bytes = self.at(node, Place::Loop) + weight::of_map(&result.value);
                    self.set(node, Place::Variable(name.clone()), bytes);
                }
                self.set(node, Place::Loop, 0);
                self.set_variables(node, result);
            }
            News::Cancelled { node } => self.set(node, Place::Loop, 0),
            _ => {}
        }
    }

    fn set_variables(&mut self, node: NodeIx, result: &TaskResult) {
        for (name, value) in &result.variables {
            self.set(node, Place::Variable(name.clone()), weight::of(value));
        }
    }

    fn at(&self, node: NodeIx, place: Place) -> usize {
        self.bytes.get(&(node, place)).copied().unwrap_or(0)
    }

    fn set(&mut self, node: NodeIx, place: Place, bytes: usize) {
        let before = self.at(node, place.clone());
        if bytes != before {
            self.total = self.total - before + bytes;
            self.bytes.insert_mut((node, place), bytes);
        }
    }
}

impl Evaluation<'_> {
    /// Fails if the deployment would keep too much with this result.
    pub(super) fn check_room_for(&self, result: &TaskResult) -> jinja::Result<()> {
        let Some(limit) = self.world.project.max_kept_bytes else { return Ok(()) };
        let registered = if self.definition.keeps_result() { weight::of_map(&result.value) } else { 0 };
        let added = registered + weight::of_map(&result.variables);
        let (kept, register) = (&self.interpreter.kept, &self.definition.register);
        let names = register.iter().chain(result.variables.keys());
        let replaced: usize =
            names.map(|name| kept.at(self.position.node, Place::Variable(name.clone()))).sum();
        if added == 0 || kept.total + added <= limit.saturating_add(replaced) {
            return Ok(());
        }
        Err(format!(
            "with its result, the deployment's registered results and `set_fact` variables would take more than \
             {limit} bytes (max_kept_bytes)"
        ).into())
    }
}
