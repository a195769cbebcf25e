//! `drover abandon`: ends a deployment that nobody runs.

use std::path::Path;

use anyhow::{bail, ensure};
use clap::Args;
use drover_model::{DeploymentId, Origin};
use drover_nailgun::Reports;
use drover_planner::Settings;
use drover_store::{Signature, Store};
use serde::Serialize;

use super::session::{Session, SetAside};
use super::{LOG_LEVEL, find, first_open_member, open_store};
use crate::client::{self, ServerFlags};
use crate::exit::Exit;
use crate::settings::{self, StoreFlags};
use crate::{logs, text};

#[derive(Debug, Args)]
pub(crate) struct AbandonArguments {
    /// The deployment's id, or a prefix of it
    id: String,
    /// Why, for the record
    #[arg(long)]
    reason: Option<String>,
    /// Do not read its journal, although it is not set aside: for one that brings down whoever takes it up
    #[arg(long, conflicts_with = "server")]
    force: bool,
    #[command(flatten)]
    flags: StoreOrDaemon,
}

#[derive(Debug, Args, Serialize)]
pub(crate) struct StoreOrDaemon {
    #[command(flatten)]
    #[serde(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) daemon: ServerFlags,
}

/// Asks a daemon if one is named, or if the database at hand does not have the deployment.
pub(crate) async fn abandon(config: Option<&Path>, arguments: AbandonArguments) -> anyhow::Result<Exit> {
    let AbandonArguments { id: name, reason, force, flags } = arguments;
    let mut settings = settings::load(config, &flags)?;
    if flags.daemon.names_a_server() {
        return client::with(&settings, async |client| client.abandon(&name, reason).await).await;
    }
    logs::start(&settings, LOG_LEVEL)?;
    let store = open_store(&settings).await?;
    let id = match find(&store, &name).await? {
        Some(id) => id,
        None if settings.server.is_some() && !force => {
            return client::with(&settings, async |client| client.abandon(&name, reason).await).await;
        }
        None => bail!("there is no deployment {name}"),
    };
    let signature = Signature::new(settings::local_user(), reason);
    let header = store.header(id).await?;
    let mut next = Some(id);
    if header.set_aside.is_some() || force {
        next = end_unread(&store, id, &signature).await?;
    } else if header.origin != Origin::Run && !header.settled {
        bail!(
            "deployment {} belongs to the daemons, and is not set aside; use `drover stop --kill`",
            id.short()
        );
    }
    while let Some(id) = next {
        next = match kill_list(&store, &mut settings, id).await {
            Ok(exit) => return Ok(exit),
            Err(error) => end_unread(&store, error.downcast::<SetAside>()?.id, &signature).await?,
        };
    }
    store.close().await?;
    Ok(Exit::Ready)
}

async fn kill_list(store: &Store, settings: &mut Settings, id: DeploymentId) -> anyhow::Result<Exit> {
    let first = first_open_member(store, settings, id).await?;
    if let Some(cause) = store.header(first).await?.set_aside {
        bail!(SetAside { id: first, cause });
    }
    Session::open(settings, store.clone(), &drover_planner::Planner::new(settings)?, super::Output::default())
        .await?
        .kill_list(first)
        .await
}

/// Returns the next member of a run's list, which no daemon would end.
async fn end_unread(
    store: &Store,
    id: DeploymentId,
    signature: &Signature,
) -> anyhow::Result<Option<DeploymentId>> {
    let (header, short) = (store.header(id).await?, id.short());
    ensure!(!header.settled, "deployment {short} has ended: it is {}", <&str>::from(header.state));
    ensure!(
        header.set_aside.is_some() || !header.is_owned,
        "deployment {short} is still being run; stop it instead"
    );
    let is_ended = drover_runner::abandon(store, &Reports, id, &header, signature).await?;
    ensure!(is_ended, "deployment {short} has just changed; look at it again");
    text::print(client::abandoned(id))?;
    Ok(if header.origin == Origin::Run { store.follower(id).await? } else { None })
}
