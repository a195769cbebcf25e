//! The actions that drover carries out itself, and the arguments of all.

use drover_model::playbook::ArgumentKind::{self, Bool, Integer, Mode, Text};
use drover_model::playbook::{ActionSpec, Argument};
use serde_json::Value as Json;

use crate::jinja::{json_text, value};

const fn arg(name: &'static str, kind: ArgumentKind) -> Argument {
    Argument::new(name, kind)
}

const INCLUDE_ROLE: &[Argument] = &[
    arg("name", Text).or(&["role"]).required(),
    arg("tasks_from", Text),
    arg("vars_from", Text),
    arg("defaults_from", Text),
    arg("handlers_from", Text),
    arg("public", Bool),
];

const OWN_ACTIONS: &[ActionSpec] = &[
    ActionSpec { name: "debug", arguments: &[arg("msg", Text), arg("var", Text), arg("verbosity", Integer)] },
    ActionSpec { name: "fail", arguments: &[arg("msg", Text)] },
    ActionSpec {
        name: "assert",
        arguments: &[
            arg("that", Text).required(),
            arg("fail_msg", Text).or(&["msg"]),
            arg("success_msg", Text),
            arg("quiet", Bool),
        ],
    },
    // Its arguments are whatever variables it sets.
    ActionSpec { name: "set_fact", arguments: &[] },
    ActionSpec {
        name: "pause",
        arguments: &[arg("seconds", Integer), arg("minutes", Integer), arg("prompt", Text)],
    },
    ActionSpec {
        name: "template",
        arguments: &[
            arg("src", Text).required(),
            arg("dest", Text).required(),
            arg("force", Bool),
            arg("backup", Bool),
            arg("validate", Text),
            arg("mode", Mode),
            arg("owner", Text),
            arg("group", Text),
        ],
    },
    ActionSpec { name: "meta", arguments: &[arg("action", Text).required()] },
    ActionSpec { name: "include_tasks", arguments: &[arg("file", Text).required()] },
    ActionSpec { name: "import_tasks", arguments: &[arg("file", Text).required()] },
    ActionSpec { name: "include_role", arguments: INCLUDE_ROLE },
    ActionSpec { name: "import_role", arguments: INCLUDE_ROLE },
];

/// By its short or its full name.
pub(crate) fn find(name: &str) -> Option<&'static ActionSpec> {
    let name = match short_name(name) {
        "systemd_service" => "systemd",
        "gather_facts" => "setup",
        name => name,
    };
    ActionSpec::find(name).or_else(|| OWN_ACTIONS.iter().find(|action| action.name == name))
}

pub(crate) fn short_name(name: &str) -> &str {
    ["ansible.builtin.", "ansible.legacy."]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name)
}

pub(crate) fn runs_command(action: &str) -> bool {
    matches!(action, "shell" | "command" | "raw" | "script")
}

/// Gives an argument the type that its action expects. The error does not quote the value.
pub(crate) fn convert(action: &str, argument: &Argument, json: Json) -> Result<Json, String> {
    let is_message = argument.name.ends_with("msg") && matches!(action, "debug" | "fail" | "assert");
    let text = value::text(&json);
    let (converted, expected) = match argument.kind {
        _ if is_message || json.is_null() => return Ok(json),
        Text if argument.name == "content" => {
            return Ok(text.unwrap_or_else(|| json_text(&json, None)).into());
        }
        Text => (text.map(Json::from), "text".to_owned()),
        Bool => (value::truth(&json).map(Json::from), "true or false".to_owned()),
        Integer => (
            value::integer(&json).filter(|&n| n >= 0).map(Json::from),
            "a whole number, 0 or more".to_owned(),
        ),
        ArgumentKind::List => {
            let items = json.as_array().and_then(|items| items.iter().map(value::text).collect());
            (items, "a list of words".to_owned())
        }
        Mode => (mode(&json).map(Json::from), "a mode such as \"0644\" or \"u=rw,go=r\"".to_owned()),
        ArgumentKind::OneOf(choices) => (
            text.filter(|text| choices.contains(&text.as_str())).map(Json::from),
            format!("one of {}", choices.join(", ")),
        ),
    };
    converted.ok_or_else(|| format!("`{}` of `{action}` must be {expected}", argument.name))
}

/// A number is the mode's bits, as YAML reads `0644`.
fn mode(json: &Json) -> Option<String> {
    let is_octal = |text: &str| u32::from_str_radix(text, 8).is_ok_and(|bits| bits <= 0o7777);
    let is_symbolic = |text: &str| {
        text.split(',').all(|clause| {
            clause.contains(['+', '-', '=']) && clause.chars().all(|c| "ugoa+-=rwxXst".contains(c))
        })
    };
    let text = json.as_u64().map(|bits| format!("{bits:04o}")).or_else(|| json.as_str().map(str::to_owned));
    text.filter(|text| is_octal(text) || is_symbolic(text))
}

/// What is wrong with the combination of arguments, of which `has` tells whether they are given.
pub(crate) fn check_together(action: &ActionSpec, has: impl Fn(&str) -> bool) -> Result<(), String> {
    let name = action.name;
    if let Some(missing) = action.arguments.iter().find(|argument| argument.required && !has(argument.name)) {
        return Err(format!("`{name}` needs `{}`", missing.name));
    }
    let (pair, needs_one) = match name {
        "command" => (["cmd", "argv"], true),
        "copy" => (["src", "content"], true),
        "debug" => (["msg", "var"], false),
        "pause" => (["seconds", "minutes"], false),
        "wait_for" => (["port", "path"], false),
        _ => return Ok(()),
    };
    match pair.map(has) {
        [true, true] => Err(format!("`{name}` takes `{}` or `{}`, not both", pair[0], pair[1])),
        [false, false] if needs_one => Err(format!("`{name}` needs `{}` or `{}`", pair[0], pair[1])),
        _ => Ok(()),
    }
}

/// Splits what `script` is given into the file's name and the script's arguments.
pub(crate) fn split_script(command: &str) -> (&str, &str) {
    let command = command.trim();
    let quoted = ['"', '\''].into_iter().find_map(|quote| command.strip_prefix(quote)?.split_once(quote));
    let (name, arguments) =
        quoted.or_else(|| command.split_once(char::is_whitespace)).unwrap_or((command, ""));
    (name, arguments.trim_start())
}
