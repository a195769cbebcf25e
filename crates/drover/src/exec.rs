//! `drover exec`: one task on some hosts, with equal answers shown once.

use std::path::Path;

use clap::Args;
use console::style;
use drover_api::Entry;
use drover_model::playbook::Status;
use drover_planner::Planner;
use drover_playbook::{AdHoc, Selection};
use indexmap::IndexMap;
use serde::Serialize;

use crate::exit::Exit;
use crate::input::{self, PlaybookFlags};
use crate::run::{self, StoreOrDaemon};
use crate::settings::{self, FleetFlags};
use crate::terms::TermFlags;
use crate::{client, logs, narrator, text};

/// Their results hold times and durations, which differ even where the output does not.
const COMMAND_MODULES: [&str; 4] = ["command", "shell", "raw", "script"];

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// A host pattern
    pattern: String,
    /// As with ssh, its words are joined and go to a shell
    #[arg(last = true, required_unless_present = "module_name", conflicts_with_all = ["module_name", "args"])]
    command: Vec<String>,
    /// An Ansible module to run instead
    #[arg(short, long, value_name = "MODULE")]
    module_name: Option<String>,
    /// The module's arguments, as KEY=VALUE
    #[arg(short, long, requires = "module_name", allow_hyphen_values = true)]
    args: Option<String>,
    /// It takes no host down, so it needs no room from a guard, and mends no broken host
    #[arg(long)]
    harmless: bool,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    terms: TermFlags,
    #[command(flatten)]
    playbook: PlaybookFlags,
}

#[derive(Debug, Args, Serialize)]
#[group(id = "ExecFlags")]
struct Flags {
    #[command(flatten)]
    #[serde(flatten)]
    place: StoreOrDaemon,
    #[command(flatten)]
    #[serde(flatten)]
    fleet: FleetFlags,
}

pub(crate) async fn exec(config: Option<&Path>, arguments: Arguments) -> anyhow::Result<Exit> {
    let Arguments { pattern, command, module_name: module, args, harmless, flags, terms, playbook } =
        arguments;
    let settings = settings::load(config, &flags)?;
    let (mut selection, withheld) = playbook.selection(&[], &flags.fleet.inventory.inventory)?;
    if module
        .as_deref()
        .is_some_and(|module| !COMMAND_MODULES.contains(&module.rsplit('.').next().unwrap_or(module)))
    {
        selection.environment.entry("ANSIBLE_VERBOSITY".to_owned()).or_insert("1".to_owned());
    }
    // The command itself may hold a secret, and a name is shown to everyone.
    let name = format!(
        "exec {}",
        module
            .as_deref()
            .or(command.first().and_then(|word| word.split([' ', '=']).next()))
            .unwrap_or_default()
    );
    let ad_hoc =
        AdHoc { hosts: pattern, module, arguments: args.unwrap_or_else(|| command.join(" ")), harmless };
    let selection = Selection { ad_hoc: Some(ad_hoc), ..selection };
    if flags.place.daemon.names_a_server() {
        return client::with(&settings, async |client| {
            client.exec((selection, withheld), name, &terms).await
        })
        .await;
    }
    logs::start(&settings, run::LOG_LEVEL)?;
    let planner = Planner::new(&settings)?;
    match input::compile(&planner, selection) {
        Ok(compiled) => {
            run::launch(
                &settings,
                &planner,
                vec![planner.own_request(name.clone(), compiled.plan)],
                name,
                (&terms, None),
                None,
            )
            .await
        }
        Err(refusal) => {
            eprintln!("drover: {}", text::lines(&refusal.to_string()));
            Ok(Exit::Refused)
        }
    }
}

/// Each answer once, under the hosts that gave it. Failures come last, where the eye is.
pub(crate) async fn grouped<E>(
    entries: &[Entry],
    output: impl AsyncFn(&str, u64) -> Result<String, E>,
) -> Result<String, E> {
    let mut groups = IndexMap::<_, Vec<&str>>::new();
    for entry in entries {
        let Entry::Result(outcome) = entry else { continue };
        let printed = match outcome
            .attempts
            .last()
            .filter(|_| outcome.message.is_none() || outcome.status > Status::Ok)
        {
            Some(&attempt) => output(&outcome.node, attempt).await?,
            None => String::new(),
        };
        let parts = outcome.diff.iter().chain([&printed]).chain(&outcome.message).map(|part| part.trim_end());
        let answer = Vec::from_iter(parts.filter(|part| !part.is_empty())).join("\n");
        let (word, tone) = narrator::verdict(outcome);
        groups
            .entry((outcome.status, tone.apply_to(word).to_string(), answer))
            .or_default()
            .push(&outcome.node);
    }
    groups.values_mut().for_each(|hosts| hosts.sort_unstable());
    groups.sort_by(|one, ones, other, others| (one.0, ones).cmp(&(other.0, others)));
    let group = |((_, verdict, answer), hosts): (&(_, String, String), &Vec<&str>)| {
        format!(
            "{} ({}) {verdict}\n{}",
            style(text::line(&folded(hosts))).bold(),
            hosts.len(),
            text::lines(answer)
        )
        .trim_end()
        .to_owned()
    };
    Ok(Vec::from_iter(groups.iter().map(group)).join("\n\n"))
}

/// Names that differ only in their last number become one, as in `web[01-40,42].example.org`.
pub(crate) fn folded(hosts: &[impl AsRef<str>]) -> String {
    let mut families = IndexMap::<_, Vec<&str>>::new();
    for host in hosts.iter().map(AsRef::as_ref) {
        let stem = host.trim_end_matches(|character: char| !character.is_ascii_digit());
        let prefix = stem.trim_end_matches(|character: char| character.is_ascii_digit());
        families.entry((prefix, &host[stem.len()..])).or_default().push(&stem[prefix.len()..]);
    }
    let follows = |one: &&str, next: &&str| {
        one.parse::<u32>().is_ok_and(|number| format!("{:01$}", u64::from(number) + 1, one.len()) == *next)
    };
    let family = |((prefix, suffix), mut numbers): ((&str, &str), Vec<&str>)| {
        numbers.sort_unstable_by_key(|number| (number.len(), *number));
        let ranges = numbers.chunk_by(follows).map(|run| {
            if run.len() > 1 { format!("{}-{}", run[0], run[run.len() - 1]) } else { run[0].to_owned() }
        });
        let ranges = Vec::from_iter(ranges).join(",");
        if numbers.len() > 1 {
            format!("{prefix}[{ranges}]{suffix}")
        } else {
            format!("{prefix}{ranges}{suffix}")
        }
    };
    Vec::from_iter(families.into_iter().map(family)).join(", ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_fold_into_ranges_and_keep_their_zeros() {
        let hosts = ["web09", "web10", "web08", "web12", "db", "n9.lan", "n10.lan", "n010.lan", "lb1"];
        assert_eq!(super::folded(&hosts), "web[08-10,12], db, n[9-10,010].lan, lb1");
    }
}
