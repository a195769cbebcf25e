//! Brings a script's inputs to its node, piece by piece. Until the script starts, that has no effect to repeat.

use std::time::Duration;

use drover_model::{Node, Outcome};

use super::follow::Break;
use super::{Input, Run, failure};
use crate::link::{Link, Obstacle, PATIENCE, Route};
use crate::sh::quote_path;

/// All that drover holds of a file at one time. Other requests get their turn between pieces.
const PIECE: usize = 1 << 20;

pub(super) async fn stage(run: &Run<'_>, link: &Link, name: &str, input: &Input) -> Result<(), Break> {
    match input {
        Input::Bytes(bytes) if bytes.is_empty() => append(link, name, Vec::new()).await,
        Input::Bytes(bytes) => {
            for piece in bytes.chunks(PIECE) {
                append(link, name, piece.to_vec()).await?;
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
                append(link, name, piece).await?;
                if is_last {
                    break;
                }
            }
            Ok(())
        }
    }
}

async fn append(link: &Link, name: &str, piece: Vec<u8>) -> Result<(), Break> {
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
    run: &Run<'_>,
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
