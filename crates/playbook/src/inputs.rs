//! What a playbook was compiled from, kept so that it can be shown and compiled again.

use std::path::{Path, PathBuf};

use drover_compile::{Compiled, Problems, compile};
use drover_inventory::{SourceError, Vars};
use drover_model::{MASKED, Mask, Plan, Secret, is_secret_name};
use drover_project::{Home, Options, PlaybookRuntime, Selection, StoredFiles};
use drover_variables::connection::is_password;
use serde_json::Value as Json;

use crate::Submission;

/// Where mended files keep the project that they replace, for its inventory and its rollback.
const EARLIER_FILES: &str = ".drover-original";

pub struct Inputs {
    pub home: Home,
    pub selection: Selection,
}

impl Inputs {
    /// None for a graph, and for a playbook whose format does not keep them.
    pub fn of(plan: &Plan) -> Option<Self> {
        let (home, selection) = drover_variables::stored::read_inputs(&plan.playbook()?.source)?;
        // It was accepted, so which inventory is meant is settled.
        Some(Self { home, selection: Selection { drover_inventory: true, ..selection } })
    }

    /// That of a run, whose files were read where they lay and are not stored.
    pub fn folder(&self) -> Option<&Path> {
        if let Home::Folder(folder) = &self.home { Some(folder) } else { None }
    }

    pub fn files(&self) -> Vec<&str> {
        let (Home::Snapshot { files, .. } | Home::Inline(files)) = &self.home else { return Vec::new() };
        files.entries().filter(|(_, packed)| packed.blob.is_some()).map(|(path, _)| path).collect()
    }

    pub fn masked_variables(&self) -> Vars {
        let mask = Mask::new(&self.selection.secrets);
        self.selection
            .variables
            .iter()
            .map(|(name, json)| (name.clone(), masked(&self.selection.secrets, &mask, name, json)))
            .collect()
    }

    /// Takes the files of `mended`, and whatever else it gives. The rest stays as it was.
    pub fn mend(self, mended: Submission) -> Result<Self, SourceError> {
        let Self { mut home, selection: mut new } = mended.into_inputs()?;
        let (old, needs_earlier) = (self.selection, new.inventories.is_empty() || new.on_failure.is_none());
        let earlier = match (&self.home, &mut home) {
            (Home::Snapshot { files: earlier, .. } | Home::Inline(earlier), Home::Snapshot { files, .. }) => {
                let is_needed = needs_earlier && (!old.inventories.is_empty() || old.on_failure.is_some());
                for (path, packed) in earlier.entries().filter(|_| is_needed) {
                    files.pack(&Path::new(EARLIER_FILES).join(path), packed.clone())?;
                }
                PathBuf::from(EARLIER_FILES)
            }
            _ => PathBuf::new(),
        };
        // An inventory such as `web1,web2` is no file.
        let moved =
            |path: PathBuf| if path.to_string_lossy().contains(',') { path } else { earlier.join(path) };
        let rollback_playbook = old.rollback_playbook().map(|path| moved(path.to_owned()));
        if new.inventories.is_empty() {
            new.inventories = old.inventories.into_iter().map(moved).collect();
        }
        for (own, earlier) in [(&mut new.tags, old.tags), (&mut new.skip_tags, old.skip_tags)] {
            if own.is_empty() {
                *own = earlier;
            }
        }
        let selection = Selection {
            variables: old.variables.into_iter().chain(new.variables).collect(),
            limit: new.limit.or(old.limit),
            start_at_task: new.start_at_task.or(old.start_at_task),
            check: old.check,
            diff: new.diff || old.diff,
            environment: old.environment.into_iter().chain(new.environment).collect(),
            vault_passwords: [new.vault_passwords, old.vault_passwords].concat(),
            ssh_password: new.ssh_password.or(old.ssh_password),
            become_password: new.become_password.or(old.become_password),
            secrets: [new.secrets, old.secrets].concat(),
            answers: old.answers.into_iter().chain(new.answers).collect(),
            credentials: if new.credentials.is_empty() { old.credentials } else { new.credentials },
            on_failure: new.on_failure.or(rollback_playbook).or(old.on_failure),
            ..new
        };
        Ok(Self { home, selection })
    }

    pub fn compile(
        mut self,
        options: &Options<'_>,
        runtime: &PlaybookRuntime,
        stored: StoredFiles<'_>,
    ) -> Result<Compiled, Problems> {
        if let Home::Snapshot { name, files } = &mut self.home {
            *name = format!("{:016x}", fastrand::u64(..));
            // A stored file may expire before this deployment is stored, so it is held until then.
            for blob in files.blobs_mut().filter(|blob| blob.content.is_none()) {
                let content = stored(blob).map_err(|problem| {
                    SourceError::new(format!("{problem}; submit again, with its content"))
                })?;
                blob.content = Some(content.into());
            }
        }
        compile(self.home, self.selection, options, runtime, stored)
    }
}

/// The value of a variable or an argument, as it may be shown.
pub(crate) fn masked(secrets: &[Secret], mask: &Mask, name: &str, json: &Json) -> Json {
    let is_secret = |text: &str| secrets.iter().any(|secret| secret.0 == text);
    match json {
        _ if is_password(name) || is_secret_name(name) => MASKED.into(),
        _ if let Some((_, text)) = drover_inventory::tagged::tag_of(json) => {
            masked(secrets, mask, "", &text.into())
        }
        Json::Array(items) => items.iter().map(|item| masked(secrets, mask, "", item)).collect(),
        Json::Object(entries) => {
            entries.iter().map(|(key, item)| (key.clone(), masked(secrets, mask, key, item))).collect()
        }
        Json::String(text) if !is_secret(text) => {
            let mut text = text.clone();
            mask.hide(&mut text);
            text.into()
        }
        Json::String(_) => MASKED.into(),
        Json::Number(number) if is_secret(&number.to_string()) => MASKED.into(),
        _ => json.clone(),
    }
}
