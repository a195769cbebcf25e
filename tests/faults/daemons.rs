//! Several daemons on one database and one broker.

use drover_testkit::{Daemon, Marks, RabbitMq, Signal, Site, request, stays, wait_for};

use crate::campaign::Campaign;
use crate::{SHORT_LEASE, site, two_steps};

fn epoch(site: &Site, campaign: &Campaign) -> u32 {
    site.stored(&campaign.request, "epoch").and_then(|epoch| epoch.parse().ok()).expect("a stored deployment")
}

#[test]
fn a_standby_takes_over_from_a_daemon_that_dies() {
    let mut site = site();
    let mut owner = site.serve(&SHORT_LEASE);
    let mut campaign = Campaign::begin(&site, 3);
    for _ in 0..3 {
        let (before, standby) = (epoch(&site, &campaign), site.serve(&SHORT_LEASE));
        campaign.stir(&site);
        owner.crash();
        wait_for("the takeover", || epoch(&site, &campaign) > before);
        owner = standby;
    }
    campaign.conclude(&mut site);
}

#[test]
fn a_frozen_daemon_is_replaced_and_repeats_nothing_when_it_wakes() {
    let mut site = site();
    let mut owner = site.serve(&SHORT_LEASE);
    let mut campaign = Campaign::begin(&site, 6);
    for _ in 0..3 {
        let (before, standby) = (epoch(&site, &campaign), site.serve(&SHORT_LEASE));
        campaign.stir(&site);
        owner.signal(Signal::STOP);
        wait_for("the takeover", || epoch(&site, &campaign) > before);
        // It wakes in the middle of the next burst, with results in hand that have long been committed.
        campaign.stir(&site);
        owner.signal(Signal::CONT);
        campaign.await_gate(&site);
        owner.await_ready();
        owner = standby;
    }
    campaign.conclude(&mut site);
}

#[test]
fn a_stop_works_through_a_daemon_that_does_not_own_the_deployment() {
    let mut site = site();
    let mut owner = site.serve(&["--lease-seconds", "600"]);
    let deployment = two_steps(&site.home);
    site.controller.send(&deployment);
    site.home.await_mark("first");
    let _other = site.serve(&[]);

    // The broker deals messages to its consumers in turn. A frozen owner cannot have stored either of these.
    owner.signal(Signal::STOP);
    let stop = request::stop(&deployment);
    for _ in 0..2 {
        site.controller.send(&stop);
    }
    wait_for("the other daemon to store the stop", || {
        site.database.query("SELECT count(*) FROM stops") == ["1"]
    });
    site.home.finish("first");
    owner.signal(Signal::CONT);

    assert_eq!(site.controller.await_end(&stop).status(), Some("ready"));
    assert_eq!(site.controller.transcript(&deployment).outcome(), "error: 1=stopped");
    assert_eq!(site.home.count("second"), 0);
    assert_eq!(site.stored(&deployment, "epoch").unwrap(), "1");
}

#[test]
fn a_simulating_daemon_adopts_no_real_deployment_but_can_store_a_stop_for_it() {
    let mut site = site();
    let mut owner = site.serve(&[]);
    let request = two_steps(&site.home);
    site.controller.send(&request);
    site.home.await_mark("first");
    owner.signal(Signal::TERM);
    owner.await_exit();
    site.home.finish("first");

    let simulator = site.serve(&["--simulate"]);
    stays("nobody adopts it", || site.stored(&request, "epoch").unwrap() == "1");
    let id = site.stored(&request, "id").unwrap();
    site.ask(&simulator, &["stop", &id]);

    owner.restart();
    assert_eq!(site.controller.await_end(&request).outcome(), "error: 1=stopped");
    assert_eq!(site.home.count("second"), 0);
}

#[test]
fn a_simulation_leaves_the_broker_of_its_settings_alone() {
    let site = site();
    let mut command = site.serve_command();
    command.arg("--simulate");
    let simulator = Daemon::start(command, &site.home);
    assert!(simulator.log().contains("only if --amqp-url names it"), "{}", simulator.log());
    let consumers = RabbitMq::shared().administer(&site.amqp_url, &["list_consumers", "queue_name"]);
    assert!(!consumers.contains("naily"), "{consumers}");
}
