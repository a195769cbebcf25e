//! Stops that turn into kills.

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Daemon, Host, Marks, Site, stays, wait_for};
use serde_json::{Value, json};

use crate::DROVER;

struct Draining {
    _daemon: Daemon,
    site: Site,
    host: Host,
    request: Value,
}

impl Draining {
    /// A deployment in the middle of a task that has a child, under a drain limit of one second.
    fn begin(prelude: &str) -> Self {
        let (site, host) = (Site::new(DROVER), Host::start());
        site.list_host("1", &host);
        let daemon = site.serve_with("drain_seconds = 1\n[nodes]\nkill_grace_seconds = 1\n");
        let command = format!("{prelude}; sleep 86400 & {}; wait", host.mark("began"));
        let request = deploy(json!({"1": [shell("endless", command)]}));
        site.controller.send(&request);
        host.await_mark("began");
        let draining = Self { _daemon: daemon, site, host, request };
        wait_for("the task's child", || draining.command_is_alive());
        draining
    }

    fn command_is_alive(&self) -> bool {
        self.host.try_run("pgrep -fx 'sleep 86400'").status.success()
    }

    fn stop(&mut self) {
        let stop = self.site.controller.stop(&self.request);
        assert_eq!(self.site.controller.await_end(&stop).status(), Some("ready"));
        let transcript = self.site.controller.transcript(&self.request);
        assert_eq!(transcript.outcome(), "error: 1=error");
        assert_eq!(transcript.task("1", "endless"), Some("error"));
    }

    /// Sends the next deployment for the node.
    fn follow(&self) -> Value {
        let next = deploy(json!({"1": [shell("next", self.host.mark("next"))]}));
        self.site.controller.send(&next);
        next
    }

    /// Stops the deployment while its node cannot be reached, and shows that the next one has to wait.
    fn stop_unconfirmed(&mut self) -> Value {
        self.host.cut_link();
        self.stop();
        assert!(self.command_is_alive());
        let next = self.follow();
        wait_for("the next to wait", || {
            self.site.stored(&next, "waiting_reason").is_some_and(|why| !why.is_empty())
        });
        stays("the next waits", || self.site.stored(&next, "state").is_some_and(|state| state == "waiting"));
        next
    }
}

#[test]
fn the_drain_limit_kills_the_whole_process_group_even_if_it_ignores_term() {
    let mut draining = Draining::begin("trap '' TERM");
    draining.stop();
    assert!(!draining.command_is_alive());
    let next = draining.follow();
    assert_eq!(draining.site.controller.await_end(&next).outcome(), "ready: 1=ready");
}

#[test]
fn an_unconfirmed_kill_holds_the_node_until_the_command_is_known_to_be_dead() {
    let mut draining = Draining::begin("true");
    let next = draining.stop_unconfirmed();
    draining.host.restore_link();
    draining.host.await_mark("next");
    assert!(!draining.command_is_alive());
    assert_eq!(draining.site.controller.await_end(&next).outcome(), "ready: 1=ready");
}

#[test]
fn an_operator_can_release_a_node_after_an_unconfirmed_kill() {
    let mut draining = Draining::begin("true");
    let next = draining.stop_unconfirmed();
    let released = draining.site.drover(&["release", "1"]).output().unwrap();
    assert!(released.status.success(), "{released:?}");
    wait_for("the next to get the node", || draining.site.stored(&next, "state").unwrap() != "waiting");
}
