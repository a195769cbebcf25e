//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::{client, doctor, key, preview, release, run, serve};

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
    Run(Box<run::Arguments>),
    /// Run one command or module on some hosts, here or with --server on a daemon
    Exec(Box<crate::exec::Arguments>),
    /// Check a request or a playbook, and show its budgets and its longest chain or its batches
    Check(preview::CheckArguments),
    /// Write a request's tasks or a playbook's batches as a Graphviz graph
    Graph(preview::GraphArguments),
    /// Check the settings, the database, the broker and every node, and say how to mend what is wrong
    Doctor(doctor::Arguments),
    /// End a deployment that is set aside, or a `drover run` that was killed: kill its tasks and free its nodes
    Abandon(run::AbandonArguments),
    /// Take deployments from RabbitMQ and HTTP, and run them
    Serve(serve::Arguments),
    /// Run the tasks of one zone's nodes, for the daemons that send them over RabbitMQ
    Worker(crate::worker::Arguments),
    #[command(flatten)]
    Client(client::Command),
    /// Free nodes whose last command could not be confirmed dead, or that their guards count as broken
    Release(release::Arguments),
    /// Make or rotate the key under which secrets are stored
    #[command(subcommand)]
    Key(key::Command),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man {
        /// Write a page for each command into this folder instead
        folder: Option<PathBuf>,
    },
}
