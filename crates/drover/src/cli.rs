//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::{release, run, serve};

/// A deployment orchestrator that survives crashes and keeps its limits.
#[derive(Debug, Parser)]
#[command(name = "drover", version)]
pub(crate) struct Cli {
    /// The settings file [default: ~/.config/drover/drover.toml, if it exists]
    #[arg(long, global = true, value_name = "FILE", env = "DROVER_CONFIG")]
    pub(crate) config: Option<PathBuf>,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a request or a playbook here, with no server
    Run(run::Arguments),
    /// End a `drover run` that was killed: kill its tasks and free its nodes
    Abandon(run::AbandonArguments),
    /// Take deployments from RabbitMQ and HTTP, and run them
    Serve(serve::Arguments),
    /// Free a node whose last command could not be confirmed dead
    Release(release::Arguments),
}
