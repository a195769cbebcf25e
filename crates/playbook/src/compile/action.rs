//! Finds a task's action among its keys, and reads the arguments in each of the ways that they can be written.

use drover_inventory::Position;
use drover_inventory::yaml::{Entry, Kind, Node};
use drover_model::playbook::ActionSpec;

use super::Compiler;
use crate::actions;
use crate::words::{assignment, words};

/// Ansible's keywords that drover lacks. Any other unknown key is taken for an action.
const UNSUPPORTED_KEYWORDS: [&str; 10] = [
    "async",
    "poll",
    "become_exe",
    "become_flags",
    "collections",
    "debugger",
    "module_defaults",
    "port",
    "remote_user",
    "listen",
];

pub(super) struct Invocation {
    pub(super) spec: &'static ActionSpec,
    pub(super) at: Position,
    /// By their own names, not their aliases.
    pub(super) arguments: Vec<Entry>,
}

impl Invocation {
    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        self.arguments.iter().rfind(|entry| &*entry.key == name)
    }
}

fn text_entry(key: &str, text: &str, at: Position) -> Entry {
    Entry { key: key.into(), at, value: Node { at, kind: Kind::Text(text.into()) } }
}

impl Compiler<'_> {
    /// `unknown` are the task's keys that are no keywords.
    pub(super) fn invocation(&mut self, task: &Node, unknown: &[&Entry]) -> Option<Invocation> {
        let is_action = |entry: &&Entry| {
            matches!(&*entry.key, "action" | "local_action")
                || actions::find(&self.options.actions, &entry.key).is_some()
        };
        let (found, strange): (Vec<_>, Vec<_>) = unknown.iter().copied().partition(is_action);
        for Entry { key, at, .. } in &strange {
            let is_keyword =
                !found.is_empty() || key.starts_with("with_") || UNSUPPORTED_KEYWORDS.contains(&&**key);
            let kind = if is_keyword { "keyword" } else { "action" };
            self.refuse(*at, format!("the {kind} `{key}` is not supported"));
        }
        match found[..] {
            [entry] => return self.read_invocation(entry, task.get("args")),
            [first, second, ..] => {
                self.refuse(
                    second.at,
                    format!("a task has one action, and this one has `{}` already", first.key),
                );
            }
            [] if strange.is_empty() => self.refuse(task.at, "this task has no action"),
            // Its templates may hold further problems.
            [] => strange.iter().for_each(|entry| _ = self.tree(&entry.value)),
        }
        None
    }

    fn read_invocation(&mut self, entry: &Entry, args: Option<&Node>) -> Option<Invocation> {
        let (name, written) = match &*entry.key {
            "action" | "local_action" => self.unwrap_action(&entry.value)?,
            name => (name.to_owned(), entry.value.clone()),
        };
        let Some(spec) = actions::find(&self.options.actions, &name) else {
            self.refuse(entry.value.at, format!("the action `{name}` is not supported"));
            return None;
        };
        let known_problems = self.problems.len();
        let mut given =
            args.map(|args| self.entries(args, "a mapping of arguments").to_vec()).unwrap_or_default();
        given.extend(match written.as_str() {
            Some(text) => self.shorthand(spec, text, written.at),
            // YAML reads the commands `true` and `false` as booleans.
            None if matches!(written.kind, Kind::Bool(_)) && spec.free_form == Some("cmd") => {
                vec![text_entry("cmd", &written.to_json().to_string(), written.at)]
            }
            None => self.entries(&written, "arguments").to_vec(),
        });
        let arguments = given.into_iter().filter_map(|entry| self.argument(spec, entry)).collect();
        let invocation = Invocation { spec, at: entry.at, arguments };
        if self.problems.len() == known_problems
            && let Err(problem) = actions::check_together(spec, |name| invocation.get(name).is_some())
        {
            self.refuse(entry.at, problem);
        }
        Some(invocation)
    }

    /// `action: name arguments`, or a mapping with `module`.
    fn unwrap_action(&mut self, node: &Node) -> Option<(String, Node)> {
        let (name, kind) = match (&node.kind, node.get("module").and_then(Node::as_str)) {
            (Kind::Text(text), _) => {
                let (name, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
                (name, Kind::Text(rest.into()))
            }
            (Kind::Map(entries), Some(name)) => {
                (name, Kind::Map(entries.iter().filter(|entry| &*entry.key != "module").cloned().collect()))
            }
            _ => return self.checked(Err(node.expected("an action and its arguments"))),
        };
        Some((name.to_owned(), Node { at: node.at, kind }))
    }

    /// `key=value` words, and for some actions free text around them, which is kept as it is.
    fn shorthand(&mut self, spec: &ActionSpec, text: &str, at: Position) -> Vec<Entry> {
        let free_argument = spec.free_form;
        let (mut entries, mut free, mut read) = (Vec::new(), String::new(), 0);
        for word in words(text) {
            let is_argument = |key: &str| {
                free_argument.is_none() || (spec.argument(key).is_some() && !matches!(key, "cmd" | "argv"))
            };
            match assignment(&text[word.clone()]).filter(|(key, _)| is_argument(key)) {
                Some((key, value)) => {
                    entries.push(text_entry(key, &value, at));
                    free.extend(text[read..word.start].matches('\n'));
                }
                None => free.push_str(&text[read..word.end]),
            }
            read = word.end;
        }
        match (free_argument, free.trim()) {
            (_, "") => {}
            (Some(name), free) => entries.push(text_entry(name, free, at)),
            (None, _) => self.refuse(at, format!("`{}` takes a mapping, or `key=value` words", spec.name)),
        }
        entries
    }

    fn argument(&mut self, spec: &ActionSpec, entry: Entry) -> Option<Entry> {
        match (spec.name, spec.argument(&entry.key)) {
            ("set_fact", _) if &*entry.key == "cacheable" => {
                self.refuse(entry.at, "drover keeps no cache of facts")
            }
            ("set_fact", _) => return Some(entry),
            (_, Some(argument)) => return Some(Entry { key: argument.name.into(), ..entry }),
            (name, None) => {
                self.refuse(entry.at, format!("the argument `{}` of `{name}` is not supported", entry.key))
            }
        }
        None
    }
}
