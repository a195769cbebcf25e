//! Writes many files with few statements, since SQLite lets nobody else write meanwhile.

use std::collections::{BTreeMap, HashSet};

use drover_model::{Blob, DeploymentId};

use crate::codec;
use crate::error::{Result, StoreError};
use crate::sealing::{self, Key};
use crate::sql::{Connection, Sql};

const ROWS_PER_STATEMENT: usize = 256;
/// The transaction is idle while these are compressed, and may be so for one lease at most.
const BYTES_PER_STATEMENT: usize = 1 << 20;

/// Stores those that are new, and keeps all of them for as long as the deployment. They go in the order of their
/// names everywhere, so that two transactions cannot deadlock.
pub(crate) async fn keep(
    transaction: &mut Connection,
    deployment: DeploymentId,
    named: BTreeMap<String, &Blob>,
    key: Option<&Key>,
) -> Result<()> {
    let (mut pieces, mut bytes) = (Vec::new(), 0);
    for some in Vec::from_iter(named.keys()).chunks(ROWS_PER_STATEMENT) {
        for name in note_uses(transaction, deployment, some).await? {
            let content =
                named[name].content.as_ref().ok_or_else(|| StoreError::damaged("a file is missing"))?;
            for (number, piece) in content.chunks(Blob::PIECE_BYTES).enumerate() {
                pieces.push((name, number, sealing::seal(key, codec::compress(piece))?));
                bytes += piece.len();
                if bytes >= BYTES_PER_STATEMENT || pieces.len() >= ROWS_PER_STATEMENT {
                    insert_pieces(transaction, std::mem::take(&mut pieces)).await?;
                    bytes = 0;
                }
            }
        }
    }
    insert_pieces(transaction, pieces).await
}

/// Gives the names that nobody has used before.
async fn note_uses<'a>(
    transaction: &mut Connection,
    deployment: DeploymentId,
    names: &[&'a String],
) -> Result<Vec<&'a String>> {
    let rows = values(names.len(), |row| format!("($1, ${})", row + 2));
    let note = Sql::new(format!(
        "INSERT INTO blob_uses (deployment_id, digest) VALUES {rows} ON CONFLICT DO NOTHING RETURNING digest"
    ));
    let note = names.iter().copied().fold(note.bind(deployment), Sql::bind);
    let noted: HashSet<(String,)> = transaction.all(note).await?.into_iter().collect();
    let mut names = Vec::from_iter(names.iter().copied().filter(|&name| noted.contains(&(name.clone(),))));
    if names.is_empty() {
        return Ok(names);
    }
    let rows = values(names.len(), |row| format!("(${}, 1)", row + 1));
    let count = Sql::new(format!(
        "INSERT INTO blobs (digest, uses) VALUES {rows}
         ON CONFLICT (digest) DO UPDATE SET uses = blobs.uses + 1 RETURNING digest, uses"
    ));
    let count = names.iter().copied().fold(count, Sql::bind);
    let uses: BTreeMap<String, i64> = transaction.all::<(String, i64)>(count).await?.into_iter().collect();
    names.retain(|&name| uses.get(name) == Some(&1));
    Ok(names)
}

async fn insert_pieces(transaction: &mut Connection, pieces: Vec<(&String, usize, Vec<u8>)>) -> Result<()> {
    if pieces.is_empty() {
        return Ok(());
    }
    let rows = values(pieces.len(), |row| format!("(${}, ${}, ${})", 3 * row + 1, 3 * row + 2, 3 * row + 3));
    let mut insert = Sql::new(format!("INSERT INTO blob_pieces (digest, number, body) VALUES {rows}"));
    for (name, number, body) in pieces {
        insert = insert.bind(name).bind(number).bind(body);
    }
    transaction.execute(insert).await.map(drop)
}

fn values(count: usize, row: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(row)).join(", ")
}
