//! Plays, roles, handlers and the command line.

use serde_json::{Value, json};

use super::keywords::Place;
use super::tasks::Scope;
use super::{Generator, ROLES, Theme};

pub(super) const NOTIFICATIONS: [&str; 3] = ["first", "second", "topic"];

impl Generator {
    pub(super) fn playbook(&mut self) {
        let mut plays = vec![self.play(true)];
        if self.one_in(6) {
            let play = self.play(false);
            plays.push(if self.one_in(2) { play } else { self.imported(play) });
        }
        // What Ansible makes of `--start-at-task` in later batches, or at the first task, is a listed difference.
        let may_start_late = plays[0].get("serial").is_none() && plays[0]["tasks"][0]["name"] != "start";
        self.file("site.yml", plays.into());
        match self.chance.u8(..24) {
            0 | 1 => self.flag(&["--tags", "x,untagged"]),
            2 => self.flag(&["--tags", "y"]),
            3 | 4 => self.flag(&["--skip-tags", "x"]),
            5 => self.flag(&["--check"]),
            6 | 7 => self.flag(&["--limit", "h2,h3"]),
            8 => self.flag(&["-e", "a=extra", "-e", "outer=extra"]),
            9 | 10 if may_start_late => self.flag(&["--start-at-task", "start"]),
            _ => {}
        }
    }

    fn imported(&mut self, play: Value) -> Value {
        self.file("other.yml", json!([play]));
        let mut import = json!({"import_playbook": "other.yml", "vars": self.variables("playbook")});
        if self.one_in(3) {
            import["when"] = self.condition();
        }
        import
    }

    fn play(&mut self, is_first: bool) -> Value {
        let hosts = self.pick(&["all", "h1:h2", "web", "h2:h3"]);
        let mut play = json!({"hosts": hosts, "gather_facts": false, "vars": self.variables("play")});
        self.rollout_keywords(&mut play);
        self.inherited_keywords(&mut play, Place::Play);
        if self.one_in(2) {
            play["roles"] = (0..self.chance.usize(1..3)).filter_map(|_| self.role_entry(0)).collect();
        }
        for (section, rarity) in [("pre_tasks", 6), ("tasks", 1), ("post_tasks", 6)] {
            if self.one_in(rarity) {
                play[section] = self.tasks(Scope::default(), if rarity == 1 { 4 } else { 2 }).into();
            }
        }
        if is_first {
            let mut start = self.mark();
            (start["name"], start["tags"]) = ("start".into(), json!(["always"]));
            let tasks = play["tasks"].as_array_mut().unwrap();
            tasks.insert(self.chance.usize(..=tasks.len()), start);
        }
        play["handlers"] = ["first", "second"].map(|name| self.handler(name, name == "second", true)).into();
        play
    }

    /// Those that only a play has.
    fn rollout_keywords(&mut self, play: &mut Value) {
        let theme = self.theme;
        match theme {
            Theme::Free => play["strategy"] = "free".into(),
            Theme::Recovery if self.one_in(4) => play["force_handlers"] = true.into(),
            Theme::Limits if self.one_in(3) => play["max_fail_percentage"] = self.pick(&[0, 40, 60]).into(),
            _ => {}
        }
        if self.one_in(5) {
            play["serial"] = self.pick(&[json!(1), json!(2), json!("50%"), json!([1, 2])]);
        }
        match self.chance.u8(..24) {
            0 | 1 => play["order"] = self.pick(&["reverse_inventory", "sorted", "reverse_sorted"]).into(),
            2..=5 => {
                let (name, variables) = (self.name("vars") + ".yml", self.variables("varsfile"));
                self.file(&name, variables);
                play["vars_files"] = json!([name]);
            }
            6 => {
                play["vars_prompt"] =
                    json!([{"name": "b", "prompt": "b", "default": "prompt", "private": false}])
            }
            7 if self.minor_version >= 20 => play["validate_argspec"] = false.into(),
            8..=12 if self.uses_python => {
                (play["gather_facts"], play["gather_subset"]) = (true.into(), json!(["!all", "!min"]));
                (play["gather_timeout"], play["fact_path"]) = (20.into(), "/nonexistent".into());
            }
            _ => {}
        }
    }

    fn handler(&mut self, name: &str, listens: bool, is_of_play: bool) -> Value {
        let mut handler = match self.chance.u8(..12) {
            0 if is_of_play => {
                let (file, task) = (self.name("handler") + ".yml", self.mark());
                self.file(&file, json!([task]));
                json!({"include_tasks": file})
            }
            1 if name == "first" => json!({"raw": self.mark()["raw"], "notify": "second"}),
            _ => self.mark(),
        };
        handler["name"] = name.into();
        if listens || self.one_in(4) {
            handler["listen"] = "topic".into();
        }
        if self.one_in(8) {
            handler["when"] = self.condition();
        }
        handler
    }

    /// The name of a role from `first` on, which is written if it has not been. A role uses only later ones.
    pub(super) fn role(&mut self, first: usize) -> Option<String> {
        let number = (first < ROLES).then(|| self.chance.usize(first..ROLES.min(first + 2)))?;
        let (name, folder) = (format!("r{number}"), format!("roles/r{number}"));
        if self.project.files.contains_key(&format!("{folder}/tasks/main.yml")) {
            return Some(name);
        }
        let tasks = self.tasks(Scope::of_role(number), 2);
        self.file(format!("{folder}/tasks/main.yml"), tasks.into());
        self.keep_end_role_from_imports(&folder);
        for part in ["defaults", "vars"] {
            if self.one_in(2) {
                let variables = self.variables(&format!("{name}{part}"));
                self.file(format!("{folder}/{part}/main.yml"), variables);
            }
        }
        if self.one_in(2) {
            let name = self.pick(&["first", "second", "third"]);
            let mut handler = self.handler(name, name == "third", false);
            // Ansible's hosts fall out of step once a handler has notified itself, as it would by inheritance.
            if handler.get("notify").is_none() {
                handler["notify"] = json!([]);
            }
            self.file(format!("{folder}/handlers/main.yml"), json!([handler]));
        }
        if self.one_in(2) {
            let meta = json!({"dependencies": Vec::from_iter(self.role_entry(number + 1)), "allow_duplicates": self.one_in(4)});
            self.file(format!("{folder}/meta/main.yml"), meta);
        }
        Some(name)
    }

    /// Ansible's `end_role` stops at the end of a role that this one imports, which is a listed difference.
    fn keep_end_role_from_imports(&mut self, folder: &str) {
        let own = self.project.files.iter_mut().filter(|(path, _)| path.starts_with(folder));
        let own = Vec::from_iter(own.map(|(_, content)| content));
        if own.iter().any(|content| content.to_string().contains("import_role")) {
            for content in own {
                *content = content.to_string().replace("end_role", "noop").parse().unwrap();
            }
        }
    }

    fn role_entry(&mut self, first: usize) -> Option<Value> {
        let name = self.role(first)?;
        let mut entry = if self.one_in(2) { self.variables("param") } else { json!({}) };
        entry["role"] = name.into();
        if self.one_in(2) {
            self.inherited_keywords(&mut entry, Place::Role);
        }
        Some(entry)
    }
}
