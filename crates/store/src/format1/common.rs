//! What plans, events and strays share.

use std::sync::Arc;

use drover_model as now;
use serde::Deserialize;
use serde_json::value::RawValue;
use uuid::Uuid;

#[derive(Deserialize)]
pub(crate) struct Action {
    #[serde(rename = "type")]
    pub(super) task_type: String,
    pub(super) parameters: Box<RawValue>,
}

#[derive(Deserialize)]
pub(crate) struct Boot {
    machine_id: String,
    boot_id: String,
    #[serde(default)]
    home: String,
}

#[derive(Deserialize)]
pub(super) struct Target {
    connection: Connection,
    run_as: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Connection {
    Local,
    Ssh {
        host: String,
        port: Option<u16>,
        user: Option<String>,
        private_key_file: Option<String>,
        #[serde(default)]
        arguments: Vec<String>,
    },
}

#[derive(Deserialize)]
pub(crate) struct Record {
    id: AttemptId,
    target: Target,
    boot: Option<Boot>,
}

#[derive(Deserialize)]
struct AttemptId {
    deployment: Uuid,
    number: u64,
}

impl From<Boot> for Arc<now::Boot> {
    fn from(Boot { machine_id, boot_id, home }: Boot) -> Self {
        Self::new(now::Boot { machine_id, boot_id, home })
    }
}

impl From<Target> for now::Target {
    fn from(old: Target) -> Self {
        let connection = match old.connection {
            Connection::Local => now::Connection::Local,
            Connection::Ssh { host, port, user, private_key_file, arguments } => {
                now::Connection::Ssh(now::Ssh {
                    host,
                    port,
                    user,
                    private_key_file,
                    arguments,
                    ..now::Ssh::default()
                })
            }
        };
        Self { connection, run_as: old.run_as, ..Self::LOCAL }
    }
}

impl From<Record> for now::Record {
    fn from(Record { id, target, boot }: Record) -> Self {
        Self {
            name: format!("{}.{}", id.number, id.deployment),
            target: target.into(),
            boot: boot.map(Into::into),
        }
    }
}
