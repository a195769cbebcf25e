//! A playbook's journal, told as its plays, results and recap.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use drover_api::{Batch, Entry, HostRecap, Outcome, TaskSpan};
use drover_model::playbook::{PlaybookEvent, Recap, Status, TaskResult};
use drover_model::{DeploymentId, Event, Ledger, Mask, NodeIx, Plan, TaskIx, TaskStatus, Timestamp};
use drover_store::{Result, Store, StoreError};

/// Turns events into entries.
#[derive(Default)]
pub struct Chronicler {
    attempts_started: u64,
    /// For each host, the attempts that no result has followed yet, and the items of its loop so far.
    attempts: HashMap<NodeIx, Vec<u64>>,
    items: HashMap<NodeIx, u32>,
    retried: HashMap<NodeIx, Vec<u64>>,
}

impl Chronicler {
    /// For the events after those that the ledger has applied.
    pub fn after(ledger: &Ledger) -> Self {
        let running = ledger
            .plan()
            .members()
            .filter_map(|(node, _)| Some((node, vec![ledger.node(node).running_attempt()?.number])));
        Self { attempts_started: ledger.attempts_started(), attempts: running.collect(), ..Self::default() }
    }

    /// `plan` must have grown as far as the event.
    pub fn tell(&mut self, plan: &Plan, at: Timestamp, event: &Event) -> Vec<Entry> {
        let (Some(playbook), uid) = (plan.playbook(), |node: NodeIx| plan.node(node).uid.clone()) else {
            return Vec::new();
        };
        let event = match event {
            Event::Playbook(event) => event,
            Event::AttemptStarted { node, .. } => {
                self.attempts_started += 1;
                self.attempts.entry(*node).or_default().push(self.attempts_started);
                return Vec::new();
            }
            _ => return Vec::new(),
        };
        vec![match *event {
            PlaybookEvent::BatchBegan { batch } => Entry::Batch { stage: playbook.stage(batch) },
            PlaybookEvent::Halted { ref reason, .. } => Entry::Halt { reason: reason.clone() },
            PlaybookEvent::Retried { node, task, retries_left, .. } => {
                let last = self.attempts.get(&node).and_then(|attempts| attempts.last());
                self.retried.entry(node).or_default().extend(last);
                let is_handler = playbook.task(task).is_some_and(|task| task.is_handler);
                Entry::Retry {
                    node: uid(node),
                    task: plan.task_name(task).into_owned(),
                    is_handler,
                    retries_left,
                }
            }
            PlaybookEvent::ItemFinished { node, task, ref result } => {
                *self.items.entry(node).or_default() += 1;
                Entry::Item(self.outcome(plan, at, node, task, result))
            }
            PlaybookEvent::Finished { node, task, ref result } => {
                let items = self.items.remove(&node).unwrap_or(0);
                let outcome = self.outcome(plan, at, node, task, result);
                // The label of a whole task's result is that task's name.
                let outcome = Outcome { items, name: result.label.clone(), item: None, ..outcome };
                return Vec::from_iter((!result.is_quiet).then_some(Entry::Result(outcome)));
            }
            PlaybookEvent::Batching(ref batching) => {
                return batching
                    .barred
                    .iter()
                    .map(|(node, cause)| Entry::Barred { node: uid(*node), cause: cause.clone() })
                    .collect();
            }
            _ => return Vec::new(),
        }]
    }

    fn outcome(
        &mut self,
        plan: &Plan,
        at: Timestamp,
        node: NodeIx,
        task: TaskIx,
        result: &TaskResult,
    ) -> Outcome {
        let (planned, uid) = (plan.playbook().and_then(|playbook| playbook.task(task)), &plan.node(node).uid);
        let remarks = result.remarks.as_deref().cloned().unwrap_or_default();
        Outcome {
            node: uid.clone(),
            task: plan.task_name(task).into_owned(),
            name: None,
            place: planned.and_then(|task| task.place.clone()),
            is_handler: planned.is_some_and(|task| task.is_handler),
            at: at.into(),
            status: result.status,
            changed: result.changed,
            item: result.label.clone(),
            items: 0,
            message: result.message.clone().or(remarks.detail),
            delegate: remarks.delegate.filter(|delegate| delegate != uid),
            diff: remarks.diff,
            warnings: remarks.warnings,
            attempts: self.attempts.remove(&node).unwrap_or_default(),
            retried: self.retried.remove(&node).unwrap_or_default(),
        }
    }
}

/// It is kept, so that each commit need be read only once. A graph's stays empty.
#[derive(Default)]
pub struct Story {
    pub entries: Vec<Entry>,
    pub batches: Vec<Batch>,
    /// All the secrets that the run has come upon so far.
    pub mask: Mask,
    plan: Option<Arc<Plan>>,
    position: u64,
    chronicler: Chronicler,
    recap: Recap,
    /// Where each task of the last batch is among its spans, and the hosts that are running one.
    spans: HashMap<TaskIx, usize>,
    running: HashSet<NodeIx>,
    /// The hosts whose task is about to end with a failure that a `rescue` catches.
    rescued: HashSet<NodeIx>,
}

impl Story {
    pub async fn catch_up(&mut self, store: &Store, id: DeploymentId) -> Result<()> {
        let mut plan = match self.plan.clone() {
            Some(plan) => plan,
            None => store.plan(id).await.inspect(|plan| self.mask = Mask::new(&plan.secrets()))?,
        };
        self.plan = Some(Arc::clone(&plan));
        while plan.playbook().is_some() {
            let entries = store.entries_after(id, self.position).await?;
            let Some(last) = entries.last() else { break };
            for (at, event) in
                entries.iter().flat_map(|entry| entry.events.iter().map(|event| (entry.at, event)))
            {
                if let Event::Playbook(event) = event {
                    plan.follow(event)
                        .map_err(StoreError::damaged)
                        .inspect_err(|_| *self = Self::default())?;
                    self.recap.apply(event);
                }
                if let Event::Playbook(PlaybookEvent::Concealed(secrets)) = event {
                    self.mask = self.mask.and(secrets);
                }
                self.count(&plan, at, event);
                self.entries.extend(self.chronicler.tell(&plan, at, event));
            }
            (self.plan, self.position) = (Some(Arc::clone(&plan)), last.position);
        }
        Ok(())
    }

    pub fn recap(&self) -> Vec<HostRecap> {
        self.plan.as_ref().map(|plan| recap(plan, &self.recap)).unwrap_or_default()
    }

    /// The attempts after which a host's running task, or its present item, was tried again.
    pub fn retried(&self, node: NodeIx) -> Vec<u64> {
        self.chronicler.retried.get(&node).cloned().unwrap_or_default()
    }

    fn count(&mut self, plan: &Plan, at: Timestamp, event: &Event) -> Option<()> {
        match *event {
            Event::Playbook(PlaybookEvent::BatchBegan { batch }) => {
                let playbook = plan.playbook()?;
                let hosts = playbook
                    .batches
                    .get(batch)?
                    .hosts
                    .iter()
                    .map(|&node| plan.node(node).uid.clone())
                    .collect();
                self.batches.push(Batch {
                    stage: playbook.stage(batch),
                    hosts,
                    began_at: at.into(),
                    tasks: Vec::new(),
                });
                self.spans.clear();
            }
            Event::TaskStarted { node, task } => {
                self.span(plan, at, task)?.running += 1;
                self.running.insert(node);
            }
            Event::Playbook(PlaybookEvent::Finished { task, ref result, .. })
                if result.changed && result.status == Status::Ok =>
            {
                self.span(plan, at, task)?.changed += 1;
            }
            Event::Playbook(PlaybookEvent::Finished { node, ref result, .. })
                if result.status == Status::Rescued =>
            {
                self.rescued.insert(node);
            }
            Event::TaskEnded { node: Some(node), task, status, .. } => {
                let (was_running, is_rescued) = (self.running.remove(&node), self.rescued.remove(&node));
                let span = self.span(plan, at, task)?;
                (span.running, span.last_ended_at) = (span.running - u32::from(was_running), Some(at.into()));
                span.passed += u32::from(matches!(status, TaskStatus::Ready | TaskStatus::Ignored));
                span.ignored += u32::from(status == TaskStatus::Ignored);
                span.failed += u32::from(status == TaskStatus::Error && !is_rescued);
                span.rescued += u32::from(is_rescued);
                span.skipped += u32::from(status == TaskStatus::Skipped);
            }
            _ => {}
        }
        Some(())
    }

    fn span(&mut self, plan: &Plan, at: Timestamp, task: TaskIx) -> Option<&mut TaskSpan> {
        let tasks = &mut self.batches.last_mut()?.tasks;
        let place = *self.spans.entry(task).or_insert(tasks.len());
        if place == tasks.len() {
            let is_handler = plan.playbook()?.task(task).is_some_and(|task| task.is_handler);
            let name = plan.task_name(task).into_owned();
            tasks.push(TaskSpan { is_handler, ..TaskSpan::new(name, at.into()) });
        }
        tasks.get_mut(place)
    }
}

/// The lines of `PLAY RECAP`, by name.
pub fn recap(plan: &Plan, recap: &Recap) -> Vec<HostRecap> {
    let counted = plan
        .members()
        .filter_map(|(ix, node)| Some(HostRecap { node: node.uid.clone(), counts: recap.counts(ix)? }));
    let mut hosts = Vec::from_iter(counted);
    hosts.sort_unstable_by(|one, other| one.node.cmp(&other.node));
    hosts
}
