//! Follows a deployment to its end.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use console::{Term, style, truncate_str};
use drover_api::{Deployment, Node, Overview, Time, Update};
use drover_model::{DeploymentId, Rehearsal};
use eventsource_stream::Eventsource;
use futures_util::{TryStreamExt, stream};
use indexmap::IndexMap;
use reqwest::Method;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::connection::Refusal;
use super::results::Listener;
use super::{Client, render};
use crate::text::{self, print};

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// Rides out a restart or a fail-over, and yet does not hang a pipeline for ever.
const PATIENCE: Duration = Duration::from_secs(300);
/// The daemon sends a sign of life every 5 s.
const SILENCE_DEADLINE: Duration = Duration::from_secs(15);
/// Running times move on without any update.
const REDRAW_INTERVAL: Duration = Duration::from_secs(1);
/// Progress is logged in steps of this many percent.
const PROGRESS_STEP: u8 = 10;
const UP_AND_ERASE: &str = "\r\x1b[A\x1b[2K";

enum News {
    Update(Box<Update>),
    /// What a playbook has done, to be printed for good.
    Lines(Vec<String>),
    Lost(String),
}

impl Client {
    /// Returns the deployment as it has ended.
    pub(super) async fn watch(&self, id: DeploymentId) -> Result<Overview> {
        let (sender, mut news) = mpsc::channel(1);
        let mut view = View::new(self.json);
        let show = async {
            loop {
                match timeout(REDRAW_INTERVAL, news.recv()).await {
                    Ok(Some(News::Update(update))) => view.update(*update)?,
                    Ok(Some(News::Lines(lines))) => view.print_above(&lines)?,
                    Ok(Some(News::Lost(cause))) => view.lose(cause),
                    Ok(None) => return anyhow::Ok(()),
                    Err(_) => {}
                }
                view.draw()?;
            }
        };
        tokio::try_join!(self.follow(id, sender, !self.json), show)?;
        view.finish()?;
        view.overview.context("the daemon has said nothing")
    }

    /// Waits for a daemon that is away, as watching does.
    pub(super) async fn find_patiently(&self, name: &str) -> Result<Deployment> {
        let (began, mut has_said) = (Instant::now(), false);
        loop {
            match self.daemon.read(&["deployments", name]).await {
                Err(error) if may_pass(&error) && began.elapsed() < PATIENCE => {
                    if !std::mem::replace(&mut has_said, true) {
                        eprintln!("Trying again: {}", text::line(&error.to_string()));
                    }
                }
                found => return found,
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Says only what it waits for, on standard error.
    pub(super) async fn await_end(&self, id: DeploymentId) -> Result<Deployment> {
        let ((sender, mut news), mut last) = (mpsc::channel(1), None::<Deployment>);
        let listen = async {
            while let Some(news) = news.recv().await {
                let News::Update(update) = news else { continue };
                let deployment = update.deployment.deployment;
                if !deployment.state.is_final()
                    && deployment.reason.is_some()
                    && last.as_ref().is_none_or(|last| last.reason != deployment.reason)
                {
                    eprintln!("deployment {}", render::headline(&deployment));
                }
                last = Some(deployment);
            }
        };
        tokio::join!(self.follow(id, sender, false), listen).0?;
        last.context("the daemon has said nothing")
    }

    async fn follow(&self, id: DeploymentId, news: mpsc::Sender<News>, narrates: bool) -> Result<()> {
        let mut last =
            Last { event_id: None, heard_at: Instant::now(), listener: narrates.then(Listener::default) };
        loop {
            match self.read_events(id, &mut last, &news).await {
                Ok(()) => return Ok(()),
                Err(error) if !may_pass(&error) || last.heard_at.elapsed() > PATIENCE => return Err(error),
                Err(error) => _ = news.send(News::Lost(error.to_string())).await,
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn read_events(&self, id: DeploymentId, last: &mut Last, news: &mpsc::Sender<News>) -> Result<()> {
        let request =
            self.daemon.request(Method::GET, self.daemon.route(&["deployments", &id.to_string(), "events"]));
        let request = last.event_id.iter().fold(request, |request, id| request.header("last-event-id", id));
        let chunks = stream::try_unfold(self.daemon.send(request).await?, |mut response| async {
            let chunk =
                timeout(SILENCE_DEADLINE, response.chunk()).await.context("the daemon has gone silent")??;
            anyhow::Ok(chunk.map(|chunk| (chunk, response)))
        });
        let mut events = std::pin::pin!(chunks.inspect_ok(|_| last.heard_at = Instant::now()).eventsource());
        while let Some(event) = events.try_next().await.map_err(|error| anyhow!("{error}"))? {
            let update: Box<Update> = serde_json::from_str(&event.data)?;
            let Deployment { state, rehearsal, ref stage, .. } = update.deployment.deployment;
            if let Some(listener) = last.listener.as_mut().filter(|_| stage.is_some()) {
                listener.narrator.is_check = rehearsal == Some(Rehearsal::Check);
                _ = news.send(News::Lines(self.news(id, listener, state.is_final()).await?)).await;
            }
            _ = news.send(News::Update(update)).await;
            last.event_id = Some(event.id);
            if state.is_final() {
                return Ok(());
            }
        }
        bail!("the daemon closed the stream")
    }
}

struct Last {
    event_id: Option<String>,
    heard_at: Instant,
    listener: Option<Listener>,
}

fn may_pass(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refusal>().is_none_or(|refusal| refusal.status.is_server_error())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// The status, redrawn in place.
    Screen,
    /// A line for each change that matters, for a file or a pipeline's log.
    Log,
    Json,
}

struct View {
    mode: Mode,
    overview: Option<Overview>,
    nodes: IndexMap<String, Node>,
    /// Why the daemon is out of reach, while it is.
    lost: Option<String>,
    lines_drawn: usize,
}

impl View {
    fn new(json: bool) -> Self {
        let redraws = Term::stdout().is_term() && !console::is_dumb();
        let mode = if json {
            Mode::Json
        } else if redraws {
            Mode::Screen
        } else {
            Mode::Log
        };
        Self { mode, overview: None, nodes: IndexMap::new(), lost: None, lines_drawn: 0 }
    }

    fn update(&mut self, update: Update) -> Result<()> {
        match self.mode {
            Mode::Json => print(text::json(&update)?)?,
            Mode::Log => self.log(&update)?,
            Mode::Screen => {}
        }
        self.nodes.extend(update.nodes.into_iter().map(|node| (node.uid.clone(), node)));
        (self.overview, self.lost) = (Some(update.deployment), None);
        Ok(())
    }

    fn log(&self, update: &Update) -> Result<()> {
        let time = text::moment(Time(jiff::Timestamp::now()));
        for node in update.nodes.iter().filter(|node| node.state.is_final()) {
            if self.nodes.get(&node.uid).is_none_or(|before| before.state != node.state) {
                let ending = format!("{time} node {} {}", text::line(&node.uid), text::state(node.state));
                print(render::with_cause(ending, &node.cause))?;
            }
        }
        let gist = |Overview { deployment, .. }: &Overview| {
            (deployment.state, deployment.reason.clone(), deployment.progress / PROGRESS_STEP)
        };
        if self.overview.as_ref().map(gist) != Some(gist(&update.deployment)) {
            let deployment = &update.deployment.deployment;
            let (progress, counts) = (deployment.progress, render::counts(deployment.nodes));
            print(format!("{time} deployment {} ({progress}%; {counts})", render::headline(deployment)))?;
        }
        Ok(())
    }

    fn print_above(&mut self, lines: &[String]) -> Result<()> {
        if !lines.is_empty() {
            self.replace(&lines.join("\n"))?;
            self.lines_drawn = 0;
        }
        Ok(())
    }

    fn lose(&mut self, cause: String) {
        let notice = format!("Trying again: {}", text::line(&cause));
        if self.mode != Mode::Screen && self.lost.is_none() {
            eprintln!("{notice}");
        }
        self.lost = Some(notice);
    }

    /// Only what fits the terminal can be drawn over again.
    fn draw(&mut self) -> Result<()> {
        if self.mode != Mode::Screen {
            return Ok(());
        }
        let (height, width) = Term::stdout().size();
        let (lost, status) =
            (self.lost.as_ref().map(|notice| style(notice).red().to_string()), self.status());
        let lines =
            lost.as_deref().into_iter().chain(status.lines()).take(usize::from(height).saturating_sub(1));
        let lines: Vec<_> =
            lines.map(|line| truncate_str(line, usize::from(width).saturating_sub(1), "…")).collect();
        self.replace(&lines.join("\n"))
    }

    fn finish(&mut self) -> Result<()> {
        if self.mode == Mode::Screen { self.replace(&self.status()) } else { Ok(()) }
    }

    /// Erases in the same write as the new text, so that nothing flickers, and line by line, because tmux copies a
    /// screen that is cleared at once into its history.
    fn replace(&mut self, frame: &str) -> Result<()> {
        let erase = UP_AND_ERASE.repeat(self.lines_drawn);
        self.lines_drawn = frame.split('\n').count();
        Ok(print(erase + frame)?)
    }

    fn status(&self) -> String {
        let nodes: Vec<_> = self.nodes.values().collect();
        self.overview.as_ref().map_or_else(String::new, |overview| render::status(overview, &nodes))
    }
}
