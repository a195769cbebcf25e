//! What a playbook's run prints, in the shape that Ansible's users know.

use std::collections::HashMap;

use console::{Style, style};
use drover_model::playbook::{Counts, Playbook, PlaybookEvent, Status, TaskResult};
use drover_model::{DeploymentState, Ledger, NodeIx, NodeState, TaskIx};

use crate::exit::Exit;
use crate::text;

const WIDTH: usize = 79;
const HOST_COLUMN: usize = 26;

#[derive(Default)]
pub(super) struct Narrator {
    /// The task under whose heading the last line stands.
    heading: Option<TaskIx>,
    /// The hosts whose loop has had lines of its own.
    looping: std::collections::HashSet<NodeIx>,
}

/// What one commit has to tell.
pub(super) struct Chapter<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) playbook: &'a Playbook,
    /// What each host's attempt printed.
    pub(super) outputs: HashMap<NodeIx, &'a str>,
}

impl<'a> Chapter<'a> {
    fn place(&self, task: TaskIx) -> Option<&'a str> {
        self.playbook.task(task)?.place.as_deref()
    }
}

fn banner(title: &str) -> String {
    let stars = "*".repeat(WIDTH.saturating_sub(console::measure_text_width(title) + 1).max(3));
    format!("\n{} {stars}", text::line(title))
}

impl Narrator {
    pub(super) fn narrate(&mut self, chapter: &mut Chapter<'_>, event: &PlaybookEvent) -> Option<String> {
        let uid = |node: &NodeIx| text::line(&chapter.ledger.plan().node(*node).uid);
        let (task, line) = match event {
            PlaybookEvent::BatchBegan { batch } => {
                self.heading = None;
                return Some(batch_banner(chapter.playbook, *batch));
            }
            PlaybookEvent::Halted { reason, .. } => {
                return Some(format!(
                    "\n{} {}",
                    style("no further batch will run:").red(),
                    text::line(reason)
                ));
            }
            PlaybookEvent::Retried { node, task, retries_left, .. } => {
                chapter.outputs.remove(node);
                (task, style(format!("retrying: [{}] ({retries_left} left)", uid(node))).dim().to_string())
            }
            PlaybookEvent::Finished { result, .. } if result.is_quiet => return None,
            PlaybookEvent::Cast(cast) => {
                let barred = cast.barred.iter().map(|(node, cause)| {
                    format!("{} => {}", style(format!("failed: [{}]", uid(node))).red(), text::line(cause))
                });
                return barred.reduce(|above, line| format!("{above}\n{line}"));
            }
            PlaybookEvent::ItemFinished { node, task, result } => {
                self.looping.insert(*node);
                (task, result_line(&uid(node), result, chapter.place(*task), chapter.outputs.remove(node)))
            }
            PlaybookEvent::Finished { node, result, .. }
                if self.looping.remove(node)
                    && !result.message.as_ref().is_some_and(|it| it.starts_with("no handler")) =>
            {
                return None;
            }
            PlaybookEvent::Finished { node, task, result } => {
                (task, result_line(&uid(node), result, chapter.place(*task), chapter.outputs.remove(node)))
            }
            _ => return None,
        };
        Some(match self.heading.replace(*task) == Some(*task) {
            true => line,
            false => {
                let kind = if chapter.playbook.task(*task).is_some_and(|task| task.is_handler) {
                    "RUNNING HANDLER"
                } else {
                    "TASK"
                };
                format!("{}\n{line}", banner(&format!("{kind} [{}]", chapter.playbook.task_name(*task))))
            }
        })
    }
}

fn batch_banner(playbook: &Playbook, batch: usize) -> String {
    let play = playbook.batches[batch].play;
    let start = playbook.batches.partition_point(|batch| batch.play < play);
    let count = playbook.batches.partition_point(|batch| batch.play <= play) - start;
    let position = if count > 1 { format!(" batch {} of {count}", batch - start + 1) } else { String::new() };
    let mode = if playbook.is_check { " [CHECK MODE]" } else { "" };
    banner(&format!("PLAY [{}]{position}{mode}", playbook.plays[play].name))
}

fn result_line(uid: &str, result: &TaskResult, place: Option<&str>, output: Option<&str>) -> String {
    let (word, tone) = match result.status {
        Status::Ok if result.changed => ("changed", Style::new().yellow()),
        Status::Ok => ("ok", Style::new().green()),
        Status::Skipped => ("skipping", Style::new().cyan()),
        Status::Ignored => ("ignored", Style::new().magenta()),
        Status::Rescued | Status::Failed => ("failed", Style::new().red()),
        Status::Unreachable => ("unreachable", Style::new().red().bold()),
    };
    let indented = |text: &str| text::lines(text).replace('\n', "\n    ");
    let remarks = result.remarks.as_deref().cloned().unwrap_or_default();
    let delegate = remarks
        .delegate
        .map(|delegate| format!(" -> {}", text::line(&delegate)))
        .filter(|delegate| delegate[4..] != *uid)
        .unwrap_or_default();
    let mut line: String = remarks
        .warnings
        .iter()
        .map(|warning| format!("{}\n", style(format!("[WARNING]: {}", indented(warning))).magenta()))
        .collect();
    line.extend(
        remarks.diff.iter().flat_map(|diff| diff.lines()).map(|changed| format!("{}\n", diff_line(changed))),
    );
    line += &tone.apply_to(format!("{word}: [{uid}{delegate}]")).to_string();
    line.extend(result.label.iter().map(|label| format!(" (item={})", text::line(label))));
    line.extend(
        result
            .message
            .as_ref()
            .or(remarks.detail.as_ref())
            .map(|message| format!(" => {}", indented(message.trim_end()))),
    );
    let output = output.filter(|_| result.status > Status::Ok).map(text::end_of_output);
    line.extend(
        output.filter(|output| !output.is_empty()).map(|output| format!("\n    {}", indented(output))),
    );
    line.extend(
        place
            .filter(|_| result.status > Status::Ignored)
            .map(|place| format!("\n    {}", style(format!("at {}", text::line(place))).dim())),
    );
    line
}

fn diff_line(line: &str) -> String {
    let tone = match line.chars().next() {
        Some('+') => Style::new().green(),
        Some('-') => Style::new().red(),
        Some('@') => Style::new().cyan(),
        _ => Style::new(),
    };
    tone.apply_to(text::lines(line)).to_string()
}

/// A pattern that matches nothing is no error, but it may well be a typing mistake.
pub(super) fn idle_plays(playbook: &Playbook) -> Option<String> {
    let is_idle = |play: usize| playbook.batches.binary_search_by_key(&play, |batch| batch.play).is_err();
    let idle = playbook
        .plays
        .iter()
        .enumerate()
        .filter(|(ix, _)| is_idle(*ix) && (*ix == 0 || !playbook.may_recast));
    let lines = idle.map(|(_, play)| format!("warning: play \"{}\" has no hosts", text::line(&play.name)));
    lines.reduce(|above, line| format!("{above}\n{line}"))
}

pub(super) fn recap(ledger: &Ledger) -> String {
    let counted =
        ledger.plan().members().filter_map(|(ix, node)| Some((&node.uid, ledger.recap().counts(ix)?)));
    let mut hosts: Vec<_> = counted.collect();
    hosts.sort_unstable_by_key(|&(uid, _)| uid);
    let lines = hosts.into_iter().map(|(uid, counts)| recap_line(&text::line(uid), counts));
    [banner("PLAY RECAP")].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

fn recap_line(uid: &str, counts: Counts) -> String {
    let tone = match counts {
        Counts { failed: 0, unreachable: 0, changed: 0, .. } => Style::new().green(),
        Counts { failed: 0, unreachable: 0, .. } => Style::new().yellow(),
        _ => Style::new().red(),
    };
    let counts = counts.named().map(|(name, count)| format!("{name}={count:<4}")).join(" ");
    format!("{:HOST_COLUMN$} : {}", tone.apply_to(uid), counts.trim_end())
}

/// Ansible's exit status.
pub(super) fn exit(ledger: &Ledger) -> Exit {
    let failed = || {
        ledger
            .plan()
            .members()
            .map(|(node, _)| node)
            .filter(|&node| ledger.node(node).state == NodeState::Error)
    };
    if ledger.recap().max_fail_passed() {
        Exit::Error
    } else if failed().any(|node| ledger.recap().last_status(node) == Some(Status::Unreachable)) {
        Exit::UNREACHABLE
    } else if failed().next().is_some() || ledger.state() != DeploymentState::Ready {
        Exit::Error
    } else {
        Exit::Ready
    }
}
