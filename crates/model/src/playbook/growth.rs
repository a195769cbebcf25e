//! What a playbook gains while it runs: the tasks of includes, and hosts.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Batch, Block, Effect, Handler, Meta, Playbook, PlaybookEvent, Source, Step, StepIx};
use crate::{Group, IllegalEvent, Node, NodeIx, Plan, Program};

/// What an include has brought in. Its steps and its definitions are numbered from 0, and it begins at its first step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Growth {
    /// The include, and what tells this from the other files or roles that it can bring in.
    pub site: StepIx,
    pub name: String,
    pub play: usize,
    pub steps: Vec<Step>,
    pub handlers: Vec<Handler>,
    /// Format 2 gave the handlers and the public variables to the play at once, and for all its batches.
    pub is_for_whole_play: bool,
    pub definitions: usize,
    pub source: Source,
}

/// The hosts of the plays that are still to come, worked out anew.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batching {
    /// How many batches are behind, and stay.
    pub kept: usize,
    pub batches: Vec<Batch>,
    /// The new members. Each takes the place of an auxiliary, or the next free one.
    pub joining: Vec<(NodeIx, Node)>,
    /// All of them, the earlier ones in their old places.
    pub groups: Vec<Group>,
    /// The hosts that cannot take part, each with the reason.
    pub barred: Vec<(NodeIx, String)>,
    /// Why the next play cannot begin.
    pub error: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum InventoryChange {
    Host {
        name: String,
        groups: Vec<String>,
        variables: Map<String, Value>,
    },
    Group {
        host: String,
        group: String,
        parents: Vec<String>,
    },
    /// The inventory's sources were read again. The earlier changes still hold.
    Refreshed(Source),
}

/// Leaves the variables out, so that no log can show them.
impl fmt::Debug for InventoryChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("InventoryChange").finish_non_exhaustive()
    }
}

impl Plan {
    /// Applies an event that adds to it. Any other leaves it alone, and copies nothing.
    pub fn follow(self: &mut Arc<Self>, event: &PlaybookEvent) -> Result<(), IllegalEvent> {
        match event {
            PlaybookEvent::Grown(growth) => Arc::make_mut(self).playbook_mut()?.grow(growth),
            PlaybookEvent::Batching(batching) => Arc::make_mut(self).rebatch(batching),
            PlaybookEvent::LoginAdded(node) if node.is_member() => {
                Err(IllegalEvent("a member joined outside a cast"))
            }
            PlaybookEvent::LoginAdded(node) => {
                Arc::make_mut(self).nodes.push(Node::clone(node));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn playbook_mut(&mut self) -> Result<&mut Playbook, IllegalEvent> {
        match &mut self.program {
            Program::Playbook(playbook) => Ok(Arc::make_mut(playbook)),
            Program::Graph(_) => Err(IllegalEvent("a graph cannot grow")),
        }
    }

    fn rebatch(&mut self, batching: &Batching) -> Result<(), IllegalEvent> {
        for (ix, node) in &batching.joining {
            let is_next = ix.index() == self.nodes.len();
            match self.nodes.get_mut(ix.index()) {
                Some(auxiliary) if !auxiliary.is_member() => *auxiliary = node.clone(),
                None if is_next => self.nodes.push(node.clone()),
                _ => return Err(IllegalEvent("a new member has no place")),
            }
        }
        let listed = batching
            .batches
            .iter()
            .map(|batch| &batch.hosts)
            .chain(batching.groups.iter().map(|group| &group.members));
        if !listed.flatten().all(|node| self.nodes.get(node.index()).is_some_and(Node::is_member)) {
            return Err(IllegalEvent("a cast names a node that is no member"));
        }
        self.groups.clone_from(&batching.groups);
        let batches = &mut self.playbook_mut()?.batches;
        batches.truncate(batching.kept);
        batches.extend_from_slice(&batching.batches);
        Ok(())
    }
}

impl Playbook {
    pub fn has_room_for(&self, growth: &Growth) -> bool {
        self.steps.len() + growth.steps.len() <= self.stride
    }

    fn grow(&mut self, growth: &Growth) -> Result<(), IllegalEvent> {
        let (entry, has_room) = (self.steps.len(), self.has_room_for(growth));
        let play = self
            .plays
            .get_mut(growth.play)
            .filter(|_| has_room)
            .ok_or(IllegalEvent("an include has no place"))?;
        let moved = |handler: &Handler| Handler { entry: entry + handler.entry, ..handler.clone() };
        let handlers = Vec::from_iter(growth.handlers.iter().map(moved));
        if growth.is_for_whole_play {
            play.add_handlers(&handlers);
        } else if !handlers.is_empty() {
            self.index.handlers.insert(entry, handlers);
        }
        growth.steps.iter().for_each(|step| _ = self.push(step.moved(entry, self.definitions)));
        self.definitions += growth.definitions;
        self.index.parts.insert((growth.site, growth.name.clone()), entry);
        Ok(())
    }

    /// Where the steps begin that an include has brought in under this name, if it has.
    pub fn part(&self, site: StepIx, name: &str) -> Option<StepIx> {
        self.index.parts.get(&(site, name.to_owned())).copied()
    }

    /// The handlers that a batch gains when its hosts enter the part that begins at `entry`.
    pub fn handlers_of_part(&self, entry: StepIx) -> &[Handler] {
        self.index.handlers.get(&entry).map_or(&[], Vec::as_slice)
    }
}

impl Step {
    fn moved(&self, by: usize, definitions: usize) -> Self {
        let mut step = self.clone();
        match &mut step {
            Self::Task(task) => {
                let task = Arc::make_mut(task);
                task.definition += definitions;
                if let Effect::Meta(Meta::FlushHandlers { after }) = &mut task.effect {
                    *after += by;
                }
            }
            Self::Enter(Block { rescue, always, leave, .. }) => {
                rescue.iter_mut().chain([always, leave]).for_each(|step| *step += by)
            }
            Self::EnterRole { leave, .. } => *leave += by,
            _ => {}
        }
        step
    }
}
