//! How a daemon starts.

use std::os::unix::net::UnixDatagram;

use drover_testkit::{Daemon, PATIENCE, Postgres, RabbitMq, Scratch, Signal, Site};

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

#[test]
fn systemd_hears_of_readiness_of_continued_life_and_of_the_end() {
    let home = Scratch::new();
    let systemd = UnixDatagram::bind(home.join("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut notices = std::iter::repeat_with(|| {
        let mut buffer = [0; 256];
        let length = systemd.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..length]).trim().to_owned()
    });
    // The watchdog is for one process, whose id only that process can know before it starts.
    let mut serve = home.command("sh");
    serve.args(["-c", r#"WATCHDOG_PID=$$ exec "$@""#, "sh", DROVER, "serve"]);
    serve.env("NOTIFY_SOCKET", home.join("notify")).env("WATCHDOG_USEC", "200000");
    let mut daemon = Daemon::spawn(serve, &home);

    assert_eq!(notices.by_ref().take(3).collect::<Vec<_>>(), ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
    daemon.signal(Signal::TERM);
    assert_eq!(notices.find(|notice| notice != "WATCHDOG=1").unwrap(), "STOPPING=1");
    assert_eq!(daemon.await_exit().code(), Some(0));
}
