//! A long-running child that can be signalled, and started again as it was.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::command::cannot_start;
use crate::wait_for;

/// Killed when dropped. If the test is failing then, the end of its log is shown.
#[derive(Debug)]
pub struct Process {
    command: Command,
    log: PathBuf,
    /// The signal that ends it at once and leaves nothing behind.
    fatal: Signal,
    child: Child,
}

impl Process {
    /// Starts `command` in a process group of its own, with all its output appended to `log`.
    pub fn spawn(mut command: Command, log: PathBuf) -> Self {
        let file = File::options().create(true).append(true).open(&log).expect("a log file");
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(file.try_clone().expect("a log file"))
            .stderr(file);
        let child = command.spawn().unwrap_or_else(|error| cannot_start(&command, &error));
        Self { command, log, fatal: Signal::KILL, child }
    }

    pub(crate) fn crashing_on(mut self, signal: Signal) -> Self {
        self.fatal = signal;
        self
    }

    /// Starts it again, after a crash if it is still running.
    pub fn respawn(&mut self) {
        self.crash();
        self.child = self.command.spawn().unwrap_or_else(|error| cannot_start(&self.command, &error));
    }

    /// Waits for `condition`, and fails at once if the process ends first.
    #[track_caller]
    pub fn await_that(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_for(what, || {
            assert_eq!(self.exit_status(), None, "waiting for {what}, but the process ended");
            condition()
        });
    }

    #[track_caller]
    pub fn await_log(&mut self, text: &str) {
        let log = self.log.clone();
        self.await_that(&format!("`{text}` in the log"), || read(&log).contains(text));
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the status of our own child")
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> ExitStatus {
        wait_for("the process to end", || self.exit_status())
    }

    /// Signals the process alone, as `kill` does.
    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        assert_eq!(self.exit_status(), None, "the process ended before its signal");
        kill_process(Pid::from_child(&self.child), signal).expect("to signal our own child");
    }

    #[track_caller]
    pub fn signal_group(&mut self, signal: Signal) {
        assert_eq!(self.exit_status(), None, "the process ended before its signal");
        kill_process_group(Pid::from_child(&self.child), signal).expect("to signal our own child");
    }

    /// Interrupts the whole process group, as a terminal does.
    #[track_caller]
    pub fn ctrl_c(&mut self) {
        self.signal_group(Signal::INT);
    }

    /// Ends the whole process group without warning.
    pub fn crash(&mut self) {
        // Until the child is reaped, its id cannot have passed to another process.
        if self.exit_status().is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), self.fatal);
            let _ = self.child.wait();
        }
    }

    /// All that it has printed, over all its starts.
    pub fn log(&self) -> String {
        read(&self.log)
    }

    /// The most memory that it has held so far.
    pub fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).expect("a running process");
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak.and_then(|kib| kib.trim().parse::<u64>().ok()).expect("a running process") / 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.crash();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(15)..].join("\n");
            eprintln!("--- the end of the log of {:?}\n{tail}", self.command.get_program());
        }
    }
}

fn read(log: &Path) -> String {
    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned()
}
