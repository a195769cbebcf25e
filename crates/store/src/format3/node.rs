//! A node, and how it is reached.

use drover_model::{self as now, read_and_write_as};
use serde::{Deserialize, Serialize};

use crate::format2::{Connection, EscalationMethod, Role};

#[derive(Serialize, Deserialize)]
pub(crate) struct Node {
    uid: String,
    target: Target,
    role: Role,
}

#[derive(Serialize, Deserialize)]
struct Target {
    connection: Connection,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_as: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    escalation: Option<Escalation>,
}

#[derive(Serialize, Deserialize)]
struct Escalation {
    method: EscalationMethod,
    program: Option<String>,
    flags: Option<String>,
    password: Option<String>,
    #[serde(default)]
    even_to_same_user: bool,
}

read_and_write_as! {
    struct Node as now::Node { uid, target, role }
    struct Target as now::Target { connection, run_as, escalation }
    struct Escalation as now::Escalation { method, program, flags, password, even_to_same_user }
}
