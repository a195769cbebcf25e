//! `drover run` and `drover abandon`: the daemon's runner, with a terminal in place of a queue.

mod live;
mod playbook;
mod reports;
mod resume;
mod screen;
mod session;
mod summary;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use drover_daemon::{Planner, Request, Settings};
use drover_model::DeploymentId;
use drover_store::query::Reader;
use drover_store::{NewDeployment, Origin, Signature, Store};
use serde::Serialize;

use self::session::Session;
use crate::exit::Exit;
use crate::settings::{FleetFlags, SimulationFlags, StoreFlags};
use crate::{input, logs, settings, text};

/// The screen shows what happens to nodes, so logs add only what is wrong around them.
const LOG_LEVEL: &str = "warn,drover_runner::logging=off";

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// A request (JSON or YAML; one envelope or a list) or a playbook
    #[arg(required_unless_present = "continued")]
    file: Option<PathBuf>,
    /// Go on with a run that was killed
    #[arg(long = "continue", value_name = "ID", conflicts_with_all = ["file", "inventory", "max_busy", "PlaybookFlags"])]
    continued: Option<String>,
    /// Write the controller's reports here, one a line; `-` is standard output
    #[arg(long, value_name = "PATH")]
    reports: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    playbook: input::PlaybookFlags,
}

#[derive(Debug, Args, Serialize)]
struct Flags {
    #[command(flatten)]
    #[serde(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    #[serde(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    #[serde(flatten)]
    simulation: SimulationFlags,
}

#[derive(Debug, Args)]
pub(crate) struct AbandonArguments {
    /// The deployment's id, or a prefix of it
    id: String,
    #[command(flatten)]
    store: StoreFlags,
}

pub(crate) async fn run(config: Option<&Path>, arguments: Arguments) -> anyhow::Result<Exit> {
    let mut settings = settings::load(config, &arguments.flags)?;
    logs::start(&settings, LOG_LEVEL)?;
    let reports = arguments.reports.as_deref();
    let Some(file) = &arguments.file else {
        let store = open_store(&settings).await?;
        let id = find_killed_run(&store, &mut settings, &arguments.continued.unwrap_or_default()).await?;
        return Session::open(&settings, store, reports).await?.run_list(id).await;
    };
    let requests = match input::read(file, &arguments.playbook, &Planner::new(&settings)?) {
        Ok(requests) => requests,
        Err(refusal) => {
            eprintln!("drover: {}", text::lines(&refusal.to_string()));
            return Ok(Exit::Refused);
        }
    };
    refuse_mistyped_selectors(&settings, &requests)?;
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let signature = Signature { actor: settings::local_user(), reason: None };
    let list = requests.into_iter().map(|request| {
        let respond_to = reports.map(|_| request.respond_to.clone().unwrap_or_default());
        Request { name: name.to_string(), respond_to, ..request }
            .into_deployment(Origin::Run)
            .map(|deployment| NewDeployment { signature: Some(signature.clone()), ..deployment })
    });
    let list = list.collect::<Result<Vec<_>, _>>()?;
    let session = Session::open(&settings, open_store(&settings).await?, reports).await?;
    let first = session.accept(list).await?;
    session.run_list(first).await
}

pub(crate) async fn abandon(config: Option<&Path>, arguments: AbandonArguments) -> anyhow::Result<Exit> {
    let mut settings = settings::load(config, &arguments.store)?;
    logs::start(&settings, LOG_LEVEL)?;
    let store = open_store(&settings).await?;
    let id = find_killed_run(&store, &mut settings, &arguments.id).await?;
    Session::open(&settings, store, None).await?.abandon(id).await
}

async fn open_store(settings: &Settings) -> anyhow::Result<Store> {
    let store = settings.store().await?;
    store.migrate().await.context("cannot open the database")?;
    Ok(store)
}

/// The run of a list goes on from its first open member, whichever is named. Also puts `settings` in the deployment's own mode.
async fn find_killed_run(store: &Store, settings: &mut Settings, name: &str) -> anyhow::Result<DeploymentId> {
    let id = match Reader::new(store).find(name).await?[..] {
        [id] => id,
        [] => anyhow::bail!("there is no deployment {name}"),
        _ => anyhow::bail!("more than one deployment's id begins with {name}"),
    };
    let header = store.header(id).await?;
    ensure!(
        header.origin == Origin::Run,
        "deployment {} belongs to the daemons, which resume it by themselves",
        id.short()
    );
    ensure!(!header.settled, "deployment {} has ended: it is {}", id.short(), <&str>::from(header.state));
    ensure!(
        header.simulated || !settings.simulate,
        "deployment {} is real, and cannot go on as a simulation",
        id.short()
    );
    settings.simulate = header.simulated;
    Ok(store.leader(id).await?)
}

/// A rehearsal in which nothing fails, because of a typo, would give false comfort.
fn refuse_mistyped_selectors(settings: &Settings, requests: &[Request]) -> anyhow::Result<()> {
    let Some(rehearsal) = settings.rehearsal()? else {
        return Ok(());
    };
    let unmatched = requests
        .iter()
        .filter_map(|request| request.plan.as_ref().ok())
        .map(|plan| rehearsal.unmatched(plan));
    let in_every_plan =
        unmatched.reduce(|all, these| all.into_iter().filter(|one| these.contains(one)).collect());
    match in_every_plan.unwrap_or_default().first() {
        Some(selector) => {
            anyhow::bail!("the selector `{selector}` names something that is not in the deployment")
        }
        None => Ok(()),
    }
}
