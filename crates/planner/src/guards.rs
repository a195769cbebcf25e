//! The guards of the settings: checked, resolved on the inventory, and held against new plans.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use drover_api::Role;
use drover_guard::{Guard, Guards};
use drover_inventory::Inventory;
use drover_model::playbook::{Playbook, Strategy};
use drover_model::{NodeIx, Plan, Program, Quorum, Tolerance};
use drover_runner::GuardSource;
use parking_lot::Mutex;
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

/// Follows the inventory, so that a new host is guarded with no restart.
#[derive(Clone)]
pub struct Warden {
    /// Each has no hosts yet.
    rules: Arc<[(Guard, Option<Tolerance>)]>,
    inventory: Option<PathBuf>,
    last: Arc<Mutex<Option<Reading>>>,
}

type Reading = (Instant, Arc<Guards>);

impl Warden {
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        let rules = settings
            .guards
            .iter()
            .map(|(name, guard)| guard.rule(name, settings))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            rules,
            inventory: settings.guarded_inventory.clone().or(settings.inventory.clone()),
            last: Arc::default(),
        })
    }

    /// On the inventory as it is now. It blocks.
    pub fn read(&self) -> Result<Arc<Guards>, SettingsError> {
        let Some((first, _)) = self.rules.first() else { return Ok(Arc::default()) };
        let unreadable =
            |cause: String| wrong(&first.name, "hosts", format!("it needs the settings' inventory: {cause}"));
        let path = self.inventory.as_ref().ok_or_else(|| unreadable("none is set".to_owned()))?;
        let inventory = Inventory::load(path).map_err(|error| unreadable(error.to_string()))?;
        let list = self.rules.iter().map(|(guard, max_down)| resolve(guard, *max_down, &inventory));
        let guards = Arc::new(Guards::new(list.collect::<Result<_, _>>()?));
        *self.last.lock() = Some((Instant::now(), Arc::clone(&guards)));
        Ok(guards)
    }

    /// Refuses a plan that could never get its room, and notes the approvals that it needs.
    pub(crate) fn vet(&self, plan: &mut Plan) -> Result<(), String> {
        let is_known = |name: &&String| self.rules.iter().any(|(guard, _)| guard.name == **name);
        if let Some(unknown) = plan.terms.overrides.iter().find(|name| !is_known(name)) {
            return Err(format!("there is no guard {unknown} to override"));
        } else if plan.terms.rehearsal.is_some() || self.rules.is_empty() {
            return Ok(());
        }
        let (guards, overrides) = (self.read().map_err(|error| error.to_string())?, &plan.terms.overrides);
        check_fit(plan, &guards, overrides)?;
        if let Some(rollback) = &plan.terms.rollback {
            check_fit(&rollback.plan, &guards, overrides)
                .map_err(|misfit| format!("in {}: {misfit}", rollback.name))?;
        }
        let members = Vec::from_iter(plan.members().map(|(_, node)| &node.uid));
        plan.terms.quorums =
            guards.over(&members, overrides).filter_map(|guard| guard.quorum.clone()).collect();
        Ok(())
    }
}

#[async_trait]
impl GuardSource for Warden {
    /// While the inventory is broken, the last reading of it holds.
    async fn guards(&self, age: Duration) -> Result<Arc<Guards>, String> {
        let last = self.last.lock().clone();
        match last {
            _ if self.rules.is_empty() => Ok(Arc::default()),
            Some((read_at, guards)) if read_at.elapsed() < age => Ok(guards),
            _ => {
                let warden = self.clone();
                let read = tokio::task::spawn_blocking(move || warden.read())
                    .await
                    .map_err(|error| error.to_string())?;
                read.or_else(|error| last.map(|(_, guards)| guards).ok_or(error.to_string()))
            }
        }
    }
}

fn wrong(guard: &str, key: &str, problem: impl ToString) -> SettingsError {
    SettingsError::invalid(format!("guards.{guard}.{key}"), problem)
}

impl GuardSettings {
    fn rule(&self, name: &str, settings: &Settings) -> Result<(Guard, Option<Tolerance>), SettingsError> {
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
        let guard = Guard {
            name: name.to_owned(),
            pattern: self.hosts.clone(),
            one_at_a_time: self.one_at_a_time.clone(),
            windows: windows.collect::<Result<_, _>>()?,
            quorum: self.quorum(name, &settings.tokens)?,
            ..Guard::default()
        };
        Ok((guard, max_down.transpose()?))
    }

    /// Only a daemon's settings list the tokens.
    fn quorum(
        &self,
        name: &str,
        tokens: &BTreeMap<String, crate::TokenSettings>,
    ) -> Result<Option<Quorum>, SettingsError> {
        let is_named = |token: &String| self.approvers.is_empty() || self.approvers.contains(token);
        let able = Vec::from_iter(
            tokens
                .iter()
                .filter(|(token, it)| it.role != Role::Viewer && is_named(token))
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

fn resolve(
    guard: &Guard,
    max_down: Option<Tolerance>,
    inventory: &Inventory,
) -> Result<Guard, SettingsError> {
    let selected = inventory.select(&guard.pattern).map_err(|error| wrong(&guard.name, "hosts", error))?;
    if selected.is_empty() || guard.pattern.trim().is_empty() {
        return Err(wrong(
            &guard.name,
            "hosts",
            format!("{:?} matches no host of the inventory", guard.pattern),
        ));
    }
    let zone = |host: &str| match guard
        .one_at_a_time
        .as_ref()
        .map(|variable| (variable, inventory.var(host, variable)))
    {
        None => Ok(String::new()),
        Some((_, Some(Value::String(text)))) if !text.contains("{{") => Ok(text.clone()),
        Some((_, Some(plain @ (Value::Number(_) | Value::Bool(_))))) => Ok(plain.to_string()),
        Some((variable, _)) => Err(wrong(
            &guard.name,
            "one_at_a_time",
            format!("the inventory gives {host} no plain value for `{variable}`"),
        )),
    };
    let hosts: HashMap<_, _> = selected
        .into_iter()
        .map(|host| Ok((host.to_owned(), zone(host)?)))
        .collect::<Result<_, SettingsError>>()?;
    Ok(Guard { max_down: max_down.map(|most| most.of(hosts.len()).max(1)), hosts, ..guard.clone() })
}

fn check_fit(plan: &Plan, guards: &Guards, overrides: &[String]) -> Result<(), String> {
    let misfit = |unit: &[NodeIx]| {
        let hosts = Vec::from_iter(unit.iter().map(|&node| plan.node(node).uid.as_str()));
        let found = guards
            .over(&hosts, overrides)
            .find_map(|guard| Some((guard.name.clone(), guard.misfit(hosts.iter().copied())?)));
        found.map(|(name, misfit)| format!("guard {name} {misfit}"))
    };
    let found = match &plan.program {
        Program::Graph(graph) => drover_engine::units_of_graph(plan, graph, &guards.hosts)
            .iter()
            .find_map(|unit| misfit(unit))
            .map(|misfit| format!("{misfit}, because their tasks wait for each other in both directions")),
        Program::Playbook(playbook) => playbook.batches.iter().find_map(|batch| {
            let play = &playbook.plays[batch.play];
            if play.is_harmless || matches!(play.strategy, Strategy::Window(_)) {
                return None;
            }
            let misfit = misfit(&batch.hosts)?;
            let remedy = remedy(plan, playbook, batch.play, guards, overrides);
            Some(format!(
                "{misfit} in play \"{}\"; give it {remedy}, \
                 or `drover_harmless: true` if it takes no host down",
                play.name
            ))
        }),
    };
    found.map_or(Ok(()), Err)
}

fn remedy(plan: &Plan, playbook: &Playbook, play: usize, guards: &Guards, overrides: &[String]) -> String {
    let batches = playbook.batches.iter().filter(|batch| batch.play == play);
    let hosts = Vec::from_iter(batches.flat_map(|batch| &batch.hosts).map(|&node| &plan.node(node).uid));
    let serial = guards.over(&hosts, overrides).filter_map(|guard| guard.max_down).min();
    match guards.over(&hosts, overrides).find_map(|guard| guard.one_at_a_time.as_ref()) {
        None => format!("`serial: {}`", serial.unwrap_or(1)),
        Some(variable) => {
            let serial = serial.map(|serial| format!(" with `serial: {serial}`")).unwrap_or_default();
            format!("`serial: 1`, or `drover_batch_by: {variable}`{serial}")
        }
    }
}
