//! Lists of tasks: marks in the log, what sets variables, failures, blocks, includes, imports and `meta`.

use serde_json::{Value, json};

use super::keywords::Place;
use super::{FILES, Generator, LOG, PLUGIN, TAGS, Theme};

const SEEN: &str = "a={{ a | default('-') }} b={{ b | default('-') }} c={{ c | default('-') }} item={{ item | default('-') }} \
    outer={{ outer | default('-') }} role={{ role_name | default('-') }} on={{ ansible_host }} \
    parents={{ ansible_parent_role_names | default([]) | join(',') }}";
const SEEN_IN_STEP: &str = "hosts={{ ansible_play_hosts | join(',') }} batch={{ ansible_play_batch | join(',') }} \
    roles={{ role_names | join(',') }} groups={{ group_names | join(',') }}";
/// One of these is in each project's marks, since all together would slow Ansible down.
pub(super) const RARELY_SEEN: [&str; 12] = [
    "hostvars.h3.b",
    "hostvars[inventory_hostname].a",
    "ansible_play_hosts_all | join(',')",
    "ansible_check_mode",
    "ansible_failed_task.action",
    "ansible_play_role_names | join(',')",
    "ansible_dependent_role_names | sort | join(',')",
    "ansible_loop_var",
    "ansible_loop.revindex",
    "ansible_facts.b",
    "groups.web | join(',')",
    "named.a",
];
/// Of the last registered result, and of the items of a loop.
const REGISTERED: &str = "{% for it in [r | default({})] + (r.results | default([])) %}[{{ it.keys() | reject('in', ['warnings', 'deprecations', 'invocation']) | reject('match', '_ansible_') | sort | join(',') }}\
    {% for key in ['changed', 'failed', 'skipped', 'rc', 'attempts', 'item', 'seen'] if key in it %} {{ it[key] }}{% endfor %}]{% endfor %} \
    failed={{ ansible_failed_result.rc | default('-') }}";

/// Where a list of tasks stands.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope {
    role: Option<usize>,
    /// Blocks and files within each other.
    depth: usize,
}

impl Scope {
    pub(super) fn of_role(number: usize) -> Self {
        Self { role: Some(number), depth: 1 }
    }

    fn inner(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

impl Generator {
    fn line(&mut self) -> String {
        let shared = match self.theme {
            Theme::Free => String::new(),
            _ => format!("{SEEN_IN_STEP} rare={{{{ {} | default('-') }}}}", self.rarely_seen),
        };
        format!("{} {{{{ inventory_hostname }}}} {SEEN} {shared} {REGISTERED}", self.name("t"))
    }

    pub(super) fn mark(&mut self) -> Value {
        json!({"raw": format!("echo \"{}\" >> {LOG}", self.line())})
    }

    pub(super) fn tasks(&mut self, scope: Scope, most: usize) -> Vec<Value> {
        let mut tasks = Vec::from_iter((0..self.chance.usize(1..=most)).map(|_| self.task(scope)));
        if tasks.last().is_some_and(|last| last.get("raw").is_none()) {
            tasks.push(self.mark());
        }
        tasks
    }

    fn task(&mut self, scope: Scope) -> Value {
        let may_nest = scope.depth < FILES;
        let found = match self.chance.u8(..24) {
            0..=2 if may_nest => Some(self.block(scope)),
            3..=5 if may_nest => Some(self.use_of_file(scope)),
            6..=9 => self.use_of_role(scope),
            10 | 11 => Some(self.meta(scope)),
            12..=14 if matches!(self.theme, Theme::Recovery | Theme::Limits) => Some(self.failure()),
            12 if self.theme == Theme::Outages => Some(self.failure()),
            13 | 14 if self.theme == Theme::Outages => Some(self.outage()),
            _ => None,
        };
        found.unwrap_or_else(|| self.action())
    }

    fn action(&mut self) -> Value {
        let mut task = match self.chance.u8(..20) {
            0..=2 => {
                json!({"set_fact": {"b": self.name("fact") + "{{ item | default('') }}", "cacheable": self.one_in(4)}})
            }
            3 => json!({"action": "set_fact", "args": {"a": self.name("fact"), "c": "{{ omit }}"}}),
            4 => {
                let (file, variables) = (self.name("included") + ".yml", self.variables("included"));
                self.file(&file, variables);
                self.pick(&[
                    json!({"include_vars": file}),
                    json!({"include_vars": {"file": file, "name": "named"}}),
                ])
            }
            5 => json!({"group_by": {"key": "by_{{ on }}"}}),
            6 if self.theme != Theme::Free => {
                let new = json!({"name": "h4", "on": true, "own": ["p"], "a": self.name("added")});
                let known = json!({"name": "h3", "groups": "web", "c": self.name("added")});
                json!({"add_host": self.pick(&[new, known])})
            }
            7 => json!({"debug": {"msg": "{{ a | default('-') }}"}, "changed_when": "on"}),
            8..=11 if self.uses_python => {
                json!({"shell": format!("echo \"{} env=$E\" >> {LOG}", self.line()), "async": 0, "poll": 0})
            }
            12 | 13 if self.uses_python => json!({"ping": {"data": "{{ a | default('-') }}"}}),
            14..=16 if self.uses_python => {
                self.file("action_plugins/probe.py", PLUGIN.into());
                json!({"probe": {"rc": 0}})
            }
            17 if self.theme != Theme::Free => {
                let fact = json!({"b": self.name("spread")});
                let delegates_facts = self.chance.bool();
                return json!({"set_fact": fact, "loop": ["h3", "h1"], "delegate_to": "{{ item }}", "delegate_facts": delegates_facts});
            }
            18 => json!({"local_action": {"module": "raw", "args": {"_raw_params": self.mark()["raw"]}}}),
            _ => self.mark(),
        };
        self.inherited_keywords(&mut task, Place::Task);
        if self.one_in(5) {
            self.add_loop(&mut task, false);
        }
        match self.chance.u8(..12) {
            0..=2 => task["register"] = "r".into(),
            5 => task["changed_when"] = self.condition(),
            3 => (task["register"], task["failed_when"]) = ("r".into(), "r.changed is undefined".into()),
            4 => {
                (task["register"], task["until"]) = ("r".into(), "r.attempts | default(1) > 1".into());
                (task["retries"], task["delay"]) = (self.pick(&[json!(2), json!("{{ 1 + 1 }}")]), 0.into());
            }
            _ => {}
        }
        task
    }

    fn failure(&mut self) -> Value {
        let mut task = self.pick(&[
            json!({"raw": "exit 3"}),
            json!({"raw": "exit 3"}),
            json!({"fail": {"msg": "no"}}),
            json!({"assert": {"that": ["item | default('q') == 'p'"]}, "loop": ["p", "q"]}),
            json!({"raw": "true", "failed_when": true}),
            json!({"raw": "echo {{ missing }}"}),
            json!({"raw": "true", "delay": "{{ missing }}"}),
            json!({"raw": "true", "until": false, "retries": 1, "delay": 0}),
            json!({"raw": "true", "loop": "{{ missing }}"}),
            json!({"raw": "true", "changed_when": "missing > 1"}),
            json!({"raw": "test {{ item }} = q", "loop": "{{ own }}", "notify": "first"}),
            json!({"set_fact": {"a": "failed{{ item }}"}, "loop": ["p", "q"], "failed_when": "item == 'q'"}),
        ]);
        task["when"] = self.pick(&["inventory_hostname == 'h2'", "inventory_hostname == 'h1'", "on"]).into();
        if self.one_in(3) {
            task["register"] = "r".into();
        }
        if self.theme != Theme::Limits {
            task["run_once"] = false.into();
        }
        task
    }

    /// Nothing listens at that port.
    fn outage(&mut self) -> Value {
        let login = json!({"ansible_connection": "ssh", "ansible_host": "127.0.0.1", "ansible_port": 1});
        let mut task = json!({"raw": "true", "vars": login, "run_once": false, "delegate_to": "{{ omit }}"});
        task["when"] = self.pick(&["inventory_hostname == 'h2'", "on"]).into();
        match self.chance.u8(..6) {
            0 | 1 => (task["register"], task["ignore_unreachable"]) = ("r".into(), true.into()),
            2 => task["loop"] = json!(["p", "q"]),
            _ => {}
        }
        task
    }

    fn block(&mut self, scope: Scope) -> Value {
        let mut block = json!({"block": self.tasks(scope.inner(), 2)});
        if self.theme == Theme::Recovery && self.one_in(2) {
            let failure = self.failure();
            block["block"].as_array_mut().unwrap().insert(0, failure);
        }
        for section in ["rescue", "always"] {
            if self.theme != Theme::Limits && self.one_in(2) {
                block[section] = self.tasks(scope.inner().inner(), 1).into();
            }
        }
        self.inherited_keywords(&mut block, Place::Block);
        block
    }

    fn use_of_file(&mut self, scope: Scope) -> Value {
        let roles_imported = self.imported_roles;
        let (name, tasks) = (self.name("file"), Value::from(self.tasks(scope.inner(), 2)));
        // An import in a file whose name depends on the host is a listed difference.
        let may_depend_on_host = !tasks.to_string().contains("import_tasks");
        let folder = scope.role.map(|number| format!("roles/r{number}/tasks/")).unwrap_or_default();
        let tasks = if self.one_in(24) { json!([]) } else { tasks };
        self.file(format!("{folder}{name}.yml"), tasks);
        // The first host to include an imported role gives its variables to all, wherever those are under `free`.
        if self.one_in(3) || self.theme == Theme::Free && self.imported_roles > roles_imported {
            return self.import("import_tasks", json!({"file": format!("{name}.yml")}));
        }
        let file = if self.one_in(5) && may_depend_on_host {
            let other = self.mark();
            self.file(format!("{folder}{name}b.yml"), json!([other]));
            format!("{name}{{{{ 'b' if on else '' }}}}.yml")
        } else {
            format!("{name}.yml")
        };
        self.include("include_tasks", json!({"file": file}))
    }

    fn use_of_role(&mut self, scope: Scope) -> Option<Value> {
        let mut arguments = json!({"name": self.role(scope.role.map_or(0, |number| number + 1))?});
        if self.one_in(4) {
            arguments["allow_duplicates"] = false.into();
        }
        for part in ["tasks_from", "vars_from", "defaults_from"] {
            if self.one_in(8) {
                arguments[part] = "other".into();
            }
        }
        if self.one_in(3) && self.theme != Theme::Free {
            arguments["public"] = self.chance.bool().into();
        }
        if !self.one_in(2) && self.theme != Theme::Free {
            return Some(self.include("include_role", arguments));
        }
        // The variables of the handlers of a role that a role imports are a listed difference. It depends only on roles of later names.
        let first = format!("roles/{}", arguments["name"].as_str()?);
        let has_handlers = |path: &String| *path > first && path.ends_with("/handlers/main.yml");
        let is_listed = scope.role.is_some() && self.project.files.keys().any(has_handlers);
        (!is_listed).then(|| self.import("import_role", arguments))
    }

    fn import(&mut self, action: &str, arguments: Value) -> Value {
        self.imported_roles += usize::from(action == "import_role");
        let mut task = json!({action: arguments});
        self.inherited_keywords(&mut task, Place::Block);
        task
    }

    fn include(&mut self, action: &str, mut arguments: Value) -> Value {
        if self.one_in(3) {
            arguments["apply"] = json!({});
            self.inherited_keywords(&mut arguments["apply"], Place::Block);
        }
        let mut task = json!({action: arguments});
        for (keyword, rarity) in
            [("vars", 2), ("when", 5), ("tags", 6), ("register", 8), ("ignore_errors", 12), ("run_once", 16)]
        {
            if self.one_in(rarity) {
                task[keyword] = match keyword {
                    "vars" => self.variables("include"),
                    "when" => self.condition(),
                    "tags" => self.pick(&["x", "y", "always"]).into(),
                    "ignore_errors" => true.into(),
                    "run_once" => (self.theme == Theme::Endings).into(),
                    _ => "r".into(),
                };
            }
        }
        if self.one_in(3) {
            self.add_loop(&mut task, true);
            // What an omitted keyword lets hold is a listed difference, and in Ansible a loop changes it.
            let applied = task[action].get_mut("apply").and_then(Value::as_object_mut);
            applied.into_iter().for_each(|applied| applied.retain(|_, value| value != "{{ omit }}"));
        }
        task
    }

    fn meta(&mut self, scope: Scope) -> Value {
        let mut names =
            vec!["flush_handlers", "flush_handlers", "flush_handlers", "noop", "reset_connection"];
        if self.theme == Theme::Endings {
            names.extend([
                "end_host",
                "end_host",
                "end_batch",
                "end_play",
                "clear_facts",
                "clear_host_errors",
                "refresh_inventory",
            ]);
            names.extend(scope.role.map(|_| ["end_role"; 4]).into_iter().flatten());
        }
        let mut task = json!({"meta": self.pick(&names)});
        if task["meta"].as_str().is_some_and(|name| name.starts_with("end_")) || self.one_in(4) {
            task["when"] = self.pick(&["on", "inventory_hostname == 'h2'"]).into();
        }
        if self.one_in(6) {
            task["tags"] = self.pick(&TAGS).into();
        }
        task
    }
}
