//! Zones and their workers, with the real binary, broker, database and hosts.
#![cfg(test)]

mod campaign;
mod outages;
mod refusals;
mod work;

use std::process::Output;

use drover_testkit::{Daemon, Site};

const DROVER: &str = env!("CARGO_BIN_EXE_drover");
const SHORT_LEASE: &str = "lease_seconds = 2\n";

/// A site with the zone `eu` in its `drover.toml`.
fn site() -> Site {
    let site = Site::new(DROVER);
    site.home.write("drover.toml", site.zone("eu") + SHORT_LEASE);
    site
}

fn serve(site: &Site) -> Daemon {
    site.serve(&["--config", "drover.toml"])
}

fn list_local_in_eu<const N: usize>(site: &Site, uids: [&str; N]) {
    site.list(uids.map(|uid| format!("{uid} ansible_connection=local drover_zone=eu")));
}

/// All that it has printed, if it has ended with `status`.
#[track_caller]
fn printed(status: i32, output: Output) -> String {
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{printed}");
    printed
}
