//! Requests to a node's shell, their answers, and the news that it sends unasked.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::{Boot, DeploymentId, Timestamp, text};
use parking_lot::Mutex;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::frames::Frames;
use super::launcher::{Launchers, Python};
use super::login::Session;

/// How long a node may stay silent while it owes an answer.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// The same, where a new connection is a better bet than waiting.
pub(crate) const HASTE: Duration = Duration::from_secs(6);

/// What a pipe holds.
pub(crate) const PIPE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the connection was lost")]
pub struct Broken;

pub struct Reply {
    pub answer: String,
    pub printed: Vec<u8>,
}

/// What a node says about an attempt without being asked.
#[derive(Clone, Debug)]
pub(crate) enum News {
    Exited(i32),
    /// All of a stream is stored.
    Drained {
        stream: String,
        /// All of it, if it is short.
        content: Option<Vec<u8>>,
    },
    /// A launcher has no room for its start, or has ended and may have had that or the attempt.
    Orphaned,
    /// The record is worth a look.
    Changed,
    Unwritable,
    /// It was not started, since a new login would differ from this one.
    Outdated,
}

/// Gives exactly as many bytes as its request has announced.
type Payload = Box<dyn AsyncBufRead + Send + Unpin>;

struct Request {
    text: String,
    /// Bytes that follow once the node says that it is ready for them.
    payload: Option<Payload>,
    reply: Option<oneshot::Sender<Reply>>,
}

pub struct Link {
    pub boot: Arc<Boot>,
    requests: mpsc::UnboundedSender<Request>,
    state: Mutex<State>,
    /// Gains a permit for each step of a payload's exchange.
    turns: Semaphore,
    pub(super) closed: CancellationToken,
    /// The journals, by deployment and time of reading, that the records here were found not to be ahead of.
    pub(crate) vouched_for: Mutex<HashSet<(DeploymentId, Timestamp)>>,
    /// The archives of modules that the node is known to have, or is being sent.
    pub code: Mutex<HashMap<drover_model::Digest, Arc<tokio::sync::OnceCell<()>>>>,
}

struct State {
    /// In the order of the requests, which the node answers one by one. True for one with a payload.
    awaited: VecDeque<(oneshot::Sender<Reply>, bool)>,
    listeners: HashMap<String, Vec<mpsc::UnboundedSender<News>>>,
    last_heard: Instant,
    launchers: Launchers,
}

/// The news of one attempt, for as long as this lives.
pub struct Listener<'a> {
    link: &'a Link,
    id: &'a str,
    news: mpsc::UnboundedReceiver<News>,
}

impl Link {
    /// The link, and the work that keeps it going until it is closed and its process has ended.
    pub(super) fn open(session: Session) -> (Arc<Self>, impl Future<Output = ()>) {
        let Session { process, input, frames, boot } = session;
        let (requests, queue) = mpsc::unbounded_channel();
        let state = State {
            awaited: VecDeque::new(),
            listeners: HashMap::new(),
            last_heard: Instant::now(),
            launchers: Launchers::default(),
        };
        let link = Arc::new(Self {
            boot: Arc::new(boot),
            requests,
            state: Mutex::new(state),
            turns: Semaphore::new(0),
            closed: CancellationToken::new(),
            vouched_for: Mutex::default(),
            code: Mutex::default(),
        });
        (link.clone(), async move {
            let result = tokio::select! {
                result = link.write(input, queue) => result,
                result = link.read(frames) => result,
                () = link.closed.cancelled() => Ok(()),
            };
            link.closed.cancel();
            let (_, complaint) = process.end().await;
            if let Err(error) = result {
                tracing::debug!(%error, complaint, "a connection was lost");
            }
        })
    }

    pub(crate) fn silence(&self) -> Duration {
        self.state.lock().last_heard.elapsed()
    }

    /// Calls a function that answers only through [`News`]. The braces make a line that was cut off a syntax error.
    pub fn tell(&self, call: &str) {
        let _closed =
            self.requests.send(Request { text: format!("{{ {call}; }}\n"), payload: None, reply: None });
    }

    /// As [`tell`](Self::tell), for a call that needs a launcher. False if the node can have none.
    pub(crate) fn tell_launcher(&self, python: Python<'_>, call: &str) -> bool {
        let mut state = self.state.lock();
        state.launchers.engage(python).map(|hiring| self.tell(&(hiring + call))).is_some()
    }

    pub async fn ask(&self, call: &str, patience: Duration) -> Result<Reply, Broken> {
        self.exchange(call, None, patience).await
    }

    /// Sends `size` bytes after the call. Zeros make up for what the source lacks, since the node will await them.
    pub(crate) async fn deliver(
        &self,
        call: &str,
        size: u64,
        source: impl AsyncRead + Send + Unpin + 'static,
    ) -> Result<Reply, Broken> {
        let payload = BufReader::with_capacity(PIPE_BYTES, source.chain(tokio::io::repeat(0)).take(size));
        self.exchange(call, Some(Box::new(payload)), PATIENCE).await
    }

    pub fn listen<'a>(&'a self, id: &'a str) -> Listener<'a> {
        let (sender, news) = mpsc::unbounded_channel();
        self.state.lock().listeners.entry(id.to_owned()).or_default().push(sender);
        Listener { link: self, id, news }
    }

    async fn exchange(
        &self,
        call: &str,
        payload: Option<Payload>,
        patience: Duration,
    ) -> Result<Reply, Broken> {
        let (sender, mut reply) = oneshot::channel();
        let text = format!("{{ answer=; {call}; say answer \"$answer\"; }}\n");
        self.requests.send(Request { text, payload, reply: Some(sender) }).map_err(|_| Broken)?;
        loop {
            tokio::select! {
                biased;
                reply = &mut reply => return reply.map_err(|_| Broken),
                () = self.closed.cancelled() => return Err(Broken),
                // A node that is busy answering others is not silent.
                () = tokio::time::sleep(patience) => if self.silence() >= patience {
                    self.closed.cancel();
                },
            }
        }
    }

    async fn write(
        &self,
        mut input: ChildStdin,
        mut queue: mpsc::UnboundedReceiver<Request>,
    ) -> io::Result<()> {
        while let Some(Request { text, payload, reply }) = queue.recv().await {
            self.state.lock().awaited.extend(reply.map(|reply| (reply, payload.is_some())));
            input.write_all(&text::to_bytes(text)).await?;
            // The shell reads ahead, and so may the payload's reader: neither must find the other's bytes.
            if let Some(mut payload) = payload {
                self.turns.acquire().await.map_err(io::Error::other)?.forget();
                tokio::io::copy_buf(&mut payload, &mut input).await?;
                self.turns.acquire().await.map_err(io::Error::other)?.forget();
            }
        }
        Ok(())
    }

    async fn read(&self, mut frames: Frames<ChildStdout>) -> io::Result<()> {
        loop {
            let frame = frames.next().await?;
            let (kind, rest) = frame.split_once(' ').unwrap_or((&frame, ""));
            let mut state = self.state.lock();
            state.last_heard = Instant::now();
            match kind {
                "bye" => return Err(io::Error::other("the node's shell exited")),
                "go" => self.turns.add_permits(1),
                "stale" => state.launchers.retire(),
                "failed" => {
                    state.launchers.note_failure(rest);
                    state.listeners.values().flatten().for_each(|listener| _ = listener.send(News::Orphaned));
                }
                "answer" => {
                    let (reply, had_payload) = state.awaited.pop_front().ok_or(io::ErrorKind::InvalidData)?;
                    self.turns.add_permits(had_payload.into());
                    let _abandoned =
                        reply.send(Reply { answer: rest.to_owned(), printed: frames.take_bytes() });
                }
                _ => {
                    let (id, news) = News::parse(kind, rest).ok_or(io::ErrorKind::InvalidData)?;
                    for listener in state.listeners.get(id).into_iter().flatten() {
                        let _leaving = listener.send(news.clone());
                    }
                }
            }
        }
    }
}

impl News {
    fn parse<'a>(kind: &str, rest: &'a str) -> Option<(&'a str, Self)> {
        let mut words = rest.split(' ');
        let id = words.next()?;
        let news = match kind {
            "exit" => Self::Exited(words.next()?.parse().ok()?),
            "drained" => {
                let (stream, amount) = (words.next()?.to_owned(), words.next()?);
                let inline = amount.strip_prefix('=').and_then(|text| BASE64_STANDARD.decode(text).ok());
                Self::Drained { stream, content: inline.or((amount == "none").then(Vec::new)) }
            }
            "changed" => Self::Changed,
            "declined" => Self::Orphaned,
            "outdated" => Self::Outdated,
            "unwritable" => Self::Unwritable,
            _ => return None,
        };
        Some((id, news))
    }
}

impl Listener<'_> {
    pub(crate) async fn next(&mut self) -> Result<News, Broken> {
        tokio::select! {
            biased;
            news = self.news.recv() => news.ok_or(Broken),
            () = self.link.closed.cancelled() => Err(Broken),
        }
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        self.news.close();
        let mut state = self.link.state.lock();
        if let Some(listeners) = state.listeners.get_mut(self.id) {
            listeners.retain(|listener| !listener.is_closed());
            if listeners.is_empty() {
                state.listeners.remove(self.id);
            }
        }
    }
}
