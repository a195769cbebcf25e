//! The files that say what a release stored. A change to one would make its databases refuse to open, or misread them.

use std::process::Command;

/// At each release, add its migrations and its stored types to the list, with `sha256sum`.
#[test]
fn no_released_migration_or_stored_type_is_edited() {
    let mut check = Command::new("sha256sum");
    check.args(["--check", "--strict", "--quiet", "tests/released/frozen.sha256"]);
    let output = check.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
