//! Prints what a node's attempts have printed.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use console::style;
use drover_api::{Attempt, Node, Output, Task};
use drover_model::Verdict;
use serde::Serialize;

use super::Client;
use super::connection::Refusal;
use crate::text::{self, print};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// This much of what was shown last is looked for in output whose middle has been cut out since.
const ANCHOR_BYTES: usize = 200;

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    attempt: &'a Attempt,
    output: &'a str,
}

impl Client {
    pub(super) async fn logs(&self, id: &str, uid: &str, only: Option<&str>, follow: bool) -> Result<()> {
        let route = |rest: &[&str]| self.daemon.route(&[&["deployments", id, "nodes", uid], rest].concat());
        let is_wanted = |task: &&Task| only.is_none_or(|name| task.name == name);
        let mut finished = HashSet::new();
        // What has been printed of the attempt that is running, once its heading has been.
        let mut shown: Option<String> = None;
        loop {
            // The node comes first: if it has ended, its tasks are final.
            let node: Node = self.daemon.get(route(&[])).await?;
            let is_last_look = !follow || node.state.is_final();
            let tasks: Vec<Task> = self.daemon.get(route(&["tasks"])).await?;
            let wanted = tasks.iter().filter(is_wanted);
            for (task, attempt) in wanted.flat_map(|task| task.attempts.iter().map(move |it| (task, it))) {
                let has_ended = attempt.ended_at.is_some();
                let is_whole = has_ended || is_last_look;
                if finished.contains(&attempt.number) || (self.json && !is_whole) {
                    continue;
                }
                let output = match self
                    .daemon
                    .get(route(&["attempts", &attempt.number.to_string(), "output"]))
                    .await
                {
                    Ok(Output { text, .. }) => text,
                    // A link that is down for now must not end the wait for the result.
                    Err(error) if !is_whole && error.is::<Refusal>() => continue,
                    Err(error) => return Err(error),
                };
                let is_step = output.is_empty() && may_be_a_step(task, attempt);
                let is_latest = task.attempts.last().is_some_and(|last| last.number == attempt.number);
                if is_step && is_latest && task.ended_at.is_none() && !is_last_look {
                    // It may yet get its plugin's result.
                    continue;
                } else if self.json {
                    print(text::json(&Entry { attempt, output: &output })?)?;
                } else if !is_step || is_latest {
                    print_news(attempt, &output, is_whole, &mut shown)?;
                }
                finished.extend(has_ended.then_some(attempt.number));
            }
            if is_last_look {
                let name = only.unwrap_or_default();
                ensure!(
                    only.is_none() || tasks.iter().any(|task| is_wanted(&task)),
                    "node {uid} has no task {name}"
                );
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// Whether it has passed in a playbook without concluding a run of its task, as all steps of a plugin do but the last.
fn may_be_a_step(task: &Task, attempt: &Attempt) -> bool {
    let concludes = |outcome: &drover_api::Outcome| {
        outcome.attempts.last() == Some(&attempt.number) || outcome.retried.contains(&attempt.number)
    };
    let is_of_a_playbook = task.task_type.is_none();
    is_of_a_playbook
        && attempt.verdict == Some(Verdict::Passed)
        && !task.items.iter().chain(&task.outcome).any(concludes)
}

fn print_news(attempt: &Attempt, output: &str, is_whole: bool, shown: &mut Option<String>) -> Result<()> {
    if shown.is_none() {
        let heading = format!("==> {} ({})", text::line(&attempt.task), text::moment(attempt.started_at));
        print(style(heading).bold())?;
    }
    // An unfinished line may end within a character or an escape sequence.
    let output =
        if is_whole { output } else { &output[..output.rfind('\n').map_or(0, |newline| newline + 1)] };
    let before = shown.get_or_insert_default();
    let news = text::lines(unseen(before, output));
    if !news.is_empty() {
        print(news.strip_suffix('\n').unwrap_or(&news))?;
        output.clone_into(before);
    }
    if let Some(verdict) = attempt.verdict {
        let time = text::elapsed(Some(attempt.started_at), attempt.ended_at);
        print(super::render::with_cause(
            format!("<== {} after {time}", text::state(verdict)),
            &attempt.cause,
        ))?;
        *shown = None;
    }
    Ok(())
}

/// The part of `output` that follows what was `shown`.
fn unseen<'a>(shown: &str, output: &'a str) -> &'a str {
    if let Some(rest) = output.strip_prefix(shown) {
        return rest;
    }
    let anchor = &shown[shown.ceil_char_boundary(shown.len().saturating_sub(ANCHOR_BYTES))..];
    output.rsplit_once(anchor).map_or_else(
        || {
            let common = shown.split_inclusive('\n').zip(output.split_inclusive('\n'));
            &output[common.take_while(|(old, new)| old == new).map(|(old, _)| old.len()).sum()..]
        },
        |(_, rest)| rest,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capped(tail: std::ops::Range<u32>) -> String {
        format!(
            "head\n[{} left out]\n{}",
            tail.start,
            tail.clone().map(|line| format!("{line}\n")).collect::<String>()
        )
    }

    #[test]
    fn nothing_is_shown_twice_when_the_cap_moves_the_tail() {
        assert_eq!(unseen("a\n", "a\na\n"), "a\n");
        assert_eq!(unseen(&capped(1000..1100), &capped(1002..1102)), "1100\n1101\n");
        assert_eq!(unseen(&capped(1000..1100), &capped(5000..5001)), "[5000 left out]\n5000\n");
    }
}
