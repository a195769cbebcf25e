//! Draws a whole project from a seed: an inventory, plays, roles, files of tasks, and the flags to run it with.
//!
//! The same few variables are defined at every level, each with a value that names its place. Most tasks append a line
//! to one log, with what they see. A [`Theme`] keeps apart the features between which drover differs on purpose.

mod handlers;
mod keywords;
mod plays;
mod roles;
mod tasks;

use std::collections::BTreeMap;
use std::fmt;

use drover_testkit::Ansible;
use fastrand::Rng;
use serde_json::{Map, Value, json};

pub(crate) const LOG: &str = "log";
const HOSTS: [&str; 3] = ["h1", "h2", "h3"];
const VARIABLES: [&str; 3] = ["a", "b", "c"];
const TAGS: [&str; 4] = ["x", "y", "always", "never"];
const ROLES: usize = 4;
const FILES: usize = 3;

const PLUGIN: &str = "from ansible.plugins.action import ActionBase
class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        seen = self._templar.template(task_vars.get('a', '-'))
        return {'changed': True, 'seen': seen, 'ansible_facts': {'b': 'plugin'}, **self._task.args}
";

#[derive(Clone, Default)]
pub(crate) struct Project {
    /// By path. Text stands for itself, and any other value is written as JSON, which is YAML too.
    pub(crate) files: BTreeMap<String, Value>,
    pub(crate) flags: Vec<Vec<String>>,
    /// Its hosts move in step, so the order across them counts.
    pub(crate) is_in_step: bool,
}

/// What goes together in one project. The differences between these are in `docs/reference/differences.md`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Theme {
    /// Failures, with `rescue`, `always` and `force_handlers`.
    Recovery,
    /// Failures that end other hosts, and none of those sections.
    Limits,
    /// Hosts that cannot be reached, and failures in handlers.
    Outages,
    /// No failures, and the `meta` tasks that end something.
    Endings,
    /// `strategy: free`, and nothing that one host's pace could decide for another.
    Free,
}

const THEMES: [Theme; 7] = [
    Theme::Recovery,
    Theme::Recovery,
    Theme::Limits,
    Theme::Outages,
    Theme::Endings,
    Theme::Endings,
    Theme::Free,
];

struct Generator {
    chance: Rng,
    theme: Theme,
    minor_version: u32,
    /// Whether it may use real modules and plugins, which take far longer.
    uses_python: bool,
    rarely_seen: &'static str,
    project: Project,
    names: usize,
    imported_roles: usize,
}

pub(crate) fn project(seed: u64, ansible: Ansible) -> Project {
    let mut chance = Rng::with_seed(seed);
    let theme = THEMES[chance.usize(..THEMES.len())];
    let project = Project { is_in_step: theme != Theme::Free, ..Project::default() };
    let uses_python = chance.u8(..8) == 0;
    let (minor_version, rarely_seen) = (ansible.minor(), chance.choice(tasks::RARELY_SEEN).unwrap());
    let mut generator = Generator {
        chance,
        theme,
        minor_version,
        uses_python,
        rarely_seen,
        project,
        names: 0,
        imported_roles: 0,
    };
    generator.inventory();
    generator.playbook();
    generator.project
}

impl Project {
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&String, String)> {
        self.files.iter().map(|(path, content)| {
            (path, content.as_str().map_or_else(|| content.to_string(), str::to_owned))
        })
    }
}

impl fmt::Display for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.texts().try_for_each(|(path, text)| writeln!(f, "{path}: {text}"))?;
        writeln!(f, "flags: {}", self.flags.concat().join(" "))
    }
}

impl Generator {
    fn one_in(&mut self, count: u8) -> bool {
        self.chance.u8(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.chance.usize(..choices.len())].clone()
    }

    fn name(&mut self, kind: &str) -> String {
        self.names += 1;
        format!("{kind}{}", self.names)
    }

    /// Some of the variables, each with a value that no other place has.
    fn variables(&mut self, place: &str) -> Value {
        let (place, mut variables) = (self.name(place), Map::new());
        for name in VARIABLES {
            match self.chance.u8(..12) {
                0..=3 => _ = variables.insert(name.to_owned(), place.as_str().into()),
                4 if name != "c" => {
                    _ = variables
                        .insert(name.to_owned(), format!("{place}/{{{{ c | default('-') }}}}").into())
                }
                _ => {}
            }
        }
        variables.into()
    }

    fn file(&mut self, path: impl Into<String>, content: Value) {
        self.project.files.insert(path.into(), content);
    }

    fn flag(&mut self, words: &[&str]) {
        self.project.flags.push(words.iter().map(|&word| word.to_owned()).collect());
    }

    fn inventory(&mut self) {
        let mut hosts = Map::new();
        for (host, own) in HOSTS.into_iter().zip([json!(["p", "q"]), json!(["q", "p"]), json!(["q"])]) {
            let mut variables = if self.one_in(2) { self.variables("host") } else { json!({}) };
            (variables["own"], variables["on"]) = (own, self.chance.bool().into());
            hosts.insert(host.to_owned(), variables);
        }
        let all = json!({"ansible_connection": "local", "ansible_python_interpreter": "/usr/bin/python3"});
        let web = json!({"hosts": {"h1": {}, "h2": {}}, "vars": self.variables("group")});
        let mut groups = json!({"web": web});
        if self.one_in(3) {
            groups["site"] = json!({"children": {"web": {}}, "vars": self.variables("parent")});
            groups["app"] = json!({"hosts": {"h2": {}, "h3": {}}, "vars": self.variables("sibling")});
            groups["app"]["vars"]["ansible_group_priority"] = self.pick(&[1, 5]).into();
        }
        self.file("hosts.yml", json!({"all": {"hosts": hosts, "vars": all, "children": groups}}));
        for path in ["group_vars/all.yml", "group_vars/web.yml", "group_vars/by_True.yml", "host_vars/h2.yml"]
        {
            if self.one_in(4) {
                let variables = self.variables("beside");
                self.file(path, variables);
            }
        }
    }
}
