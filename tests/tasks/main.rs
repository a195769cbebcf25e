//! Task types through the real binary, on test hosts.

mod crashes;
mod example;
mod limits;
mod requests;

use serde_json::{Value, json};

const DROVER: &str = env!("CARGO_BIN_EXE_drover");

fn task(id: &str, task_type: &str, parameters: Value) -> Value {
    json!({"id": id, "type": task_type, "parameters": parameters})
}
