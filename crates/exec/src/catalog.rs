//! Checks the tasks of a request against the built-in types and the site's.

use std::collections::BTreeMap;

use drover_model::{Circumstances, TaskFault, TaskTypes, Work};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::fields::Fields;
use crate::settings::{Settings, SiteType};
use crate::types::{self, Request};

/// The task types that a graph may name.
#[derive(Clone, Debug)]
pub struct Catalog {
    site_types: BTreeMap<String, SiteType>,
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
        Ok(Self { site_types: settings.site_types.clone() })
    }

    fn unknown(&self, task_type: &str) -> TaskFault {
        let shown: String = task_type.chars().take(64).flat_map(char::escape_debug).collect();
        let problem = if types::site::PROVISIONING.contains(&task_type) {
            format!("`{shown}` is a site type, which the setting nodes.site_types must map to a command")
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
        let request = Request { task_type, fields: Fields::new("parameters", &values), circumstances };
        if let Some(built_in) = types::find(task_type) {
            return (built_in.check)(&request);
        }
        match self.site_types.get(task_type) {
            Some(site_type) => types::site::check(&request, site_type),
            None if circumstances.simulated && types::site::PROVISIONING.contains(&task_type) => {
                types::site::check(&request, &types::site::unmapped())
            }
            None => Err(self.unknown(task_type)),
        }
    }
}
