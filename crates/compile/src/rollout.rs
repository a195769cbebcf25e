//! The variables by which a play says how it is rolled out.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::time::Duration;

use drover_inventory::SourceError;
use drover_inventory::yaml::Node;
use drover_jinja::{self as jinja, Fault, json};
use drover_model::Tolerance;
use drover_model::playbook::{Batching, Effect, Play, Soak, Step, Strategy};
use drover_variables::context::Context;
use drover_variables::parents::Inherited;
use drover_variables::source::Condition;
use drover_variables::tree::{self, Tree};
use serde_json::Value as Json;

use crate::layout::Layout;
use crate::task::TaskBuilder;
use crate::values::{COUNT, Reading, TRUTH};
use crate::{Compiler, batching};

pub(super) const WINDOW: &str = "drover_window";
pub(super) const PAUSE_AFTER: &str = "drover_pause_after";
pub(super) const APPROVALS: &str = "drover_approvals";
pub(super) const HARMLESS: &str = "drover_harmless";
pub(super) const SOAK: &str = "drover_soak";

const SOAK_KEYS: [&str; 3] = ["command", "seconds", "every"];
/// Each run of a soak's command is kept, like any task's.
const MOST_SOAK_ROUNDS: f64 = 100_000.0;
/// A check that hangs must fail, and one that is merely slow must not.
const LEAST_SOAK_TIMEOUT: Duration = Duration::from_secs(60);

impl Compiler {
    /// A play that has nothing but what these variables say.
    pub(super) fn rollout(&mut self, play: &Node, inherited: &Inherited, steps: &mut Vec<Step>) -> Play {
        let [window, pause_after, approvals] = [WINDOW, PAUSE_AFTER, APPROVALS]
            .map(|name| self.agreed(play, name, COUNT).and_then(NonZeroU32::new));
        if approvals.is_some()
            && pause_after.is_none()
            && !self.play.hosts.is_empty()
            && self.agreed(play, PAUSE_AFTER, COUNT).is_none()
        {
            self.refuse(
                play.at,
                format!("`{APPROVALS}` ends the pause of `{PAUSE_AFTER}`, and this play has none"),
            );
        }
        Play {
            strategy: window.map_or(Strategy::Linear, Strategy::Window),
            pause_after,
            approvals,
            is_harmless: self.agreed(play, HARMLESS, TRUTH) == Some(true),
            soak: self.soak(play, inherited, steps),
            ..Play::default()
        }
    }

    fn agreed<T>(&mut self, play: &Node, name: &str, (read, expected): Reading<T>) -> Option<T> {
        let read =
            |json: Json| read(&json).ok_or_else(|| Fault::from(format!("`{name}`: expected {expected}")));
        let found = batching::agreed(&self.of_play(), &self.play.hosts, name)
            .and_then(|json| json.map(read).transpose());
        self.checked(found.map_err(|fault| SourceError::at(play.at, fault.to_string())))?
    }

    fn soak(&mut self, play: &Node, inherited: &Inherited, steps: &mut Vec<Step>) -> Option<Soak> {
        let of_play = self.of_play();
        let hosts = self.play.hosts.iter().map(Some).chain(self.play.hosts.is_empty().then_some(None));
        let mut timings = hosts.map(|host| soak_timing(&of_play.with(|view| view.host = host.cloned())));
        let first = timings.next()?;
        let timing = if timings.all(|other| other == first) {
            first
        } else {
            Err("its times differ between the hosts of this play".into())
        };
        let (lasts, every) = self
            .checked(timing.map_err(|problem| SourceError::at(play.at, format!("`{SOAK}`: {problem}"))))??;
        // A check changes nothing that could go bad.
        (!self.world.setup.is_check).then_some(())?;
        let mut builder = TaskBuilder::new(play, inherited);
        (builder.definition.name, builder.definition.action) = ("soak".to_owned(), "shell".to_owned());
        builder
            .definition
            .arguments
            .insert("cmd".to_owned(), Tree::Template(format!("{{{{ {SOAK}.command }}}}").into()));
        (builder.definition.changed_when, builder.definition.is_implicit) =
            (vec![Condition::Written(false)], true);
        builder.own.tags = vec!["always".to_owned()];
        builder.own.settings.set("timeout", tree::fixed(lasts.max(LEAST_SOAK_TIMEOUT).as_secs()));
        for keyword in ["any_errors_fatal", "ignore_errors", "ignore_unreachable", "run_once", "throttle"] {
            // A soak's rounds have no first host that could evaluate a template.
            if keyword != "throttle" || builder.own.settings.is_templated(keyword) {
                builder.own.settings.keywords.remove(keyword);
            }
        }
        let task = self.draft(builder, Effect::Action);
        let task = self.checked(task.ok_or_else(|| {
            SourceError::at(play.at, format!("`{SOAK}` has the tag `always`, and cannot be skipped"))
        }))?;
        let mut layout = Layout(steps);
        layout.items(&[task]);
        Some(Soak { step: layout.push(Step::Return) - 1, lasts, every })
    }
}

/// A window has no batch that could fail as a whole. So where no limit is stated, a whole window of failures is one.
pub(super) fn limit_windows(plays: &mut [Play], batching: &Batching) {
    let groups = batching.groups.iter().filter(|group| group.budget.is_some());
    let budgeted = HashSet::<_>::from_iter(groups.flat_map(|group| &group.members));
    for (ix, play) in plays.iter_mut().enumerate().filter(|(_, play)| play.max_fail.is_none()) {
        let Strategy::Window(size) = play.strategy else { continue };
        let hosts = Vec::from_iter(
            batching.batches.iter().filter(|batch| batch.play == ix).flat_map(|batch| &batch.hosts),
        );
        let has_budgets = !hosts.is_empty() && hosts.iter().all(|host| budgeted.contains(host));
        if !has_budgets && size != NonZeroU32::MAX {
            play.max_fail = Some(Tolerance::Nodes(size.get() - 1));
        }
    }
}

/// The command is left alone, since it may need what only the run can tell.
fn soak_timing(context: &Context) -> jinja::Result<Option<(Duration, Duration)>> {
    let entries = match context.find(SOAK)? {
        None => return Ok(None),
        Some(Tree::Map(entries)) => (*entries).clone(),
        Some(whole) => match context.json(&whole)? {
            Json::Null => return Ok(None),
            Json::Object(entries) => {
                entries.into_iter().map(|(key, json)| (key, tree::fixed(json))).collect()
            }
            _ => return Err("expected a mapping of command, seconds and every".into()),
        },
    };
    if let Some(key) = entries.keys().find(|key| !SOAK_KEYS.contains(&key.as_str())) {
        return Err(format!("it has no key `{key}`; it has {}", SOAK_KEYS.join(", ")).into());
    } else if let Some(key) = SOAK_KEYS.into_iter().find(|&key| !entries.contains_key(key)) {
        return Err(format!("`{key}` is missing").into());
    }
    let span = |key: &str| {
        let span = json::number(&context.json(&entries[key])?)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        span.filter(|span| !span.is_zero())
            .ok_or_else(|| Fault::from(format!("`{key}`: expected a number of seconds above 0")))
    };
    match (span("seconds")?, span("every")?) {
        (lasts, every) if lasts.div_duration_f64(every) > MOST_SOAK_ROUNDS => {
            Err(format!("it would run more than {MOST_SOAK_ROUNDS} times").into())
        }
        timing => Ok(Some(timing)),
    }
}
