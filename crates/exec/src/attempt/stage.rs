//! Brings a script's inputs to its node, piece by piece. Until the script starts, that has no effect to repeat.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use drover_model::{Blob, Node, Outcome};

use super::execution::Execution;
use super::script::{Input, failure};
use crate::link::{Broken, Link, Obstacle, PATIENCE, Route};
use crate::sh::quote_path;

/// All that drover holds of a file at one time. Other requests get their turn between pieces.
const PIECE: usize = Blob::PIECE_BYTES;

/// Why a visit ended without a finished script.
pub(super) enum Break {
    Settled(Outcome),
    Broken,
    CrowdedOut,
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

pub(super) async fn stage(run: &Execution<'_>, link: &Link, name: &str, input: &Input) -> Result<(), Break> {
    match input {
        Input::Bytes(bytes) if bytes.is_empty() => append(link, name, Bytes::new()).await,
        Input::Blob(blob) => send_blob(run, link, name, blob).await,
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

async fn send_blob(run: &Execution<'_>, link: &Link, name: &str, blob: &Blob) -> Result<(), Break> {
    if blob.size == 0 {
        return append(link, name, Bytes::new()).await;
    }
    for index in 0..blob.piece_count() {
        append(link, name, run.piece(blob, index).await?).await?;
    }
    Ok(())
}

async fn install(run: &Execution<'_>, link: &Link, name: &str, code: &Blob) -> Result<(), Break> {
    if link.ask(&format!("has_code {} {}", code.digest, code.size), PATIENCE).await?.answer == "kept" {
        return Ok(());
    }
    send_blob(run, link, name, code).await?;
    match link.ask(&format!("keep_code {} {name}", code.digest), PATIENCE).await?.answer.as_str() {
        "kept" => Ok(()),
        _ => Err(unwritable(link).await),
    }
}

async fn append(link: &Link, name: &str, piece: Bytes) -> Result<(), Break> {
    match link.deliver(&format!("receive {name} {}", piece.len()), piece).await?.answer.as_str() {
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
