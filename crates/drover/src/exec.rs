//! `drover exec`: one task on some hosts.

use std::path::Path;

use clap::Args;
use drover_planner::Planner;
use drover_playbook::{AdHoc, Selection};
use serde::Serialize;

use crate::exit::Exit;
use crate::input::{self, PlaybookFlags};
use crate::run::{self, StoreOrDaemon};
use crate::settings::{self, FleetFlags};
use crate::terms::TermFlags;
use crate::{client, logs, text};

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
    /// It takes no host down, so it needs no room from a guard, and waits for no rollout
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
                run::Output::default(),
            )
            .await
        }
        Err(refusal) => {
            text::complain(refusal);
            Ok(Exit::Refused)
        }
    }
}
