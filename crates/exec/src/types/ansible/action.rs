//! What a playbook action is made of, and what it is given.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::playbook::{ActionSpec, Argument, ArgumentKind};
use drover_model::{Blob, Outcome, text};
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::words;
use crate::attempt::{Execution, Input, Script, Step, failure};
use crate::sh::quote;

pub(super) type Data = Map<String, Value>;

pub(super) struct NodeAction {
    pub(super) spec: ActionSpec,
    pub(super) execute: for<'a> fn(&'a Execution<'a>, &'a Call) -> BoxFuture<'a, Step<Outcome>>,
    /// Its result in a simulation, for the uid of a node and an exit status.
    pub(super) simulate: fn(&str, i32) -> Value,
}

pub(super) const fn arg(name: &'static str, kind: ArgumentKind) -> Argument {
    Argument::new(name, kind)
}

pub(super) fn changes(_uid: &str, status: i32) -> Value {
    json!({"changed": status == 0})
}

/// An action with its arguments, rendered and converted as its spec says.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Call {
    pub(super) args: Data,
    /// The playbook's file that the arguments name, or a `content` that is too long to be among them.
    file: Option<Blob>,
    environment: BTreeMap<String, String>,
    /// Whether an expression may read the output, which then belongs in the result.
    pub(super) capture: bool,
    pub(super) no_log: bool,
}

pub(super) fn object(value: Value) -> Data {
    match value {
        Value::Object(map) => map,
        _ => Data::new(),
    }
}

pub(super) fn with_data(outcome: Outcome, data: Data) -> Outcome {
    Outcome { data: Some(Arc::new(data)), ..outcome }
}

impl Call {
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.args.get(name).and_then(Value::as_str)
    }

    /// An empty argument counts as one that was left out.
    pub(super) fn given(&self, name: &str) -> Option<&str> {
        self.text(name).filter(|text| !text.is_empty())
    }

    pub(super) fn number(&self, name: &str) -> Option<u64> {
        self.args.get(name).and_then(Value::as_u64)
    }

    pub(super) fn content(&self) -> Option<Input> {
        let inline = || Some(Input::Bytes(text::to_bytes(self.text("content")?.to_owned()).into()));
        self.file.clone().map(Input::Blob).or_else(inline)
    }

    /// Commands that set the environment, on one line.
    pub(super) fn exports(&self) -> Step<String> {
        let export = |(name, value): (&String, &String)| {
            if !words::is_name(name) {
                return Err(failure(format!("`{name}` cannot be the name of an environment variable")));
            }
            Ok(format!("export {name}={}; ", quote(value)))
        };
        self.environment.iter().map(export).collect()
    }

    pub(super) fn keeping_secrets(&self, script: Script) -> Script {
        Script { is_private: self.no_log, ..script }
    }
}
