//! Running the programs that the services are made of.

use std::process::{Command, Stdio};

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Runs `command` to its end, and returns what it printed.
#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|error| cannot_start(command, &error));
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} ended with {}:\n{printed}{errors}", output.status);
    printed
}

#[track_caller]
pub(crate) fn cannot_start(command: &Command, error: &std::io::Error) -> ! {
    panic!("cannot start {:?}: {error}. `make packages` installs what the tests need", command.get_program())
}
