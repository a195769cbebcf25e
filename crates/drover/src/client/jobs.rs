//! The commands that list jobs, launch them and hold their schedules.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::Result;
use drover_api::{InputType, Jobs, Preview};
use drover_inventory::{Disk, Files};
use drover_planner::Refusal;
use serde_json::{Map, Value};

use super::actions::because;
use super::commands::{JobOrder, Launch, ScheduleOrder};
use super::{Client, render};
use crate::exit::Exit;
use crate::terms::warn_of_overrides;
use crate::{input, text};

impl Client {
    pub(super) async fn jobs(&self, order: Option<ScheduleOrder>) -> Result<()> {
        let (JobOrder { job: (project, name), reason, .. }, verb, effect) = match order {
            Some(ScheduleOrder::Pause(order)) => {
                (order, "pause", "starts nothing until `drover jobs resume`")
            }
            Some(ScheduleOrder::Resume(order)) => (order, "resume", "goes on from its next due time"),
            None => {
                let Jobs { projects, jobs } = self.daemon.read(&["jobs"]).await?;
                let problems = projects
                    .iter()
                    .filter_map(|it| Some(format!("project {}: {}", it.name, it.problem.as_ref()?)));
                input::warn(&Vec::from_iter(problems));
                return self.show(&jobs, |jobs| render::jobs(jobs));
            }
        };
        self.deliver(&["jobs", &project, &name, "schedule", verb], &because(reason)).await?;
        Ok(text::print(format_args!("The schedule of {project}/{name} {effect}."))?)
    }

    pub(super) async fn launch(&self, launch: Launch) -> Result<Exit> {
        let Launch { job: (project, name), reference, commit, check, at, reason, overrides, .. } = launch;
        let mut inputs = inputs(&launch.inputs, &launch.input_files)?;
        if std::io::stdin().is_terminal() {
            self.ask_for_secrets(&format!("{project}/{name}"), &mut inputs).await?;
        }
        let asked = drover_api::Launch { inputs, reference, commit, check, at, overrides, reason, key: None };
        if launch.preview {
            let request = self.daemon.post(self.daemon.route(&["jobs", &project, &name, "preview"]));
            let preview: Preview = self.daemon.fetch(request.json(&asked)).await?;
            input::warn(&preview.warnings);
            return self.show(&preview, render::preview).map(|()| Exit::Ready);
        }
        warn_of_overrides(&asked.overrides);
        self.announce(self.act(&["jobs", &project, &name, "launch"], &asked).await?, &launch.following).await
    }

    async fn ask_for_secrets(&self, name: &str, given: &mut Map<String, Value>) -> Result<()> {
        let Jobs { jobs, .. } = self.daemon.read(&["jobs"]).await?;
        for declared in jobs.into_iter().filter(|job| job.name == name).flat_map(|job| job.inputs) {
            if declared.kind == InputType::Secret && declared.required && !given.contains_key(&declared.name)
            {
                let typed = input::typed_line(&format!("{}: ", text::line(&declared.name)), true)?;
                given.insert(declared.name, typed.into());
            }
        }
        Ok(())
    }
}

/// All are text, since the daemon knows their types. An error quotes no value.
fn inputs(words: &[String], files: &[String]) -> Result<Map<String, Value>, Refusal> {
    let mut inputs = Map::new();
    let all = words.iter().map(|word| (word, false)).chain(files.iter().map(|word| (word, true)));
    for (number, (word, names_a_file)) in (1..).zip(all) {
        let (name, value) = word
            .split_once('=')
            .ok_or_else(|| Refusal::new(format_args!("input number {number} has no `=` after its name")))?;
        let wrong = |problem: &dyn std::fmt::Display| Refusal::new(format_args!("input {name}: {problem}"));
        let value = match names_a_file {
            false => value.to_owned(),
            true => {
                let content = match value {
                    "-" => std::io::read_to_string(std::io::stdin()).map_err(|error| wrong(&error))?,
                    file => Disk::default().text(Path::new(file)).map_err(|error| wrong(&error))?,
                };
                // Editors and `echo` end a file with a line break, which is no part of a password.
                content.trim_end_matches(['\r', '\n']).to_owned()
            }
        };
        if inputs.insert(name.to_owned(), value.into()).is_some() {
            return Err(wrong(&"it is given twice"));
        }
    }
    Ok(inputs)
}
