//! Handlers, and the names that notify them.

use serde_json::{Value, json};

use super::{Generator, HOSTS, Theme};

impl Generator {
    pub(super) fn notification(&mut self) -> Value {
        let names = ["first", "second", "topic"].map(Value::from);
        let rarer = [json!(["second", "first"]), json!("{{ 'first' if on else 'topic' }}")];
        if self.one_in(5) { self.pick(&rarer) } else { self.pick(&names) }
    }

    /// The same handlers, in a block or an imported file.
    pub(super) fn wrapped(&mut self, handlers: Value) -> Value {
        let mut wrapper = if self.one_in(2) {
            json!({"block": handlers})
        } else {
            let file = self.name("handlers") + ".yml";
            self.file(&file, handlers);
            json!({"import_tasks": file})
        };
        wrapper["vars"] = self.variables("wrapper");
        if self.one_in(3) {
            wrapper["when"] = self.condition();
        }
        json!([wrapper])
    }

    pub(super) fn handler(&mut self, name: &str, listens: bool, is_of_play: bool) -> Value {
        let (may_fail, is_in_step) =
            (matches!(self.theme, Theme::Recovery | Theme::Outages), self.theme != Theme::Free);
        let mut handler = match self.chance.u8(..16) {
            0 | 1 if is_of_play => {
                let (file, tasks) = (self.name("handler") + ".yml", [self.mark(), self.mark()]);
                self.file(&file, json!(tasks));
                json!({"include_tasks": file})
            }
            2 if name == "first" => json!({"raw": self.mark()["raw"], "notify": "second"}),
            3 if may_fail => json!({"raw": self.mark()["raw"], "failed_when": "inventory_hostname == 'h2'"}),
            4 => json!({"set_fact": {"c": self.name("handled")}}),
            5 if self.theme == Theme::Endings => {
                return json!({"name": name, "meta": "end_host", "when": "on", "listen": "topic"});
            }
            _ => self.mark(),
        };
        handler["name"] = name.into();
        if listens || self.one_in(4) {
            handler["listen"] = "topic".into();
        }
        let is_include = handler.get("include_tasks").is_some();
        match self.chance.u8(..20) {
            0..=2 => handler["when"] = self.condition(),
            3 => self.add_loop(&mut handler, is_include),
            4 => handler["vars"] = self.variables("handler"),
            5 => handler["tags"] = self.pick(&["x", "never"]).into(),
            6 if !is_include => handler["register"] = "r".into(),
            7 if !is_include => handler["delegate_to"] = HOSTS[2].into(),
            8 if is_in_step && !may_fail => handler["run_once"] = true.into(),
            9 => handler["name"] = format!("{{{{ '{name}' }}}}").into(),
            _ => {}
        }
        handler
    }
}
