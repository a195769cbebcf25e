//! `drover key`: the master keys under which secrets are stored.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use drover_store::{Store, StoreError, add_master_key};

use crate::exit::Exit;
use crate::settings::{self, StoreFlags};
use crate::{run, text};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Add a master key to a file, which is made if there is none
    New { file: PathBuf },
    /// Add a master key to secrets_key_file, put all stored keys under it, and encrypt what is still in clear
    Rotate {
        /// Add none, and take the last that the file has. With several daemons, give each the file first
        #[arg(long)]
        to_newest: bool,
        #[command(flatten)]
        store: StoreFlags,
    },
}

pub(crate) async fn execute(config: Option<&Path>, command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::New { file } => {
            let name = add_master_key(&file)?;
            text::print(format_args!(
                "{} has the new key {name}. Name it in a zone's key_file, or else in secrets_key_file, \
                 and then back it up apart from the database.",
                file.display()
            ))?;
        }
        Command::Rotate { to_newest, store } => {
            let store = run::open_store(&settings::load(config, &store)?).await?;
            if !to_newest {
                store.add_master_key()?;
            }
            let moved = text::count(store.rewrap_keys().await?, "key");
            text::print(format_args!(
                "{moved} moved to the last key in {}. Only older backups still need the others.",
                store.key_file()?.display()
            ))?;
            seal_the_rest(&store).await?;
            store.close().await?;
        }
    }
    Ok(Exit::Ready)
}

/// Encrypts what is in clear, and names what is out of reach.
async fn seal_the_rest(store: &Store) -> anyhow::Result<()> {
    if let sealed @ 1.. = store.seal_earlier_data().await? {
        text::print(format_args!("Encrypted now: {}.", text::count(sealed, "earlier deployment")))?;
    }
    if let left @ 1.. = store.count_unsealed().await? {
        text::print(format_args!(
            "Not wholly encrypted yet: {}. Only one that has ended, and can be read, is rewritten.",
            text::count(usize::try_from(left)?, "deployment")
        ))?;
    }
    match store.check_keys().await {
        Err(StoreError::Key(lack)) => text::print(format_args!("Not moved: {lack}."))?,
        checked => _ = checked?,
    }
    Ok(())
}
