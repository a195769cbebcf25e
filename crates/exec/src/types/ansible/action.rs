//! What a playbook action is made of, and what it is given.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::playbook::{ActionSpec, Argument, ArgumentKind};
use drover_model::{Blob, Outcome, Parcel, Verdict, text};
use drover_transport::attempt::{Execution, Finished, Input, OrOutcome, Script, Starter, code_path, failure};
use drover_transport::sh::quote;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::words;

/// How the variables begin that Python, its libraries or Ansible's read only once.
const READ_AT_START: [&str; 11] =
    ["ANSIBLE", "GLIBC", "HOME", "LANG", "LC_", "LD_", "MALLOC", "OPENSSL", "PYTHON", "TZ", "_ANSIBLE"];

pub(super) type Data = Map<String, Value>;

pub(super) struct NodeAction {
    pub(super) spec: ActionSpec,
    pub(super) execute: for<'a> fn(&'a Execution<'a>, &'a Call) -> BoxFuture<'a, OrOutcome<Outcome>>,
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
    pub(super) file: Option<Parcel>,
    pub(super) environment: BTreeMap<String, String>,
    /// Whether an expression may read the output, which then belongs in the result.
    pub(super) capture: bool,
    pub(super) no_log: bool,
    /// Its command's text has one.
    pub(super) has_secret: bool,
    /// It only tells what it would do.
    pub(super) is_check: bool,
    /// It is a plugin's step that makes a temporary folder, and prints its path.
    pub(super) makes_folder: bool,
    /// What it prints may have secrets that only its end tells, so nobody may watch.
    declares_secrets: bool,
    /// The archive of the module that it runs.
    code: Option<Blob>,
    /// Where it runs, if that folder exists.
    folder: Option<String>,
}

/// The fields of a [`Call`] that name files.
#[derive(Deserialize)]
pub(super) struct Files {
    pub(super) file: Option<Parcel>,
    pub(super) code: Option<Blob>,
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

/// Fails unless all that the script printed is at hand.
pub(super) fn whole(run: &Execution<'_>, finished: Finished) -> OrOutcome<Finished> {
    let cause = if finished.is_uncollected {
        return Err(Outcome::because(Verdict::Killed, "killed before its result was collected"));
    } else if finished.is_cut {
        let limit = run.settings().max_result_bytes;
        format!("it printed more than a result can hold, which is {limit} bytes (nodes.max_result_bytes)")
    } else if finished.is_incomplete {
        let status = finished.status;
        format!(
            "it exited with {status}, but the node could not store all that it printed; its disk may be full"
        )
    } else {
        return Ok(finished);
    };
    Err(Outcome { output: finished.judged().output, ..failure(cause) })
}

impl Call {
    /// The outcome that `judge` finds for a script which may run a module, with the secrets that this has named.
    pub(super) async fn run_module(
        &self,
        run: &Execution<'_>,
        script: Script,
        judge: impl FnOnce(Finished) -> Outcome,
    ) -> OrOutcome<Outcome> {
        // What was cut off may have a part of a secret, or a whole one that it has not named yet.
        let hidden = |outcome: Outcome| match self.declares_secrets {
            true => Outcome { output: String::new(), ..outcome },
            false => outcome,
        };
        let mut finished = run.script(script).await.map_err(hidden)?;
        let secrets = super::secrets::take(&mut finished);
        let outcome = whole(run, finished).map_or_else(hidden, judge);
        Ok(Outcome { secrets: secrets.into(), ..outcome })
    }

    /// A script that runs `command` with the call's content as its input, and its module's archive at hand.
    pub(super) fn with_code(&self, command: &str) -> OrOutcome<Script> {
        let mut script = Script { is_captured: true, ..self.keeping_secrets(Script::new(self.exports()?)) };
        script
            .text
            .extend(self.code.as_ref().map(|code| format!("export drover_code={}; ", code_path(code))));
        if let Some(input) = self.content() {
            script.text += r#"exec <"$drover_input.0"; "#;
            script.inputs.push(input);
        }
        script.text += command;
        script.inputs.extend(self.code.clone().map(Input::Code));
        Ok(script)
    }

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
        self.file.clone().map(Input::Parcel).or_else(inline)
    }

    pub(super) fn entering_folder(&self) -> String {
        self.folder.as_deref().map(|folder| format!("cd {} 2>/dev/null; ", quote(folder))).unwrap_or_default()
    }

    /// Commands that set the folder and the environment, on one line.
    pub(super) fn exports(&self) -> OrOutcome<String> {
        let export = |(name, value): (&String, &String)| {
            if !words::is_name(name) {
                return Err(failure(format!("`{name}` cannot be the name of an environment variable")));
            }
            Ok(format!("export {name}={}; ", quote(value)))
        };
        [Ok(self.entering_folder())].into_iter().chain(self.environment.iter().map(export)).collect()
    }

    pub(super) fn keeping_secrets(&self, script: Script) -> Script {
        Script { is_private: self.no_log || self.declares_secrets, ..script }
    }

    /// A fork, if that is the same as starting `python` on the call's module with this `environment`.
    pub(super) fn starter(
        &self,
        python: &str,
        environment: &BTreeMap<String, String>,
        reads_program: bool,
    ) -> Starter {
        let is_path = words::is_plain_path(python);
        let is_read_at_start = |name: &String| READ_AT_START.iter().any(|prefix| name.starts_with(prefix));
        let has_input = self.file.is_some() || self.text("content").is_some();
        match &self.code {
            Some(code) if is_path && has_input && !environment.keys().any(is_read_at_start) => {
                let job = json!({
                    "code": code.digest, "environment": environment, "folder": self.folder,
                    "reads_program": reads_program,
                });
                Starter::Fork { python: python.to_owned(), job: text::to_json_escapes(job.to_string()) }
            }
            _ => Starter::Launcher,
        }
    }
}
