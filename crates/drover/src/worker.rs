//! `drover worker`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::Args;
use drover_daemon::WorkerOptions;
use serde::Serialize;

use crate::exit::Exit;
use crate::{logs, serve, settings};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// The zone, as its hosts name it in `drover_zone`
    #[arg(long, value_name = "NAME")]
    zone: String,
    /// The zone's key, from `drover key new`
    #[arg(long, value_name = "FILE")]
    key_file: PathBuf,
    /// What `drover workers` calls it [default: its machine and process]
    #[arg(long)]
    name: Option<String>,
    /// Where /readyz and /metrics listen [default: nowhere]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Debug, Args, Serialize)]
struct Flags {
    /// An amqp:// or amqps:// URL
    #[arg(long, value_name = "URL")]
    amqp_url: Option<String>,
    /// How to write logs [default: text]
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
    /// Touch no node, and serve only daemons that simulate
    #[arg(long)]
    simulate: bool,
    /// Make each simulated task take this long
    #[arg(long, value_name = "SECONDS")]
    task_seconds: Option<f64>,
}

pub(crate) async fn work(config: Option<&Path>, arguments: Arguments) -> anyhow::Result<Exit> {
    let Arguments { zone, key_file, name, listen, flags } = arguments;
    let settings = settings::load(config, &flags)?;
    let _log = logs::start_queued(&settings, "info")?;
    drover_daemon::work(settings, WorkerOptions { zone, key_file, name, listen }, serve::shutdown()?).await?;
    Ok(Exit::Ready)
}
