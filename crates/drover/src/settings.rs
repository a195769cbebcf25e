//! Settings come from a file, then `DROVER_*` variables, then flags. Later ones win.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::Args;
use config::{Config, ConfigError, Environment, File, FileFormat};
use drover_planner::Settings;
use serde::Serialize;
use serde_json::{Map, Value};

/// In a variable, the items of these are separated by spaces.
const LISTS: [&str; 3] = ["fail", "offline", "nodes.rsync_options"];
/// How the keys begin whose values no message may quote.
const SECRETS: [&str; 6] = ["token", "database_", "amqp_", "webhooks", "credentials", "projects"];

#[derive(Debug, Args, Serialize)]
pub(crate) struct StoreFlags {
    /// A postgres:// or sqlite: URL [default: SQLite in the state folder]
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
}

#[derive(Debug, Args, Serialize)]
pub(crate) struct InventoryFlag {
    /// An Ansible inventory. A playbook takes several
    #[arg(short, long, alias = "inventory-file", value_name = "FILE")]
    #[serde(serialize_with = "first")]
    pub(crate) inventory: Vec<PathBuf>,
}

fn first<S: serde::Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    paths.first().serialize(serializer)
}

#[derive(Debug, Args, Serialize)]
pub(crate) struct FleetFlags {
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) inventory: InventoryFlag,
    /// How many nodes of a deployment may run a task at one time, or 0 for all [default: 256]
    #[arg(long, value_name = "N")]
    max_busy: Option<u32>,
    /// Kill the tasks that a stop has awaited for this long [default: never]
    #[arg(long, value_name = "N")]
    drain_seconds: Option<u32>,
}

#[derive(Debug, Args, Serialize)]
#[command(next_help_heading = "Simulation")]
pub(crate) struct SimulationFlags {
    /// Touch no node: every task passes at once, unless the flags below say otherwise
    #[arg(long)]
    simulate: bool,
    /// Make tasks fail: nodes or groups (`1,3-5,web`), or `task:NAME[@NODES]`
    #[arg(long, value_name = "SELECTOR")]
    fail: Vec<String>,
    /// Make nodes or groups not answer
    #[arg(long, value_name = "SELECTOR")]
    offline: Vec<String>,
    /// Make each task take this long
    #[arg(long, value_name = "SECONDS")]
    task_seconds: Option<f64>,
}

/// `flags` serializes to a map whose keys are settings. Those that were not given change nothing.
pub(crate) fn load(file: Option<&Path>, flags: &impl Serialize) -> anyhow::Result<Settings> {
    let mut layers = Config::builder();
    if let Some(file) = file.map(Path::to_owned).or_else(users_file) {
        layers = layers.add_source(read(&file).with_context(|| file.display().to_string())?);
    }
    let variables = variables().context("in the DROVER_* variables")?;
    let mut flags: Map<String, Value> = serde_json::from_value(serde_json::to_value(flags)?)?;
    flags.retain(|_, value| {
        !(value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty))
    });
    let layers = layers.add_source(variables);
    let guarded_inventory = layers.build_cloned()?.get("inventory").ok();
    Ok(Settings {
        guarded_inventory,
        ..layers.add_source(Config::try_from(&flags)?).build()?.try_deserialize()?
    })
}

fn users_file() -> Option<PathBuf> {
    let folder = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".config")))?;
    Some(folder.join("drover/drover.toml")).filter(|file| file.exists())
}

fn read(file: &Path) -> anyhow::Result<Config> {
    let bytes = std::fs::read(file)?;
    let layer =
        Config::builder().add_source(File::from_str(&drover_inventory::decode(&bytes)?, FileFormat::Toml));
    // The parser quotes the faulty line, which may hold a password, between its position and its cause.
    let without_quote = |error: ConfigError| {
        let message = error.to_string();
        let mut lines = message
            .lines()
            .filter(|line| !line.trim_start_matches(char::is_numeric).trim_start().starts_with('|'));
        anyhow!("{}: {}", lines.next().unwrap_or_default(), lines.collect::<Vec<_>>().join(" "))
    };
    checked(layer.build().map_err(without_quote)?)
}

fn variables() -> anyhow::Result<Config> {
    let ours = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let ours = ours.filter(|(name, _)| name.starts_with("DROVER_") && name != "DROVER_CONFIG");
    let ours = ours
        .map(|(name, value)| Ok((name.clone(), value.into_string().ok().context(name + " is not UTF-8")?)));
    let source = Environment::with_prefix("DROVER").prefix_separator("_").separator("__").ignore_empty(true);
    let as_text =
        Config::builder().add_source(source.source(Some(ours.collect::<anyhow::Result<_>>()?))).build()?;
    let mut layer = Config::builder().add_source(as_text.clone());
    for key in LISTS {
        if let Ok(items) = as_text.get_string(key) {
            layer = layer.set_override(key, items.split_whitespace().collect::<Vec<_>>())?;
        }
    }
    checked(layer.build()?)
}

/// Checking each layer by itself lets an error say which one is at fault.
fn checked(layer: Config) -> anyhow::Result<Config> {
    let Err(error) = layer.clone().try_deserialize::<Settings>() else { return Ok(layer) };
    let message = error.to_string();
    let is_secret = SECRETS.iter().any(|key| message.contains(&format!("for key `{key}")));
    match message.rsplit_once(", expected ").filter(|_| is_secret && message.starts_with("invalid ")) {
        Some((_quoted_value, expected)) => bail!("expected {expected}"),
        None => Err(error.into()),
    }
}

/// Who is recorded for an action that needs no token.
pub(crate) fn local_user() -> String {
    let named = ["SUDO_USER", "USER"].into_iter().find_map(|variable| std::env::var(variable).ok());
    named
        .or_else(|| uzers::get_current_username()?.into_string().ok())
        .unwrap_or_else(|| "an operator".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHIPPED: &str = include_str!("../../../config/drover.toml");

    /// The shipped file, with the lines that set a key after `prefix` switched on.
    fn switched_on(prefix: &str) -> Settings {
        let sets_a_key = |line: &&str| line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '));
        let lines = SHIPPED.lines().map(|line| line.strip_prefix(prefix).filter(sets_a_key).unwrap_or(line));
        let text = lines.collect::<Vec<_>>().join("\n");
        assert_ne!(text.trim(), SHIPPED.trim());
        Config::builder()
            .add_source(File::from_str(&text, FileFormat::Toml))
            .build()
            .unwrap()
            .try_deserialize()
            .unwrap()
    }

    #[test]
    fn the_shipped_file_shows_the_real_defaults() {
        assert_eq!(format!("{:?}", switched_on("# ")), format!("{:?}", Settings::default()));
    }

    #[test]
    fn the_shipped_examples_are_valid() {
        assert_eq!(switched_on("# e.g. ").drain_seconds, Some(900));
    }
}
