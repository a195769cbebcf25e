//! The readers, as their callers see them.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod files;
mod inventories;
mod patterns;
mod properties;
mod targets;
mod yaml;

use drover_inventory::Bundle;

fn bundle(files: &[(&str, &str)]) -> Bundle {
    let mut bundle = Bundle::default();
    files.iter().for_each(|(path, text)| bundle.insert(path, *text).unwrap());
    bundle
}
