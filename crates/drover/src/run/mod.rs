//! `drover run` and `drover abandon`: the daemon's runner, with a terminal in place of a queue.

mod abandon;
mod keyboard;
mod listing;
mod live;
mod playbook;
mod reports;
mod resume;
mod screen;
mod session;
mod summary;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use clap::Args;
use drover_model::{DeploymentId, Origin, Terms};
use drover_planner::{Planner, Request, Settings};
use drover_store::{NewDeployment, Signature, Store};
use serde::Serialize;

pub(crate) use self::abandon::{AbandonArguments, StoreOrDaemon, abandon};
use self::session::Session;
use crate::exit::Exit;
use crate::settings::{self, FleetFlags, SimulationFlags, StoreFlags};
use crate::terms::TermFlags;
use crate::{input, logs, text};

/// The screen shows what happens to nodes, so logs add only what is wrong around them.
pub(crate) const LOG_LEVEL: &str = "warn,drover_runner::logging=off";

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// A request (JSON or YAML; one envelope or a list), or playbooks
    #[arg(required_unless_present = "continued")]
    file: Vec<PathBuf>,
    /// Go on with a run that was killed
    #[arg(long = "continue", value_name = "ID", conflicts_with_all = [
        "file", "inventory", "max_busy", "extra_vars", "limit", "tags", "skip_tags", "check", "diff",
        "start_at_task", "labels", "at", "not_after", "overrides", "repair", "on_failure",
    ])]
    continued: Option<String>,
    /// Write the controller's reports here, one a line; `-` is standard output
    #[arg(long, value_name = "PATH")]
    reports: Option<PathBuf>,
    /// Print each result as a line of JSON, and all else to standard error
    #[arg(long)]
    json: bool,
    /// Exit with 2 if a task has changed something, or with --check would
    #[arg(long)]
    fail_on_change: bool,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    terms: TermFlags,
    #[command(flatten)]
    playbook: input::PlaybookFlags,
    #[command(flatten)]
    listing: listing::Flags,
}

/// What a run tells other programs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Output<'a> {
    reports: Option<&'a Path>,
    json: bool,
    fails_on_change: bool,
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

pub(crate) async fn run(config: Option<&Path>, arguments: Arguments) -> anyhow::Result<Exit> {
    let settings = settings::load(config, &arguments.flags)?;
    logs::start(&settings, LOG_LEVEL)?;
    let output = Output {
        reports: arguments.reports.as_deref(),
        json: arguments.json,
        fails_on_change: arguments.fail_on_change,
    };
    if let Some(name) = &arguments.continued {
        return go_on(settings, name, output).await;
    }
    let input = input::Input {
        files: &arguments.file,
        inventories: &arguments.flags.fleet.inventory.inventory,
        flags: &arguments.playbook,
    };
    let planner = Planner::new(&settings)?;
    let refused = |refusal: drover_planner::Refusal| {
        text::complain(&refusal);
        Ok(if refusal.lacks_input { Exit::LacksInput } else { Exit::Refused })
    };
    if arguments.listing.is_wanted() {
        return input
            .playbooks(&planner)
            .map_or_else(refused, |compiled| arguments.listing.print(&input.name(), &compiled));
    }
    let requests = match input.requests(&planner) {
        Ok(requests) => requests,
        Err(refusal) => return refused(refusal),
    };
    refuse_mistyped_selectors(&settings, &requests)?;
    launch(&settings, &planner, requests, input.name(), (&arguments.terms, arguments.file.first()), output)
        .await
}

/// Stores the requests as a list, and runs them.
pub(crate) async fn launch(
    settings: &Settings,
    planner: &Planner,
    requests: Vec<Request>,
    name: String,
    (flags, file): (&TermFlags, Option<&PathBuf>),
    output: Output<'_>,
) -> anyhow::Result<Exit> {
    let signature = Signature::new(settings::local_user(), flags.reason.clone());
    let terms = Terms { submitter: Some(signature.actor.clone()), ..flags.terms(file.map(PathBuf::as_path)) };
    terms.check(SystemTime::now().into()).map_err(anyhow::Error::msg)?;
    let plans = || requests.iter().filter_map(|request| request.plan.as_ref().ok());
    ensure!(
        plans().all(|plan| !plan.terms.redeploys_on_failure),
        "`--on-failure redeploy` needs the files of earlier deployments, and only those of `drover submit` are stored"
    );
    if !settings.simulate {
        planner.guards().check()?;
    }
    let store = open_store(settings).await?;
    let session = Session::open(settings, store, planner, output).await?;
    let list = requests.into_iter().map(|request| {
        let respond_to = output.reports.map(|_| request.respond_to.clone().unwrap_or_default());
        let plan = request.plan.map(|plan| plan.on_terms(&terms));
        planner
            .deployment(Request { name: name.clone(), respond_to, plan, ..request }, Origin::Run)
            .map(|deployment| NewDeployment { signature: Some(signature.clone()), ..deployment })
    });
    let list = list.collect::<Result<Vec<_>, _>>()?;
    let first = session.accept(list).await?;
    session.run_list(first).await
}

pub(crate) async fn open_store(settings: &Settings) -> anyhow::Result<Store> {
    let store = settings.store().await?;
    store.migrate().await.context("cannot open the database")?;
    Ok(store)
}

async fn find(store: &Store, name: &str) -> anyhow::Result<Option<DeploymentId>> {
    let found = store.find(name).await?;
    ensure!(found.len() < 2, "more than one deployment's id begins with {name}");
    Ok(found.first().copied())
}

/// The run of a list goes on from its first open member, whichever is named. Also puts `settings` in the deployment's
/// own mode.
async fn first_open_member(
    store: &Store,
    settings: &mut Settings,
    id: DeploymentId,
) -> anyhow::Result<DeploymentId> {
    let (header, short) = (store.header(id).await?, id.short());
    ensure!(
        header.origin == Origin::Run,
        "deployment {short} belongs to the daemons, which resume it by themselves"
    );
    ensure!(!header.settled, "deployment {short} has ended: it is {}", <&str>::from(header.state));
    ensure!(
        header.simulated || !settings.simulate,
        "deployment {short} is real, and cannot go on as a simulation"
    );
    settings.simulate = header.simulated;
    Ok(store.leader(id).await?)
}

async fn go_on(mut settings: Settings, name: &str, output: Output<'_>) -> anyhow::Result<Exit> {
    let store = open_store(&settings).await?;
    let id = find(&store, name).await?.with_context(|| format!("there is no deployment {name}"))?;
    let first = first_open_member(&store, &mut settings, id).await?;
    let header = store.header(first).await?;
    if let Some(cause) = header.set_aside {
        ensure!(
            !header.is_behind,
            "going on could repeat tasks, because {cause}; run `drover abandon {}`",
            first.short()
        );
        store.take_back(first, &Signature::new(settings::local_user(), None)).await?;
    }
    Session::open(&settings, store, &Planner::new(&settings)?, output).await?.run_list(first).await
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
