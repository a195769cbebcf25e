//! Astute's methods that come without a graph, through the real binary, a real Cobbler and test hosts.
//!
//! `master` is always a test host, and a disk is always an image file. Fuel's own tools are the stand-ins in `tools`.
#![cfg(test)]

mod ceph;
mod cluster;
mod dump;
mod networks;
mod provisioning;
mod refusals;
mod removal;

use drover_testkit::{Site, Transcript};
use serde_json::Value;

const DROVER: &str = env!("CARGO_BIN_EXE_drover");

fn last(transcript: &Transcript) -> &Value {
    transcript.reports.last().expect("a report")
}

/// The three lists of a removal's or a reset's final report, as in `removed: 1 2; inaccessible: 3; failed:`.
fn lists(transcript: &Transcript) -> String {
    let lists = [("removed", "nodes"), ("inaccessible", "inaccessible_nodes"), ("failed", "error_nodes")];
    let shown = lists.map(|(name, key)| {
        let nodes = last(transcript)[key].as_array().expect("a list").iter();
        nodes.fold(format!("{name}:"), |line, node| line + " " + node["uid"].as_str().expect("a uid"))
    });
    shown.join("; ")
}

#[track_caller]
fn assert_fails(transcript: &Transcript, cause: &str) {
    assert_eq!(transcript.status(), Some("error"), "{}", last(transcript));
    assert!(transcript.error().contains(cause), "{cause:?} is not in {:?}", transcript.error());
}

/// The state of the deployment that `request` became.
fn state(site: &Site, request: &Value) -> String {
    site.stored(request, "state").expect("a stored deployment")
}
