//! A message's body, down to its envelopes.

use std::borrow::Cow;
use std::sync::Arc;

use flate2::{Decompress, FlushDecompress, Status};

use crate::json::{Checked, Fault, Json, Outline};
use crate::{Envelope, lifecycle, limits};

/// What kombu calls a zlib stream.
const ZLIB: &str = "application/x-gzip";

/// Why a body, or one member of a list, has nobody to answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Unanswerable {
    pub message: String,
    /// In the body, from 1.
    pub line: Option<usize>,
}

impl Unanswerable {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), line: None }
    }

    fn from_fault(fault: Fault) -> Self {
        Self { message: fault.message, line: Some(fault.line) }
    }

    fn too_large() -> Self {
        Self::new(format!("the body is larger than {} MiB", limits::BODY_BYTES >> 20))
    }
}

/// Undoes what the message's `compression` header names.
pub fn inflate<'a>(body: &'a [u8], compression: Option<&str>) -> Result<Cow<'a, [u8]>, Unanswerable> {
    match compression {
        None => Ok(body.into()),
        Some(ZLIB) => inflate_zlib(body).map(Cow::Owned),
        Some(other) => {
            let shown = format!("{other:.64}");
            Err(Unanswerable::new(format!("the compression {shown:?} is not supported")))
        }
    }
}

/// Growing a buffer copies it, so it grows in a few steps, of which the last is to the limit.
fn inflate_zlib(body: &[u8]) -> Result<Vec<u8>, Unanswerable> {
    let (mut stream, mut inflated) = (Decompress::new(true), Vec::new());
    for capacity in (0..8).rev().map(|steps_left| (limits::BODY_BYTES + 1) >> (2 * steps_left)) {
        let room = capacity - inflated.len();
        inflated.try_reserve_exact(room).map_err(|_| Unanswerable::new("no memory to inflate the body"))?;
        let unread = &body[stream.total_in() as usize..];
        let status = stream
            .decompress_vec(unread, &mut inflated, FlushDecompress::None)
            .map_err(|error| Unanswerable::new(format!("the body is not a zlib stream: {error}")))?;
        if status == Status::StreamEnd && inflated.len() <= limits::BODY_BYTES {
            return Ok(inflated);
        } else if inflated.len() < capacity {
            return Err(Unanswerable::new("the body's zlib stream is cut short"));
        }
    }
    Err(Unanswerable::too_large())
}

/// The envelopes of an inflated body, which is one or a list. Their tasks are not read yet.
pub fn read(body: &[u8]) -> Result<Vec<Result<Envelope<'_>, Unanswerable>>, Unanswerable> {
    if body.len() > limits::BODY_BYTES {
        return Err(Unanswerable::too_large());
    }
    let text = str::from_utf8(body).map_err(|_| Unanswerable::new("the body is not UTF-8 text"))?;
    let outline = Arc::new(Outline::new(text.trim_start_matches('\u{feff}'))?);
    let members = members(Json::root(&outline)).and_then(with_subtasks).map_err(Unanswerable::from_fault)?;
    let open = |member: Json<'_>| Envelope::open(&outline, member.span).map_err(Unanswerable::from_fault);
    Ok(members.into_iter().map(open).collect())
}

fn members(root: Json<'_>) -> Checked<Vec<Json<'_>>> {
    if !root.is_list() {
        return Ok(vec![root]);
    }
    let members: Vec<_> = root.items()?.take(limits::REQUESTS_IN_A_LIST + 1).collect();
    root.within_limit(members.len(), limits::REQUESTS_IN_A_LIST, "requests in a list")?;
    if members.is_empty() { Err(root.fault("the list holds no request")) } else { Ok(members) }
}

/// A request's subtasks are requests of their own, which come before it.
fn with_subtasks(members: Vec<Json<'_>>) -> Checked<Vec<Json<'_>>> {
    let mut all = Vec::new();
    for member in members {
        if let Ok([method, subtasks]) = member.fields(["method", "subtasks"])
            && method.value.and_then(Json::as_text).as_deref() == Some(lifecycle::WITH_SUBTASKS)
            && let Some(Ok(subtasks)) = subtasks.value.map(Json::items)
        {
            all.extend(subtasks.take(limits::REQUESTS_IN_A_LIST));
        }
        all.push(member);
        member.within_limit(all.len(), limits::REQUESTS_IN_A_LIST, "requests in a list")?;
    }
    Ok(all)
}
