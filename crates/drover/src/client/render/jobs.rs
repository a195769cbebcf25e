//! Jobs, and what a launch would do.

use console::style;
use drover_api::{Commit, Input, Job, Preview, PreviewedGuard, Schedule};
use serde_json::Value;

use super::request::play;
use super::{headline, labels, listed, optional, paragraphs};
use crate::text::{self, line, moment, table};

pub(crate) fn jobs(jobs: &[Job]) -> String {
    match jobs {
        [] => "There is no job that you may see.".to_owned(),
        _ => paragraphs(jobs.iter().map(job)),
    }
}

fn job(job: &Job) -> String {
    let title = format!(
        "{}{}  {}",
        style(line(&job.name)).bold(),
        if job.check { " (check)" } else { "" },
        optional(&job.about)
    );
    let last = job
        .last
        .as_ref()
        .map_or("never".to_owned(), |last| format!("{}  {}", moment(last.accepted_at), headline(last)));
    let inputs = job.inputs.iter().map(|it| ("Input", input(it)));
    listed([("Job", title)].into_iter().chain(inputs).chain([
        ("Last", last),
        ("Next", job.schedule.as_ref().map(next).unwrap_or_default()),
        ("Skipped", job.schedule.as_ref().map(|it| optional(&it.skipped)).unwrap_or_default()),
    ]))
}

fn next(schedule: &Schedule) -> String {
    let when = match (&schedule.paused_by, schedule.next) {
        (Some(person), _) => style(format!("paused by {}", line(person))).yellow().to_string(),
        (None, next) => next.map_or("never".to_owned(), moment),
    };
    format!("{when} ({})", line(&schedule.definition))
}

fn input(input: &Input) -> String {
    let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let choices = Vec::from_iter(input.choices.iter().map(shown)).join(" or ");
    let rules = [
        Some(<&str>::from(input.kind).to_owned()),
        input.required.then(|| "required".to_owned()),
        input.default.as_ref().map(|value| format!("by default {}", shown(value))),
        Some(choices).filter(|choices| !choices.is_empty()),
        input.pattern.as_ref().map(|pattern| format!("like {pattern}")),
        input.min.map(|min| format!("at least {min}")),
        input.max.map(|max| format!("at most {max}")),
        input.within.as_ref().map(|pattern| format!("within {pattern}")),
    ];
    let rules = Vec::from_iter(rules.into_iter().flatten()).join(", ");
    format!("{} ({})  {}", line(&input.name), line(&rules), optional(&input.description))
}

pub(crate) fn preview(preview: &Preview) -> String {
    let since = preview.compared_with.map(|id| id.short());
    let news = match (since, &preview.new_commits) {
        (None, _) => "all of it, since this job has not ended ready before".to_owned(),
        (Some(id), None) => format!("not known, since git no longer has the commit of deployment {id}"),
        (Some(id), Some(commits)) => {
            format!("{} since deployment {id}", text::count(commits.len(), "commit"))
        }
    };
    let facts = listed([
        (
            "Job",
            format!("{}{}", style(line(&preview.job)).bold(), if preview.check { " (check)" } else { "" }),
        ),
        ("Commit", format!("{}  {}", line(&preview.commit.id), line(&preview.commit.subject))),
        ("New", news),
        ("Labels", labels(&preview.labels)),
    ]);
    let commit = |it: &Commit| [format!("{:.8}", line(&it.id)), line(&it.author), line(&it.subject)];
    let commits = preview.new_commits.iter().filter(|all| !all.is_empty());
    let commits = commits.map(|all| table(["COMMIT", "AUTHOR", "SUBJECT"], all.iter().map(commit)));
    let guards = (!preview.guards.is_empty())
        .then(|| table(["GUARD", "HOSTS", "MAX DOWN", "APPROVALS", "NOW"], preview.guards.iter().map(guard)));
    let plays = preview.plays.iter().map(|it| play(it, ""));
    paragraphs(
        [facts]
            .into_iter()
            .chain(commits)
            .chain(plays)
            .chain(guards)
            .chain(["Nothing was started.".to_owned()]),
    )
}

fn guard(guard: &PreviewedGuard) -> [String; 5] {
    [
        line(&guard.name),
        guard.hosts.to_string(),
        guard.max_down.map_or("-".to_owned(), |most| most.to_string()),
        guard.approvals.to_string(),
        guard
            .closed
            .as_ref()
            .map_or("open".to_owned(), |hold| style(line(&hold.reason)).yellow().to_string()),
    ]
}
