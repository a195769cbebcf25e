//! A takeover and `why` begin at a snapshot of the engine, and do without one that is damaged.

use drover_testkit::request::uuid_of;
use drover_testkit::{Daemon, Marks, Site, wait_for};
use serde_json::{Value, json};

use crate::{SHORT_LEASE, assert_both_ran_once, site, two_steps};

/// Each is one event, and it takes two checkpoints to store a snapshot.
const FILLERS: usize = 170_000;

/// Changes the database while no daemon runs, and waits until the next one has read it.
fn take_over_after(change: &str, site: &Site, daemon: &mut Daemon, request: &Value) {
    let count = |column| site.stored(request, column).and_then(|text| text.parse::<u64>().ok());
    daemon.crash();
    let (epoch, position) = (count("epoch"), count("position"));
    site.database.query(change);
    daemon.restart();
    // A command is committed only by an owner whose replay has ended.
    site.ask(daemon, &["resume", uuid_of(request)]);
    wait_for("the next owner's commit", || count("epoch") > epoch && count("position") > position);
    assert!(site.ask(daemon, &["why", uuid_of(request), "1"]).contains("first"));
}

#[test]
fn a_takeover_reads_no_commit_that_a_snapshot_covers_and_all_of_them_if_that_is_damaged() {
    let mut site = site();
    let (mut daemon, mut request) = (site.serve(&SHORT_LEASE), two_steps(&site.home));
    let fillers = (0..FILLERS).map(|number| json!({"id": number.to_string(), "type": "skipped"}));
    request["args"]["tasks_graph"]["2"] = fillers.collect();
    site.controller.send(&request);
    site.home.await_mark("first");
    wait_for("a snapshot", || site.database.query("SELECT count(*) FROM engine_snapshots") == ["1"]);
    wait_for("the fillers", || site.database.query("SELECT state FROM nodes WHERE uid = '2'") == ["ready"]);

    take_over_after("UPDATE journal SET position = -1 WHERE position = 1", &site, &mut daemon, &request);
    let damage =
        "UPDATE journal SET position = 1 WHERE position = -1; UPDATE engine_snapshots SET body = body || 'x'";
    take_over_after(damage, &site, &mut daemon, &request);

    site.home.release("first");
    assert_eq!(site.controller.await_end(&request).status(), Some("ready"));
    assert_both_ran_once(&site.home);
}
