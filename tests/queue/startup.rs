//! A daemon that starts before its servers.

use drover_testkit::{Daemon, Postgres, RabbitMq, Site};

use crate::{DROVER, marking};

#[test]
fn a_daemon_says_which_server_is_absent_and_waits_for_it() {
    let (mut postgres, mut broker) = (Postgres::start(), RabbitMq::start());
    let mut site = Site::on(DROVER, &postgres, &broker);
    site.list_local(["1"]);
    let request = marking(&site, "early");
    site.controller.send(&request);
    postgres.crash();
    broker.crash();

    let mut daemon = Daemon::spawn(site.serve_command(), &site.home);
    daemon.await_unready("database");
    daemon.await_log("database");
    postgres.restart();
    daemon.await_unready("broker");
    daemon.await_log("broker");
    broker.restart();

    daemon.await_ready();
    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
    assert!(!daemon.log().contains(RabbitMq::PASSWORD));
}
