//! Plans and events as bytes: JSON of one format's types, compressed with LZ4.

use drover_model::stored::{FromWorking, IntoWorking};
use drover_model::{Event, Plan};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use crate::error::{Result, StoreError};
use crate::{format1, format2, format3};

/// No LZ4 block grows by more than this factor.
const MOST_COMPRESSION: usize = 255;

/// What this version writes. A release freezes it.
pub const FORMAT: i64 = 3;

pub fn encode_plan(plan: &Plan) -> Result<Vec<u8>> {
    Ok(compress(&serde_json::to_vec(&format3::Plan::from_working(plan)).map_err(StoreError::damaged)?))
}

/// Each is converted as it is written, so that a commit is never held twice.
pub fn encode_events(events: &[Event]) -> Result<Vec<u8>> {
    let mut json = serde_json::Serializer::new(Vec::new());
    json.collect_seq(events.iter().map(format3::Event::from_working)).map_err(StoreError::damaged)?;
    Ok(compress(&json.into_inner()))
}

pub fn decode_plan(format: i64, body: &[u8]) -> Result<Plan> {
    match format {
        1 => decode::<format1::Plan>(body)?.try_into(),
        2 => decode::<format2::Plan>(body).map(IntoWorking::into_working),
        FORMAT => decode::<format3::Plan>(body).map(IntoWorking::into_working),
        _ => Err(StoreError::NewerFormat(format)),
    }
}

pub fn decode_events(format: i64, body: &[u8]) -> Result<Vec<Event>> {
    match format {
        1 => decode::<Vec<format1::Event>>(body)?.into_iter().map(TryInto::try_into).collect(),
        2 => decode::<Vec<format2::Event>>(body).map(IntoWorking::into_working),
        FORMAT => decode::<Vec<format3::Event>>(body).map(IntoWorking::into_working),
        _ => Err(StoreError::NewerFormat(format)),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    // The parser's own message could quote a parameter.
    serde_json::from_slice(&decompress(body)?)
        .map_err(|error| StoreError::Damaged(format!("unexpected JSON at byte {}", error.column())))
}

pub(crate) fn compress(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::compress_prepend_size(bytes)
}

pub fn decompress(body: &[u8]) -> Result<Vec<u8>> {
    // A damaged size would otherwise be allocated.
    let (size, block) = lz4_flex::block::uncompressed_size(body).map_err(StoreError::damaged)?;
    lz4_flex::decompress(block, size.min(block.len() * MOST_COMPRESSION)).map_err(StoreError::damaged)
}

/// For the small values that are stored as text, which hold no secret.
pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(StoreError::damaged)
}

/// An empty list is stored as null.
pub(crate) fn list_to_json(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| serde_json::Value::from(names).to_string())
}

pub fn from_json<T: DeserializeOwned + Default>(stored: Option<&str>) -> Result<T> {
    stored.map_or_else(|| Ok(T::default()), |json| serde_json::from_str(json).map_err(StoreError::damaged))
}

/// Reads an enum that is stored by name.
pub fn variant<T: std::str::FromStr>(name: &str) -> Result<T> {
    name.parse().map_err(|_| StoreError::Damaged(format!("unknown name \"{name}\"")))
}
