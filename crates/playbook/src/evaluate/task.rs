//! One host at one task, or at one item of it.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use drover_model::TaskIx;
use drover_model::playbook::{Answer, Judgement, Move, Need, Scene};
use serde_json::{Map, Value as Json};
use tokio::sync::OwnedSemaphorePermit;

use super::{Interpreter, memory};
use crate::actions::Raw;
use crate::connection::Way;
use crate::context::{Context, Leave, View};
use crate::jinja::Fault;
use crate::source::Definition;
use crate::world::World;

pub(super) struct Evaluation<'a> {
    pub(super) interpreter: &'a Interpreter,
    pub(super) world: &'a World,
    pub(super) scene: &'a Scene<'a>,
    pub(super) definition: &'a Definition,
    pub(super) context: Context,
    /// Those of the current item.
    pub(super) loop_variables: Map<String, Json>,
    /// Why its variables could not all be put together.
    flaw: Option<String>,
    /// The host to which the task is delegated.
    pub(super) delegate: OnceCell<Result<Option<Arc<str>>, String>>,
    pub(super) way: OnceCell<Result<(Arc<str>, Way), String>>,
    /// Room for an action plugin, and whether one is waiting for that.
    pub(super) room: Cell<Option<OwnedSemaphorePermit>>,
    pub(super) lacks_room: Cell<bool>,
}

impl<'a> Evaluation<'a> {
    pub(super) fn new(
        interpreter: &'a Interpreter,
        scene: &'a Scene<'a>,
        leave: Leave,
        room: Option<OwnedSemaphorePermit>,
    ) -> Self {
        let (world, definition) = (&interpreter.world, &interpreter.world.definitions[scene.definition]);
        let view = View {
            host: Some(world.name(scene.node).into()),
            play: Some(definition.play),
            batch: Some(scene.batch),
            scope: Some(Arc::clone(&definition.scope)),
            task: Some(Arc::clone(definition)),
            locals: scene.outer_variables().into_iter().map(|(name, json)| (name, (&json).into())).collect(),
            fresh: world.of_loop(scene.node).cloned(),
            ..View::default()
        };
        let (loop_variables, flaw, delegate, way, lacks_room) = Default::default();
        let mut evaluation = Self {
            interpreter,
            world,
            scene,
            definition,
            context: Context::new(world, view, leave),
            loop_variables,
            flaw,
            delegate,
            way,
            room: room.into(),
            lacks_room,
        };
        evaluation.flaw = evaluation.choose_vars_files().and_then(|()| evaluation.enter_item()).err();
        evaluation.context = evaluation.with_own_results(evaluation.context.clone(), None, false);
        // Before the loop, a delegate may depend on the item. A mistake in it shows when the task runs.
        let is_known = scene.items.is_some() || evaluation.definition.repeat.is_none();
        if is_known
            && evaluation.flaw.is_none()
            && let Ok(delegate @ Some(_)) = evaluation.delegate()
        {
            evaluation.context = evaluation.context.with(|view| view.delegate = delegate);
        }
        evaluation
    }

    /// The task, the item and the retry.
    pub(super) fn occasion(&self) -> (TaskIx, usize, u32) {
        (self.scene.task, self.scene.items.map_or(0, |(_, index)| index), self.scene.retries)
    }

    pub(super) fn wants_fork(&self) -> bool {
        self.lacks_room.get()
    }

    pub(super) fn answer(&self, need: &Need) -> Answer {
        let failed = |problem| self.conclude(Raw::failed(problem));
        match (need, &self.flaw) {
            (Need::Items | Need::Admission | Need::Cast, Some(flaw)) => Answer::Refused(failed(flaw.clone())),
            (_, Some(flaw)) => Answer::Move(Move::Judged(Judgement::Done(failed(flaw.clone())))),
            (Need::Items, _) => match self.items() {
                Ok(items) if items.is_empty() && !self.definition.projections.is_empty() => {
                    Answer::Refused(self.conclude(self.of_empty_loop()))
                }
                Ok(items) => Answer::Items(items),
                Err(fault) => Answer::Refused(self.conclude(self.without_items(fault))),
            },
            (Need::Admission | Need::Cast, _) => {
                self.admit().map_or_else(|raw| Answer::Refused(self.conclude(*raw)), |()| Answer::Admitted)
            }
            (Need::Move | Need::MoveWithout(_), _) => {
                let unanswered =
                    if let Need::MoveWithout(cause) = need { Some(cause.as_str()) } else { None };
                Answer::Move(
                    self.act(unanswered)
                        .unwrap_or_else(|problem| Move::Judged(Judgement::Done(failed(problem)))),
                )
            }
        }
    }

    /// `when: x is defined` guards a loop over `x`.
    fn without_items(&self, fault: Fault) -> Raw {
        match (&fault, self.context.first_false(&self.definition.settings.when)) {
            (Fault::Undefined(_), Ok(Some(condition))) => Raw::skipped(condition),
            _ => Raw::failed(format!("in the loop: {fault}")),
        }
    }

    pub(super) fn has_gathered_facts(&self) -> bool {
        let memory = self.context.memory();
        memory.is_some_and(|memory| memory.has_few_facts || memory.facts.content.contains_key("module_setup"))
    }

    fn admit(&self) -> Result<(), Box<Raw>> {
        if self.definition.is_implicit
            && self.world.setup.configuration.text("GATHERING") == Some("smart")
            && self.has_gathered_facts()
        {
            let mut raw = Raw::default().with("skipped", true);
            raw.result.is_quiet = true;
            return Err(raw.into());
        }
        match self.context.first_false(&self.definition.settings.when) {
            Ok(None) => Ok(()),
            Ok(Some(condition)) => Err(Raw::skipped(condition).into()),
            Err(problem) => Err(Raw::failed(problem).into()),
        }
    }

    /// Whether an expression may read the task's result.
    pub(super) fn is_captured(&self) -> bool {
        self.definition.keeps_result()
            || self.definition.is_under_rescue && self.interpreter.shared.reads_failed_result
    }

    /// The context in which the task's own result is registered already, and the facts that it sets hold.
    pub(super) fn with_result(&self, raw: &Raw) -> Context {
        self.with_own_results(self.with_registered(raw), Some(&raw.result), false)
    }

    pub(super) fn with_registered(&self, raw: &Raw) -> Context {
        let registered = memory::registered(self.world, self.definition, &raw.result);
        let is_delegated = self.context.view.delegate.is_some() && self.flag("delegate_facts") == Ok(true);
        let seen = Some(&raw.result).filter(|_| memory::sees_own_facts(&self.world.setup, is_delegated));
        self.context.with(|view| {
            memory::note_for_the_task(Arc::make_mut(view.fresh.get_or_insert_default()), seen, registered);
        })
    }
}
