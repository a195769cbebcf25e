//! Checks the tasks of a request against the built-in types and the site's.

use std::collections::BTreeMap;

use drover_model::{Circumstances, Method, TaskFault, TaskTypes, Work};
use drover_transport::settings::{Settings, SiteType};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::fields::Fields;
use crate::types::fuel::settings::Fuel;
use crate::types::{self, Request};

/// The task types that a graph may name.
#[derive(Clone, Debug)]
pub struct Catalog {
    site_types: BTreeMap<String, SiteType>,
    fuel: Fuel,
}

#[derive(Debug, thiserror::Error)]
pub enum SiteTypeError {
    #[error("`{0}` is built in, and cannot be a site type")]
    BuiltIn(String),
    #[error("the command of the site type `{0}` is empty")]
    Empty(String),
}

impl Catalog {
    pub fn new(settings: &Settings) -> Result<Self, SiteTypeError> {
        for (name, site_type) in &settings.site_types {
            if types::is_reserved(name) {
                return Err(SiteTypeError::BuiltIn(name.clone()));
            }
            if site_type.command.trim().is_empty() {
                return Err(SiteTypeError::Empty(name.clone()));
            }
        }
        Ok(Self { site_types: settings.site_types.clone(), fuel: Fuel::default() })
    }

    #[must_use]
    pub fn with_fuel(self, fuel: Fuel) -> Self {
        Self { fuel, ..self }
    }

    fn unknown(&self, task_type: &str) -> TaskFault {
        let shown: String = task_type.chars().take(64).flat_map(char::escape_debug).collect();
        let problem = if types::fuel::find_for_a_graph(task_type).is_some() {
            format!("`{shown}` needs the setting fuel.lifecycle, or a command in nodes.site_types")
        } else {
            let mut known: Vec<&str> = types::names().collect();
            known.extend(self.site_types.keys().map(String::as_str));
            format!("unknown task type `{shown}`; the known ones are {}", known.join(", "))
        };
        TaskFault { field: "type".to_owned(), problem }
    }
}

impl TaskTypes for Catalog {
    fn check(
        &self,
        task_type: &str,
        parameters: Option<&RawValue>,
        circumstances: Circumstances,
    ) -> Result<Work, TaskFault> {
        if types::IDLE.contains(&task_type) {
            return Ok(Work::Nothing);
        }
        let values: Option<Map<String, Value>> =
            serde_json::from_str(parameters.map_or("null", RawValue::get)).map_err(|_| TaskFault {
                field: "parameters".to_owned(),
                problem: "must be an object".to_owned(),
            })?;
        let values = values.unwrap_or_default();
        let fields = Fields::new("parameters", &values);
        let request = Request { task_type, fields, circumstances, fuel: &self.fuel };
        if let Some(built_in) = types::find(task_type) {
            return (built_in.check)(&request);
        }
        if let Some(site_type) = self.site_types.get(task_type) {
            return types::site::check(&request, site_type);
        }
        let is_planned = circumstances.method == Method::Planned;
        let of_fuel = types::fuel::find_for_a_graph(task_type)
            .or_else(|| types::fuel::find(task_type).filter(|_| is_planned))
            .filter(|_| self.fuel.lifecycle || circumstances.simulated)
            .ok_or_else(|| self.unknown(task_type))?;
        (of_fuel.check)(&Request { task_type: of_fuel.name, ..request })
    }
}
