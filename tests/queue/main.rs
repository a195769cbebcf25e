//! The real binary between a real RabbitMQ, PostgreSQL and sshd, on a day when nothing breaks.
#![cfg(test)]

mod deployments;
mod example;
mod graphs;
mod intake;
mod operators;
mod receivers;
mod secrets;
mod startup;
mod stops;

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Marks, Site};
use serde_json::{Value, json};

const DROVER: &str = env!("CARGO_BIN_EXE_drover");

/// A site with the local nodes 1, 2 and 3.
fn site() -> Site {
    let site = Site::new(DROVER);
    site.list_local(["1", "2", "3"]);
    site
}

/// A request whose one task, on node 1, makes the mark `name`.
fn marking(site: &Site, name: &str) -> Value {
    deploy(json!({"1": [shell("mark", site.home.mark(name))]}))
}
