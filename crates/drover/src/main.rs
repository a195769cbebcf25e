//! The `drover` command.

mod ansible_playbook;
mod cli;
mod client;
mod doctor;
mod exec;
mod exit;
mod input;
mod key;
mod logs;
mod manual;
mod narrator;
mod preview;
mod release;
mod run;
mod serve;
mod settings;
mod terms;
mod text;
mod worker;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use clap::error::ErrorKind;

use crate::cli::{Cli, Command};
use crate::exit::Exit;

/// With glibc's, the cost of each allocation grows with the size of the fleet, to a quarter of a large playbook's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
/// Each thread keeps the memory that it has used, and a burst of questions to the helper can leave a hundred idle.
const THREADS_IDLE_LIMIT: Duration = Duration::from_millis(500);

fn main() -> ExitCode {
    let is_ansible = ansible_playbook::is_the_name();
    let exit = match if is_ansible { ansible_playbook::parse() } else { Cli::try_parse() } {
        Ok(cli) => execute(cli).unwrap_or_else(|error| {
            text::complain(format_args!("{error:#}"));
            Exit::Fault
        }),
        Err(usage) if is_ansible && usage.kind() == ErrorKind::DisplayVersion => ansible_playbook::version(),
        Err(usage) => {
            _ = usage.print();
            if usage.use_stderr() { Exit::Usage } else { Exit::Ready }
        }
    };
    if is_ansible { exit.status_of_ansible() } else { exit.status() }.into()
}

fn execute(cli: Cli) -> anyhow::Result<Exit> {
    // Threads inherit this, so it comes before the first of them.
    drover_access::keep_capabilities_from_programs()?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_keep_alive(THREADS_IDLE_LIMIT)
        .build()?;
    let config = cli.config.as_deref();
    let exit = runtime.block_on(async {
        match cli.command {
            Command::Run(arguments) => run::run(config, *arguments).await,
            Command::Exec(arguments) => exec::exec(config, *arguments).await,
            Command::Abandon(arguments) => run::abandon(config, arguments).await,
            Command::Serve(arguments) => serve::serve(config, arguments).await,
            Command::Worker(arguments) => worker::work(config, arguments).await,
            Command::Check(arguments) => preview::check(config, &arguments).await,
            Command::Graph(arguments) => preview::graph(config, &arguments),
            Command::Doctor(arguments) => doctor::doctor(config, arguments).await,
            Command::Release(arguments) => release::release(config, arguments).await,
            Command::Key(command) => key::execute(config, command).await,
            Command::Client(command) => client::execute(config, command).await,
            Command::Completions { shell } => manual::completions(shell),
            Command::Man { folder } => manual::man(folder.as_deref()),
        }
    });
    // Nothing that is still under way, such as reading a large request, is worth waiting for.
    runtime.shutdown_background();
    exit
}
