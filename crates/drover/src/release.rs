//! `drover release`.

use std::path::Path;

use anyhow::ensure;
use clap::Args;
use drover_store::Signature;

use crate::exit::Exit;
use crate::run::{StoreOrDaemon, open_store};
use crate::{client, settings, text};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// The node's uid
    node: String,
    /// Why, for the record
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    flags: StoreOrDaemon,
}

/// Asks a daemon if one is named, or if the database at hand has nothing to release.
pub(crate) async fn release(
    config: Option<&Path>,
    Arguments { node, reason, flags }: Arguments,
) -> anyhow::Result<Exit> {
    let (settings, mut is_released) = (settings::load(config, &flags)?, false);
    if !flags.daemon.names_a_server() {
        let store = open_store(&settings).await?;
        is_released = store.release(&node, &Signature::new(settings::local_user(), reason.clone())).await?;
        store.close().await?;
    }
    if !is_released && settings.server.is_some() {
        return client::with(&settings, async |client| client.release(&node, reason).await).await;
    }
    ensure!(is_released, "node {node} is not held for a command that may be alive, and is not broken");
    text::print(client::released(&node))?;
    Ok(Exit::Ready)
}
