//! The commands that talk to a daemon.

mod actions;
mod commands;
mod connection;
mod files;
mod jobs;
mod login;
mod logs;
mod render;
mod results;
mod sessions;
mod submit;
mod watch;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use drover_api::{Node, Overview, Parked, Task, Time};
use drover_model::{CommandKind, Why};
use drover_planner::Settings;
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::actions::{abandoned, released};
pub(crate) use self::commands::{Command, ServerFlags};
use self::commands::{Common, Subject, WebhookTest};
use self::connection::{Connection, Refusal, Route};
use crate::exit::Exit;
use crate::{settings, text};

const ACTIONS_LISTED: usize = 100;

pub(crate) struct Client {
    daemon: Connection,
    json: bool,
    /// Its state, tokens and keys, which may lie in a project's folder.
    own_files: Vec<PathBuf>,
}

pub(crate) async fn execute(config: Option<&Path>, command: Command) -> Result<Exit> {
    let Common { json, flags } = command.common();
    let settings = settings::load(config, flags)?;
    exit_status(match command {
        Command::Login { provider, port, .. } => login::login(&settings, provider, port).await,
        Command::Logout(_) => login::logout(&settings),
        _ => Client::new(&settings, *json)?.execute(command).await,
    })
}

/// For a command that can also do without a daemon.
pub(crate) async fn with(
    settings: &Settings,
    act: impl AsyncFnOnce(&Client) -> Result<Exit>,
) -> Result<Exit> {
    exit_status(act(&Client::new(settings, false)?).await)
}

fn exit_status(result: Result<Exit>) -> Result<Exit> {
    let error = match result {
        Ok(exit) => return Ok(exit),
        Err(error) => error,
    };
    let exit = match error.downcast_ref::<Refusal>().map(|refusal| refusal.status) {
        Some(StatusCode::NOT_FOUND) => Exit::NotFound,
        Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Exit::Denied,
        Some(status) if status.is_client_error() => Exit::Refused,
        None if error.is::<drover_planner::Refusal>() => Exit::Refused,
        _ => return Err(error),
    };
    text::complain(error);
    Ok(exit)
}

impl Client {
    fn new(settings: &Settings, json: bool) -> Result<Self> {
        let own_files =
            [settings.state_dir().ok(), settings.token_file.clone(), settings.secrets_key_file.clone()];
        Ok(Self {
            daemon: Connection::new(settings)?,
            json,
            own_files: own_files.into_iter().flatten().collect(),
        })
    }

    async fn execute(&self, command: Command) -> Result<Exit> {
        let route = |segments: &[&str]| self.daemon.route(segments);
        match command {
            Command::Submit(submission) => return self.submit(*submission).await,
            Command::Retry(retry) => return self.retry(*retry).await,
            Command::Launch(launch) => return self.launch(*launch).await,
            Command::Jobs { schedule, .. } => self.jobs(schedule).await?,
            Command::Files { subject, into, list } => self.files(&subject.id, into, list).await?,
            Command::Audit { since, limit, .. } => self.audit(since, limit).await?,
            Command::Login { .. } | Command::Logout(_) => {
                unreachable!("they need no token, and so no client")
            }
            Command::Watch { subject, fail_on_change } => {
                return self.watch_all(&[self.find_patiently(&subject.id).await?], fail_on_change).await;
            }
            Command::Stop { order, kill, after } => {
                self.command(order, if kill { CommandKind::Kill } else { CommandKind::Stop }, after.is_host())
                    .await?
            }
            Command::Pause { order, after } => {
                self.command(order, CommandKind::Pause, after.is_host()).await?
            }
            Command::Reject(order) => self.command(order, CommandKind::Reject, false).await?,
            Command::Approve { order, hold } => self.approve(order, hold).await?,
            Command::Redeploy { repeat, limit, list_hosts } => {
                return self.redeploy(repeat, limit, list_hosts).await;
            }
            Command::Show(Subject { id, .. }) => {
                self.fetch(route(&["deployments", &id, "request"]), render::request).await?
            }
            Command::Fleet { pattern, labels, drifted, .. } => self.fleet(pattern, &labels, drifted).await?,
            Command::Guards(_) => {
                self.remark_on_the_inventory().await;
                self.fetch(route(&["guards"]), |all: &Vec<_>| render::guards(all)).await?
            }
            Command::Workers(_) => {
                let zones: Vec<_> = self.daemon.read(&["zones"]).await?;
                self.fetch(route(&["workers"]), |all: &Vec<_>| render::workers(all, &zones)).await?
            }
            Command::Freeze(order) => self.set_frozen(order, "freeze").await?,
            Command::Thaw(order) => self.set_frozen(order, "thaw").await?,
            Command::Webhooks { test, .. } => self.webhooks(test).await?,
            Command::Resume { order, hold } => self.resume(order, hold).await?,
            Command::List { search, state, limit, labels, failed_nodes, .. } => {
                let route =
                    route(&["deployments"]).with("search", search).with("state", Some(state.join(",")));
                let route = route.with("failed_nodes", failed_nodes.then_some(true)).with("label", labels);
                self.show(&self.daemon.list(route, limit).await?, |all| render::deployments(all))?;
            }
            Command::Status(Subject { id, .. }) => self.status(&id).await?,
            Command::Nodes { subject, state, group } => {
                let route =
                    route(&["deployments", &subject.id, "nodes"]).with("state", Some(state.join(",")));
                self.show(&self.daemon.list(route.with("group", group), usize::MAX).await?, |all| {
                    render::nodes(all)
                })?;
            }
            Command::Tasks { subject, node } => {
                let route = route(&["deployments", &subject.id, "nodes", &node, "tasks"]);
                self.fetch(route, |all: &Vec<Task>| render::tasks(all)).await?;
            }
            Command::Logs { subject, node, task, follow } => {
                self.logs(&subject.id, &node, task.as_deref(), follow).await?
            }
            Command::Why { subject, node } => self.why(&subject.id, &node).await?,
            Command::History { node, limit, since, changes, .. } => {
                let route = route(&["nodes", &node]).with("limit", Some(limit));
                let route = route.with("since", since.map(|time| time.0));
                match changes {
                    true => self.changes(&node, &self.daemon.get(route).await?).await?,
                    false => self.fetch(route, render::history).await?,
                }
            }
            Command::Parked { id, .. } => self.parked(id).await?,
        }
        Ok(Exit::Ready)
    }

    async fn fetch<T: Serialize + DeserializeOwned>(
        &self,
        route: Route,
        render: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        self.show(&self.daemon.get(route).await?, render)
    }

    /// Whatever keeps this from being answered is told by the request that follows.
    async fn remark_on_the_inventory(&self) {
        if let Ok(state) = self.daemon.read(&["inventory"]).await
            && let Some(remark) = render::inventory(&state)
        {
            eprintln!("{remark}");
        }
    }

    async fn fleet(&self, pattern: Option<String>, labels: &[String], only_drifted: bool) -> Result<()> {
        self.remark_on_the_inventory().await;
        let route = self
            .daemon
            .route(&["fleet"])
            .with("pattern", pattern)
            .with("drifted", only_drifted.then_some(true));
        self.fetch(route, |all: &Vec<_>| render::hosts(all, labels)).await
    }

    async fn audit(&self, since: Option<Time>, limit: Option<usize>) -> Result<()> {
        let route = self.daemon.route(&["audit"]).with("since", since.map(|time| time.0));
        let most = limit.unwrap_or(if since.is_some() { usize::MAX } else { ACTIONS_LISTED });
        self.show(&self.daemon.list(route, most).await?, |all| render::audit(all))
    }

    async fn webhooks(&self, test: Option<WebhookTest>) -> Result<()> {
        match test {
            Some(WebhookTest::Test { name, .. }) => self.test_webhook(&name).await,
            None => self.fetch(self.daemon.route(&["webhooks"]), |all: &Vec<_>| render::webhooks(all)).await,
        }
    }

    async fn why(&self, id: &str, uid: &str) -> Result<()> {
        let node: Node = self.daemon.read(&["deployments", id, "nodes", uid]).await?;
        self.fetch(self.daemon.route(&["deployments", id, "nodes", uid, "why"]), |why: &Why| {
            render::why(&node, why)
        })
        .await
    }

    async fn status(&self, id: &str) -> Result<()> {
        let overview: Overview = self.daemon.read(&["deployments", id]).await?;
        let notable = self.daemon.route(&["deployments", &overview.deployment.id.to_string(), "nodes"]);
        let notable = notable.with("state", Some("pending,running,error,stopped"));
        let nodes: Vec<Node> =
            if self.json { Vec::new() } else { self.daemon.list(notable, usize::MAX).await? };
        self.show(&overview, |overview| render::status(overview, &Vec::from_iter(&nodes)))
    }

    /// A body goes byte for byte into a file or pipe, and as harmless text to a terminal.
    async fn parked(&self, id: Option<i64>) -> Result<()> {
        let Some(id) = id else {
            let all: Vec<Parked> = self.daemon.list(self.daemon.route(&["parked"]), usize::MAX).await?;
            return self.show(&all, |all| render::parked(all));
        };
        let request =
            self.daemon.request(Method::GET, self.daemon.route(&["parked", &id.to_string(), "body"]));
        let body = self.daemon.send(request).await?.bytes().await?;
        if console::Term::stdout().is_term() {
            return Ok(text::print(text::lines(&String::from_utf8_lossy(&body)))?);
        }
        Ok(std::io::stdout().write_all(&body)?)
    }

    fn show<T: Serialize>(&self, answer: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        Ok(text::print(if self.json { text::json(answer)? } else { for_people(answer) })?)
    }
}
