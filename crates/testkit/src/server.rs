//! A long-running child that can be signalled, and started again as it was.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::command::cannot_start;
use crate::wait_for;

#[derive(Debug)]
pub(crate) struct Server {
    command: Command,
    log: PathBuf,
    /// The signal that ends it at once and leaves nothing behind.
    fatal: Signal,
    child: Child,
}

impl Server {
    /// Starts `command` in a process group of its own, with all its output appended to `log`.
    pub(crate) fn spawn(mut command: Command, log: PathBuf, fatal: Signal) -> Self {
        let file = File::options().create(true).append(true).open(&log).expect("a log file");
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(file.try_clone().expect("a log file"))
            .stderr(file);
        let child = command.spawn().unwrap_or_else(|error| cannot_start(&command, &error));
        Self { command, log, fatal, child }
    }

    pub(crate) fn respawn(&mut self) {
        self.crash();
        self.child = self.command.spawn().unwrap_or_else(|error| cannot_start(&self.command, &error));
    }

    #[track_caller]
    pub(crate) fn await_ready(&mut self, mut is_ready: impl FnMut() -> bool) {
        let name = PathBuf::from(self.command.get_program());
        wait_for(&format!("{} to be ready", name.display()), || {
            if let Some(status) = self.exit_status() {
                panic!("{} ended with {status}:\n{}", name.display(), self.log());
            }
            is_ready()
        });
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the status of our own child")
    }

    /// Ends the whole process group without warning.
    pub(crate) fn crash(&mut self) {
        // Until the child is reaped, its id cannot have passed to another process.
        if self.exit_status().is_none() {
            let _ = kill_process_group(self.pid(), self.fatal);
            let _ = self.child.wait();
        }
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}
