//! The vocabulary that every other crate speaks.
//!
//! A **deployment** carries out one [`Plan`]: **tasks** on **nodes**, within failure **budgets**. A task runs as
//! one or more **attempts**. All that happens is an [`Event`], and the [`Ledger`] is what the events add up to.

mod action;
mod attempt;
mod edges;
mod event;
mod graph;
mod ids;
mod ledger;
mod node;
mod plan;
pub mod playbook;
mod report;
pub mod text;
mod time;

pub use action::{Action, Circumstances, Job, Method, Place, TaskFault, TaskTypes, Work};
pub use attempt::{Attempt, AttemptId, Boot, Outcome, Record, Verdict};
pub use edges::{Cycle, Edges};
pub use event::{Command, CommandKind, DeploymentState, Event, NodeState, StopReason, TaskStatus};
pub use graph::{Graph, Task, TaskName};
pub use ids::{DeploymentId, GroupIx, NodeIx, TaskIx};
pub use ledger::{Flight, IllegalEvent, Ledger, NodeStatus, Stop, TaskRun};
pub use node::{Connection, MASTER, Node, Role, Ssh, Target};
pub use plan::{Group, Plan, Program, Tolerance, ToleranceError};
pub use report::{Attributes, PartKind, Recipient, ReportPart, Reporter, Reporting, Transitions};
pub use time::Timestamp;
