//! The file that a user names: a request in JSON or YAML, or a playbook.

mod environment;
mod flags;
mod passwords;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use drover_inventory::{Disk, Files, SourceError, yaml};
use drover_planner::{Order, Planner, Refusal, Request};
use drover_playbook::{
    Compiled, Options, PlaybookRuntime, Problems, Prompter, Selection, Submission, is_playbook,
};

pub(crate) use self::flags::{PlaybookFlags, with_listed_hosts};
pub(crate) use self::passwords::line as typed_line;
use crate::text;

/// What a command has been given.
pub(crate) struct Input<'a> {
    pub(crate) files: &'a [PathBuf],
    pub(crate) inventories: &'a [PathBuf],
    pub(crate) flags: &'a PlaybookFlags,
}

enum Document {
    /// As JSON.
    Requests(String),
    /// With the files that its passwords came from.
    Playbooks(Box<Selection>, Vec<PathBuf>),
}

/// What a controller would send.
pub(crate) enum Body {
    Requests(String),
    Playbooks(Box<Submission>),
}

impl Input<'_> {
    /// The name of its first file.
    pub(crate) fn name(&self) -> String {
        self.files
            .first()
            .and_then(|file| file.file_name())
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// A refusal among the requests begins with the file and the line.
    pub(crate) fn requests(&self, planner: &Planner) -> Result<Vec<Request>, Refusal> {
        let json = match self.open()? {
            Document::Requests(json) => json,
            Document::Playbooks(selection, _) => {
                let name = self.files[0].to_string_lossy().into_owned();
                return Ok(vec![planner.own_request(name, compile(planner, *selection)?.plan)]);
            }
        };
        planner.check_inventory().map_err(Refusal::new)?;
        let placed = |refusal: Refusal| refusal.in_file(&self.files[0]);
        let requests =
            planner.read(json.as_bytes()).map_err(Refusal::new)?.into_iter().map(|order| match order {
                Order::Deploy(request) => Ok(Request { plan: request.plan.map_err(placed), ..*request }),
                Order::Stop(_) => {
                    Err(placed(Refusal::new("a stop is sent to a daemon; press Ctrl-C to stop a run")))
                }
                Order::Unreadable(refusal) => Err(placed(refusal)),
            });
        requests.collect()
    }

    pub(crate) fn playbooks(&self, planner: &Planner) -> Result<Compiled, Refusal> {
        match self.open()? {
            Document::Playbooks(selection, _) => compile(planner, *selection),
            Document::Requests(_) => {
                Err(Refusal::new("this is a request, and only a playbook can be listed")
                    .in_file(&self.files[0]))
            }
        }
    }

    /// `own_files` are drover's, which no project may take along.
    pub(crate) fn body(&self, own_files: &[PathBuf]) -> Result<Body, Refusal> {
        match self.open()? {
            Document::Requests(_) if !self.inventories.is_empty() => Err(Refusal::new(
                "a request runs with the daemon's inventory; only a playbook can bring its own",
            )),
            Document::Requests(json) => Ok(Body::Requests(json)),
            Document::Playbooks(selection, withheld) => {
                pack(*selection, &[&withheld, own_files].concat()).map(Body::Playbooks)
            }
        }
    }

    fn open(&self) -> Result<Document, Refusal> {
        let file = self.files.first().ok_or_else(|| Refusal::new("no file is named"))?;
        let requests = match names_a_collections_playbook(file) {
            true => None,
            false => requests_in(file).map_err(|error| Refusal {
                lacks_input: error.is_about_unreadable_input(),
                ..Refusal::new(error.in_file(file))
            })?,
        };
        let Some(json) = requests else {
            let (selection, withheld) = self
                .flags
                .selection(self.files, self.inventories)
                .map_err(|error| Refusal::new(format_args!("{error:#}")))?;
            return Ok(Document::Playbooks(selection.into(), withheld));
        };
        if *self.flags != PlaybookFlags::default() || self.files.len() > 1 || self.inventories.len() > 1 {
            let message = "flags such as -e, --limit and --tags, further files and further inventories \
                           apply only to playbooks";
            return Err(Refusal::new(message).in_file(file));
        }
        let placed = |(line, mistake)| format!("{}:{line}: {mistake}", file.display());
        match Vec::from_iter(drover_nailgun::misspellings(&json).into_iter().map(placed)).join("\n") {
            mistakes if mistakes.is_empty() => Ok(Document::Requests(json)),
            mistakes => Err(Refusal::new(mistakes)),
        }
    }
}

/// It goes by its full name, as in `acme.shop.deploy`.
fn names_a_collections_playbook(file: &Path) -> bool {
    let is_a_full_name = |name: &str| !name.contains('/') && name.matches('.').count() >= 2;
    let is_a_files_name = file.extension().is_some_and(|it| it == "yml" || it == "yaml" || it == "json");
    !file.exists() && !is_a_files_name && file.to_str().is_some_and(is_a_full_name)
}

fn prompt() -> Option<Prompter<'static>> {
    std::io::stdin().is_terminal().then_some(&passwords::answer)
}

pub(crate) fn pack(selection: Selection, withheld: &[PathBuf]) -> Result<Box<Submission>, Refusal> {
    let playbook_runtime = PlaybookRuntime::new(drover_exec::playbook_actions(), None, PathBuf::new());
    let options = Options { prompt: prompt(), ..Options::default() };
    let submission = Submission::pack(selection, &options, &playbook_runtime, withheld).map_err(refusal)?;
    if !submission.left_out.is_empty() {
        eprintln!(
            "note: left out, since git ignores it or it lies outside the project: {}. A `!` line in .droverignore sends it.",
            text::line(&submission.left_out)
        );
    }
    Ok(Box::new(submission))
}

pub(crate) fn compile(planner: &Planner, selection: Selection) -> Result<Compiled, Refusal> {
    let compiled = planner.playbook(selection, prompt()).map_err(refusal)?;
    if let Some(playbook) = compiled.plan.playbook() {
        warn(&playbook.warnings);
    }
    Ok(compiled)
}

pub(crate) fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| eprintln!("warning: {}", text::line(warning)));
}

fn refusal(problems: Problems) -> Refusal {
    let message = format!("the playbook is refused, and no host was touched\n\n{}", problems.with_snippets());
    Refusal {
        lacks_input: problems.errors().iter().all(SourceError::is_about_unreadable_input),
        ..Refusal::new(message)
    }
}

/// None for a playbook. YAML keeps each value on its line as it becomes JSON, so that errors in either have the
/// right line.
fn requests_in(file: &Path) -> Result<Option<String>, SourceError> {
    let text = Disk::default().text(file)?;
    let is_json = match file.extension().and_then(|extension| extension.to_str()) {
        _ if text.trim().is_empty() => return Err(SourceError::new("the file is empty")),
        Some("json") => true,
        Some("yml" | "yaml") => false,
        _ => text.trim_start().starts_with(['{', '[']),
    };
    if is_json {
        // A request may be far too large to read twice.
        let is_request =
            text.contains("\"method\"") || !yaml::parse(&text).is_ok_and(|root| is_playbook(&root));
        return Ok(is_request.then_some(text));
    }
    if text.starts_with("$ANSIBLE_VAULT") || is_playbook(&yaml::parse_leniently(&text)?.root) {
        return Ok(None);
    }
    yaml::parse(&text).map(|root| Some(root.to_json_text()))
}
