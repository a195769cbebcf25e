//! One run of an action on a node, and how it ended.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::playbook::MADE_FOLDER;
use crate::{Action, DeploymentId, NodeIx, Plan, Target, TaskIx, Timestamp, weight};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub deployment: DeploymentId,
    /// Counts the deployment's attempts from 1, in the order of their starts.
    pub number: u64,
}

/// One life of one machine. A record that is missing within a boot was never made; across boots it may be lost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boot {
    pub machine_id: String,
    pub boot_id: String,
    /// That of the login, which decides where the records are. Another login does not find them.
    pub home: String,
}

/// A committed start, with all that an executor needs to carry it out.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: AttemptId,
    pub plan: Arc<Plan>,
    /// The member that it works for.
    pub node: NodeIx,
    /// Where it runs: `node`, or an auxiliary such as `master`.
    pub on: NodeIx,
    pub task: TaskIx,
    pub action: Arc<Action>,
    /// The user to run as, where that is not the login user.
    pub run_as: Option<String>,
    /// The boot that it was started for. Only format 1 has starts with none, and they never run.
    pub boot: Option<Arc<Boot>>,
    pub started_at: Timestamp,
    pub deadline: Option<Timestamp>,
    pub is_unstamped: bool,
}

impl Attempt {
    pub fn target(&self) -> Target {
        self.plan.node(self.on).target.as_user(self.run_as.as_deref())
    }

    /// The number comes first, because a node's shell picks a folder by it. A restored database gives a number out
    /// again, so the time of the start keeps the two attempts apart.
    pub fn record_name(&self) -> String {
        let AttemptId { deployment, number } = self.id;
        match self.is_unstamped {
            true => format!("{number}.{deployment}"),
            false => format!("{number}.{deployment}@{}", self.started_at.0),
        }
    }

    pub fn record(&self) -> Record {
        Record { name: self.record_name(), target: self.target(), boot: self.boot.clone() }
    }
}

/// Where the record of an attempt, or of a part of one, lives: enough to read, kill or clear it without the plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub target: Target,
    /// None if it was not tied to one.
    pub boot: Option<Arc<Boot>>,
}

/// Where to look for a command that could not be confirmed dead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Whereabouts {
    Record(Record),
    /// In any record that an abandoned deployment has there.
    Anywhere {
        deployment: DeploymentId,
        target: Target,
    },
    /// Only an operator can tell.
    Unknown,
}

impl Whereabouts {
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Record(Record { target, .. }) | Self::Anywhere { target, .. } => Some(target),
            Self::Unknown => None,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed,
    /// It outlived its deadline, and was ended.
    TimedOut,
    /// It was ended by a kill.
    Killed,
    /// Its process is gone and left no exit status.
    Lost,
    /// Its node did not answer in time.
    Unreachable,
    /// Its id was claimed before it ran, so it never will.
    Cancelled,
    /// It certainly did not run, because the node is on another boot than it was started for. The engine starts
    /// it anew, at no cost to the task's retries.
    WrongBoot,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub verdict: Verdict,
    pub exit_status: Option<i32>,
    /// Why it did not pass. This reaches logs and reports, so it holds no command, content or output.
    pub cause: Option<String>,
    /// The command could not be confirmed dead, so its node must not go to another deployment.
    pub may_be_alive: bool,
    /// The machine's present boot, where that is not the one that the attempt was started for.
    pub boot: Option<Arc<Boot>>,
    /// What the task type has to add, such as Puppet's counters or the result of a playbook's action.
    pub data: Option<Arc<Map<String, Value>>>,
    /// Capped, and stored apart from the journal, so a replayed outcome has none.
    pub output: String,
    /// The records of the commands that may be alive, each with the node that it is on. They are stored apart too.
    pub strays: Vec<(NodeIx, Record)>,
    /// Those that the command has named. They join the mask in an event of their own, before this is stored.
    pub secrets: Box<[crate::Secret]>,
}

impl Outcome {
    pub fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            exit_status: None,
            cause: None,
            may_be_alive: false,
            boot: None,
            data: None,
            output: String::new(),
            strays: Vec::new(),
            secrets: Box::default(),
        }
    }

    pub fn because(verdict: Verdict, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..Self::new(verdict) }
    }

    /// The outcome of a command that passes by exiting with 0.
    pub fn exited(status: i32) -> Self {
        let judged = match status {
            0 => Self::new(Verdict::Passed),
            _ => Self::because(Verdict::Failed, format!("exit status {status}")),
        };
        Self { exit_status: Some(status), ..judged }
    }

    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Passed
    }

    /// Whether it is of a plugin's step that has made a temporary folder, which the later steps need.
    pub fn has_made_folder(&self) -> bool {
        self.data.as_ref().is_some_and(|data| data.contains_key(MADE_FOLDER))
    }

    /// Whether something else ended the command in the middle of its work: it is lost, or died of HUP, KILL or TERM.
    pub fn was_cut_off(&self) -> bool {
        self.verdict == Verdict::Lost || matches!(self.exit_status, Some(129 | 137 | 143))
    }

    /// About how many bytes of memory it holds.
    pub fn weight(&self) -> usize {
        self.output.len() + self.data.as_deref().map_or(0, weight::of_map)
    }

    /// Why it did not pass, in the executor's words or else the verdict's.
    pub fn explanation(&self) -> &str {
        self.cause.as_deref().unwrap_or(self.verdict.into())
    }
}
