//! Brings a script's inputs to its node, piece by piece. Until the script starts, that has no effect to repeat.

use std::io::Cursor;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use drover_model::{Blob, Node, Outcome, Parcel, text};
use tokio::io::{AsyncRead, AsyncWriteExt};

use super::execution::Execution;
use super::script::{Input, failure};
use crate::link::{Broken, Link, News, Obstacle, PATIENCE, PIPE_BYTES, Route};
use crate::sh::{quote, quote_path};

/// All that drover holds of a file at one time.
const PIECE: usize = Blob::PIECE_BYTES;
/// One that was killed never answers.
const LONGEST_PROBE: Duration = Duration::from_secs(600);
const TURN: Duration = Duration::from_secs(1);
/// A shell reads its commands slowly.
const MAX_SHORT_BYTES: usize = 16 << 10;

/// Why a visit ended without a finished script.
pub(super) enum Break {
    Settled(Outcome),
    Broken,
    CrowdedOut,
    /// A new login would differ from the connection's, and nothing was started.
    Outdated,
}

impl From<Outcome> for Break {
    fn from(outcome: Outcome) -> Self {
        Self::Settled(outcome)
    }
}

impl From<Broken> for Break {
    fn from(_: Broken) -> Self {
        Self::Broken
    }
}

/// An input that can travel with the start, as text for the shell to write.
pub(super) fn short_text(input: &Input) -> Option<String> {
    let Input::Bytes(bytes) = input else { return None };
    (bytes.len() <= MAX_SHORT_BYTES)
        .then(|| text::from_bytes(bytes))
        .filter(|text| text::legible(text) == *text)
}

/// Whether it needs no round trip.
pub(super) fn is_quick(link: &Link, input: &Input) -> bool {
    match input {
        Input::Code(code) => link.code.lock().get(&code.digest).is_some_and(|kept| kept.initialized()),
        _ => short_text(input).is_some(),
    }
}

/// Sends the input as the file `name`, unless the command `is_in_place` passes.
pub(super) async fn stage(
    run: &Execution<'_>,
    link: &Link,
    name: &str,
    input: &Input,
    is_in_place: Option<&str>,
) -> Result<(), Break> {
    if let Some(command) = is_in_place
        && passes(link, name, command).await?
    {
        return Ok(());
    }
    match input {
        Input::Parcel(parcel) => send(run, link, name, parcel).await,
        Input::Code(code) => {
            let is_installed = Arc::clone(link.code.lock().entry(code.digest).or_default());
            is_installed.get_or_try_init(|| install(run, link, name, code)).await.copied()
        }
        Input::Bytes(bytes) => {
            for piece in bytes.chunks(PIECE) {
                append(link, name, bytes.slice_ref(piece)).await?;
            }
            Ok(())
        }
        Input::File { node, path } => {
            let source = run.attempt.plan.node(*node);
            let mut first_version = None;
            for index in 0.. {
                let (piece, version) = read_piece(run, source, path, index).await?;
                if *first_version.get_or_insert_with(|| version.clone()) != version {
                    return Err(
                        failure(format!("{path} on {} changed while it was copied", source.uid)).into()
                    );
                }
                let is_last = piece.len() < PIECE;
                append(link, name, piece.into()).await?;
                if is_last {
                    break;
                }
            }
            Ok(())
        }
    }
}

async fn passes(link: &Link, name: &str, command: &str) -> Result<bool, Broken> {
    let mut news = link.listen(name);
    link.tell(&format!("probe {name} {}", quote(command)));
    while let Ok(news) = tokio::time::timeout(LONGEST_PROBE, news.next()).await {
        if let News::Exited(status) = news? {
            return Ok(status == 0);
        }
    }
    Ok(false)
}

/// Each call costs the node three processes and keeps other requests waiting, so it carries about a turn's worth.
async fn send(run: &Execution<'_>, link: &Link, name: &str, parcel: &Parcel) -> Result<(), Break> {
    let (size, mut first, mut count) = (parcel.blob.size, 0, 1);
    loop {
        let (began, end) = (Instant::now(), parcel.blob.piece_count().min(first + count));
        let (mut inlet, outlet) = tokio::io::duplex(PIPE_BYTES);
        let feed = async move {
            for index in first..end {
                inlet.write_all(&run.piece(parcel, index).await?).await.map_err(|_| Broken)?;
            }
            Ok(())
        };
        tokio::try_join!(
            feed,
            receive(link, name, size.min(end * PIECE as u64) - first * PIECE as u64, outlet)
        )?;
        if end == parcel.blob.piece_count() {
            return Ok(());
        }
        (first, count) = (end, if began.elapsed() < TURN { count * 2 } else { count.div_ceil(2) });
    }
}

async fn install(run: &Execution<'_>, link: &Link, name: &str, code: &Blob) -> Result<(), Break> {
    if link.ask(&format!("has_code {} {}", code.digest, code.size), PATIENCE).await?.answer == "kept" {
        return Ok(());
    }
    send(run, link, name, &code.clone().into()).await?;
    match link.ask(&format!("keep_code {} {name}", code.digest), PATIENCE).await?.answer.as_str() {
        "kept" => Ok(()),
        _ => Err(unwritable(link).await),
    }
}

async fn append(link: &Link, name: &str, piece: Bytes) -> Result<(), Break> {
    receive(link, name, piece.len() as u64, Cursor::new(piece)).await
}

async fn receive(
    link: &Link,
    name: &str,
    size: u64,
    source: impl AsyncRead + Send + Unpin + 'static,
) -> Result<(), Break> {
    match link.deliver(&format!("receive {name} {size}"), size, source).await?.answer.as_str() {
        "stored" => Ok(()),
        _ => Err(unwritable(link).await),
    }
}

/// Asks the node why its record folder took no file.
pub(super) async fn unwritable(link: &Link) -> Break {
    match link.ask("explain", PATIENCE).await {
        Ok(reply) => {
            let printed = String::from_utf8_lossy(&reply.printed);
            let (folder, complaint) = printed.trim_end().split_once('\n').unwrap_or((printed.trim_end(), ""));
            let reason = complaint.rsplit_once(": ").map_or("the disk may be full", |(_, reason)| reason);
            failure(format!("cannot write to the record folder {folder}: {reason}")).into()
        }
        Err(broken) => broken.into(),
    }
}

/// Keeps trying to reach the source. The caller watches the deadline.
async fn read_piece(
    run: &Execution<'_>,
    source: &Node,
    path: &str,
    index: u64,
) -> Result<(Vec<u8>, String), Outcome> {
    let unreadable = |why: &str| failure(format!("cannot read {path} on {}: {why}", source.uid));
    loop {
        match run.pool.lend_second(&Route::to(source)).await {
            Ok(link) => {
                if let Ok(reply) =
                    link.ask(&format!("send {} {PIECE} {index}", quote_path(path)), PATIENCE).await
                {
                    return match reply.answer.as_str() {
                        "missing" => Err(unreadable("no such file")),
                        "irregular" => Err(unreadable("not a regular file")),
                        "unreadable" => Err(unreadable("permission denied, or an I/O error")),
                        _ => Ok((reply.printed, reply.answer)),
                    };
                }
            }
            Err(error) if matches!(error.kind, Obstacle::Refused | Obstacle::Sudo(_)) => {
                return Err(unreadable(&error.cause));
            }
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
