//! The stored form of plans and events.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Result, StoreError};

/// Raise this when an older drover would misread what is written, and keep reading every earlier format.
pub(crate) const FORMAT: i64 = 1;

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(compress(&serde_json::to_vec(value).map_err(StoreError::damaged)?))
}

pub(crate) fn decode<T: DeserializeOwned>(format: i64, body: &[u8]) -> Result<T> {
    if format > FORMAT {
        return Err(StoreError::NewerFormat(format));
    }
    // The parser's own message could quote a parameter.
    serde_json::from_slice(&decompress(body)?)
        .map_err(|error| StoreError::Damaged(format!("unexpected JSON at byte {}", error.column())))
}

pub(crate) fn compress(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::compress_prepend_size(bytes)
}

pub(crate) fn decompress(body: &[u8]) -> Result<Vec<u8>> {
    lz4_flex::decompress_size_prepended(body).map_err(StoreError::damaged)
}

/// Reads an enum that is stored by name.
pub(crate) fn variant<T: std::str::FromStr>(name: &str) -> Result<T> {
    name.parse().map_err(|_| StoreError::Damaged(format!("unknown name \"{name}\"")))
}
