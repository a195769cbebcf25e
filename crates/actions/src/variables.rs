//! `set_fact` and `include_vars`.

use drover_inventory::{Files, read_vars, tagged};
use drover_jinja::{self as jinja, Dependencies, json};
use drover_project::places_for;
use drover_project::words::is_variable_name;
use serde_json::{Map, Value as Json, json};

use crate::{Local, Raw};

impl Local<'_> {
    pub(super) fn set_fact(&self) -> jinja::Result<Raw> {
        let mut variables = self.arguments.clone();
        let is_cacheable = variables.shift_remove("cacheable").as_ref().and_then(json::truth) == Some(true);
        if let Some(name) = variables.keys().find(|name| !is_variable_name(name)) {
            return Err(format!("`{name}` is not a name for a variable: use letters, digits and `_`").into());
        } else if variables.is_empty() {
            return Err("`set_fact` needs at least one variable".into());
        }
        if self.context.is_legacy()
            && self.context.world.setup.configuration.flag("JINJA2_NATIVE") != Some(true)
        {
            let is_spelled_truth = |json: &&mut Json| {
                json.as_str().is_some_and(|text| {
                    matches!(text.to_lowercase().as_str(), "true" | "false" | "yes" | "no")
                })
            };
            variables.values_mut().filter(is_spelled_truth).for_each(|json| *json = json::truth(json).into());
        }
        let mut raw = Raw::default();
        if self.definition.keeps_result() {
            raw.set("ansible_facts", variables.clone());
        }
        raw.result.facts = if is_cacheable { variables.clone() } else { Map::new() };
        raw.result.variables = variables;
        Ok(raw)
    }

    pub(super) fn include_vars(&self) -> jinja::Result<Raw> {
        self.context.require_read()?;
        // As a result and not as an error, so that `failed_when` can excuse it.
        Ok(self.included_variables().unwrap_or_else(|fault| {
            let (message, raw) = (fault.to_string(), Raw::from(fault));
            raw.with("message", message)
                .with("ansible_facts", json!({}))
                .with("ansible_included_var_files", json!([]))
        }))
    }

    fn included_variables(&self) -> jinja::Result<Raw> {
        let (project, name) =
            (&self.context.world.project, self.arguments["file"].as_str().unwrap_or_default());
        let found = places_for(&self.context.search_path(), "vars", name)
            .map(|path| project.relative(&path))
            .find(|path| project.kind(path).is_some());
        let path = found.ok_or_else(|| format!("Could not find or access '{name}'"))?;
        let variables = read_vars(&**project, &path).map_err(|error| error.to_string())?;
        let variables =
            match self.arguments.get("name").and_then(Json::as_str).filter(|name| !name.is_empty()) {
                Some(name) => Map::from_iter([(name.to_owned(), variables.into())]),
                None => variables,
            };
        let mut raw = Raw::default().with("ansible_included_var_files", json!([project.absolute(&path)]));
        if self.definition.keeps_result() {
            raw.set("ansible_facts", tagged::untagged(variables.clone().into()));
        }
        raw.result.effects_mut().included = variables;
        Ok(raw)
    }
}
