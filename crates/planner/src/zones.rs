//! The zones of the settings, and which plans they can carry out.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_access::Credentials;
use drover_exec::{Blobs, Shells, Simulator, is_of_fuel};
use drover_model::{Job, MASTER, Node, Place, Plan, Program, Work, ZONE_VARIABLE, check_zone_name};
use drover_remote::{Dispatcher, Identity, Zone, ZoneKey};
use drover_runner::this_process;
use serde::Deserialize;
use uuid::Uuid;

use crate::settings::{Settings, SettingsError};

const NEEDS_A_BROKER: &str = "workers are reached through the broker, and the settings have no amqp_url";

/// A `[zones.NAME]` table in the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ZoneSettings {
    pub key_file: PathBuf,
}

/// What runs a process's attempts.
pub struct Reach {
    pub executor: Arc<dyn drover_exec::Executor>,
    /// Those whose letters somebody has to carry.
    pub zones: Vec<Arc<Zone>>,
}

/// A new life in the zone. `setting` is what names the file.
pub fn identity_in(
    zone: &str,
    (setting, key_file): (&str, &Path),
    name: String,
    simulates: bool,
) -> Result<Identity, SettingsError> {
    let keys =
        drover_store::read_key_file(key_file).map_err(|error| SettingsError::invalid(setting, error))?;
    if keys.is_empty() {
        let problem = format!("{} has no key; `drover key new` adds one", key_file.display());
        return Err(SettingsError::invalid(setting, problem));
    }
    Ok(Identity { zone: zone.into(), id: Uuid::new_v4(), name, simulates, keys })
}

impl Settings {
    pub fn reach(
        &self,
        blobs: Arc<dyn Blobs>,
        credentials: Arc<Credentials>,
    ) -> Result<Reach, SettingsError> {
        // Only this process knows what its selectors pick.
        let has_selectors = !self.fail.is_empty() || !self.offline.is_empty();
        let simulates_alone =
            !self.is_daemon || self.amqp_url.is_none() || self.zones.is_empty() || has_selectors;
        let local: Arc<dyn drover_exec::Executor> = match self.rehearsal()? {
            Some(rehearsal) if simulates_alone => {
                return Ok(Reach { executor: Arc::new(Simulator::new(rehearsal)), zones: Vec::new() });
            }
            Some(rehearsal) => Arc::new(Simulator::new(rehearsal)),
            None => Arc::new(Shells::new(self.nodes.clone(), Arc::clone(&blobs), Arc::clone(&credentials))),
        };
        let identities = match self.amqp_url {
            None if self.is_daemon && !self.zones.is_empty() => {
                return Err(SettingsError::invalid("zones", NEEDS_A_BROKER));
            }
            None => Vec::new(),
            Some(_) => self.identities()?,
        };
        let reconnect_limit = Duration::from_secs(self.nodes.reconnect_seconds.into());
        let dispatcher =
            Dispatcher::new(local, identities, (blobs, credentials), self.lease(), reconnect_limit);
        Ok(Reach { zones: dispatcher.zones().cloned().collect(), executor: Arc::new(dispatcher) })
    }

    fn identities(&self) -> Result<Vec<Identity>, SettingsError> {
        let masters =
            self.secrets_key_file.as_deref().and_then(|file| drover_store::read_key_file(file).ok());
        let mut holders: HashMap<ZoneKey, String> =
            masters.into_iter().flatten().map(|key| (key, "secrets_key_file".to_owned())).collect();
        let identity = |(zone, ZoneSettings { key_file }): (&String, &ZoneSettings)| {
            let setting = format!("zones.{zone}.key_file");
            let identity = identity_in(zone, (&setting, key_file), this_process(), self.simulate)?;
            let mut earlier = identity.keys.iter().filter_map(|&key| holders.insert(key, setting.clone()));
            match earlier.find(|holder| *holder != setting) {
                Some(holder) => Err(SettingsError::invalid(
                    &setting,
                    format!("it has a key of {holder}; each zone needs its own"),
                )),
                None => Ok(identity),
            }
        };
        self.zones.iter().map(identity).collect()
    }
}

pub(crate) struct KnownZones {
    names: BTreeSet<String>,
    has_broker: bool,
}

impl KnownZones {
    pub(crate) fn new(settings: &Settings) -> Result<Self, SettingsError> {
        for name in settings.zones.keys() {
            check_zone_name(name)
                .map_err(|problem| SettingsError::invalid(format!("zones.{name}"), problem))?;
        }
        Ok(Self { names: settings.zones.keys().cloned().collect(), has_broker: settings.amqp_url.is_some() })
    }

    pub(crate) fn vet(&self, plan: &Plan, simulated: bool) -> Result<(), String> {
        let zoned = || plan.nodes.iter().filter_map(|node| Some((&node.uid, node.target.zone.as_deref()?)));
        if let Some((uid, zone)) = zoned().find(|(_, zone)| !self.names.contains(*zone)) {
            let known = Vec::from_iter(self.names.iter().map(String::as_str)).join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Err(format!(
                "the {ZONE_VARIABLE} of {uid} is `{zone}`, and the settings have no such zone; they have {known}"
            ));
        }
        match (zoned().next(), &plan.program) {
            (Some((uid, zone)), _) if !simulated && !self.has_broker => {
                Err(format!("{uid} is in zone {zone}: {NEEDS_A_BROKER}"))
            }
            (Some(_), Program::Graph(_)) => vet_tasks(plan),
            _ => Ok(()),
        }
    }
}

/// One process has to reach all the nodes on which an attempt works.
fn vet_tasks(plan: &Plan) -> Result<(), String> {
    let Program::Graph(graph) = &plan.program else { return Ok(()) };
    let by_uid: HashMap<&str, &Node> = plan.nodes.iter().map(|node| (node.uid.as_str(), node)).collect();
    let place = |node: &Node| match &node.target.zone {
        Some(zone) => format!("{} in zone {zone}", node.uid),
        None => format!("{}, which is in no zone", node.uid),
    };
    for task in &graph.tasks {
        let (Some(own), Work::Run(job)) =
            (task.node.map(|node| plan.node(node)), &graph.works[task.work as usize])
        else {
            continue;
        };
        let Job { action, touches, .. } = job;
        let name = &graph.names[task.name as usize].text;
        let on = by_uid.get(MASTER).copied().filter(|_| job.place == Place::Master).unwrap_or(own);
        let mut touched = touches.iter().filter_map(|uid| by_uid.get(uid.as_str()));
        if let Some(zoned) =
            [own, on].into_iter().find(|node| node.target.zone.is_some() && is_of_fuel(action))
        {
            return Err(format!(
                "task \"{name}\" is of Fuel's life cycle, which no worker runs, and works on {}",
                place(zoned)
            ));
        } else if let Some(other) = touched.find(|other| other.target.zone != on.target.zone) {
            return Err(format!("task \"{name}\" cannot work both on {} and on {}", place(on), place(other)));
        }
    }
    Ok(())
}
