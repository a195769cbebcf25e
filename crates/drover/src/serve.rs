//! `drover serve`.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::Path;

use clap::Args;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::Exit;
use crate::logs;
use crate::settings::{self, FleetFlags, SimulationFlags, StoreFlags};

#[derive(Debug, Args, Serialize)]
pub(crate) struct Arguments {
    #[command(flatten)]
    #[serde(flatten)]
    store: StoreFlags,
    /// An amqp:// or amqps:// URL [default: none, so HTTP only]
    #[arg(long, value_name = "URL")]
    amqp_url: Option<String>,
    /// Where the API and the dashboard listen [default: 127.0.0.1:7440]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// How long after this daemon dies another takes over [default: 10]
    #[arg(long, value_name = "N")]
    lease_seconds: Option<NonZeroU32>,
    /// How to write logs [default: text]
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    #[serde(flatten)]
    simulation: SimulationFlags,
}

pub(crate) async fn serve(config: Option<&Path>, arguments: Arguments) -> anyhow::Result<Exit> {
    // A daemon's flags are among its settings.
    let mut settings = drover_planner::Settings {
        guarded_inventory: None,
        is_daemon: true,
        ..settings::load(config, &arguments)?
    };
    let _log = logs::start_queued(&settings, "info")?;
    if settings.simulate && arguments.amqp_url.is_none() && settings.amqp_url.take().is_some() {
        tracing::warn!(
            "a simulation would answer real requests, so it uses a broker only if --amqp-url names it"
        );
    }
    drover_daemon::serve(settings, shutdown()?).await?;
    Ok(Exit::Ready)
}

/// Ends once the process is told to.
pub(crate) fn shutdown() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
