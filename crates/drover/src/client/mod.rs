//! The commands that talk to a daemon.

mod actions;
mod commands;
mod connection;
mod logs;
mod render;
mod watch;

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use drover_api::{Deployment, Node, NodeHistory, Overview, Parked, Task};
use drover_model::{CommandKind, Why};
use drover_planner::Settings;
use reqwest::{Method, StatusCode};
use serde::Serialize;

pub(crate) use self::actions::abandoned;
pub(crate) use self::commands::{Command, ServerFlags};
use self::commands::{Common, Subject};
use self::connection::{Connection, Refusal};
use crate::exit::Exit;
use crate::{settings, text};

struct Client {
    daemon: Connection,
    json: bool,
}

pub(crate) async fn execute(config: Option<&Path>, command: Command) -> Result<Exit> {
    let Common { json, flags } = command.common();
    let client = Client { daemon: Connection::new(&settings::load(config, flags)?)?, json: *json };
    exit_status(client.execute(command).await)
}

pub(crate) async fn abandon(settings: &Settings, id: &str, reason: Option<String>) -> Result<Exit> {
    exit_status(Client { daemon: Connection::new(settings)?, json: false }.abandon(id, reason).await)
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
        _ => return Err(error),
    };
    eprintln!("drover: {}", text::lines(&error.to_string()));
    Ok(exit)
}

impl Client {
    async fn execute(&self, command: Command) -> Result<Exit> {
        let route = |segments: &[&str]| self.daemon.route(segments);
        match command {
            Command::Submit(submission) => return self.submit(submission).await,
            Command::Retry { order, watch } => return self.retry(order, watch).await,
            Command::Watch(Subject { id, .. }) => {
                let deployment: Deployment = self.daemon.get(route(&["deployments", &id])).await?;
                return self.watch_all(&[deployment]).await;
            }
            Command::Stop { order, kill: true } => self.command(order, CommandKind::Kill).await?,
            Command::Stop { order, kill: false } => self.command(order, CommandKind::Stop).await?,
            Command::Pause(order) => self.command(order, CommandKind::Pause).await?,
            Command::Resume { order, hold } => self.resume(order, hold).await?,
            Command::List { search, state, limit, .. } => {
                let route =
                    route(&["deployments"]).with("search", search).with("state", Some(state.join(",")));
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
                let tasks =
                    self.daemon.get(route(&["deployments", &subject.id, "nodes", &node, "tasks"])).await?;
                self.show(&tasks, |all: &Vec<Task>| render::tasks(all))?;
            }
            Command::Logs { subject, node, task, follow } => {
                self.logs(&subject.id, &node, task.as_deref(), follow).await?
            }
            Command::Why { subject: Subject { id, .. }, node: uid } => {
                let why: Why = self.daemon.get(route(&["deployments", &id, "nodes", &uid, "why"])).await?;
                let node: Node = self.daemon.get(route(&["deployments", &id, "nodes", &uid])).await?;
                self.show(&why, |why| render::why(&node, why))?;
            }
            Command::History { node, limit, .. } => {
                let history: NodeHistory =
                    self.daemon.get(route(&["nodes", &node]).with("limit", Some(limit))).await?;
                self.show(&history, render::history)?;
            }
            Command::Parked { id: None, .. } => {
                self.show(&self.daemon.list::<Parked>(route(&["parked"]), usize::MAX).await?, |all| {
                    render::parked(all)
                })?;
            }
            Command::Parked { id: Some(id), .. } => self.parked_body(id).await?,
        }
        Ok(Exit::Ready)
    }

    async fn status(&self, id: &str) -> Result<()> {
        let overview: Overview = self.daemon.get(self.daemon.route(&["deployments", id])).await?;
        let notable = self.daemon.route(&["deployments", &overview.deployment.id.to_string(), "nodes"]);
        let notable = notable.with("state", Some("pending,running,error,stopped"));
        let nodes: Vec<Node> =
            if self.json { Vec::new() } else { self.daemon.list(notable, usize::MAX).await? };
        self.show(&overview, |overview| render::status(overview, &Vec::from_iter(&nodes)))
    }

    /// Byte for byte into a file or pipe, and as harmless text on a terminal.
    async fn parked_body(&self, id: i64) -> Result<()> {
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
