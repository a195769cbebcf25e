//! The guards of the settings, checked and resolved on an inventory.

use std::collections::{BTreeMap, HashMap};

use drover_api::Role;
use drover_guard::Guard;
use drover_inventory::Inventory;
use drover_model::{Quorum, Tolerance};
use serde::Deserialize;
use serde_json::Value;

use crate::{Settings, SettingsError};

/// A `[guards.NAME]` table in the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GuardSettings {
    pub hosts: String,
    pub max_down: Option<String>,
    pub one_at_a_time: Option<String>,
    #[serde(default)]
    pub windows: Vec<String>,
    #[serde(default)]
    pub approvals: u32,
    #[serde(default)]
    pub approvers: Vec<String>,
}

pub(super) fn wrong(guard: &str, key: &str, problem: impl ToString) -> SettingsError {
    SettingsError::invalid(format!("guards.{guard}.{key}"), problem)
}

impl GuardSettings {
    pub(super) fn rule(
        &self,
        name: &str,
        settings: &Settings,
    ) -> Result<(Guard, Option<Tolerance>), SettingsError> {
        if self.hosts.trim().is_empty() {
            return Err(wrong(name, "hosts", "it is empty, and so matches no host"));
        }
        let max_down = self.max_down.as_ref().map(|text| {
            let most = text
                .parse()
                .ok()
                .filter(|most| !matches!(most, Tolerance::Nodes(0) | Tolerance::MicroPercent(100_000_001..)));
            most.ok_or_else(|| {
                wrong(name, "max_down", "expected a number of hosts above 0, or a percentage such as \"25%\"")
            })
        });
        let windows = self
            .windows
            .iter()
            .map(|window| window.parse().map_err(|problem: String| wrong(name, "windows", problem)));
        let unknown = BTreeMap::new();
        let guard = Guard {
            name: name.to_owned(),
            pattern: self.hosts.clone(),
            one_at_a_time: self.one_at_a_time.clone(),
            windows: windows.collect::<Result<_, _>>()?,
            quorum: self
                .quorum(name, if settings.sign_in.is_empty() { &settings.tokens } else { &unknown })?,
            ..Guard::default()
        };
        Ok((guard, max_down.transpose()?))
    }

    /// Only a daemon's settings list the tokens, and nothing lists those who sign in.
    fn quorum(
        &self,
        name: &str,
        tokens: &BTreeMap<String, crate::TokenSettings>,
    ) -> Result<Option<Quorum>, SettingsError> {
        let is_named = |token: &String| self.approvers.is_empty() || self.approvers.contains(token);
        let able = Vec::from_iter(
            tokens
                .iter()
                .filter(|(token, it)| it.role >= Role::Approver && is_named(token))
                .map(|(token, _)| token),
        );
        if self.approvals == 0 && !self.approvers.is_empty() {
            Err(wrong(name, "approvers", "it has no effect without `approvals`"))
        } else if let Some(unable) =
            self.approvers.iter().find(|approver| !tokens.is_empty() && !able.contains(approver))
        {
            Err(wrong(
                name,
                "approvers",
                format!("there is no token {unable} with the role approver or operator"),
            ))
        } else if !tokens.is_empty() && able.len() < self.approvals as usize {
            Err(wrong(name, "approvals", format!("only {} tokens may approve", able.len())))
        } else {
            Ok((self.approvals > 0).then(|| Quorum {
                guard: Some(name.to_owned()),
                needed: self.approvals,
                approvers: self.approvers.clone(),
            }))
        }
    }
}

/// A guard whose groups have no hosts for the moment stops nothing.
pub(super) fn resolve(
    guard: &Guard,
    max_down: Option<Tolerance>,
    inventory: &Inventory,
) -> Result<Guard, SettingsError> {
    let selected = inventory.select(&guard.pattern).map_err(|error| wrong(&guard.name, "hosts", error))?;
    let hosts: HashMap<_, _> = selected
        .into_iter()
        .map(|host| Ok((host.to_owned(), zone_of(guard, host, inventory)?)))
        .collect::<Result<_, SettingsError>>()?;
    Ok(Guard { max_down: max_down.map(|most| most.of(hosts.len()).max(1)), hosts, ..guard.clone() })
}

/// The host's value of the guard's `one_at_a_time`, which is empty without one.
pub(super) fn zone_of(guard: &Guard, host: &str, inventory: &Inventory) -> Result<String, SettingsError> {
    match guard.one_at_a_time.as_ref().map(|variable| (variable, inventory.var(host, variable))) {
        None => Ok(String::new()),
        Some((_, Some(Value::String(text)))) if !text.contains("{{") => Ok(text.clone()),
        Some((_, Some(plain @ (Value::Number(_) | Value::Bool(_))))) => Ok(plain.to_string()),
        Some((variable, _)) => Err(wrong(
            &guard.name,
            "one_at_a_time",
            format!("the inventory gives {host} no plain value for `{variable}`"),
        )),
    }
}
