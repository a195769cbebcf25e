//! `drover-jobs.yml`, and what a job comes to with a launch's inputs.

use std::path::{Path, PathBuf};

use drover_api::{Input, InputType};
use drover_inventory::tagged::{UNSAFE, harmless};
use drover_inventory::yaml::{self, Entry, Node};
use drover_inventory::{SourceError, Vars, decode};
use drover_model::{JOB_LABEL, Labels, SCHEDULE_LABEL, Secret, read_label};
use drover_project::{HostChoice, JobSelection, Selection, tidy};
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::fields::{Fields, hint, text};
use crate::{Schedule, input, is_name};

pub const JOBS_FILE: &str = "drover-jobs.yml";
pub(crate) const MAX_FILE_BYTES: u64 = 1 << 20;
const KEYS: [&str; 16] = [
    "about",
    "playbook",
    "inventory",
    "limit",
    "tags",
    "skip_tags",
    "variables",
    "labels",
    "check",
    "diff",
    "harmless",
    "repair",
    "on_failure",
    "credentials",
    "inputs",
    "schedule",
];

/// In the order of the file.
#[derive(Clone, Default)]
pub struct Jobs(IndexMap<String, Job>);

#[derive(Clone)]
pub struct Job {
    pub name: String,
    pub about: Option<String>,
    pub inputs: Vec<Input>,
    pub schedule: Option<Schedule>,
    /// Without the inputs.
    pub selection: Selection,
    labels: Labels,
    repairs: bool,
}

/// What is to be compiled, once it has its files.
pub struct Order {
    pub selection: Selection,
    pub labels: Labels,
}

pub fn read_jobs(content: &[u8]) -> Result<Jobs, SourceError> {
    let read = || {
        if content.len() as u64 > MAX_FILE_BYTES {
            return Err(SourceError::new(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let root = yaml::parse(&decode(content)?)?;
        Fields::of(&root, "the file", &["jobs"])?;
        let jobs = root.get("jobs").ok_or_else(|| SourceError::at(root.at, "expected the key `jobs`"))?;
        let job = |entry: &Entry| {
            let within = |error: SourceError| SourceError {
                message: format!("job {}: {}", entry.key, error.message),
                ..error
            };
            Ok((entry.key.to_string(), Job::read(entry).map_err(within)?))
        };
        jobs.entries("the jobs, by name")?.iter().map(job).collect()
    };
    read().map(Jobs).map_err(|error| error.in_file(Path::new(JOBS_FILE)))
}

impl Jobs {
    pub fn iter(&self) -> impl Iterator<Item = &Job> {
        self.0.values()
    }

    pub fn get(&self, name: &str) -> Option<&Job> {
        self.0.get(name)
    }
}

impl Job {
    fn read(entry: &Entry) -> Result<Self, SourceError> {
        if !is_name(&entry.key) {
            return Err(SourceError::at(entry.at, "a name has up to 64 letters, digits and - _ ."));
        }
        let fields = Fields::of(&entry.value, "a job", &KEYS)?;
        let paths = |key| {
            Ok::<_, SourceError>(
                fields.read(key, |node| node.one_or_more().iter().map(path).collect())?.unwrap_or_default(),
            )
        };
        let words = |key| {
            let lists = fields.texts(key)?;
            Ok::<_, SourceError>(
                lists.iter().flat_map(|list| list.split(',')).map(|it| it.trim().to_owned()).collect(),
            )
        };
        let mut selection = Selection {
            playbooks: paths("playbook")?,
            inventories: paths("inventory")?,
            limit: Some(fields.texts("limit")?.join(",")).filter(|_| entry.value.get("limit").is_some()),
            tags: words("tags")?,
            skip_tags: words("skip_tags")?,
            variables: fields.read("variables", variables)?.unwrap_or_default(),
            check: fields.flag("check")?,
            diff: fields.flag("diff")?,
            on_failure: fields.read("on_failure", path)?,
            credentials: fields.texts("credentials")?,
            ..Selection::default()
        };
        selection
            .variables
            .extend(fields.flag("harmless")?.then(|| ("drover_harmless".to_owned(), true.into())));
        let inputs = fields.read("inputs", |node| {
            node.entries("the inputs, by name")?.iter().map(input::declared).collect()
        });
        let job = Self {
            name: entry.key.to_string(),
            about: fields.text("about")?,
            inputs: inputs?.unwrap_or_default(),
            schedule: fields.read("schedule", Schedule::read)?,
            labels: fields.read("labels", labels)?.unwrap_or_default(),
            repairs: fields.flag("repair")?,
            selection,
        };
        job.check(&fields).map(|()| job)
    }

    fn check(&self, fields: &Fields<'_>) -> Result<(), SourceError> {
        let mut inputs = self.inputs.iter();
        if self.selection.playbooks.is_empty() {
            Err(fields.wrong("playbook", "is missing"))
        } else if self.selection.limit.as_ref().is_some_and(|limit| limit.trim().is_empty()) {
            Err(fields.wrong("limit", "is empty"))
        } else if let Some(twice) =
            inputs.clone().find(|input| self.selection.variables.contains_key(&input.name))
        {
            Err(fields.wrong("variables", format_args!("has {}, which is an input too", twice.name)))
        } else if let Some(needed) = inputs.find(|input| input.required).filter(|_| self.schedule.is_some()) {
            Err(fields
                .wrong("schedule", format_args!("has nobody to give the required input {}", needed.name)))
        } else {
            Ok(())
        }
    }

    /// An error names the input. Null counts as not given.
    pub fn order(&self, project: &str, given: &Vars) -> Result<Order, String> {
        let names = self.inputs.iter().map(|input| input.name.as_str());
        if let Some(unknown) = given.keys().find(|name| names.clone().all(|known| known != *name)) {
            let unknown = format!("{unknown:.64}");
            return Err(format!("the job has no input {unknown:?}{}", hint(&unknown, names)));
        }
        let (mut selection, mut labels, mut host_choices) =
            (self.selection.clone(), self.labels.clone(), Vec::new());
        for declared @ Input { name, kind, within, .. } in &self.inputs {
            let wrong = |problem| format!("input {name}: {problem}");
            let value = match given.get(name).filter(|value| !value.is_null()).or(declared.default.as_ref()) {
                Some(value) => input::checked(declared, value).map_err(wrong)?,
                None if declared.required => return Err(wrong("it is required".to_owned())),
                None => continue,
            };
            let text = input::shown(&value);
            if declared.label {
                labels.extend([read_label(&format!("{name}={text}")).map_err(wrong)?]);
            }
            match kind {
                InputType::Secret if Secret(text.clone()).masked_text().is_none() => {
                    return Err(wrong(
                        "a secret needs 6 characters or more, or it could not be masked".to_owned(),
                    ));
                }
                InputType::Secret => selection.secrets.push(Secret(text)),
                InputType::Hosts => host_choices.push(HostChoice {
                    input: name.clone(),
                    pattern: text,
                    within: within.clone(),
                }),
                InputType::Str | InputType::Int | InputType::Bool => {}
            }
            // Two texts that are no templates can be joined to one, so every text is marked.
            selection
                .variables
                .insert(name.clone(), if value.is_string() { json!({UNSAFE: value}) } else { value });
        }
        let (project, name) = (project.to_owned(), self.name.clone());
        labels.insert(JOB_LABEL.to_owned(), format!("{project}/{name}"));
        selection.job = Some(JobSelection { project, name, repairs: self.repairs, host_choices });
        Ok(Order { selection, labels })
    }

    /// With a value of its type for each input that needs one, so that the playbook can be checked.
    pub fn sample(&self) -> Selection {
        let stand_in = |input: &Input| match (input.default.as_ref().or(input.choices.first()), input.kind) {
            (Some(value), _) => harmless(value.clone()),
            (None, InputType::Int) => input.min.or(input.max).unwrap_or(1).into(),
            (None, InputType::Bool) => false.into(),
            (None, InputType::Hosts) => input.within.as_deref().unwrap_or("all").into(),
            (None, InputType::Str | InputType::Secret) => "sample".into(),
        };
        let mut selection = self.selection.clone();
        let given = self.inputs.iter().filter(|input| input.required || input.default.is_some());
        selection.variables.extend(given.map(|input| (input.name.clone(), stand_in(input))));
        selection
    }
}

fn path(node: &Node) -> Result<PathBuf, SourceError> {
    let path = tidy(Path::new(&text(node)?));
    match path.is_absolute() || path.starts_with("..") || path.starts_with("~") || path.as_os_str().is_empty()
    {
        true => Err(SourceError::at(node.at, "expected a path within the repository")),
        false => Ok(path),
    }
}

fn variables(node: &Node) -> Result<Vars, SourceError> {
    let entries = node.entries("a mapping")?.iter();
    Ok(entries.map(|entry| (entry.key.to_string(), harmless(entry.value.to_variable()))).collect())
}

fn labels(node: &Node) -> Result<Labels, SourceError> {
    let label = |entry: &Entry| match &*entry.key {
        key if [JOB_LABEL, SCHEDULE_LABEL].contains(&key) || key.starts_with("git.") => {
            Err(SourceError::at(entry.at, format!("only the daemon sets the label {key}")))
        }
        key => {
            let value = match entry.value.to_json() {
                whole @ Value::Number(_) if whole.is_i64() => whole.to_string(),
                _ => text(&entry.value)?,
            };
            read_label(&format!("{key}={value}")).map_err(|problem| SourceError::at(entry.at, problem))
        }
    };
    node.entries("a mapping")?.iter().map(label).collect()
}

#[cfg(test)]
mod tests;
