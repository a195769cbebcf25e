//! A broker or a database that is down, or worse.

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Daemon, Marks, Postgres, RabbitMq, Site, stays, wait_for};
use serde_json::json;

use crate::campaign::Campaign;
use crate::relay::Relay;
use crate::{SHORT_LEASE, assert_both_ran_once, site, site_on, two_steps};

fn reports_wait(site: &Site) -> bool {
    site.database.query("SELECT count(*) > 0 FROM outbox") == ["t"]
}

#[test]
fn without_the_broker_a_deployment_goes_on_and_its_reports_wait_in_order() {
    let mut broker = RabbitMq::start();
    let mut site = site_on(Postgres::shared(), &broker);
    let mut daemon = site.serve(&[]);
    let mut campaign = Campaign::begin(&site, 3);

    campaign.stir(&site);
    broker.crash();
    daemon.await_unready("broker");
    campaign.stir(&site);
    campaign.stir(&site);
    campaign.await_gate(&site);
    assert!(reports_wait(&site));

    broker.restart();
    daemon.await_ready();
    let request = campaign.request.clone();
    campaign.conclude(&mut site);
    // The broker has forgotten the exchange of the stops.
    let stop = site.controller.stop(&request);
    assert_eq!(site.controller.await_end(&stop).status(), Some("ready"));
}

#[test]
fn while_the_broker_blocks_publishers_a_deployment_goes_on_to_its_end() {
    let broker = RabbitMq::start();
    let mut site = site_on(Postgres::shared(), &broker);
    let mut daemon = site.serve(&[]);
    let request = two_steps(&site.home);
    site.controller.send(&request);
    site.controller.await_task(&request, "1", "first", "running");

    broker.block_publishers();
    site.home.release("first");
    site.await_state(&request, "ready");
    wait_for("the daemon to be blocked", || broker.has_blocked_connection());
    daemon.await_unready("block");
    assert!(reports_wait(&site));

    broker.unblock_publishers();
    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
    assert_both_ran_once(&site.home);
    daemon.await_ready();
}

#[test]
fn without_the_database_running_tasks_go_on_and_nothing_starts_or_is_acknowledged() {
    let mut postgres = Postgres::start();
    let mut site = site_on(&postgres, RabbitMq::shared());
    let mut daemon = site.serve(&SHORT_LEASE);
    let running = two_steps(&site.home);
    site.controller.send(&running);
    site.home.await_mark("first");

    postgres.crash();
    let newcomer = deploy(json!({"2": [shell("a", site.home.mark("newcomer"))]}));
    site.controller.send(&newcomer);
    site.home.finish("first");
    daemon.await_unready("database");
    stays("nothing starts", || site.home.count("second") + site.home.count("newcomer") == 0);

    // A request that had been acknowledged would die with the daemon.
    daemon.respawn();
    postgres.restart();
    assert_eq!(site.controller.await_end(&running).outcome(), "ready: 1=ready");
    assert_eq!(site.controller.await_end(&newcomer).outcome(), "ready: 2=ready");
    assert_both_ran_once(&site.home);
    assert_eq!(site.home.count("newcomer"), 1);
}

#[test]
fn a_daemon_resumes_by_itself_however_often_the_database_crashes() {
    let mut postgres = Postgres::start();
    let mut site = site_on(&postgres, RabbitMq::shared());
    let _daemon = site.serve(&SHORT_LEASE);
    let mut campaign = Campaign::begin(&site, 5);
    for _ in 0..5 {
        campaign.stir(&site);
        postgres.restart();
    }
    campaign.conclude(&mut site);
}

#[test]
fn a_commit_whose_answer_was_lost_is_not_applied_twice() {
    let mut site = site();
    // Migrations come first, undisturbed.
    drop(site.serve(&SHORT_LEASE));
    let server = Postgres::shared().port().address();
    let relay = Relay::start(server, 8);
    let mut serve = site.serve_command();
    serve.env(
        "DROVER_DATABASE_URL",
        site.database.url().replace(&server.to_string(), &relay.address().to_string()),
    );
    let daemon = Daemon::start(serve, &site.home);

    let mut campaign = Campaign::begin(&site, 5);
    (0..5).for_each(|_| campaign.stir(&site));
    let transcript = campaign.conclude(&mut site);
    assert!(daemon.log().contains("a commit failed"), "no answer to a commit of the journal was lost");
    assert_eq!(site.database.query("SELECT count(*) FROM task_states"), [transcript.tasks.len().to_string()]);
}
