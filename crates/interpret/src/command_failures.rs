//! What a `command` or a `shell` that has failed tells a condition. Each ansible-core words it in its own way.

use drover_model::playbook::{FOLDER_ERROR, PROGRAM_ERROR};
use drover_project::Setup;
use drover_project::releases::Change;
use serde_json::{Map, Value as Json};

/// `result` is that of drover's own action. The message that people see stays drover's, which says more.
pub(super) fn reword(result: &mut Map<String, Json>, setup: &Setup) {
    let mut take = |key| result.shift_remove(key).and_then(|error| error.as_str().map(str::to_owned));
    let (of_program, of_folder, is_terse) =
        (take(PROGRAM_ERROR), take(FOLDER_ERROR), setup.follows(Change::TaggedValues));
    if of_program.is_some() {
        result.retain(|key, _| !matches!(key.as_str(), "start" | "end" | "delta"));
        if !setup.follows(Change::UnstartedCommandIsAList) {
            result.entry("cmd").and_modify(|words| *words = in_one_line(words).into());
        }
    }
    let message = match (of_program, &of_folder) {
        (Some(_), _) if is_terse => "Error executing command.".to_owned(),
        (Some(error), _) => error,
        (_, Some(_)) if is_terse => "Unable to change directory before execution.".to_owned(),
        (_, Some(error)) => format!("Unable to change directory before execution: {error}"),
        _ if setup.follows(Change::StatusInASentence)
            && result.get("rc").is_some_and(|status| status != 0) =>
        {
            "The command exited with a non-zero return code.".to_owned()
        }
        _ => return,
    };
    result.insert("msg".to_owned(), message.into());
    if of_folder.is_some() {
        result.insert("rc".to_owned(), Json::Null);
        result.retain(|key, _| key != "rc" || !setup.follows(Change::UniformResults));
    }
}

/// As Python's `shlex.join` has them.
fn in_one_line(words: &Json) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    let quoted = |word: &str| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r#"'"'"'"#)),
    };
    Vec::from_iter(words.as_array().into_iter().flatten().filter_map(Json::as_str).map(quoted)).join(" ")
}
