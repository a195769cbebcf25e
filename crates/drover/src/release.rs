//! `drover release`.

use std::path::Path;

use clap::Args;
use drover_daemon::fleet::{self, FleetError};
use drover_planner::{Planner, Settings};
use drover_store::Signature;

use crate::exit::Exit;
use crate::run::{StoreOrDaemon, open_store};
use crate::{client, settings, text};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// The node's uid, or a host pattern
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
    let settings = settings::load(config, &flags)?;
    if !flags.daemon.names_a_server() {
        match release_here(&settings, &node, reason.clone()).await? {
            Err(FleetError::NothingToRelease(_)) if settings.server.is_some() => {}
            released => {
                text::print(client::released(&released?))?;
                return Ok(Exit::Ready);
            }
        }
    }
    client::with(&settings, async |client| client.release(&node, reason).await).await
}

/// A uid goes before a pattern, since it may have a pattern's characters.
async fn release_here(
    settings: &Settings,
    node: &str,
    reason: Option<String>,
) -> anyhow::Result<Result<Vec<String>, FleetError>> {
    let (store, signature) = (open_store(settings).await?, Signature::new(settings::local_user(), reason));
    let released = match store.release(node, &signature).await? {
        true => Ok(vec![node.to_owned()]),
        false => {
            let inventory =
                Planner::new(settings)?.inventory().map(std::sync::Arc::unwrap_or_clone).unwrap_or_default();
            fleet::release(&store, inventory, node, None, &signature).await
        }
    };
    store.close().await?;
    Ok(released)
}
