//! One host at one task, or at one item of it.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use drover_actions::Raw;
use drover_helper::ForkPermit;
use drover_jinja::{self as jinja, Fault, Value, WouldBlock};
use drover_model::TaskIx;
use drover_model::playbook::{Answer, Call, Judgement, Move, Need, TaskPosition, TaskResult};
use drover_project::releases::Change;
use drover_variables::connection::HostLogin;
use drover_variables::context::{Context, Io, View};
use drover_variables::source::Definition;
use drover_variables::world::World;
use serde_json::{Map, Value as Json};

use crate::resolved::ResolvedTask;
use crate::{Interpreter, host_vars};

/// A task as far as its conditions: its variables, its item and its delegate.
pub(super) struct Evaluation<'a> {
    pub(super) interpreter: &'a Interpreter,
    pub(super) world: &'a World,
    pub(super) position: &'a TaskPosition<'a>,
    pub(super) definition: &'a Definition,
    pub(super) context: Context,
    /// Those of the current item.
    pub(super) loop_variables: Map<String, Json>,
}

/// A task whose keywords are known, and which can therefore act and have a result.
pub(super) struct Run<'a> {
    evaluation: &'a Evaluation<'a>,
    pub(super) task: ResolvedTask,
    pub(super) connection: OnceCell<jinja::Result<(Arc<str>, HostLogin)>>,
    /// The right to start an action plugin, if it has waited for one.
    pub(super) fork: Cell<Option<ForkPermit>>,
}

impl<'a> std::ops::Deref for Run<'a> {
    type Target = Evaluation<'a>;

    fn deref(&self) -> &Self::Target {
        self.evaluation
    }
}

pub(super) fn answer(
    interpreter: &Interpreter,
    position: &TaskPosition<'_>,
    need: &Need,
    io: Io,
    fork: Option<ForkPermit>,
) -> Result<Answer, WouldBlock> {
    let mut evaluation = Evaluation::new(interpreter, position, io);
    let prepared = jinja::caught(evaluation.prepare())?;
    let delegated = jinja::caught(prepared.clone().and_then(|()| evaluation.delegate(need)))?;
    match need {
        Need::Pace => match jinja::caught(prepared.and_then(|()| evaluation.pace()))? {
            Ok(pace) => Ok(Answer::Pace(pace)),
            Err(fault) => evaluation.end_run(&fault),
        },
        Need::Items => evaluation.list(prepared),
        Need::Admission => match jinja::caught(prepared.and_then(|()| evaluation.admit(delegated)))? {
            Ok(Ok(keywords)) => Ok(Answer::Admitted((!keywords.is_empty()).then(|| Arc::new(keywords)))),
            Ok(Err(skipped)) => evaluation.end_early(*skipped).map(Answer::Refused),
            Err(fault) if evaluation.definition.action == "meta" => evaluation.end_run(&fault),
            Err(fault) => evaluation.end_early(fault.into()).map(Answer::Refused),
        },
        Need::Move => evaluation.go_on(delegated, None, fork).map(Answer::Move),
        Need::MoveWithout(cause) => evaluation.go_on(delegated, Some(cause), fork).map(Answer::Move),
    }
}

/// Gives each call's loop variables to the layer that is kept for them. An include of format 1 or 2 has none, and its
/// variables go with those of the next that has one, or else above all others.
fn place_loop_variables(calls: &[&Call], layers: &[usize], view: &mut View) {
    let (unplaced, placed) = calls.split_at(calls.len().saturating_sub(layers.len()));
    let mut variables = Vec::<(String, Value)>::new();
    let add = |variables: &mut Vec<(String, Value)>, call: &Call| {
        variables.retain(|(name, _)| !call.overridden.contains(name));
        variables.extend(call.variables.iter().map(|(name, json)| (name.clone(), json.into())));
    };
    unplaced.iter().for_each(|call| add(&mut variables, call));
    for (&layer, call) in layers.iter().zip(placed) {
        add(&mut variables, call);
        view.loops.push((layer, std::mem::take(&mut variables)));
    }
    view.locals = variables;
}

impl<'a> Evaluation<'a> {
    fn new(interpreter: &'a Interpreter, position: &'a TaskPosition<'a>, io: Io) -> Self {
        let (world, definition) = (&interpreter.world, &interpreter.world.definitions[position.definition]);
        let mut view = View {
            host: Some(world.name(position.node).into()),
            play: Some(definition.play),
            batch: Some(position.batch),
            scope: Some(Arc::clone(&definition.scope)),
            task: Some(Arc::clone(definition)),
            fresh: world.of_loop(position.node).cloned(),
            ..View::default()
        };
        place_loop_variables(&position.calls, &definition.scope.loop_layers, &mut view);
        let context = Context::new(world, view, io);
        Self { interpreter, world, position, definition, context, loop_variables: Map::new() }
    }

    fn prepare(&mut self) -> jinja::Result<()> {
        self.choose_vars_files()?;
        self.enter_item()?;
        self.context = self.with_own_results(self.context.clone(), None, false);
        Ok(())
    }

    /// Before the loop, a delegate may depend on the item.
    fn delegate(&mut self, need: &Need) -> jinja::Result<()> {
        if !matches!(need, Need::Pace | Need::Items)
            && let Some(delegate) = self.find_delegate()?
        {
            self.context = self.context.with(|view| view.delegate = Some(Arc::clone(&delegate)));
            match jinja::caught(self.vars_files_of(&delegate))? {
                Ok(files) => self.context = self.context.with(|view| view.files_of_delegate = files),
                // What has run has a result all the same.
                Err(_) if !self.position.finished_attempts.is_empty() => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    /// The task, the item and the retry.
    pub(super) fn occasion(&self) -> (TaskIx, usize, u32) {
        (self.position.task, self.position.items.map_or(0, |(_, index)| index), self.position.retries)
    }

    fn list(&self, prepared: jinja::Result<()>) -> Result<Answer, WouldBlock> {
        let raw = match prepared.map(|()| jinja::caught(self.items())) {
            Err(fault) => fault.into(),
            Ok(items) => match items? {
                Ok(items) if items.is_empty() && !self.definition.projections.is_empty() => {
                    self.of_empty_loop()
                }
                Ok(items) => return Ok(Answer::Items(items)),
                Err(fault) => self.without_items(fault)?,
            },
        };
        self.end_early(raw).map(Answer::Refused)
    }

    /// `when: x is defined` guards a loop over `x`.
    fn without_items(&self, fault: Fault) -> Result<Raw, WouldBlock> {
        if matches!(fault, Fault::Undefined(_))
            && let Ok(Some(condition)) =
                jinja::caught(self.context.first_false(&self.definition.settings.when))?
        {
            return Ok(Raw::skipped(condition));
        }
        Ok(fault.within("in the loop").into())
    }

    /// Whether the host has facts with this mark. Those of drover's own `setup` count for any.
    pub(super) fn has_facts_from(&self, mark: &str) -> bool {
        let host_vars = self.context.host_vars();
        host_vars
            .is_some_and(|host_vars| host_vars.has_few_facts || host_vars.facts.content.contains_key(mark))
    }

    /// The values of the templated keywords, or the result of a task that is skipped. A mistake in the delegate counts
    /// only if it is not.
    fn admit(&self, delegated: jinja::Result<()>) -> jinja::Result<Result<Map<String, Json>, Box<Raw>>> {
        let is_smart =
            self.definition.is_implicit && self.world.setup.configuration.text("GATHERING") == Some("smart");
        if is_smart && self.has_facts_from(crate::effects::GATHERED) {
            let mut raw = Raw::default().with("skipped", true);
            raw.result.is_quiet = true;
            return Ok(Err(raw.into()));
        }
        match self.context.first_false(&self.definition.settings.when)? {
            Some(condition) => Ok(Err(Raw::skipped(condition).into())),
            None if self.definition.action == "meta" => Ok(Ok(Map::new())),
            None => delegated.and_then(|()| self.templated_keywords()).map(Ok),
        }
    }

    fn go_on(
        &self,
        prepared: jinja::Result<()>,
        unanswered: Option<&str>,
        fork: Option<ForkPermit>,
    ) -> Result<Move, WouldBlock> {
        let result = match jinja::caught(prepared.and_then(|()| self.resolve()))? {
            Err(fault) => self.end_early(fault.into())?,
            Ok(task) => {
                let run = self.run(task, fork);
                match jinja::caught(run.act(unanswered))? {
                    Ok(next) => return Ok(next),
                    Err(fault) => run.conclude(fault.into())?,
                }
            }
        };
        Ok(Move::Judged(Judgement::Done(result)))
    }

    fn run(&self, task: ResolvedTask, fork: Option<ForkPermit>) -> Run<'_> {
        Run { evaluation: self, task, connection: OnceCell::new(), fork: fork.into() }
    }

    /// Ansible evaluates a task's pace and the condition of a `meta` outside any host's task, and exits if it cannot.
    fn end_run(&self, fault: &Fault) -> Result<Answer, WouldBlock> {
        self.end_early(Fault::EndsRun(fault.to_string()).into()).map(Answer::Refused)
    }

    fn end_early(&self, raw: Raw) -> Result<Box<TaskResult>, WouldBlock> {
        self.run(self.resolve_for_early_end(raw.is("failed"))?, None).conclude(raw)
    }

    /// Whether an expression or a callback may read the task's result. A `rescue` has that of any task that fails.
    pub(super) fn is_captured(&self) -> bool {
        self.definition.keeps_result() || self.position.is_under_rescue || self.world.setup.has_callbacks()
    }
}

impl Run<'_> {
    /// The context in which the task's own result is registered already, and the facts that it sets hold.
    pub(super) fn with_result(&self, raw: &Raw) -> Context {
        self.with_own_results(self.with_registered(raw), Some(&raw.result), false)
    }

    pub(super) fn with_registered(&self, raw: &Raw) -> Context {
        let registered = host_vars::registered(self.world, self.definition, &raw.result);
        let sets_variables = matches!(self.definition.action.as_str(), "set_fact" | "include_vars");
        let is_unseen = self.facts_delegate().is_some()
            && (sets_variables || self.world.setup.follows(Change::DelegatedFactsAreUnseen));
        self.context.with(|view| {
            let fresh = Arc::make_mut(view.fresh.get_or_insert_default());
            host_vars::note_for_the_task(fresh, (!is_unseen).then_some(&raw.result), registered);
        })
    }

    /// The host that gets the task's facts, if that is its delegate.
    pub(super) fn facts_delegate(&self) -> Option<&Arc<str>> {
        self.context.view.delegate.as_ref().filter(|_| self.task.delegates_facts)
    }
}
