//! Finds a task's action among its keys, and reads the arguments in each of the ways that they can be written.

use drover_actions::{self as actions, OwnAction, RAW_ARGUMENTS};
use drover_helper::Question;
use drover_inventory::yaml::{Entry, Kind, Node};
use drover_inventory::{Files, Position};
use drover_jinja::{self as jinja, is_template};
use drover_model::playbook::ActionSpec;
use drover_project::words::{assignment, words};
use drover_project::{Project, short_name};
use drover_variables::keywords::{KEYWORDS, Place};
use drover_variables::source::Route;
use serde::Deserialize;

use crate::{Compiler, Mode, mistakes};

/// Those whose short form is a command line, in which only these words are arguments.
const COMMANDS: [&str; 6] = ["command", "raw", "script", "shell", "win_command", "win_shell"];
const OF_COMMANDS: [&str; 8] =
    ["chdir", "creates", "executable", "removes", "stdin", "stdin_add_newline", "strip_empty_ends", "warn"];

const STRUCTURAL: [&str; 5] = ["import_role", "import_tasks", "include_role", "include_tasks", "meta"];

#[derive(Clone)]
pub struct Resolved {
    /// One of ansible-core's has its short name.
    pub name: String,
    pub route: Route,
    /// One host carries it out for all.
    pub once: bool,
}

pub(super) struct Invocation {
    pub(super) action: Resolved,
    pub(super) written_name: String,
    pub(super) spec: Option<&'static ActionSpec>,
    pub(super) at: Position,
    pub(super) arguments: Vec<Entry>,
    /// Templates that give more.
    pub(super) more: Vec<Node>,
}

impl Invocation {
    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        let own_name = |entry: &Entry| {
            self.spec.and_then(|spec| spec.argument(&entry.key)).map(|argument| argument.name)
        };
        self.arguments.iter().rfind(|entry| &*entry.key == name || own_name(entry) == Some(name))
    }
}

/// None if there is no such action. It may block.
pub fn resolve(project: &Project, name: &str, collections: &[String]) -> jinja::Result<Option<Resolved>> {
    #[derive(Deserialize)]
    struct Found {
        name: String,
        is_builtin: bool,
        is_plain: bool,
        once: bool,
    }
    let native = |name: &str| {
        actions::find(&project.actions, name).map(|spec| Resolved {
            name: spec.name.to_owned(),
            route: Route::Native,
            once: matches!(spec.name, "add_host" | "pause"),
        })
    };
    let may_be_replaced = || {
        let is_there = |folder: &std::path::PathBuf| {
            ["library", "action_plugins"]
                .iter()
                .any(|part| project.kind(&folder.join(format!("{part}/{}.py", short_name(name)))).is_some())
        };
        !name.starts_with("ansible.builtin.") && project.plugin_folders().iter().any(is_there)
    };
    // Where nothing could replace it, asking would only make the run wait for the helper to start.
    let about = project.helper.as_ref().and_then(|helper| helper.known());
    let has_no_rival = about.is_some_and(|about| !about.has_sites_plugins)
        && collections.is_empty()
        && project.plugin_folders().is_empty();
    // The plugin `gather_facts` may choose other modules than `setup`, and any plugin may be filtered out.
    let is_ansibles_choice =
        about.is_some_and(|about| about.filters_plugins || short_name(name) == "gather_facts");
    if native(name).is_some()
        && (!is_ansibles_choice || STRUCTURAL.contains(&short_name(name)))
        && (has_no_rival
            || OwnAction::find(short_name(name)).is_some_and(|own| own.steers)
            || project.helper.is_none() && !may_be_replaced())
    {
        return Ok(native(name));
    }
    let found: Option<Found> =
        project.ask(&format!("the action `{name}`"), &Question::Resolve { name, collections })?;
    Ok(found.map(|Found { name, is_builtin, is_plain, once }| {
        native(&name).filter(|_| is_builtin && name != "gather_facts").unwrap_or(Resolved {
            name,
            route: if is_plain { Route::Module } else { Route::Plugin },
            once,
        })
    }))
}

fn task_keywords() -> impl Iterator<Item = &'static str> {
    KEYWORDS.iter().filter(|keyword| keyword.may_stand_at(Place::Task)).map(|keyword| keyword.name)
}

fn text_entry(key: &str, text: &str, at: Position) -> Entry {
    Entry::new(key, at, Node { at, kind: Kind::Text(text.into()) })
}

impl Compiler {
    fn find_action(&mut self, name: &str, collections: &[String]) -> jinja::Result<Option<Resolved>> {
        let key = (name.to_owned(), collections.to_vec());
        if let Some(known) = self.resolved.get(&key) {
            return Ok(known.clone());
        }
        let unseen = |problem| {
            if self.mode == Mode::ForADaemon {
                Ok(Some(Resolved { name: name.to_owned(), route: Route::Plugin, once: false }))
            } else {
                Err(problem)
            }
        };
        resolve(&self.world.project, name, collections)
            .or_else(unseen)
            .inspect(|found| _ = self.resolved.insert(key, found.clone()))
    }

    pub(super) fn resolved(&mut self, name: &str, collections: &[String], at: Position) -> Option<Resolved> {
        let problem = match self.find_action(name, collections) {
            _ if short_name(name) == "include" => {
                "`include` is gone from Ansible; use `include_tasks` or `import_tasks`".to_owned()
            }
            Ok(Some(found)) => return Some(found),
            Ok(None) => format!(
                "ansible-core has no module or action `{name}`; check its spelling, and that its collection is installed{}",
                drover_project::hint_at_requirements(&self.world.project, "collections/requirements.yml")
            ),
            Err(fault) => fault.to_string(),
        };
        self.refuse(at, problem);
        None
    }

    /// `unknown` are the task's keys that are no keywords.
    pub(super) fn invocation(
        &mut self,
        task: &Node,
        unknown: &[&Entry],
        collections: &[String],
    ) -> Option<Invocation> {
        let is_action = |entry: &&Entry| {
            let is_native = actions::find(&self.world.project.actions, &entry.key).is_some();
            is_native
                || matches!(&*entry.key, "action" | "local_action")
                || self.mode != Mode::ForADaemon
                    && matches!(self.find_action(&entry.key, collections), Ok(Some(_)))
        };
        let (mut found, mut strange): (Vec<_>, Vec<_>) = unknown.iter().copied().partition(is_action);
        if found.is_empty() && !strange.is_empty() {
            let is_no_keyword =
                |entry: &&Entry| drover_model::text::nearest(&entry.key, task_keywords()).is_none();
            found.push(strange.remove(strange.iter().position(is_no_keyword).unwrap_or(0)));
        }
        for Entry { key, at, .. } in strange {
            let hint = mistakes::hint(key, task_keywords());
            self.refuse(*at, format!("`{key}` is no keyword of a task{hint}"));
        }
        match found[..] {
            [entry] => return self.read_invocation(entry, task.get("args"), collections),
            [first, second, ..] => self.refuse(
                second.at,
                format!("a task has one action, and this one has `{}` already", first.key),
            ),
            [] => self.refuse(task.at, "this task has no action"),
        }
        None
    }

    fn read_invocation(
        &mut self,
        entry: &Entry,
        args: Option<&Node>,
        collections: &[String],
    ) -> Option<Invocation> {
        let (name, written) = match &*entry.key {
            "action" | "local_action" => self.unwrap_action(&entry.value)?,
            name => (name.to_owned(), vec![entry.value.clone()]),
        };
        let late =
            is_template(&name).then(|| Resolved { name: name.clone(), route: Route::Late, once: false });
        let Some(action) = late.or_else(|| self.resolved(&name, collections, entry.at)) else {
            // Its templates may hold further problems.
            self.tree(&entry.value);
            return None;
        };
        let spec = actions::find(&self.world.project.actions, &action.name)
            .filter(|_| action.route == Route::Native);
        let mut invocation = Invocation {
            action,
            written_name: name,
            spec,
            at: entry.at,
            arguments: Vec::new(),
            more: Vec::new(),
        };
        for node in args.into_iter().chain(&written) {
            match &node.kind {
                Kind::Text(_) if args.is_some_and(|args| std::ptr::eq(args, node)) => {
                    invocation.more.push(node.clone())
                }
                Kind::Text(text) => self.shorthand(&mut invocation, text, node.at),
                Kind::Tagged(..) | Kind::Opened(..) => {
                    invocation.arguments.push(Entry::new(free_argument(spec), node.at, node.clone()))
                }
                // YAML reads the commands `true` and `false` as booleans.
                Kind::Bool(_) if free_argument(spec) == "cmd" => {
                    invocation.arguments.push(text_entry("cmd", &node.to_json().to_string(), node.at))
                }
                _ => invocation.arguments.extend_from_slice(self.entries(node, "a mapping of arguments")),
            }
        }
        Some(invocation)
    }

    /// `action: name arguments`, or a mapping with `module`.
    fn unwrap_action(&mut self, node: &Node) -> Option<(String, Vec<Node>)> {
        let Some(text) = node.get("module").unwrap_or(node).as_str() else {
            return self.checked(Err(node.expected("an action and its arguments")));
        };
        let name = words(text).first().cloned().unwrap_or_default();
        let others = node
            .as_map()
            .unwrap_or_default()
            .iter()
            .filter(|entry| !matches!(&*entry.key, "module" | "args"));
        let kinds = [Kind::Map(others.cloned().collect()), Kind::Text(text[name.end..].into())];
        Some((
            text[name].to_owned(),
            kinds
                .map(|kind| Node { at: node.at, kind })
                .into_iter()
                .chain(node.get("args").cloned())
                .collect(),
        ))
    }

    /// `key=value` words, and for some actions free text around them, which is kept as it is.
    fn shorthand(&mut self, invocation: &mut Invocation, text: &str, at: Position) {
        let is_command =
            invocation.action.name.rsplit('.').next().is_some_and(|name| COMMANDS.contains(&name));
        let (mut free, mut read, mut is_continued) = (String::new(), 0, false);
        for word in words(text) {
            let mut gap = text[read..word.start].to_owned();
            if is_continued && gap.contains('\n') {
                (gap, is_continued) =
                    (gap.replacen('\n', " ", 1).trim_start_matches(' ').to_owned() + " ", false);
            }
            read = word.end;
            match (
                &text[word.clone()],
                assignment(&text[word]).filter(|(key, _)| !is_command || OF_COMMANDS.contains(key)),
            ) {
                // A backslash by itself joins its line to the next.
                ("\\", _) => is_continued = true,
                (_, Some((key, value))) => invocation.arguments.push(text_entry(key, &value, at)),
                (word, None) => {
                    free.extend([gap.as_str(), word]);
                    continue;
                }
            }
            free.extend(gap.matches('\n'));
        }
        let free = if is_command {
            free.trim_start().to_owned() + text[read..].trim_matches(' ')
        } else {
            free.trim().to_owned()
        };
        match invocation.spec.and_then(|spec| spec.free_form) {
            _ if free.trim().is_empty() => {}
            Some("cmd") if invocation.get("cmd").is_some() => {
                self.refuse(at, "this task has two commands, since `cmd` is given too")
            }
            Some(name) => invocation.arguments.push(text_entry(name, &free, at)),
            None if !is_command && is_template(&free) && invocation.action.route != Route::Late => {
                invocation.more.push(text_entry("", &free, at).value)
            }
            None if invocation.spec.is_some_and(|spec| !actions::takes_any_argument(spec))
                && !self.has_ansible() =>
            {
                self.refuse(at, format!("`{}` takes a mapping, or `key=value` words", invocation.action.name))
            }
            None => invocation.arguments.push(text_entry(RAW_ARGUMENTS, &free, at)),
        }
    }
}

fn free_argument(spec: Option<&ActionSpec>) -> &'static str {
    spec.and_then(|spec| spec.free_form).unwrap_or(RAW_ARGUMENTS)
}
