//! Answers the engine's questions about a playbook's tasks.

mod judge;
mod launch;
mod memory;

use std::sync::Arc;

use drover_model::playbook::{ActionSpec, Evaluator, Judgement, Move, News, Playbook, Scene, TaskResult};
use drover_model::{Outcome, Plan};
use serde_json::{Map, Value as Json, json};

use crate::actions::{self, Local, NodeActions, OwnAction, Raw};
use crate::context::{Context, View};
use crate::jinja::{Jinja, value};
use crate::source::{Definition, Loop, LoopKind, Source};
use crate::tree::Tree;
use crate::world::{Stage, World};

pub(crate) struct Interpreter {
    plan: Arc<Plan>,
    source: Arc<Source>,
    actions: NodeActions,
    world: Arc<World>,
}

/// One host at one task, or at one item of it.
struct Evaluation<'a> {
    interpreter: &'a Interpreter,
    scene: &'a Scene<'a>,
    definition: &'a Definition,
    context: Context,
}

impl Interpreter {
    pub(crate) fn new(
        plan: &Arc<Plan>,
        playbook: &Arc<Playbook>,
        mut source: Source,
        actions: NodeActions,
    ) -> Self {
        let jinja = Jinja::new(std::mem::take(&mut source.templates));
        let hosts = plan.nodes.iter().map(|node| node.uid.as_str().into()).collect();
        let world = World::new(jinja, source.variables.clone(), hosts, Stage::Running(Arc::clone(playbook)));
        Self { plan: Arc::clone(plan), source: Arc::new(source), actions, world: Arc::new(world) }
    }

    fn at<'a>(&'a self, scene: &'a Scene<'a>) -> Evaluation<'a> {
        let definition = &self.source.definitions[scene.definition];
        let view = View {
            node: Some(scene.node),
            play: Some(definition.play),
            batch: Some(scene.batch),
            scope: Some(Arc::clone(&definition.scope)),
            locals: Vec::new(),
        };
        let own = definition
            .repeat
            .as_ref()
            .zip(scene.item)
            .map(|(repeat, (index, item))| repeat.variables(index, item));
        let loops = scene.calls.iter().map(|call| &call.variables).chain(&own);
        let context = loops
            .fold(Context::new(&self.world, view), |context, variables| context.with_variables(variables));
        Evaluation { interpreter: self, scene, definition, context }
    }
}

impl Evaluator for Interpreter {
    fn duplicate(&self) -> Box<dyn Evaluator> {
        let (plan, source, world) =
            (Arc::clone(&self.plan), Arc::clone(&self.source), Arc::new(self.world.duplicate()));
        Box::new(Self { plan, source, actions: self.actions.clone(), world })
    }

    fn learn(&mut self, news: News<'_>) {
        memory::learn(Arc::make_mut(&mut self.world), &self.source.definitions, news);
    }

    fn items(&self, scene: &Scene<'_>) -> Result<Vec<Json>, Box<TaskResult>> {
        let at = self.at(scene);
        let items = at.definition.repeat.as_ref().map_or(Ok(Vec::new()), |repeat| repeat.list(&at.context));
        // `when: x is defined` guards a loop over `x`.
        items.map_err(|problem| match at.context.first_false(&at.definition.settings.when) {
            Ok(Some(condition)) => at.conclude(Raw::skipped(condition)),
            _ => at.conclude(Raw::failed(format!("in the loop: {problem}"))),
        })
    }

    fn admit(&self, scene: &Scene<'_>) -> Result<(), Box<TaskResult>> {
        let conditions = &self.source.definitions[scene.definition].settings.when;
        if conditions.is_empty() {
            return Ok(());
        }
        let at = self.at(scene);
        match at.context.first_false(conditions) {
            Ok(None) => Ok(()),
            Ok(Some(condition)) => Err(at.conclude(Raw::skipped(condition))),
            Err(problem) => Err(at.conclude(Raw::failed(problem))),
        }
    }

    fn act(&self, scene: &Scene<'_>) -> Move {
        let at = self.at(scene);
        at.act().unwrap_or_else(|problem| Move::Judged(Judgement::Done(at.conclude(Raw::failed(problem)))))
    }

    fn judge(&self, scene: &Scene<'_>, outcome: &Outcome) -> Judgement {
        self.at(scene).judge_outcome(outcome)
    }
}

impl Evaluation<'_> {
    fn act(&self) -> Result<Move, String> {
        let (definition, action) = (self.definition, &self.definition.action);
        let spec = actions::find(&self.interpreter.actions, action)
            .ok_or_else(|| format!("this version of drover has no action `{action}`"))?;
        let arguments = self.arguments(spec)?;
        let Some(act) = OwnAction::find(action).and_then(|own| own.act) else {
            return self.launch(spec, arguments).map(Move::Launch);
        };
        let (is_secret, is_simulated) = (self.is_secret(), self.interpreter.source.simulated);
        let (context, item) = (&self.context, self.scene.item);
        Ok(Move::Judged(self.judge(act(&Local {
            definition,
            arguments: &arguments,
            context,
            item,
            is_secret,
            is_simulated,
        })?)))
    }

    /// Whether an expression may read the task's result.
    fn is_captured(&self) -> bool {
        self.definition.register.is_some()
            || self.definition.is_under_rescue && self.interpreter.source.reads_failed_result
    }

    fn arguments(&self, spec: &ActionSpec) -> Result<Map<String, Json>, String> {
        let Definition { action, arguments: written, that, .. } = self.definition;
        let mut arguments = Map::new();
        // Only one of an assertion's messages is used, and the other need not be defined.
        for (name, tree) in written.iter().filter(|(name, _)| that.is_empty() || !name.ends_with("msg")) {
            let json = self.context.json(tree).map_err(|problem| format!("in `{name}`: {problem}"))?;
            match spec.argument(name) {
                Some(_) if json.is_null() && name != "content" => None,
                Some(_) if json.is_null() => arguments.insert(name.clone(), "".into()),
                Some(argument) => arguments.insert(name.clone(), actions::convert(action, argument, json)?),
                None => arguments.insert(name.clone(), json),
            };
        }
        actions::check_together(spec, |name| {
            arguments.contains_key(name) || (name == "that" && !that.is_empty())
        })?;
        Ok(arguments)
    }

    /// A keyword's value, unless it is not set, or is omitted.
    fn keyword<T>(
        &self,
        name: &str,
        tree: Option<&Tree>,
        (read, expected): (fn(&Json) -> Option<T>, &str),
    ) -> Result<Option<T>, String> {
        let json = tree.map(|tree| self.context.json(tree)).transpose();
        let json = json.map_err(|problem| format!("in `{name}`: {problem}"))?.filter(|json| !json.is_null());
        json.map(|json| read(&json).ok_or_else(|| format!("`{name}` must be {expected}"))).transpose()
    }

    fn flag(&self, name: &str, tree: Option<&Tree>) -> Result<bool, String> {
        Ok(self.keyword(name, tree, (value::truth, "true or false"))?.unwrap_or(false))
    }

    fn seconds(&self, name: &str, tree: Option<&Tree>) -> Result<Option<std::time::Duration>, String> {
        let read = |json: &Json| std::time::Duration::try_from_secs_f64(value::number(json)?.max(0.0)).ok();
        self.keyword(name, tree, (read, "a number of seconds"))
    }

    /// A `no_log` that cannot be evaluated hides, to be safe.
    fn is_secret(&self) -> bool {
        self.flag("no_log", self.definition.settings.no_log.as_ref()).unwrap_or(true)
    }

    /// The context in which the task's own result is registered already.
    fn with_result(&self, result: &Map<String, Json>) -> Context {
        match &self.definition.register {
            Some(name) => self.context.with_local(name, value::from_result(result)),
            None => self.context.clone(),
        }
    }
}

impl Loop {
    pub(crate) fn list(&self, context: &Context) -> Result<Vec<Json>, String> {
        let flatten = |item| if let Json::Array(inner) = item { inner } else { vec![item] };
        match (self.kind, context.json(&self.items)?) {
            (LoopKind::List, Json::Array(items)) => Ok(items),
            (LoopKind::Items, items) => {
                Ok(flatten(items).into_iter().flat_map(flatten).filter(|item| !item.is_null()).collect())
            }
            (LoopKind::Entries, Json::Object(entries)) => {
                Ok(entries.into_iter().map(|(key, value)| json!({"key": key, "value": value})).collect())
            }
            (kind, other) => {
                let expected = if kind == LoopKind::List { "a list" } else { "a mapping" };
                Err(format!("expected {expected}, found {}", value::from_json(&other).kind()))
            }
        }
    }
}
