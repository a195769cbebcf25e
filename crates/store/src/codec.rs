//! The stored form of plans and events.

use drover_model::{Event, Plan};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Result, StoreError};
use crate::format1;

/// No LZ4 block grows by more than this factor.
const MOST_COMPRESSION: usize = 255;

/// What this version writes. Raise it when an older drover would misread that, and freeze the types of the one before.
pub const FORMAT: i64 = 2;

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(compress(&serde_json::to_vec(value).map_err(StoreError::damaged)?))
}

pub(crate) fn decode_plan(format: i64, body: &[u8]) -> Result<Plan> {
    match format {
        1 => decode::<format1::Plan>(body)?.try_into(),
        FORMAT => decode(body),
        _ => Err(StoreError::NewerFormat(format)),
    }
}

pub(crate) fn decode_events(format: i64, body: &[u8]) -> Result<Vec<Event>> {
    match format {
        1 => decode::<Vec<format1::Event>>(body)?.into_iter().map(TryInto::try_into).collect(),
        FORMAT => decode(body),
        _ => Err(StoreError::NewerFormat(format)),
    }
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    // The parser's own message could quote a parameter.
    serde_json::from_slice(&decompress(body)?)
        .map_err(|error| StoreError::Damaged(format!("unexpected JSON at byte {}", error.column())))
}

pub(crate) fn compress(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::compress_prepend_size(bytes)
}

pub(crate) fn decompress(body: &[u8]) -> Result<Vec<u8>> {
    // A damaged size would otherwise be allocated.
    let (size, block) = lz4_flex::block::uncompressed_size(body).map_err(StoreError::damaged)?;
    lz4_flex::decompress(block, size.min(block.len() * MOST_COMPRESSION)).map_err(StoreError::damaged)
}

/// For the small values that are stored as text, which hold no secret.
pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(StoreError::damaged)
}

pub fn from_json<T: DeserializeOwned + Default>(stored: Option<&str>) -> Result<T> {
    stored.map_or_else(|| Ok(T::default()), |json| serde_json::from_str(json).map_err(StoreError::damaged))
}

/// Reads an enum that is stored by name.
pub fn variant<T: std::str::FromStr>(name: &str) -> Result<T> {
    name.parse().map_err(|_| StoreError::Damaged(format!("unknown name \"{name}\"")))
}
