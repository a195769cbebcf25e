//! The vocabulary that every other crate speaks.
//!
//! A **deployment** carries out one [`Plan`]: **tasks** on **nodes**, within failure **budgets**. A task runs as
//! one or more **attempts**. All that happens is an [`Event`], and the [`Ledger`] is what the events add up to.

mod action;
mod attempt;
mod blob;
mod command;
mod edges;
mod event;
mod graph;
mod hold;
mod ids;
mod ledger;
mod node;
mod occasion;
mod plan;
pub mod playbook;
mod report;
mod secret;
pub mod snapshot;
mod state;
pub mod stored;
mod terms;
pub mod text;
mod time;
mod tolerance;
pub mod weight;
mod why;
mod zone;

pub use action::{Action, Circumstances, Job, Method, Place, TaskFault, TaskTypes, Work, read_flag};
pub use attempt::{Attempt, AttemptId, Boot, Outcome, Record, Verdict, Whereabouts};
pub use blob::{Blob, Digest, Original, Parcel};
pub use command::{ActionKind, Command, CommandKind};
pub use edges::{Cycle, Edges};
pub use event::{Event, StopReason};
pub use graph::{Graph, Task, TaskName};
pub use hold::{Approval, Hold, HoldKind, Quorum};
pub use ids::{DeploymentId, GroupIx, NodeIx, TaskIx, ZoneIx};
pub use ledger::{AttemptRun, IllegalEvent, Ledger, NodeStatus, Room, Stop, TaskRun, ZoneStatus};
pub use node::{
    Access, Connection, Escalation, EscalationMethod, LOCALHOST, MASTER, Node, Role, Ssh, Target,
};
pub use occasion::Occasion;
pub use plan::{Group, Plan, Program};
pub use report::{Attributes, PartKind, Recipient, Reply, ReportPart, Reporter, Reporting, Transitions};
pub use secret::{IN_A_PATH, IN_A_QUERY, MASKED, Mask, Secret, is_private_variable, is_secret_name};
pub use state::{DeploymentState, NodeState, Origin, TaskState, TaskStatus};
pub use terms::{
    GuardMember, JOB_LABEL, Labels, Purpose, Rehearsal, Retry, Rollback, SCHEDULE_LABEL, Terms, read_label,
};
pub use time::Timestamp;
pub use tolerance::{Tolerance, ToleranceError};
pub use why::{ChainedTask, Why};
pub use zone::{ServedZones, ZONE_VARIABLE, check_zone_name};
