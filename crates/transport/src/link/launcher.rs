//! Which launcher a connection has. `node/launcher.py` says what one is for.

use std::collections::HashSet;

use crate::sh::quote;

const SOURCE: &str = include_str!("node/launcher.py");
const SYSTEM_PYTHON: &str = "/usr/bin/python3";

/// What an attempt's launcher must run under.
#[derive(Clone, Copy)]
pub enum Python<'a> {
    Any,
    At(&'a str),
}

#[derive(Default)]
pub(super) struct Launchers {
    /// The Python of the one that takes requests, and whether that can run modules.
    current: Option<(String, bool)>,
    /// These are missing or too old, or their launcher was killed.
    failed: HashSet<String>,
}

impl Launchers {
    /// What must come before a request. None if there can be no such launcher.
    pub(super) fn engage(&mut self, python: Python<'_>) -> Option<String> {
        let (path, is_for_modules) = match (python, &self.current) {
            (Python::Any, Some(_)) => return Some(String::new()),
            (Python::At(path), Some((current, true))) if path == current => return Some(String::new()),
            (Python::At(path), _) => (path, true),
            (Python::Any, None) => (SYSTEM_PYTHON, false),
        };
        (!self.failed.contains(path)).then(|| {
            self.current = Some((path.to_owned(), is_for_modules));
            // Without the node's packages, Python starts a third sooner.
            let flags = if is_for_modules { "" } else { "-IS" };
            format!("start_launcher {} {} {flags}; ", quote(path), quote(SOURCE))
        })
    }

    /// What it has imported is out of date, so the next attempt gets a new one.
    pub(super) fn retire(&mut self) {
        self.current = None;
    }

    pub(super) fn note_failure(&mut self, path: &str) {
        self.current.take_if(|(current, _)| current == path);
        self.failed.insert(path.to_owned());
    }
}
