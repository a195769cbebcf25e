//! The file that a user names: a request in JSON or YAML, or a playbook.

use std::path::Path;

use clap::Args;
use drover_inventory::{Disk, Files, SourceError, yaml};
use drover_model::DeploymentId;
use drover_planner::{Order, Planner, Refusal, Request};
use drover_playbook::{Problems, Selection, Submission, is_playbook, read_extra_vars};

#[derive(Debug, Args)]
#[command(next_help_heading = "Playbooks")]
pub(crate) struct PlaybookFlags {
    /// Variables that outrank all others: KEY=VALUE, a JSON or YAML mapping, or @FILE
    #[arg(short, long, value_name = "VARIABLES")]
    extra_vars: Vec<String>,
    /// Only the hosts that also match this pattern
    #[arg(short, long, value_name = "PATTERN")]
    limit: Option<String>,
    /// Only the tasks with one of these tags
    #[arg(short, long, value_delimiter = ',')]
    tags: Vec<String>,
    /// No task with one of these tags
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    skip_tags: Vec<String>,
}

enum Document {
    /// As JSON.
    Requests(String),
    Playbook(Selection),
}

/// The requests in `file`. A refusal among them begins with the file and the line.
pub(crate) fn read(file: &Path, flags: &PlaybookFlags, planner: &Planner) -> Result<Vec<Request>, Refusal> {
    let json = match Document::open(file, flags)? {
        Document::Requests(json) => json,
        Document::Playbook(selection) => {
            return Ok(vec![planner.playbook(file, &selection).map_err(refusal)?]);
        }
    };
    let placed = |refusal: Refusal| refusal.in_file(file);
    let requests =
        planner.read(json.as_bytes()).map_err(Refusal::new)?.into_iter().map(|order| match order {
            Order::Deploy(request) => Ok(Request { plan: request.plan.map_err(placed), ..request }),
            Order::Stop(_) => {
                Err(placed(Refusal::new("a stop is sent to a daemon; press Ctrl-C to stop a run")))
            }
            Order::Unreadable(refusal) => Err(placed(refusal)),
        });
    requests.collect()
}

/// What a controller would send for `file`.
pub(crate) fn body(file: &Path, flags: &PlaybookFlags, inventory: Option<&Path>) -> Result<String, Refusal> {
    match Document::open(file, flags)? {
        Document::Requests(_) if inventory.is_some() => {
            Err(Refusal::new("a request runs with the daemon's inventory; only a playbook can bring its own"))
        }
        Document::Requests(json) => Ok(json),
        Document::Playbook(selection) => {
            let submission = Submission::pack(file, inventory, selection, drover_exec::playbook_actions())
                .map_err(refusal)?;
            let mut args = serde_json::to_value(submission).map_err(Refusal::new)?;
            args["task_uuid"] = DeploymentId::random().to_string().into();
            Ok(serde_json::json!({"method": "playbook_deploy", "args": args}).to_string())
        }
    }
}

fn refusal(problems: Problems) -> Refusal {
    Refusal::new(format_args!(
        "the playbook is refused, and no host was touched\n\n{}",
        problems.with_snippets()
    ))
}

impl Document {
    fn open(file: &Path, flags: &PlaybookFlags) -> Result<Self, Refusal> {
        let PlaybookFlags { extra_vars, limit, tags, skip_tags } = flags;
        match requests_in(file).map_err(|error| Refusal::new(error.in_file(file)))? {
            Some(json)
                if limit.is_none() && [extra_vars, tags, skip_tags].iter().all(|given| given.is_empty()) =>
            {
                Ok(Self::Requests(json))
            }
            Some(_) => {
                Err(Refusal::new("-e, --limit, --tags and --skip-tags apply only to playbooks").in_file(file))
            }
            None => {
                let trimmed = |tags: &[String]| tags.iter().map(|tag| tag.trim().to_owned()).collect();
                let variables = read_extra_vars(extra_vars).map_err(Refusal::new)?;
                Ok(Self::Playbook(Selection {
                    variables,
                    limit: limit.clone(),
                    tags: trimmed(tags),
                    skip_tags: trimmed(skip_tags),
                }))
            }
        }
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
    let (root, errors) = yaml::parse_leniently(&text)?;
    match errors.into_iter().next() {
        _ if is_playbook(&root) => Ok(None),
        Some(error) => Err(error),
        None => Ok(Some(root.to_json_text())),
    }
}
