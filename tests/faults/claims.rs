//! One deployment a node.

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Marks, Site, stays, wait_for};
use serde_json::{Map, Value, json};

use crate::{SHORT_LEASE, site};

/// Sends a deployment whose tasks are held as `name`, and waits until it is stored.
fn enqueue(site: &Site, name: &str, uids: &[&str]) -> Value {
    let task = |&uid: &&str| (uid.to_owned(), json!([shell("a", site.home.held(name))]));
    let request = deploy(uids.iter().map(task).collect::<Map<_, _>>().into());
    site.controller.send(&request);
    wait_for("the request to be stored", || site.stored(&request, "id"));
    request
}

#[track_caller]
fn await_waiting(site: &Site, waiter: &Value, for_whom: &Value) {
    wait_for("the deployment to know its turn", || {
        site.stored(waiter, "waiting_for") == site.stored(for_whom, "id")
    });
}

#[test]
fn nodes_are_claimed_all_at_once_and_in_order_of_arrival_even_across_a_crash() {
    let mut site = site();
    let mut daemon = site.serve(&SHORT_LEASE);
    let first = enqueue(&site, "first", &["1"]);
    site.home.await_mark("first");
    let second = enqueue(&site, "second", &["1", "2"]);
    // Node 2 is idle, but an earlier deployment is waiting for it.
    let third = enqueue(&site, "third", &["2"]);
    await_waiting(&site, &second, &first);
    await_waiting(&site, &third, &second);

    daemon.restart();
    stays("both wait", || site.home.count("second") + site.home.count("third") == 0);
    site.home.release("first");
    wait_for("the second on both nodes", || site.home.count("second") == 2);
    stays("the third waits", || site.home.count("third") == 0);

    site.home.release("second");
    site.home.release("third");
    for request in [first, second, third] {
        assert_eq!(site.controller.await_end(&request).status(), Some("ready"));
    }
}

#[test]
fn a_waiting_deployment_can_be_stopped() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let holder = enqueue(&site, "holder", &["1"]);
    let waiter = enqueue(&site, "waiter", &["1", "2"]);
    await_waiting(&site, &waiter, &holder);
    enqueue(&site, "behind", &["2"]);

    let stop = site.controller.stop(&waiter);
    assert_eq!(site.controller.await_end(&stop).status(), Some("ready"));
    assert_eq!(site.controller.transcript(&waiter).status(), Some("error"));
    site.home.await_mark("behind");
    assert_eq!((site.home.count("waiter"), site.home.runs("holder").1), (0, 0));
}

#[test]
fn master_serves_several_deployments_at_once() {
    let site = site();
    let _daemon = site.serve(&[]);
    enqueue(&site, "both", &["master"]);
    enqueue(&site, "both", &["master"]);
    wait_for("both to run on master", || site.home.runs("both") == (2, 0));
}
