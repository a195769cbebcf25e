//! Plans written in a line.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Action, Edges, Graph, Group, Job, Node, NodeIx, Place, Plan, Program, Reporting, Role, Target, Task,
    TaskIx, TaskName, Work,
};

/// A plan in the making. Tasks are labelled `node/name`, and sync points `/name`.
pub struct PlanBuilder {
    plan: Plan,
    graph: Graph,
    labels: HashMap<String, TaskIx>,
}

impl PlanBuilder {
    /// Takes chains such as `a/install > /barrier > b/start`. A task runs once, for a minute at most, and there are
    /// no budgets.
    pub fn of<S: AsRef<str>>(chains: &[S]) -> Self {
        let plan = Plan { reporting: Reporting::Tasks(Box::default()), ..Plan::empty() };
        let mut plan_builder = Self { plan, graph: Graph::default(), labels: HashMap::new() };
        let (mut pairs, mut names) = (Vec::new(), HashMap::new());
        for chain in chains {
            let tasks: Vec<_> =
                chain.as_ref().split(" > ").map(|label| plan_builder.task(label, &mut names)).collect();
            pairs.extend(tasks.windows(2).map(|pair| (pair[0], pair[1])));
        }
        plan_builder.graph.edges = Edges::new(plan_builder.graph.tasks.len(), pairs);
        plan_builder
    }

    fn task(&mut self, label: &str, names: &mut HashMap<String, u32>) -> TaskIx {
        if let Some(&known) = self.labels.get(label) {
            return known;
        }
        let (uid, text) = label.rsplit_once('/').expect("a label is node/name");
        let node = (!uid.is_empty()).then(|| self.node(uid, Role::Member));
        let name = *names.entry(text.to_owned()).or_insert_with(|| {
            self.graph.names.push(TaskName { text: text.to_owned(), limit: None });
            self.graph.names.len() as u32 - 1
        });
        let task = TaskIx::new(self.graph.tasks.len());
        self.graph.tasks.push(Task { node, name, work: task.0, fail_on_error: true });
        self.graph.works.push(if node.is_some() { Work::Run(plain_job()) } else { Work::Nothing });
        self.labels.insert(label.to_owned(), task);
        task
    }

    fn node(&mut self, uid: &str, role: Role) -> NodeIx {
        self.plan.find_node(uid).unwrap_or_else(|| {
            self.plan.nodes.push(Node { uid: uid.to_owned(), target: Target::ssh(uid), role });
            NodeIx::new(self.plan.nodes.len() - 1)
        })
    }

    /// Adds a node, if the chains did not.
    #[must_use]
    pub fn with_node(mut self, uid: &str, role: Role) -> Self {
        self.node(uid, role);
        self
    }

    #[must_use]
    pub fn group<S: AsRef<str>>(mut self, name: &str, uids: &[S], budget: Option<u32>) -> Self {
        let members = uids.iter().map(|uid| self.node(uid.as_ref(), Role::Member)).collect();
        self.plan.groups.push(Group { name: name.to_owned(), members, budget });
        self
    }

    #[must_use]
    pub fn work(mut self, label: &str, work: Work) -> Self {
        self.graph.works[self.labels[label].index()] = work;
        self
    }

    #[must_use]
    pub fn job(self, label: &str, change: impl FnOnce(&mut Job)) -> Self {
        let mut job = plain_job();
        change(&mut job);
        self.work(label, Work::Run(job))
    }

    /// Turns `fail_on_error` off.
    #[must_use]
    pub fn lenient(mut self, label: &str) -> Self {
        self.graph.tasks[self.labels[label].index()].fail_on_error = false;
        self
    }

    /// Lets only so many nodes run tasks of this name at once.
    #[must_use]
    pub fn limit(mut self, name: &str, nodes: u32) -> Self {
        self.graph
            .names
            .iter_mut()
            .filter(|it| it.text == name)
            .for_each(|it| it.limit = NonZeroU32::new(nodes));
        self
    }

    #[must_use]
    pub fn max_busy(mut self, nodes: u32) -> Self {
        self.plan.max_busy = NonZeroU32::new(nodes);
        self
    }

    /// As in a noop run.
    #[must_use]
    pub fn without_blocking(mut self) -> Self {
        self.graph.failures_block = false;
        self
    }

    pub fn plan(self) -> Plan {
        Plan { program: Program::Graph(Arc::new(self.graph)), ..self.plan }
    }
}

fn plain_job() -> Job {
    let parameters = serde_json::value::RawValue::NULL.to_owned();
    Job {
        retries_are_stated: true,
        action: Arc::new(Action { task_type: "shell".to_owned(), parameters }),
        place: Place::Node,
        touches: Vec::new(),
        timeout: Duration::from_secs(60),
        retries: 0,
        repeats: 0,
        interval: Duration::ZERO,
    }
}
