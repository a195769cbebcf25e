//! The file that a user names: a request in JSON or YAML.

use std::path::Path;

use drover_daemon::{Order, Planner, Refusal, Request};
use drover_inventory::{Disk, Files, SourceError, yaml};

/// The requests in `file`. A refusal among them begins with the file and the line.
pub(crate) fn read(file: &Path, planner: &Planner) -> Result<Vec<Request>, Refusal> {
    let placed = |refusal: Refusal| refusal.in_file(file);
    let json = body(file)?;
    let requests = planner.read(json.as_bytes()).into_iter().map(|order| match order {
        Order::Deploy(request) => Ok(Request { plan: request.plan.map_err(placed), ..request }),
        Order::Stop(_) => Err(placed(Refusal::new("a stop is sent to a daemon; press Ctrl-C to stop a run"))),
        Order::Unreadable(refusal) => Err(placed(refusal)),
    });
    requests.collect()
}

/// What a controller would send for `file`.
pub(crate) fn body(file: &Path) -> Result<String, Refusal> {
    as_json(file).map_err(|error| Refusal::new(error.in_file(file)))
}

/// YAML keeps each value on its line as it becomes JSON, so that errors in either have the right line.
fn as_json(file: &Path) -> Result<String, SourceError> {
    let text = Disk::default().text(file)?;
    let is_yaml = file.extension().is_some_and(|extension| extension == "yml" || extension == "yaml");
    if !is_yaml && text.trim_start().starts_with(['{', '[']) {
        return Ok(text);
    }
    Ok(yaml::parse(&text)?.to_json_text())
}
