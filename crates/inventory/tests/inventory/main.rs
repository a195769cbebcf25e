//! The readers, as their callers see them.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod files;
mod inventories;
mod patterns;
mod properties;
mod targets;
mod yaml;

use drover_inventory::{Bundle, Inventory, format2};
use drover_model::stored::{FromWorking, IntoWorking};

fn bundle(files: &[(&str, &str)]) -> Bundle {
    let mut bundle = Bundle::default();
    files.iter().for_each(|(path, text)| bundle.insert(path, *text).unwrap());
    bundle
}

fn stored(inventory: &Inventory) -> String {
    serde_json::to_string(&format2::Inventory::from_working(inventory)).unwrap()
}

fn restored(stored: &str) -> Inventory {
    serde_json::from_str::<format2::Inventory>(stored).unwrap().into_working()
}
