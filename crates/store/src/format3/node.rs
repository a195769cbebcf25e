//! A node, how it is reached, and where on it a command may be alive.

use std::sync::Arc;

use drover_model::{self as now, Access, read_and_write_as};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::format2::{Boot, Connection, EscalationMethod, Role};

#[derive(Serialize, Deserialize)]
pub(crate) struct Node {
    uid: String,
    target: Target,
    role: Role,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Whereabouts {
    Record(Record),
    Anywhere { deployment: Uuid, target: Target },
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    name: String,
    target: Target,
    boot: Option<Boot>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Target {
    connection: Connection,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_as: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    escalation: Option<Escalation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    access: Option<Access>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<Arc<str>>,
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
    struct Target as now::Target { connection, run_as, escalation, access, zone }
    enum Whereabouts as now::Whereabouts { Record(record), Anywhere { deployment, target }, Unknown }
    struct Record as now::Record { name, target, boot }
    struct Escalation as now::Escalation { method, program, flags, password, even_to_same_user }
}
