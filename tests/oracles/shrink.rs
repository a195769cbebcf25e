//! Takes from a project all that its difference does not need.

use serde_json::Value;

use crate::generator::Project;

/// Without one of these, a task or a play is another, or none.
const ESSENTIAL: [&str; 7] = ["hosts", "gather_facts", "raw", "name", "file", "role", "block"];

/// Outer parts are tried before those within them, which goes quickest.
pub(crate) fn shrink(mut project: Project, differs: impl Fn(&Project) -> bool) -> Project {
    for flag in (0..project.flags.len()).rev() {
        let mut smaller = project.clone();
        smaller.flags.remove(flag);
        project = if differs(&smaller) { smaller } else { project };
    }
    let mut files = Vec::from_iter(project.files.keys().filter(|path| *path != "hosts.yml").cloned());
    files.sort_by_key(|path| path != "site.yml");
    for file in files {
        let mut without = project.clone();
        without.files.remove(&file);
        if differs(&without) {
            project = without;
        } else {
            project = shrink_within(project, &file, String::new(), &differs);
        }
    }
    project
}

fn shrink_within(
    mut project: Project,
    file: &str,
    pointer: String,
    differs: &impl Fn(&Project) -> bool,
) -> Project {
    let keys = match project.files[file].pointer(&pointer) {
        Some(Value::Array(items)) => Vec::from_iter((0..items.len()).rev().map(|ix| ix.to_string())),
        Some(Value::Object(entries)) => entries.keys().cloned().collect(),
        _ => Vec::new(),
    };
    for key in keys {
        let mut smaller = project.clone();
        match smaller.files.get_mut(file).and_then(|json| json.pointer_mut(&pointer)) {
            Some(Value::Array(items)) => _ = items.remove(key.parse().unwrap()),
            Some(Value::Object(entries)) => _ = entries.shift_remove(&key),
            _ => {}
        }
        if !ESSENTIAL.contains(&key.as_str()) && differs(&smaller) {
            project = smaller;
        } else {
            project = shrink_within(project, file, format!("{pointer}/{key}"), differs);
        }
    }
    project
}
