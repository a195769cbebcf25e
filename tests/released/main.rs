//! What a release has offered and stored still works.
//!
//! Each folder here was written by one release's own binary, through `make record-release`. Never change one: make
//! each later version pass with it.
#![cfg(test)]

mod databases;
mod files;
mod frozen;
mod offer;
mod team;

use std::path::PathBuf;

const DROVER: &str = env!("CARGO_BIN_EXE_drover");

fn releases() -> Vec<PathBuf> {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/released/records");
    let releases: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

#[test]
fn every_released_command_flag_setting_route_and_field_remains() {
    let site = drover_testkit::Site::new(DROVER);
    let offered = offer::of(&site, include_str!("../../config/drover.toml"));
    for release in releases() {
        let released = std::fs::read_to_string(release.join("offer.txt")).unwrap();
        let gone: Vec<_> = released.lines().filter(|&line| !offered.contains(line)).collect();
        assert!(gone.is_empty(), "gone since {}: {gone:#?}", release.display());
    }
}
