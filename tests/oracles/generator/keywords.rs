//! The keywords that tasks inherit, and loops.

use serde_json::{Value, json};

use super::{Generator, HOSTS, TAGS, Theme};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Play,
    Role,
    /// A block, an import, or what an include applies.
    Block,
    Task,
}

impl Generator {
    pub(super) fn condition(&mut self) -> Value {
        let conditions = [
            json!("on"),
            json!("inventory_hostname != 'h2'"),
            json!("inventory_hostname != 'h1'"),
            json!("a is defined"),
            json!(["b is undefined or on", true]),
            json!("item | default('p') == 'p'"),
            json!("r is undefined or r is not changed"),
            json!("b is undefined or b is not match('fact')"),
            json!(false),
        ];
        self.pick(&conditions)
    }

    /// It is never `omit`, for which Ansible fails a task from 2.19 on if a parent has a template there.
    fn truth(&mut self) -> Value {
        let values = [json!(true), json!(true), json!(false), json!("{{ on }}")];
        self.pick(&values)
    }

    pub(super) fn inherited_keywords(&mut self, owner: &mut Value, place: Place) {
        if place != Place::Play && self.one_in(3) {
            owner["vars"] = self.variables("vars");
        }
        for _ in 0..self.chance.usize(..3) {
            if let Some((name, value)) = self.inherited_keyword(place) {
                owner[name] = value;
            }
        }
    }

    fn inherited_keyword(&mut self, place: Place) -> Option<(&'static str, Value)> {
        let (is_within_play, is_in_step) = (place != Place::Play, self.theme != Theme::Free);
        Some(match self.chance.u8(..32) {
            0..=3 if is_within_play => ("when", self.condition()),
            4..=6 => ("tags", json!([self.pick(&TAGS[..if is_within_play { 4 } else { 2 }])])),
            7..=9 if is_within_play => {
                ("delegate_to", self.pick(&[HOSTS[0], HOSTS[2], "{{ groups.web[1] }}", "{{ omit }}"]).into())
            }
            10 if is_within_play && is_in_step => ("delegate_facts", true.into()),
            11..=14 if matches!(place, Place::Block | Place::Task) => ("notify", self.notification()),
            15 | 16 if is_in_step && is_within_play => {
                ("run_once", self.pick(&[json!(true), json!("{{ c is undefined or true }}"), json!(false)]))
            }
            // In Ansible a template here turns `any_errors_fatal` off.
            17 | 18 => {
                ("ignore_errors", if self.theme == Theme::Limits { true.into() } else { self.truth() })
            }
            19 | 20 if self.theme == Theme::Limits => {
                ("any_errors_fatal", self.pick(&[json!(true), json!(false), json!("{{ 1 > 2 }}")]))
            }
            19 | 20 if self.theme == Theme::Outages => ("ignore_unreachable", self.chance.bool().into()),
            21 => ("check_mode", self.truth()),
            22 | 23 => ("environment", json!({"E": self.name("env")})),
            24 | 25 => {
                ("module_defaults", json!({"set_fact": {self.pick(&["a", "c"]): self.name("default")}}))
            }
            26 => ("throttle", self.pick(&[json!(1), json!("{{ 1 + 1 }}")])),
            27..=29 => {
                let harmless = [
                    ("become", json!(false)),
                    ("become_exe", json!("sudo")),
                    ("become_flags", json!("-n")),
                    ("become_method", json!("sudo")),
                    ("become_user", json!("{{ 'root' }}")),
                    (
                        "collections",
                        json!([if self.uses_python { "ansible.legacy" } else { "ansible.builtin" }]),
                    ),
                    ("connection", json!("local")),
                    ("debugger", json!("never")),
                    ("diff", json!(true)),
                    ("ignore_unreachable", json!(true)),
                    ("no_log", json!(false)),
                    ("port", json!(22)),
                    ("remote_user", json!("root")),
                    ("timeout", json!("{{ 60 }}")),
                ];
                self.pick(&harmless)
            }
            _ => return None,
        })
    }

    /// An include's items have a name of their own as often as not, as people write them.
    pub(super) fn add_loop(&mut self, task: &mut Value, is_include: bool) {
        let (keyword, items) = self.pick(&[
            ("loop", json!(["p", "q"])),
            ("loop", json!(["p", "p"])),
            ("loop", json!("{{ own }}")),
            ("loop", json!("{{ own }}")),
            ("loop", json!(["{{ inventory_hostname }}"])),
            ("loop", json!([])),
            ("with_list", json!("{{ own }}")),
            if self.uses_python { ("with_sequence", json!("count=2")) } else { ("with_items", json!("p")) },
            ("with_items", json!([["p"], "{{ c | default('q') }}"])),
        ]);
        // Under `free`, Ansible orders the items of an include by whichever hosts come to it together.
        let is_left_to_chance = is_include && self.theme == Theme::Free && items == "{{ own }}";
        task[keyword] = if is_left_to_chance { json!(["q", "p"]) } else { items };
        match self.chance.u8(..8) {
            0..=3 if is_include => task["loop_control"] = json!({"loop_var": "outer"}),
            4 => task["loop_control"] = json!({"index_var": "b", "label": "{{ item }}"}),
            6 => task["loop_control"] = json!({"extended": true, "pause": 0}),
            5 if !is_include => task["loop_control"] = json!({"extended": true, "break_when": "item == 'p'"}),
            _ => {}
        }
    }
}
