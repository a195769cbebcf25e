//! A store with a small deployment in it.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    DeploymentId, Event, Ledger, NodeIx, NodeState, Origin, Outcome, PartKind, Plan, ReportPart, TaskIx,
    TaskStatus, Timestamp,
};
use drover_query::Reader;
use drover_store::sql::Sql;
use drover_store::{
    Admission, Candidacy, Commit, Committed, Expiry, Lease, NewDeployment, Owner, Signature, Store,
    StoredPlan,
};
use drover_testkit::graphs::PlanBuilder;

pub(crate) const LEASE: Duration = Duration::from_secs(600);
pub(crate) const UIDS: [&str; 3] = ["web-1", "db/é", "web-2"];

pub(crate) struct Fixture {
    pub(crate) store: Store,
    pub(crate) reader: Reader,
    pub(crate) owner: Owner,
    pub(crate) url: String,
}

/// Each node has one task, `install`.
pub(crate) fn plan() -> Plan {
    PlanBuilder::of(&UIDS.map(|uid| format!("{uid}/install")))
        .group("web", &["web-1", "web-2"], Some(1))
        .group("db", &["db/é"], None)
        .group::<&str>("empty", &[], Some(0))
        .plan()
}

pub(crate) fn request(name: &str) -> NewDeployment {
    NewDeployment {
        id: DeploymentId::random(),
        task_uuid: format!("request-{name}"),
        respond_to: None,
        name: name.into(),
        origin: Origin::Http,
        simulated: false,
        retention: Duration::ZERO,
        retry_of: None,
        action: drover_model::ActionKind::Submit,
        signature: None,
        plan: StoredPlan::new(plan()).unwrap(),
        refusal: None,
    }
}

pub(crate) fn signature(actor: &str) -> Signature {
    Signature::new(actor, Some("it's time".into()))
}

pub(crate) fn older_than(retention: Duration) -> Expiry {
    Expiry { retention, only_simulations: false, only_runs: false }
}

pub(crate) fn attempt(node: u32) -> Event {
    let parameters = serde_json::value::to_raw_value(&()).unwrap();
    let action = Some(Arc::new(drover_model::Action { task_type: "shell".into(), parameters }));
    Event::AttemptStarted {
        node: NodeIx(node),
        on: NodeIx(node),
        deadline: None,
        action,
        run_as: None,
        blobs: Vec::new(),
        is_unstamped: false,
        only_looks: false,
    }
}

pub(crate) fn start(node: u32) -> [Event; 2] {
    [Event::TaskStarted { node: NodeIx(node), task: TaskIx(node) }, attempt(node)]
}

pub(crate) fn exit(node: u32, status: i32, output: &str) -> Event {
    Event::AttemptEnded {
        node: NodeIx(node),
        outcome: Outcome { output: output.into(), ..Outcome::exited(status) },
    }
}

pub(crate) fn end(node: u32, status: TaskStatus, state: NodeState) -> [Event; 2] {
    let (node, task) = (NodeIx(node), TaskIx(node));
    [
        Event::TaskEnded { node: Some(node), task, status, cause: None },
        Event::NodeEnded { node, state, cause: None },
    ]
}

pub(crate) struct Running {
    pub(crate) store: Store,
    pub(crate) ledger: Ledger,
    pub(crate) position: u64,
}

impl Running {
    /// Commit number n is made at n seconds.
    pub(crate) fn draft(&mut self, events: impl IntoIterator<Item = Event>) -> Commit {
        self.position += 1;
        let mut commit = Commit::new(self.position, Timestamp(self.position as i64 * 1_000_000));
        for event in events {
            self.ledger.apply(commit.at, &event).unwrap();
            commit.push(&self.ledger, event);
        }
        commit
    }

    /// The lease of the deployment's first owner.
    pub(crate) fn lease(&self) -> Lease {
        Lease { deployment: self.ledger.id(), epoch: Lease::FIRST_EPOCH }
    }

    pub(crate) async fn offer(&self, commit: &Commit) -> Committed {
        self.store.draft(self.lease(), commit, &self.ledger).await.unwrap().store().await.unwrap()
    }

    /// Stores the events, with a part of a report.
    pub(crate) async fn commit(&mut self, events: impl IntoIterator<Item = Event>) {
        let mut commit = self.draft(events);
        commit.parts.push(ReportPart { kind: PartKind::Entries, progress: 0, body: Vec::new() });
        assert_eq!(self.offer(&commit).await, Committed::Stored);
    }

    /// Ends the deployment, whose nodes must all be idle.
    pub(crate) async fn finish(&mut self, error: Option<&str>) {
        let open = self.ledger.plan().members().filter(|&(node, _)| !self.ledger.node(node).state.is_final());
        let mut events = vec![Event::Began];
        events.extend(open.map(|(node, _)| Event::NodeEnded {
            node,
            state: NodeState::Stopped,
            cause: None,
        }));
        events.push(Event::Ended { error: error.map(Into::into) });
        self.commit(events).await;
    }
}

impl Fixture {
    pub(crate) async fn open(url: &str) -> Self {
        let store = Store::open(url, None, LEASE).await.unwrap();
        store.migrate().await.unwrap();
        Self { reader: Reader::new(&store), store, owner: Owner::new("test".into(), LEASE), url: url.into() }
    }

    pub(crate) async fn accept(&self, new: NewDeployment) -> DeploymentId {
        self.store.accept(&self.owner, &[new]).await.unwrap()[0].id
    }

    pub(crate) async fn set_format(&self, table: &str, format: i64) {
        self.store
            .pool()
            .all::<(i64,)>(Sql::new(format!("UPDATE {table} SET format = {format} RETURNING format")))
            .await
            .unwrap();
    }

    /// A deployment that is accepted, and has no commit.
    pub(crate) async fn fresh(&self, new: NewDeployment) -> (DeploymentId, Running) {
        let ledger = Ledger::new(new.id, Arc::clone(new.plan.plan()));
        (self.accept(new).await, Running { store: self.store.clone(), ledger, position: 0 })
    }

    /// Asks for the deployment's nodes, in a fleet without guards.
    pub(crate) async fn admission(&self, deployment: DeploymentId) -> Admission {
        let plan = self.store.plan(deployment).await.unwrap();
        let (nodes, guards, now) = (&plan.claimed(), &Default::default(), Timestamp::default());
        self.store
            .admission(Candidacy { deployment, epoch: Lease::FIRST_EPOCH, plan: &plan, nodes, guards, now })
            .await
            .unwrap()
    }

    /// After three commits, `web-1` has failed twice, `db/é` is running attempt 2, and `web-2` is pending.
    pub(crate) async fn midway(&self, new: NewDeployment) -> (DeploymentId, Running) {
        let (id, mut run) = self.fresh(new).await;
        assert_eq!(self.admission(id).await, Admission::Admitted);
        run.commit([[Event::Began, Event::Admitted], start(0), start(1)].concat()).await;
        run.commit([exit(0, 1, "no disk"), attempt(0)]).await;
        let charge = Event::NodeCharged { node: NodeIx(0), cause: "it failed".into() };
        run.commit([[exit(0, 2, ""), charge], end(0, TaskStatus::Error, NodeState::Error)].concat()).await;
        (id, run)
    }
}
