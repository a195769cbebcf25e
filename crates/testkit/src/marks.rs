//! Counters and gates on a node: evidence of what really ran, and a way to order it without sleeps.

use crate::{Host, Scratch, wait_for};

/// A place where tasks leave marks. A [`Scratch`] folder serves local nodes, and a [`Host`] itself.
pub trait Marks {
    /// The folder, as a task sees it.
    fn folder(&self) -> String;

    /// How often the mark was made.
    fn count(&self, name: &str) -> usize;

    /// Lets the tasks that are [`held`](Self::held) as `name` end, now and later.
    fn release(&self, name: &str);

    /// A command that adds one to the count of `name`.
    fn mark(&self, name: &str) -> String {
        format!("echo >> '{}/{name}'", self.folder())
    }

    /// A command that marks `name`, waits for its [`release`](Self::release), and marks `<name>.ended`.
    fn held(&self, name: &str) -> String {
        let gate = format!("until [ -e '{}/{name}.released' ]; do sleep 0.05; done", self.folder());
        format!("{}; {gate}; {}", self.mark(name), self.mark(&format!("{name}.ended")))
    }

    /// How often a [`held`](Self::held) command began, and how often it ended.
    fn runs(&self, name: &str) -> (usize, usize) {
        (self.count(name), self.count(&format!("{name}.ended")))
    }

    #[track_caller]
    fn await_mark(&self, name: &str) {
        wait_for(&format!("the mark {name}"), || self.count(name) > 0);
    }

    /// Releases a [`held`](Self::held) command, and waits for its end.
    #[track_caller]
    fn finish(&self, name: &str) {
        self.release(name);
        self.await_mark(&format!("{name}.ended"));
    }
}

impl Marks for Scratch {
    fn folder(&self) -> String {
        self.path().display().to_string()
    }

    fn count(&self, name: &str) -> usize {
        self.read(name).len()
    }

    fn release(&self, name: &str) {
        self.write(format!("{name}.released"), "");
    }
}

impl Marks for Host {
    fn folder(&self) -> String {
        "/var/tmp".to_owned()
    }

    fn count(&self, name: &str) -> usize {
        // Through `run`, so that a host which is down is an error and not a zero.
        self.run(&format!("cat '/var/tmp/{name}' 2> /dev/null || true")).len()
    }

    fn release(&self, name: &str) {
        self.write(&format!("/var/tmp/{name}.released"), "");
    }
}
