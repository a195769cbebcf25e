//! What a playbook's run prints, in the shape that Ansible's users know.

use console::{Style, style};
use drover_api::{Entry, HostRecap, Outcome};
use drover_model::playbook::{Counts, Stage, Status};
use indexmap::IndexMap;

use crate::text;

const WIDTH: usize = 79;
const HOST_COLUMN: usize = 26;

#[derive(Default)]
pub(crate) struct Narrator {
    pub(crate) is_check: bool,
    hides_skipped: bool,
    hides_unchanged: bool,
    /// The task under whose heading the last line stands, and the first host with a result there.
    heading: Option<(String, Option<String>)>,
    /// The hosts for which an item of the present loop has failed.
    failing: std::collections::HashSet<String>,
}

impl Narrator {
    pub(crate) fn heed(&mut self, configuration: &drover_playbook::Configuration) {
        self.hides_skipped = configuration.flag("DISPLAY_SKIPPED_HOSTS") == Some(false);
        self.hides_unchanged = configuration.flag("DISPLAY_OK_HOSTS") == Some(false);
    }

    fn hides(&self, outcome: &Outcome) -> bool {
        match outcome.status {
            Status::Skipped => self.hides_skipped,
            Status::Ok => self.hides_unchanged && !outcome.changed,
            _ => false,
        }
    }

    /// `output` is that of the entry's [`failed_attempt`].
    pub(crate) fn narrate(&mut self, entry: &Entry, output: Option<&str>) -> Option<String> {
        let (task, is_handler, line) = match entry {
            Entry::Batch { stage } => {
                self.heading = None;
                return Some(self.batch_banner(stage));
            }
            Entry::Halt { reason } => {
                return Some(format!(
                    "\n{} {}",
                    style("no further batch will run:").red(),
                    text::line(reason)
                ));
            }
            Entry::Barred { node, cause } => {
                return Some(format!(
                    "{} => {}",
                    style(format!("failed: [{}]", text::line(node))).red(),
                    text::line(cause)
                ));
            }
            Entry::Retry { node, task, is_handler, retries_left } => (
                task,
                *is_handler,
                style(format!("retrying: [{}] ({retries_left} left)", text::line(node))).dim().to_string(),
            ),
            // Its items have had lines of their own, which tell all unless the loop has failed for another reason.
            Entry::Result(outcome)
                if outcome.items > 0
                    && (self.failing.remove(&outcome.node) || outcome.status <= Status::Ok) =>
            {
                return None;
            }
            Entry::Item(outcome) | Entry::Result(outcome) if self.hides(outcome) => return None,
            Entry::Item(outcome) | Entry::Result(outcome) => {
                if matches!(entry, Entry::Item(_)) && outcome.status > Status::Ok {
                    self.failing.insert(outcome.node.clone());
                }
                (&outcome.task, outcome.is_handler, result_line(outcome, output))
            }
        };
        // The tasks of an include are shared by all its items, so one host may come to a task twice in a row.
        let result = if let Entry::Result(outcome) = entry { Some(outcome) } else { None };
        let (node, name) = (result.map(|it| &it.node), result.and_then(|it| it.name.as_ref()));
        let is_next_item = |first: &Option<String>| name.is_some() && first.as_ref() == node;
        if self.heading.as_ref().is_some_and(|(last, first)| last == task && !is_next_item(first)) {
            return Some(line);
        }
        self.heading = Some((task.clone(), node.cloned()));
        let kind = if is_handler { "RUNNING HANDLER" } else { "TASK" };
        Some(format!("{}\n{line}", banner(&format!("{kind} [{}]", name.unwrap_or(task)))))
    }

    fn batch_banner(&self, Stage { play, batch, batches, .. }: &Stage) -> String {
        let position = if *batches > 1 { format!(" batch {batch} of {batches}") } else { String::new() };
        banner(&format!("PLAY [{play}]{position}{}", if self.is_check { " [CHECK MODE]" } else { "" }))
    }
}

/// The node and the number of the attempt whose output is shown with the entry.
pub(crate) fn failed_attempt(entry: &Entry) -> Option<(&str, u64)> {
    match entry {
        Entry::Item(outcome) | Entry::Result(outcome) if outcome.status > Status::Ok => {
            Some((&outcome.node, *outcome.attempts.last()?))
        }
        _ => None,
    }
}

fn banner(title: &str) -> String {
    let stars = "*".repeat(WIDTH.saturating_sub(console::measure_text_width(title) + 1).max(3));
    format!("\n{} {stars}", text::line(title))
}

fn verdict(outcome: &Outcome) -> (&'static str, Style) {
    match outcome.status {
        Status::Ok if outcome.changed => ("changed", Style::new().yellow()),
        Status::Ok => ("ok", Style::new().green()),
        Status::Skipped => ("skipping", Style::new().cyan()),
        Status::Ignored => ("ignored", Style::new().magenta()),
        Status::Rescued | Status::Failed => ("failed", Style::new().red()),
        Status::Unreachable => ("unreachable", Style::new().red().bold()),
    }
}

fn result_line(outcome: &Outcome, output: Option<&str>) -> String {
    let (word, tone) = verdict(outcome);
    let indented = |text: &str| text::lines(text).replace('\n', "\n    ");
    let delegate =
        outcome.delegate.as_ref().map(|delegate| format!(" -> {}", text::line(delegate))).unwrap_or_default();
    let mut line = String::from_iter(
        outcome
            .warnings
            .iter()
            .map(|warning| format!("{}\n", style(format!("[WARNING]: {}", indented(warning))).magenta())),
    );
    line.extend(
        outcome.diff.iter().flat_map(|diff| diff.lines()).map(|changed| format!("{}\n", diff_line(changed))),
    );
    line += &tone.apply_to(format!("{word}: [{}{delegate}]", text::line(&outcome.node))).to_string();
    line.extend(outcome.item.iter().map(|label| format!(" (item={})", text::line(label))));
    line.extend(outcome.message.iter().map(|message| format!(" => {}", indented(message.trim_end()))));
    line.extend(
        output
            .map(text::end_of_output)
            .filter(|output| !output.is_empty())
            .map(|output| format!("\n    {}", indented(output))),
    );
    let place = outcome.place.as_ref().filter(|_| outcome.status > Status::Ignored);
    line.extend(place.map(|place| format!("\n    {}", style(format!("at {}", text::line(place))).dim())));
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

pub(crate) fn recap(hosts: &[HostRecap]) -> String {
    let lines = hosts.iter().map(|host| recap_line(&text::line(&host.node), host.counts));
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

/// For `drover exec`: each answer once, under the hosts that gave it. Failures come last, where the eye is.
pub(crate) async fn grouped<E>(
    entries: &[Entry],
    output: impl AsyncFn(&str, u64) -> Result<String, E>,
) -> Result<String, E> {
    let mut groups = IndexMap::<_, Vec<&str>>::new();
    for entry in entries {
        let Entry::Result(outcome) = entry else { continue };
        let printed = match outcome
            .attempts
            .last()
            .filter(|_| outcome.message.is_none() || outcome.status > Status::Ok)
        {
            Some(&attempt) => output(&outcome.node, attempt).await?,
            None => String::new(),
        };
        let parts = outcome.diff.iter().chain([&printed]).chain(&outcome.message).map(|part| part.trim_end());
        let answer = Vec::from_iter(parts.filter(|part| !part.is_empty())).join("\n");
        let (word, tone) = verdict(outcome);
        groups
            .entry((outcome.status, tone.apply_to(word).to_string(), answer))
            .or_default()
            .push(&outcome.node);
    }
    groups.values_mut().for_each(|hosts| hosts.sort_unstable());
    groups.sort_by(|one, ones, other, others| (one.0, ones).cmp(&(other.0, others)));
    let group = |((_, verdict, answer), hosts): (&(_, String, String), &Vec<&str>)| {
        format!(
            "{} ({}) {verdict}\n{}",
            style(text::line(&text::folded(hosts))).bold(),
            hosts.len(),
            text::lines(answer)
        )
        .trim_end()
        .to_owned()
    };
    Ok(Vec::from_iter(groups.iter().map(group)).join("\n\n"))
}
