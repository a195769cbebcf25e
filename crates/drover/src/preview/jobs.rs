//! `drover check drover-jobs.yml`: the file, and the playbooks of each of its jobs.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use drover_inventory::SourceError;
use drover_jobs::{Job, read_jobs};
use drover_planner::{Planner, Settings};
use drover_playbook::Selection;

use crate::exit::Exit;
use crate::input::{self, Input};
use crate::text;

pub(super) fn check(input: &Input<'_>, settings: &Settings) -> anyhow::Result<Exit> {
    ensure!(input.files.len() == 1, "a file of jobs is checked by itself");
    let file = &input.files[0];
    let jobs = match read_jobs(&std::fs::read(file).with_context(|| file.display().to_string())?) {
        Ok(jobs) => jobs,
        Err(error) => {
            text::complain(error);
            return Ok(Exit::Refused);
        }
    };
    let (planner, mut exit) = (Planner::new(settings)?, Exit::Ready);
    let (given, _) = input.flags.selection(&[], input.inventories)?;
    for job in jobs.iter() {
        match planner.playbook(selection(job, file.parent().unwrap_or(Path::new("")), &given), None) {
            Ok(compiled) => {
                input::warn(compiled.plan.playbook().map_or(&[], |playbook| &playbook.warnings));
                let hosts = text::count(compiled.plan.members().count(), "host");
                text::print(format_args!("job {} is valid, with {hosts}", job.name))?;
            }
            // A merge request's CI seldom has the password, which the daemon holds.
            Err(problems)
                if !job.selection.credentials.is_empty()
                    && given.vault_passwords.is_empty()
                    && problems.errors().iter().all(SourceError::needs_vault_password) =>
            {
                input::warn(&[format!(
                    "job {} is checked only as far as it goes without Vault's password: {problems}",
                    job.name
                )]);
            }
            Err(problems) => {
                text::complain(format_args!("job {} is refused\n\n{}", job.name, problems.with_snippets()));
                exit = Exit::Refused;
            }
        }
    }
    Ok(exit)
}

/// As a launch would have it, with the passwords and the inventory of the command line in place of the daemon's.
fn selection(job: &Job, repository: &Path, given: &Selection) -> Selection {
    let within = |paths: Vec<PathBuf>| Vec::from_iter(paths.iter().map(|path| repository.join(path)));
    let own = job.sample();
    Selection {
        playbooks: within(own.playbooks),
        inventories: if own.inventories.is_empty() {
            given.inventories.clone()
        } else {
            within(own.inventories)
        },
        on_failure: own
            .on_failure
            .map(|path| if path == Path::new("redeploy") { path } else { repository.join(path) }),
        configuration: Some(repository.join("ansible.cfg")).filter(|file| file.is_file()),
        variables: own.variables,
        limit: own.limit,
        tags: own.tags,
        skip_tags: own.skip_tags,
        check: own.check,
        diff: own.diff,
        ..given.clone()
    }
}
