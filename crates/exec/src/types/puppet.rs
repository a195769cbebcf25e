//! `puppet`: applies a manifest.

use std::sync::Arc;

use drover_model::{Job, Outcome, Verdict, Work};
use drover_transport::attempt::{Execution, OrOutcome};
use drover_transport::sh::{compact, quote, quote_path};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value, json};

use super::kind::{Limits, Request, TaskType};
use super::scripts::script;
use crate::fields::Checked;

pub(super) const PUPPET: TaskType = TaskType { name: "puppet", check, execute: |run| Box::pin(execute(run)) };

const MAX_CHANGES_BYTES: usize = 12 << 10;

#[derive(Serialize, Deserialize)]
struct Puppet {
    manifest: String,
    modules: String,
    cwd: String,
    command_prefix: Option<String>,
    debug: bool,
    noop: bool,
}

fn check(task: &Request<'_>) -> Checked<Work> {
    let fields = &task.fields;
    let puppet = Puppet {
        manifest: fields.required("puppet_manifest")?,
        modules: fields.text_or("puppet_modules", "/etc/puppet/modules")?,
        cwd: fields.text_or("cwd", "/")?,
        command_prefix: fields.text("command_prefix")?,
        debug: fields.flag("debug")?.unwrap_or(false) || task.circumstances.debug,
        noop: task.circumstances.noop,
    };
    let timeout = if task.is_hook() { 300 } else { 5400 };
    let job = task.job(&puppet, Limits { timeout, retries: Some((2, 1)) })?;
    Ok(Work::Run(Job { repeats: fields.count("succeed_retries")?.unwrap_or(0), ..job }))
}

async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let puppet: Puppet = run.parameters()?;
    let flags = [(puppet.noop, " --noop"), (puppet.debug, " --debug --evaltrace --trace")];
    let text = format!(
        "{}apply {} {} {} {}{}",
        compact(include_str!("puppet.sh")),
        quote_path(&puppet.cwd),
        quote_path(&puppet.manifest),
        quote(&puppet.modules),
        quote(&puppet.command_prefix.unwrap_or_default()),
        flags.map(|(is_on, flag)| if is_on { flag } else { "" }).concat(),
    );
    let finished = run.script(script(&text)).await?;
    let mut counters = finished.report.get("summary").map(counters).unwrap_or_default();
    if puppet.noop {
        counters.insert("raw_report".to_owned(), withheld_changes(&finished.stdout));
    }
    let count = |name| counters.get("resources").and_then(|resources| resources[name].as_u64());
    // A resource whose refresh fails is in both counts, or in an older Puppet only in the second.
    let failed = count("failed").max(count("failed_to_restart"));
    // With detailed exit codes, 2 means changes, 4 and 6 failed resources, and 1 that nothing was applied.
    let cause = match (finished.report.get("cause"), finished.status, failed) {
        (Some(cause), ..) => Some(cause.to_owned()),
        (_, _, Some(failed @ 1..)) => Some(format!("{failed} of Puppet's resources failed")),
        (_, 0 | 2, _) => None,
        (_, 1, _) => Some("Puppet could not compile or apply the manifest".to_owned()),
        (_, status, _) => Some(format!("Puppet ended with status {status}")),
    };
    let verdict = if cause.is_none() { Verdict::Passed } else { Verdict::Failed };
    let data = (!counters.is_empty()).then(|| Arc::new(counters));
    Ok(Outcome { verdict, cause, data, ..finished.judged() })
}

/// What a noop run would have changed, as far as a report has room for it.
fn withheld_changes(printed: &str) -> Value {
    let changes = printed.lines().filter(|line| line.contains("(noop)"));
    let changes = changes.filter_map(|line| line.strip_prefix("Notice: ")?.split_once(": "));
    let mut bytes = 0;
    let fits = |change: &Value| {
        bytes += change.to_string().len();
        bytes < MAX_CHANGES_BYTES
    };
    changes.map(|(source, message)| json!({"source": source, "message": message})).take_while(fits).collect()
}

/// The `resources` and `time` sections of Puppet's summary, which are flat maps of numbers.
fn counters(summary: &str) -> Map<String, Value> {
    let mut sections = Map::new();
    let mut section = "";
    for line in summary.lines() {
        if !line.starts_with(' ') {
            section = line.trim_end_matches(':');
        } else if matches!(section, "resources" | "time")
            && let Some((name, number)) = line.trim().rsplit_once(": ")
            && let Ok(number) = number.parse::<Number>()
        {
            sections.entry(section).or_insert(Value::Null)[name] = number.into();
        }
    }
    sections
}
