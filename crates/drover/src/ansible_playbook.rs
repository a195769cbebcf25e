//! Under the name `ansible-playbook`, drover is `drover run`, so that the programs which call that need no change.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use clap::Parser;
use drover_helper::Ansible;

use crate::cli::{Cli, Command};
use crate::exit::Exit;
use crate::{run, settings, text};

/// Run playbooks with drover. As under Ansible, a flag may be cut short or given again.
#[derive(Parser)]
#[command(name = NAME, version, infer_long_args = true, args_override_self = true)]
struct CommandLine {
    /// The settings file [default: ~/.config/drover/drover.toml, if it exists]
    #[arg(long, value_name = "FILE", env = "DROVER_CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    run: Box<run::Arguments>,
}

const NAME: &str = "ansible-playbook";

pub(crate) fn is_the_name() -> bool {
    std::env::args_os().next().is_some_and(|program| Path::new(&program).file_name() == Some(NAME.as_ref()))
}

pub(crate) fn parse() -> Result<Cli, clap::Error> {
    CommandLine::try_parse().map(|CommandLine { config, run }| Cli { config, command: Command::Run(run) })
}

/// Programs read this to learn what playbooks may use, so the installed ansible-core answers.
pub(crate) fn version() -> Exit {
    const PRINT: &str =
        "from ansible.cli.arguments.option_helpers import version; print(version('ansible-playbook'))";
    let hand_over = || {
        let config = std::env::var_os("DROVER_CONFIG").map(PathBuf::from);
        let settings = settings::load(config.as_deref(), &serde_json::json!({}))?;
        let ansible = Ansible::find(&settings.ansible);
        let python =
            ansible.ok_or_else(|| anyhow::anyhow!(drover_helper::needs_ansible("`--version`")))?.python()?;
        anyhow::Ok(anyhow::Error::from(std::process::Command::new(python).args(["-c", PRINT]).exec()))
    };
    let (Ok(error) | Err(error)) = hand_over();
    text::complain(format_args!("{error:#}"));
    Exit::Fault
}
