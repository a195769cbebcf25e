//! `drover doctor`: what stands between these settings and a deployment, and how to mend it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use clap::Args;
use console::style;
use drover_daemon::Carriers;
use drover_daemon::checkup::{
    Finding, Grade, examine_broker, examine_database, examine_issuers, examine_jobs, examine_keys,
    examine_zones,
};
use drover_exec::{Executor, NoBlobs, SshError, ssh_version};
use drover_helper::{Ansible, Greeting, Helper, Release};
use drover_inventory::Inventory;
use drover_model::MASTER;
use drover_model::text::{HOSTS_NAMED, some_of};
use drover_planner::{Planner, Reach, Settings};
use futures_util::{StreamExt, stream};
use serde::Serialize;

use crate::exit::Exit;
use crate::settings::{self, InventoryFlag, StoreFlags};
use crate::text;

const NODES_AT_ONCE: usize = 128;
const NODE_SYMPTOMS: [(&str, &str); 7] = [
    ("has no worker", "List the zone under [zones], set amqp_url, and start `drover worker` there."),
    ("Permission denied (", "Authorize this user's key on the node, or set ansible_user and its key file."),
    ("Host key verification", "Check the node's host key, and put it in this user's known_hosts."),
    ("cannot become", "Let the login user run sudo without a password (NOPASSWD)."),
    ("cannot run ssh", "Install the OpenSSH client on this machine."),
    ("Could not resolve", "Correct ansible_host, or add the name to DNS or to ssh_config."),
    ("Connection refused", "Start sshd on the node, or correct ansible_host and ansible_port."),
];

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Log in only to the nodes of this host pattern
    #[arg(short, long, value_name = "PATTERN")]
    limit: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Debug, Args, Serialize)]
struct Flags {
    #[command(flatten)]
    #[serde(flatten)]
    inventory: InventoryFlag,
    #[command(flatten)]
    #[serde(flatten)]
    store: StoreFlags,
    /// An amqp:// or amqps:// URL [default: none, so HTTP only]
    #[arg(long, value_name = "URL")]
    amqp_url: Option<String>,
}

pub(crate) async fn doctor(config: Option<&Path>, arguments: Arguments) -> anyhow::Result<Exit> {
    let mut chart = Chart::default();
    match valid_settings(config, &arguments.flags) {
        Ok((settings, planner, reach)) => {
            chart.note("settings", [Finding::fine("valid")])?;
            chart.note("database", examine_database(&settings).await)?;
            let inventory = planner.inventory();
            chart.note("guards", examine_guards(&planner))?;
            chart.note("secrets", examine_keys(&settings).await)?;
            chart.note("ansible", examine_ansible(&settings))?;
            chart.note("ssh", [examine_ssh()])?;
            chart.note("broker", examine_broker(&settings).await)?;
            // What is wrong with the broker's settings is a finding already.
            let carriers = Carriers::start(&settings, &reach.zones).unwrap_or_default();
            chart.note("zones", examine_zones(&reach).await)?;
            chart.note("jobs", examine_jobs(&settings, &planner))?;
            chart.note("sign-in", examine_issuers(&settings).await)?;
            match inventory {
                Ok(inventory) => {
                    chart.note("inventory", [judge_inventory(&inventory, &settings)])?;
                    chart.note(
                        "nodes",
                        examine_nodes(&inventory, &settings, &*reach.executor, arguments.limit.as_deref())
                            .await?,
                    )?;
                }
                Err(error) => {
                    chart.note("inventory", [Finding::problem(error, "Correct the inventory.")])?;
                    chart.note("inventory", stored_reading(&settings, &planner).await)?;
                }
            }
            carriers.close().await;
        }
        Err(error) => {
            let remedy = "Correct it. The drover.toml that comes with drover explains every key.";
            chart.note("settings", [Finding::problem(format!("{error:#}"), remedy)])?;
        }
    }
    text::print(format_args!(
        "\n{}, {}",
        text::count(chart.problems, "problem"),
        text::count(chart.warnings, "warning")
    ))?;
    Ok(if chart.problems == 0 { Exit::Ready } else { Exit::Fault })
}

/// All but the inventory, which gets a finding of its own.
fn valid_settings(config: Option<&Path>, flags: &Flags) -> anyhow::Result<(Settings, Planner, Reach)> {
    let settings = settings::load(config, flags)?;
    let reach = settings.reach(Arc::new(NoBlobs), Arc::default())?;
    settings.webhooks()?;
    let planner = Planner::new(&settings)?;
    Ok((settings, planner, reach))
}

/// What the guards go by while a script or a plugin fails.
async fn stored_reading(settings: &Settings, planner: &Planner) -> Option<Finding> {
    let reader = planner.inventory_reader();
    reader.share(&settings.store().await.ok()?, &[]).await.ok()?;
    let reading = reader.last_good()?;
    let (hosts, age) =
        (text::count(reading.inventory.hosts().len(), "host"), text::elapsed(Some(reading.at.into()), None));
    Some(Finding::warning(
        format!("guards go by its last good reading, which has {hosts} and is {age} old"),
        "Mend the script, or what it asks.",
    ))
}

fn examine_guards(planner: &Planner) -> Vec<Finding> {
    match planner.guards().check() {
        Ok(guards) => guards
            .iter()
            .map(|guard| {
                Finding::fine(format!("{} has {}", guard.name, text::count(guard.hosts.len(), "host")))
            })
            .collect(),
        Err(error) => vec![Finding::problem(error, "Correct the guard, or the inventory.")],
    }
}

fn examine_ansible(settings: &Settings) -> Vec<Finding> {
    let Some(ansible) = Ansible::find(&settings.ansible) else {
        let state = if settings.ansible.enabled { "not installed" } else { "turned off" };
        return vec![Finding::fine(format!(
            "ansible-core is {state}, so playbooks have only drover's own actions and filters"
        ))];
    };
    let greeting = Greeting { simulated: true, ..Greeting::default() };
    let remedy = "Install a version of ansible-core that drover was tested with, or correct ansible.python.";
    match Helper::new(&ansible, ".".into(), BTreeMap::new(), Default::default(), greeting).about_afresh() {
        Ok(about) => {
            let collections =
                Vec::from_iter(about.collections.iter().map(|(name, version)| format!("{name} {version}")));
            let collections = if collections.is_empty() { "none".to_owned() } else { collections.join(", ") };
            let found = format!("ansible-core {} under {}", about.version, about.python);
            let installation = match about.release().is_some_and(Release::is_tested) {
                true => Finding::fine(found),
                false => Finding::warning(
                    format!("{found} is newer than {}, but has passed its trial", Release::NEWEST_TESTED),
                    remedy,
                ),
            };
            vec![installation, Finding::fine(format!("collections: {collections}"))]
        }
        Err(cause) => vec![Finding::problem(cause, remedy)],
    }
}

fn examine_ssh() -> Finding {
    match ssh_version() {
        Ok(version) => Finding::fine(version),
        Err(error @ SshError::TooOld { .. }) => {
            Finding::problem(error, "Put a newer OpenSSH client on the PATH.")
        }
        Err(error) => {
            Finding::warning(error, "Install the OpenSSH client. Without it only local nodes can be reached.")
        }
    }
}

fn judge_inventory(inventory: &Inventory, settings: &Settings) -> Finding {
    match inventory.hosts().len() {
        0 if settings.unlisted_node_address.is_none() && !settings.simulate => Finding::warning(
            "no host is listed, so only master and localhost can be deployed to",
            "Set inventory, or unlisted_node_address.",
        ),
        hosts => Finding::fine(text::count(hosts, "host")),
    }
}

/// One finding for all the nodes that share it.
async fn examine_nodes(
    inventory: &Inventory,
    settings: &Settings,
    executor: &dyn Executor,
    limit: Option<&str>,
) -> anyhow::Result<Vec<Finding>> {
    if settings.simulate {
        return Ok(vec![Finding::fine("none is touched in a simulation")]);
    }
    let mut uids = inventory.select(limit.unwrap_or("all"))?;
    if limit.is_none() && !inventory.lists(MASTER) {
        uids.push(MASTER);
    }
    if uids.is_empty() {
        return Ok(vec![Finding::problem("the limit matches no host", "Correct the pattern.")]);
    }
    let has_ansible = Ansible::find(&settings.ansible).is_some();
    let examine = async |uid| (uid, examine_node(inventory, executor, uid, has_ansible).await);
    let mut examined = stream::iter(uids).map(examine).buffer_unordered(NODES_AT_ONCE);
    let mut uids_by_finding: BTreeMap<Finding, Vec<&str>> = BTreeMap::new();
    while let Some((uid, findings)) = examined.next().await {
        findings.into_iter().for_each(|finding| uids_by_finding.entry(finding).or_default().push(uid));
    }
    let named = |(finding, mut uids): (Finding, Vec<&str>)| {
        uids.sort_unstable();
        Finding { text: format!("{}: {}", some_of(uids, HOSTS_NAMED), finding.text), ..finding }
    };
    Ok(uids_by_finding.into_iter().map(named).collect())
}

async fn examine_node(
    inventory: &Inventory,
    executor: &dyn Executor,
    uid: &str,
    has_ansible: bool,
) -> Vec<Finding> {
    let target = match inventory.target(uid) {
        Ok(Some(target)) => target,
        Ok(None) => return Vec::new(),
        Err(error) if error.is_template() => {
            return vec![Finding::warning(
                error,
                "Only a playbook can reach it, so try one with the ping action.",
            )];
        }
        Err(error) if error.variable == "ansible_connection" && has_ansible => {
            return vec![Finding::warning(
                "its connection is left to a plugin of ansible-core",
                "Only a playbook can reach it, so try one with the ping action.",
            )];
        }
        Err(error) => return vec![Finding::problem(error, "Correct that variable in the inventory.")],
    };
    let checkup = match executor.examine(&target).await {
        Ok(checkup) => checkup,
        Err(cause) => {
            let otherwise =
                "Check that the node is up, and that `ssh` logs in to it from here without a prompt.";
            return vec![Finding::diagnosed(cause, &NODE_SYMPTOMS, otherwise)];
        }
    };
    let folder =
        [("record folder", "Free space there, or set nodes.record_folder to a folder that can be written.")];
    let diagnose =
        |problem| Finding::diagnosed(problem, &folder, "Install coreutils and util-linux, or BusyBox.");
    let mut findings: Vec<_> = checkup.problems.iter().map(diagnose).collect();
    if findings.is_empty() {
        findings.push(Finding::fine("can run tasks"));
    }
    if !checkup.optional_tools_missing.is_empty() {
        findings.push(Finding::warning(
            format!("not installed: {}", checkup.optional_tools_missing.join(", ")),
            "Install what your tasks need: puppet for puppet, rsync for sync, bash for commands that sh cannot run.",
        ));
    }
    findings
}

/// Prints each finding as it comes, because the next can take a while.
#[derive(Default)]
struct Chart {
    problems: usize,
    warnings: usize,
}

impl Chart {
    fn note(&mut self, subject: &str, findings: impl IntoIterator<Item = Finding>) -> std::io::Result<()> {
        for finding in findings {
            let grade = match finding.grade {
                Grade::Fine => style("ok").green(),
                Grade::Warning => style("warning").yellow(),
                Grade::Problem => style("problem").red().bold(),
            };
            self.warnings += usize::from(finding.grade == Grade::Warning);
            self.problems += usize::from(finding.grade == Grade::Problem);
            text::print(format_args!("{grade:<9}{subject:<11}{}", text::line(&finding.text)))?;
            if let Some(remedy) = finding.remedy {
                text::print(format_args!("{:20}{}", "", style(remedy).dim()))?;
            }
        }
        Ok(())
    }
}
