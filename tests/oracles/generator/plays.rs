//! Plays and the command line.

use serde_json::{Value, json};

use super::keywords::Place;
use super::tasks::Scope;
use super::{Generator, Theme};

impl Generator {
    pub(super) fn playbook(&mut self) {
        let mut plays = vec![self.play(true)];
        if self.one_in(4) {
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
            11 => self.flag(&["--tags", "tagged", "--skip-tags", "y"]),
            // Ansible crashes at an `end_role` if the tags leave out the step that ends a role.
            12 if !self.project.to_string().contains("end_role") => {
                self.flag(&["--tags", "never,all", "--skip-tags", "always"])
            }
            14 => self.flag(&["--limit", "!h1"]),
            15 => self.flag(&["--skip-tags", "untagged"]),
            13 if self.theme == Theme::Recovery => self.flag(&["--force-handlers"]),
            _ => {}
        }
    }

    fn imported(&mut self, play: Value) -> Value {
        let (name, play) =
            (self.name("other") + ".yml", if self.one_in(4) { self.imported(play) } else { play });
        self.file(&name, json!([play]));
        let mut import = json!({"import_playbook": name, "vars": self.variables("playbook")});
        if self.one_in(3) {
            import["when"] = self.condition();
        }
        if self.one_in(3) {
            import["tags"] = self.pick(&["x", "y"]).into();
        }
        import
    }

    fn play(&mut self, is_first: bool) -> Value {
        // The last two are for hosts and groups that the first play has added.
        let patterns = ["all", "h1:h2", "web", "h2:h3", "all:!h2", "by_True:h1", "h4:h2"];
        let hosts = self.pick(&patterns[..if is_first { 5 } else { 7 }]);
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
        if self.one_in(6) {
            play["handlers"] = self.wrapped(play["handlers"].take());
        }
        play
    }

    /// Those that only a play has.
    fn rollout_keywords(&mut self, play: &mut Value) {
        let theme = self.theme;
        match theme {
            Theme::Free => play["strategy"] = self.pick(&["free", "free", "host_pinned"]).into(),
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
}
