//! Stands between the engine and the usual evaluator, and applies what the plan had settled before the run.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_jinja::json::shown;
use drover_model::playbook::{
    Answer, Call, Evaluated, Evaluator, Inquiry, Judgement, Launch, Move, Need, News, Source, Status,
    TaskPosition, TaskResult,
};
use drover_model::snapshot::{SnapshotError, SnapshotReader, SnapshotWriter};
use drover_model::{LOCALHOST, NodeIx, Plan, Secret};
use serde_json::{Map, Value as Json};

use super::source::INCLUDED;
use super::types::Definition;

pub(super) struct Adapter {
    pub(super) inner: Box<dyn Evaluator>,
    pub(super) settled: Arc<Settled>,
}

pub(super) struct Settled {
    /// It says how each host is reached.
    pub(super) plan: Arc<Plan>,
    /// A node that is drover's own machine.
    pub(super) local: Option<NodeIx>,
    /// Why a host that only a variable can name as a delegate cannot be reached.
    pub(super) unusable: BTreeMap<String, String>,
    /// By definition.
    pub(super) tasks: Vec<SettledTask>,
}

pub(super) struct SettledTask {
    /// For an include, the branch of each name that it may come to.
    branches: Option<BTreeMap<String, usize>>,
    /// The names of a loop's item and index.
    loop_names: Option<(String, Option<String>)>,
    /// A variable that is set once the task has passed. It tells a role that is listed again where it has run.
    mark: Option<String>,
}

impl From<&Definition> for SettledTask {
    fn from(definition: &Definition) -> Self {
        Self {
            branches: definition.is_include().then(|| definition.branches.clone()),
            loop_names: definition.repeat.as_ref().map(|it| (it.variable.clone(), it.index_variable.clone())),
            mark: definition.mark.clone(),
        }
    }
}

impl Evaluator for Adapter {
    fn duplicate(&self) -> Box<dyn Evaluator> {
        Box::new(Self { inner: self.inner.duplicate(), settled: Arc::clone(&self.settled) })
    }

    fn learn(&mut self, news: News<'_>) {
        match news {
            News::Result { node, audience, definition, result, items }
                if result.status == Status::Ok
                    && let Some(mark) = &self.settled.tasks[definition].mark =>
            {
                let mut marked = result.clone();
                marked.variables.insert(mark.clone(), true.into());
                self.inner.learn(News::Result { node, audience, definition, result: &marked, items });
            }
            _ => self.inner.learn(news),
        }
    }

    fn save(&self, snapshot: &mut SnapshotWriter) -> Result<(), SnapshotError> {
        self.inner.save(snapshot)
    }

    fn restore(&mut self, plan: &Arc<Plan>, snapshot: &mut SnapshotReader<'_>) -> Result<(), SnapshotError> {
        self.inner.restore(plan, snapshot)
    }

    fn evaluate(&self, position: &TaskPosition<'_>, need: &Need) -> Evaluated {
        let (settled, node, definition) = (Arc::clone(&self.settled), position.node, position.definition);
        let item = position.items.map(|(items, index)| (Arc::clone(items), index));
        let adapt = move |answer| match answer {
            Answer::Move(Move::Launch(launch)) => Answer::Move(settled.launch(node, *launch)),
            Answer::Move(Move::Judged(Judgement::Done(result))) => {
                let item = item.as_ref().map(|(items, index)| (&items[*index], *index));
                Answer::Move(done(settled.tasks[definition].result(*result, item)))
            }
            other => other,
        };
        match self.inner.evaluate(position, need) {
            Evaluated::Now(answer) => Evaluated::Now(adapt(answer)),
            Evaluated::Later(Inquiry(answer)) => {
                Evaluated::Later(Inquiry(Box::pin(async move { adapt(answer.await) })))
            }
        }
    }

    fn may_outlive_a_kill(&self, position: &TaskPosition<'_>) -> bool {
        self.inner.may_outlive_a_kill(position)
    }

    fn batching(&self, plan: &Arc<Plan>, kept: usize, play: usize) -> Evaluated {
        self.inner.batching(plan, kept, play)
    }

    fn saved_vars(&self) -> Source {
        self.inner.saved_vars()
    }

    fn secrets(&self) -> Arc<Vec<Secret>> {
        self.inner.secrets()
    }
}

impl Settled {
    fn launch(&self, node: NodeIx, mut launch: Launch) -> Move {
        let runner = match launch.delegate.as_deref().filter(|&host| host != self.plan.node(node).uid) {
            None => Some(node),
            Some(host) if let Some(problem) = self.unusable.get(host) => {
                return done(failed(format!("the delegate {host} cannot be reached: {problem}")));
            }
            Some(host) => self.plan.find_node(host),
        };
        let Some(runner) = runner.map(|runner| self.plan.node(runner)) else {
            return match &*launch.on {
                LOCALHOST => launch.into(),
                host => done(failed(format!("the delegate {host} is not in the inventory"))),
            };
        };
        let local = self.local.filter(|_| launch.target.is_local() && !runner.target.is_local());
        let runner = local.map_or(runner, |local| self.plan.node(local));
        (launch.on, launch.target.connection) =
            (runner.uid.as_str().into(), runner.target.connection.clone());
        launch.into()
    }
}

impl SettledTask {
    /// Every result is shown and counted, and that of an include gets its call.
    fn result(&self, mut result: TaskResult, item: Option<(&Json, usize)>) -> TaskResult {
        result.is_quiet = false;
        let Some((branches, name)) = self.branches.as_ref().zip(result.variables.shift_remove(INCLUDED))
        else {
            return result;
        };
        let name = shown(&name);
        let Some(&branch) = branches.get(&name) else {
            return failed(format!(
                "`{name}` is not among the files that were found for this task before the run"
            ));
        };
        let mut variables = Map::new();
        if let Some(((item_name, index_name), (item, index))) = self.loop_names.as_ref().zip(item) {
            variables.insert(item_name.clone(), item.clone());
            variables.insert("ansible_loop_var".to_owned(), item_name.as_str().into());
            variables.extend(index_name.clone().map(|name| (name, index.into())));
        }
        result.calls.push(Call { branch, variables, overridden: Vec::new(), key: None });
        result
    }
}

fn done(result: TaskResult) -> Move {
    Move::Judged(Judgement::Done(result.into()))
}

fn failed(message: String) -> TaskResult {
    TaskResult { status: Status::Failed, message: Some(message), ..TaskResult::default() }
}
