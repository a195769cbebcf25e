//! Real faults against the real binary. What ran is judged by marks on the nodes, never by drover's own word, and
//! each test also shows that its fault struck while there was work to disturb.
#![cfg(test)]

mod backups;
mod bounds;
mod campaign;
mod claims;
mod crashes;
mod daemons;
mod damage;
mod final_reports;
mod kills;
mod nodes;
mod outages;
mod relay;
mod runs;
mod snapshots;
mod stalls;
mod storing;
mod strain;

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Marks, Postgres, RabbitMq, Site, wait_for};
use serde_json::{Value, json};

const DROVER: &str = env!("CARGO_BIN_EXE_drover");

/// So that a takeover does not take the default ten seconds.
const SHORT_LEASE: [&str; 2] = ["--lease-seconds", "2"];

/// A site with the local nodes 1, 2 and 3.
fn site() -> Site {
    site_on(Postgres::shared(), RabbitMq::shared())
}

fn site_on(postgres: &Postgres, broker: &RabbitMq) -> Site {
    let site = Site::on(DROVER, postgres, broker);
    site.list_local(["1", "2", "3"]);
    site
}

/// A request for node 1: the task `first` is held, and the task `second` makes a mark.
fn two_steps(marks: &impl Marks) -> Value {
    deploy(
        json!({"1": chain("1", [shell("first", marks.held("first")), shell("second", marks.mark("second"))])}),
    )
}

/// Waits until the deployment that `request` became is set aside, and returns the cause.
#[track_caller]
fn await_set_aside(site: &Site, request: &Value) -> String {
    wait_for("the deployment to be set aside", || {
        site.stored(request, "set_aside").filter(|cause| !cause.is_empty())
    })
}

/// Whether the tasks of [`two_steps`] have each run exactly once.
#[track_caller]
fn assert_both_ran_once(marks: &impl Marks) {
    assert_eq!((marks.runs("first"), marks.count("second")), ((1, 1), 1));
}
