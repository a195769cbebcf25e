//! `drover release`.

use std::path::Path;

use anyhow::ensure;
use clap::Args;
use drover_store::Signature;

use crate::exit::Exit;
use crate::settings::{self, StoreFlags};
use crate::text;

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// The node's uid
    node: String,
    /// Why, for the record
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    store: StoreFlags,
}

pub(crate) async fn release(config: Option<&Path>, arguments: Arguments) -> anyhow::Result<Exit> {
    let store = settings::load(config, &arguments.store)?.store().await?;
    store.migrate().await?;
    let signature = Signature { actor: settings::local_user(), reason: arguments.reason };
    let strays = store.release(&arguments.node, &signature).await?;
    store.close().await?;
    ensure!(strays > 0, "node {} is not held for a command that may be alive", arguments.node);
    println!("node {} is released", text::line(&arguments.node));
    Ok(Exit::Ready)
}
