//! `drover check` and `drover graph`: a file's plans, shown and not run.

mod dot;
mod jobs;
mod overview;

use std::path::{Path, PathBuf};

use clap::Args;
use drover_model::Plan;
use drover_planner::{Planner, Settings};
use serde::Serialize;

use crate::client::{self, ServerFlags};
use crate::exit::Exit;
use crate::input::{Input, PlaybookFlags};
use crate::settings::{self, InventoryFlag};
use crate::text;

#[derive(Debug, Args)]
pub(crate) struct CheckArguments {
    /// A request (JSON or YAML; one envelope or a list), playbooks, or a drover-jobs.yml
    #[arg(required = true)]
    file: Vec<PathBuf>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    playbook: PlaybookFlags,
}

#[derive(Debug, Args, Serialize)]
struct Flags {
    #[command(flatten)]
    #[serde(flatten)]
    inventory: InventoryFlag,
    /// Accept what a simulation accepts: unlisted nodes, and provisioning types that are not mapped
    #[arg(long, conflicts_with = "server")]
    simulate: bool,
    #[command(flatten)]
    #[serde(flatten)]
    daemon: ServerFlags,
}

#[derive(Debug, Args)]
pub(crate) struct GraphArguments {
    /// A request (JSON or YAML; one envelope or a list), or playbooks
    #[arg(required = true)]
    file: Vec<PathBuf>,
    /// Draw only these nodes' tasks, and the sync points
    #[arg(long, value_name = "UID", value_delimiter = ',')]
    nodes: Vec<String>,
    #[command(flatten)]
    inventory: InventoryFlag,
    #[command(flatten)]
    playbook: PlaybookFlags,
}

pub(crate) async fn check(config: Option<&Path>, arguments: &CheckArguments) -> anyhow::Result<Exit> {
    let mut settings = settings::load(config, &arguments.flags)?;
    let input = Input {
        files: &arguments.file,
        inventories: &arguments.flags.inventory.inventory,
        flags: &arguments.playbook,
    };
    let has_jobs = arguments.file[0].ends_with(drover_jobs::JOBS_FILE);
    if arguments.flags.daemon.names_a_server() {
        anyhow::ensure!(
            !has_jobs,
            "a daemon reads jobs only from git; ask it with `drover launch JOB --preview`"
        );
        return client::with(&settings, async |client| client.validate(&input).await).await;
    }
    // A file can be checked far from its fleet, as in a review.
    let has_no_fleet = settings.inventory.is_none() && settings.unlisted_node_address.is_none();
    settings.simulate |= has_no_fleet;
    if has_jobs {
        return jobs::check(&input, &settings);
    }
    let Some(plans) = plans(&input, &settings)? else {
        return Ok(Exit::Refused);
    };
    for (name, plan) in &plans {
        text::print(format_args!("{}\n", overview::describe(name, plan)))?;
    }
    let caveat = if has_no_fleet
        && plans.iter().all(|(_, plan)| {
            plan.playbook().is_none() || plan.members().all(|(_, node)| node.target.is_local())
        }) {
        "; without an inventory, its nodes and site types were not checked"
    } else {
        ""
    };
    text::print(format_args!("{} is valid{caveat}", text::line(&arguments.file[0].to_string_lossy())))?;
    Ok(Exit::Ready)
}

pub(crate) fn graph(config: Option<&Path>, arguments: &GraphArguments) -> anyhow::Result<Exit> {
    let settings = Settings { simulate: true, ..settings::load(config, &arguments.inventory)? };
    let Some(plans) = plans(
        &Input {
            files: &arguments.file,
            inventories: &arguments.inventory.inventory,
            flags: &arguments.playbook,
        },
        &settings,
    )?
    else {
        return Ok(Exit::Refused);
    };
    let is_unknown = |uid: &&String| plans.iter().all(|(_, plan)| plan.find_node(uid).is_none());
    if let Some(uid) = arguments.nodes.iter().find(is_unknown) {
        anyhow::bail!("node {uid} is not in {}", arguments.file[0].display());
    }
    for (name, plan) in &plans {
        text::print(dot::Drawing { name, plan, only: &arguments.nodes })?;
    }
    Ok(Exit::Ready)
}

/// Each plan with its name, or nothing once all the refusals are printed.
fn plans(input: &Input<'_>, settings: &Settings) -> anyhow::Result<Option<Vec<(String, Plan)>>> {
    let (mut plans, mut refusals) = (Vec::new(), Vec::new());
    let planner = Planner::new(settings)?.ignoring_dry_runs();
    match input.requests(&planner) {
        Ok(requests) => requests.into_iter().for_each(|request| {
            match request.plan.and_then(|plan| planner.vetted(plan, request.simulated)) {
                Ok(plan) => plans.push((request.name, plan)),
                Err(refusal) => refusals.push(refusal),
            }
        }),
        Err(refusal) => refusals.push(refusal),
    }
    refusals.iter().for_each(text::complain);
    Ok(refusals.is_empty().then_some(plans))
}
