//! One run of an action on a node, and how it ended.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{Action, DeploymentId, NodeIx, Plan, Target, TaskIx, Timestamp};

/// Names an attempt's record on its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub deployment: DeploymentId,
    /// Counts the deployment's attempts from 1, in the order of their starts.
    pub number: u64,
}

/// The number comes first, because a node's shell picks the folder for the attempt's files by it.
impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.number, self.deployment)
    }
}

/// One life of one machine. A record that is missing within a boot was never made; across boots it may be lost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boot {
    pub machine_id: String,
    pub boot_id: String,
    /// That of the login, which decides where the records are. Another login does not find them.
    #[serde(default)]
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
    /// The boot that it was started for. With none it must not run, and only finds out the boot.
    pub boot: Option<Arc<Boot>>,
    pub started_at: Timestamp,
    pub deadline: Option<Timestamp>,
}

impl Attempt {
    pub fn record(&self) -> Record {
        let connection = self.plan.node(self.on).target.connection.clone();
        Record {
            id: self.id,
            target: Target { connection, run_as: self.run_as.clone() },
            boot: self.boot.clone(),
        }
    }
}

/// Where an attempt's record lives: enough to read, kill or clear it without the plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub id: AttemptId,
    pub target: Target,
    pub boot: Option<Arc<Boot>>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<i32>,
    /// Why it did not pass. This reaches logs and reports, so it holds no command, content or output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The command could not be confirmed dead, so its node must not go to another deployment.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_alive: bool,
    /// The machine's present boot, where that is not the one that the attempt was started for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<Arc<Boot>>,
    /// What the task type has to add, such as Puppet's counters or the result of a playbook's action.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Arc<Map<String, Value>>>,
    /// Capped, and stored apart from the journal, so a replayed outcome has none.
    #[serde(skip)]
    pub output: String,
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

    /// Why it did not pass, in the executor's words or else the verdict's.
    pub fn explanation(&self) -> &str {
        self.cause.as_deref().unwrap_or(self.verdict.into())
    }
}
