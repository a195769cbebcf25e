//! Lays a tree of tasks out as a flat list of steps.

use std::sync::Arc;

use drover_model::playbook::{Block, Effect, Handler, Meta, Step, StepIx, Task};

pub(super) enum Item {
    /// A handler has what notifies it: its names and its topics.
    Task {
        task: Box<Task>,
        names: Vec<String>,
        listen: Vec<String>,
    },
    Block {
        body: Vec<Item>,
        rescue: Option<Vec<Item>>,
        always: Vec<Item>,
    },
    Role {
        role: u64,
        items: Vec<Item>,
    },
}

pub(super) struct Layout<'a>(pub(super) &'a mut Vec<Step>);

impl Layout<'_> {
    /// `pre_tasks`, `tasks` or `post_tasks`, and then the handlers.
    pub(super) fn section(&mut self, items: &[Item], forces_handlers: bool) {
        if forces_handlers {
            self.block(items, None, true, |this| _ = this.push(Step::Flush));
        } else {
            self.items(items);
            self.push(Step::Flush);
        }
    }

    pub(super) fn items(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::Task { task, .. } => self.task(task),
                Item::Block { body, rescue, always } => {
                    self.block(body, rescue.as_deref(), false, |this| this.items(always))
                }
                &Item::Role { role, ref items } => {
                    let enter = self.reserve();
                    self.items(items);
                    self.0[enter] = Step::EnterRole { role, once: false, leave: self.push(Step::LeaveRole) };
                }
            }
        }
    }

    pub(super) fn handlers(&mut self, lists: &[&Vec<Item>]) -> Vec<Handler> {
        let mut handlers = Vec::new();
        for (list, item) in
            (0..).zip(lists).flat_map(|(list, items)| items.iter().map(move |item| (list, item)))
        {
            if let Item::Task { task, names, listen } = item {
                handlers.push(Handler {
                    names: names.clone(),
                    listen: listen.clone(),
                    list,
                    entry: self.0.len(),
                });
                self.task(task);
                self.push(Step::Return);
            }
        }
        handlers
    }

    pub(super) fn push(&mut self, step: Step) -> StepIx {
        self.0.push(step);
        self.0.len() - 1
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
        self.0[enter] = Step::Enter(Block { rescue, always, leave, forces_handlers });
    }

    fn task(&mut self, task: &Task) {
        let flushes = matches!(task.effect, Effect::Meta(Meta::FlushHandlers { .. }));
        let effect = if flushes {
            Effect::Meta(Meta::FlushHandlers { after: self.0.len() + 2 })
        } else {
            task.effect.clone()
        };
        self.push(Step::Task(Arc::new(Task { effect, ..task.clone() })));
        self.0.extend(flushes.then_some(Step::Flush));
    }
}

/// How many tasks a host ends if nothing fails, beside those of includes.
pub(super) fn expected_tasks(items: &[Item]) -> u32 {
    let count = |item: &Item| match item {
        Item::Task { task, .. } => u32::from(!matches!(task.effect, Effect::Meta(_)) && !task.pace.once),
        Item::Block { body, always, .. } => expected_tasks(body) + expected_tasks(always),
        Item::Role { items, .. } => expected_tasks(items),
    };
    items.iter().map(count).sum()
}
