//! Plays the runner's part: makes plans and attempts, and hands them to the executor.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use drover_exec::Interruptions;
use drover_exec::{Approach, Blobs, Catalog, Executor, Login, Settings, Shells};
use drover_model::*;
use drover_testkit::{Host, Scratch, wait_for_async};
use parking_lot::Mutex;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

pub(crate) const PLAIN: Circumstances = Circumstances {
    method: Method::TaskDeploy,
    noop: false,
    debug: false,
    simulated: false,
    node_is_local: false,
};

/// Nodes `1`, `2` and so on, and a `master` after them.
pub(crate) struct Rig {
    pub(crate) shells: Shells,
    pub(crate) plan: Arc<Plan>,
    pub(crate) settings: Settings,
    pub(crate) scratch: Scratch,
    pub(crate) deployment: DeploymentId,
    files: Arc<Files>,
    attempts: AtomicU64,
}

#[derive(Default)]
struct Files(Mutex<Vec<Blob>>);

#[async_trait]
impl Blobs for Files {
    async fn piece(&self, digest: Digest, index: u64) -> Result<Bytes, String> {
        let content =
            self.0.lock().iter().find(|blob| blob.digest == digest).and_then(|blob| blob.content.clone());
        let content = content.ok_or("no such file")?;
        Ok(content.slice_ref(content.chunks(Blob::PIECE_BYTES).nth(index as usize).unwrap()))
    }
}

pub(crate) fn stray(attempt: &Attempt) -> Whereabouts {
    Whereabouts::Record(attempt.record())
}

pub(crate) fn settings() -> Settings {
    Settings { kill_grace_seconds: 1, ..Settings::default() }
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// A plan whose only task is called `task`.
pub(crate) fn plan(members: Vec<Target>, master: Target) -> Plan {
    let member = |(target, uid): (Target, u32)| Node { uid: uid.to_string(), target, role: Role::Member };
    let master = Node { uid: MASTER.to_owned(), target: master, role: Role::Auxiliary };
    let graph = Graph {
        tasks: vec![Task { node: Some(NodeIx(0)), name: 0, work: 0, fail_on_error: true }],
        names: vec![TaskName { text: "task".to_owned(), limit: None }],
        works: vec![Work::Nothing],
        edges: Edges::new(1, Vec::new()),
        failures_block: true,
    };
    Plan {
        nodes: members.into_iter().zip(1..).map(member).chain([master]).collect(),
        groups: Vec::new(),
        program: Program::Graph(Arc::new(graph)),
        max_busy: None,
        reporting: Reporting::Failures,
        terms: Default::default(),
    }
}

impl Rig {
    pub(crate) fn local() -> Self {
        Self::new(vec![Target::LOCAL], Target::LOCAL, settings())
    }

    pub(crate) fn on(host: &Host) -> Self {
        Self::with(host, settings())
    }

    pub(crate) fn with(host: &Host, settings: Settings) -> Self {
        Self::new(vec![host.target()], host.target(), settings)
    }

    pub(crate) fn becoming(host: &Host, user: &str) -> Self {
        Self::new(vec![Target { run_as: Some(user.to_owned()), ..host.target() }], host.target(), settings())
    }

    pub(crate) fn new(members: Vec<Target>, master: Target, mut settings: Settings) -> Self {
        let (scratch, files) = (Scratch::new(), Arc::<Files>::default());
        if members.iter().chain([&master]).any(Target::is_local) {
            settings.record_folder = scratch.join("records").display().to_string();
        }
        Self {
            shells: Shells::new(settings.clone(), Arc::clone(&files) as _, Arc::default()),
            plan: Arc::new(plan(members, master)),
            settings,
            scratch,
            files,
            deployment: DeploymentId::random(),
            attempts: AtomicU64::new(1),
        }
    }

    /// Another process, with connections of its own.
    pub(crate) fn successor(&self) -> Shells {
        Shells::new(self.settings.clone(), Arc::clone(&self.files) as _, Arc::default())
    }

    pub(crate) fn login(&self, node: NodeIx) -> Login<'_> {
        Login { plan: &self.plan, node, run_as: self.plan.node(node).target.run_as.as_deref() }
    }

    /// Stores a file for actions to name.
    pub(crate) fn blob(&self, content: impl Into<Bytes>) -> Blob {
        let blob = Blob::new(content);
        self.files.0.lock().push(blob.clone());
        blob
    }

    /// An attempt on `node`, for no boot.
    pub(crate) fn unprobed(&self, node: u32, action: Arc<Action>) -> Attempt {
        Attempt {
            id: AttemptId {
                deployment: self.deployment,
                number: self.attempts.fetch_add(1, Ordering::Relaxed),
            },
            plan: self.plan.clone(),
            node: NodeIx(node),
            on: NodeIx(node),
            task: TaskIx(0),
            action,
            run_as: self.plan.node(NodeIx(node)).target.run_as.clone(),
            boot: None,
            started_at: now(),
            deadline: Some(now() + Duration::from_secs(120)),
            is_unstamped: false,
        }
    }

    pub(crate) async fn probed(&self, attempt: Attempt) -> Attempt {
        let boot = self.shells.probe(self.login(attempt.on)).await.expect("the node to answer");
        Attempt { boot: Some(Arc::new(boot)), ..attempt }
    }

    pub(crate) fn action(
        &self,
        task_type: &str,
        parameters: Value,
        circumstances: Circumstances,
    ) -> Arc<Action> {
        let parameters = to_raw_value(&parameters).expect("JSON");
        match Catalog::new(&self.settings).unwrap().check(task_type, Some(&parameters), circumstances) {
            Ok(Work::Run(job)) => job.action,
            other => panic!("{task_type} is no job: {other:?}"),
        }
    }

    /// An attempt on the first node.
    pub(crate) async fn attempt(&self, task_type: &str, parameters: Value) -> Attempt {
        self.probed(self.unprobed(0, self.action(task_type, parameters, PLAIN))).await
    }

    pub(crate) async fn shell(&self, cmd: &str) -> Attempt {
        self.attempt("shell", json!({ "cmd": cmd })).await
    }

    pub(crate) async fn start(&self, attempt: &Attempt) -> Outcome {
        self.shells.run(attempt, Approach::Start, None, &Interruptions::default()).await.unwrap()
    }

    pub(crate) async fn resume(&self, attempt: &Attempt, approach: Approach) -> Outcome {
        self.successor().run(attempt, approach, None, &Interruptions::default()).await.unwrap()
    }

    /// Whether a later owner, whose journal has the attempt as running, is told that it is behind.
    pub(crate) async fn finds_ahead(&self, attempt: &Attempt) -> bool {
        self.successor().run(attempt, Approach::Resume, None, &Interruptions::default()).await.is_err()
    }

    pub(crate) async fn run(&self, task_type: &str, parameters: Value) -> Outcome {
        self.start(&self.attempt(task_type, parameters).await).await
    }

    pub(crate) async fn run_shell(&self, cmd: &str) -> Outcome {
        self.start(&self.shell(cmd).await).await
    }

    pub(crate) async fn await_output(&self, attempt: &Attempt, text: &str) {
        let printed =
            async || self.shells.peek(&attempt.record()).await.is_ok_and(|output| output.contains(text));
        wait_for_async(text, printed).await;
    }

    /// Starts an attempt that prints `begun`, and then leaves it as a crash would.
    pub(crate) async fn start_and_crash(&self, attempt: &Attempt) {
        let (doomed, never) = (self.successor(), Interruptions::default());
        tokio::select! {
            outcome = doomed.run(attempt, Approach::Start, None, &never) => panic!("it ended early: {outcome:?}"),
            () = self.await_output(attempt, "begun") => {}
        }
    }

    /// Starts an attempt that prints `begun`, and kills it.
    pub(crate) async fn start_and_kill(&self, attempt: &Attempt) -> Outcome {
        let interruptions = Interruptions::default();
        let killer = async {
            self.await_output(attempt, "begun").await;
            interruptions.kill.cancel();
        };
        tokio::join!(self.shells.run(attempt, Approach::Start, None, &interruptions), killer).0.unwrap()
    }
}

pub(crate) fn due_in(seconds: u64, attempt: Attempt) -> Attempt {
    Attempt { deadline: Some(now() + Duration::from_secs(seconds)), ..attempt }
}

/// A command that notes each of its runs in /runs, and ends with status 7 once /gate exists.
pub(crate) const GATED: &str =
    "echo run >>/runs; echo begun; until [ -e /gate ]; do sleep 0.05; done; echo over; exit 7";

/// The command lines of a host's processes.
pub(crate) fn processes(host: &Host) -> String {
    host.run(r"cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' '")
}

#[track_caller]
pub(crate) fn assert_passed(outcome: &Outcome) {
    assert_eq!(outcome.verdict, Verdict::Passed, "{outcome:?}");
}

#[track_caller]
pub(crate) fn assert_ended(outcome: &Outcome, verdict: Verdict, cause: &str) {
    assert!(outcome.verdict == verdict && outcome.explanation().contains(cause), "{outcome:?}");
}
