//! Lays a play's tree of tasks out as a flat list of steps, with its handlers at each flush.

use std::collections::{BTreeMap, HashMap, HashSet};

use drover_inventory::SourceError;
use drover_model::playbook::{Block, Effect, Meta, Step, StepIx, Task};

use super::keywords::Notification;

/// Each flush repeats the handlers, so steps can far outnumber tasks.
const MAX_STEPS: usize = 200_000;

pub(super) enum Item {
    Task(Box<Draft>),
    Block { body: Vec<Item>, rescue: Option<Vec<Item>>, always: Vec<Item> },
}

/// A task whose name is not yet unique, and whose jumps and handlers are not yet known.
pub(super) struct Draft {
    pub(super) task: Task,
    pub(super) notify: Vec<Notification>,
    pub(super) branches: Vec<Vec<Item>>,
    /// What notifies it, if it is a handler: its name with and without its role's, and its topics.
    pub(super) names: Option<[String; 2]>,
    pub(super) listen: Vec<String>,
}

#[derive(Default)]
pub(super) struct Layout {
    steps: Vec<Step>,
    names: HashSet<String>,
    /// How often each name has been asked for.
    uses: HashMap<String, u32>,
}

/// A play's handlers, in the order in which they run.
pub(super) struct Handlers<'a> {
    all: Vec<&'a Draft>,
    notified_by: HashMap<&'a str, Vec<u32>>,
}

impl<'a> Handlers<'a> {
    /// Of handlers with one name, only the first in the last list that has one is ever notified.
    pub(super) fn new(lists: &'a [Vec<Item>]) -> Self {
        let drafts = lists.iter().enumerate().flat_map(|(list, items)| {
            items.iter().filter_map(
                move |item| if let Item::Task(draft) = item { Some((list, &**draft)) } else { None },
            )
        });
        let mut ranked: Vec<_> = (0..).zip(drafts).collect();
        let all = ranked.iter().map(|&(_, (_, draft))| draft).collect();
        ranked.sort_by_key(|&(_, (list, _))| std::cmp::Reverse(list));
        let (mut named, mut listening) = (HashSet::new(), HashSet::new());
        let mut notified_by = HashMap::<_, Vec<_>>::new();
        for (handler, (_, draft)) in ranked {
            let names = draft.names.iter().flatten().filter(|name| named.insert(*name));
            let name = draft.names.as_ref().map(|[_, bare]| bare);
            let topics =
                draft.listen.iter().filter(|topic| name.is_none() || listening.insert((*topic, name)));
            names.chain(topics).for_each(|name| notified_by.entry(name.as_str()).or_default().push(handler));
        }
        Self { all, notified_by }
    }

    pub(super) fn by_name(&self) -> BTreeMap<String, Vec<u32>> {
        self.notified_by.iter().map(|(&name, handlers)| (name.to_owned(), handlers.clone())).collect()
    }
}

pub(super) struct PlayLayout<'a> {
    pub(super) layout: &'a mut Layout,
    pub(super) handlers: &'a Handlers<'a>,
    pub(super) problems: &'a mut Vec<SourceError>,
}

impl Layout {
    pub(super) fn next_step(&self) -> StepIx {
        self.steps.len()
    }

    pub(super) fn into_steps(self) -> Vec<Step> {
        self.steps
    }

    fn unique(&mut self, name: &str) -> String {
        let uses = self.uses.entry(name.to_owned()).or_default();
        loop {
            *uses += 1;
            let numbered = if *uses == 1 { name.to_owned() } else { format!("{name} ({uses})") };
            if self.names.insert(numbered.clone()) {
                return numbered;
            }
        }
    }
}

impl PlayLayout<'_> {
    /// `pre_tasks`, `tasks` or `post_tasks`, and then the handlers.
    pub(super) fn section(&mut self, items: &[Item], forces_handlers: bool) {
        if forces_handlers {
            self.block(items, None, true, Self::flush);
        } else {
            self.items(items);
            self.flush();
        }
    }

    pub(super) fn end(&mut self) {
        if self.push(Step::End) >= MAX_STEPS {
            let message =
                format!("with its handlers at each flush, the playbook has more than {MAX_STEPS} steps");
            self.problems.push(SourceError::new(message));
        }
    }

    pub(super) fn items(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::Task(draft) => self.task(draft),
                Item::Block { body, rescue, always } => {
                    self.block(body, rescue.as_deref(), false, |this| this.items(always))
                }
            }
        }
    }

    fn push(&mut self, step: Step) -> StepIx {
        self.layout.steps.push(step);
        self.layout.steps.len() - 1
    }

    /// Holds a place for a step that jumps to what follows it.
    fn reserve(&mut self) -> StepIx {
        self.push(Step::End)
    }

    fn block(
        &mut self,
        body: &[Item],
        rescue: Option<&[Item]>,
        forces_handlers: bool,
        fill_always: impl FnOnce(&mut Self),
    ) {
        let enter = self.reserve();
        self.items(body);
        let rescue = rescue.map(|items| {
            let step = self.push(Step::Rescue);
            self.items(items);
            step
        });
        let always = self.push(Step::Always);
        fill_always(self);
        let leave = self.push(Step::Leave);
        self.layout.steps[enter] = Step::Enter(Block { rescue, always, leave, forces_handlers });
    }

    fn flush(&mut self) {
        for (handler, draft) in (0..).zip(&self.handlers.all) {
            if self.layout.next_step() >= MAX_STEPS {
                return;
            }
            let gate = self.reserve();
            self.task(draft);
            self.layout.steps[gate] = Step::Handler { handler, after: self.layout.next_step() };
        }
    }

    fn task(&mut self, draft: &Draft) {
        let (step, name) = (self.reserve(), self.layout.unique(&draft.task.name));
        let effect = match draft.task.effect {
            Effect::Include { .. } => {
                let branch = |items: &Vec<Item>| {
                    let entry = self.layout.next_step();
                    self.items(items);
                    self.push(Step::Return);
                    entry
                };
                Effect::Include {
                    branches: draft.branches.iter().map(branch).collect(),
                    after: self.layout.next_step(),
                }
            }
            Effect::Meta(Meta::FlushHandlers { .. }) => {
                self.flush();
                Effect::Meta(Meta::FlushHandlers { after: self.layout.next_step() })
            }
            ref plain => plain.clone(),
        };
        let mut notify = Vec::new();
        for Notification { name, if_unheard } in &draft.notify {
            match self.handlers.notified_by.get(name.as_str()) {
                Some(handlers) => notify.extend(handlers),
                None => self.problems.push(if_unheard.clone()),
            }
        }
        self.layout.steps[step] = Step::Task(Task { name, effect, notify, ..draft.task.clone() });
    }
}

/// How many tasks a host ends if nothing fails, and each include takes its longest branch once.
pub(super) fn expected_tasks(items: &[Item]) -> u32 {
    let count = |item: &Item| match item {
        Item::Task(draft) if matches!(draft.task.effect, Effect::Meta(_)) || draft.task.once => 0,
        Item::Task(draft) => {
            1 + draft.branches.iter().map(|branch| expected_tasks(branch)).max().unwrap_or(0)
        }
        Item::Block { body, always, .. } => expected_tasks(body) + expected_tasks(always),
    };
    items.iter().map(count).sum()
}
