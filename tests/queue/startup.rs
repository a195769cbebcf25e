//! How a daemon starts.

use std::os::unix::net::UnixDatagram;

use drover_testkit::{Daemon, PATIENCE, Port, Postgres, RabbitMq, Scratch, Signal, Site};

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

/// A daemon as systemd starts it, and what it then tells systemd.
fn under_systemd(home: &Scratch, flags: &[&str]) -> (Daemon, impl Iterator<Item = String> + use<>) {
    let systemd = UnixDatagram::bind(home.join("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let notices = std::iter::repeat_with(move || {
        let mut buffer = [0; 1024];
        let length = systemd.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..length]).trim().to_owned()
    });
    // The watchdog is for one process, whose id only that process can know before it starts.
    let mut serve = home.command("sh");
    serve.args(["-c", r#"WATCHDOG_PID=$$ exec "$@""#, "sh", DROVER, "serve"]).args(flags);
    serve.env("NOTIFY_SOCKET", home.join("notify")).env("WATCHDOG_USEC", "200000");
    (Daemon::spawn(serve, home), notices)
}

#[test]
fn systemd_hears_of_readiness_of_continued_life_and_of_the_end() {
    let home = Scratch::new();
    let (mut daemon, notices) = under_systemd(&home, &[]);
    let mut notices =
        notices.filter(|notice| !notice.starts_with("STATUS=")).skip_while(|notice| notice == "WATCHDOG=1");
    assert_eq!(notices.by_ref().take(3).collect::<Vec<_>>(), ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
    daemon.signal(Signal::TERM);
    assert_eq!(notices.find(|notice| notice != "WATCHDOG=1").unwrap(), "STOPPING=1");
    assert_eq!(daemon.await_exit().code(), Some(0));
}

#[test]
fn systemd_is_not_kept_waiting_for_a_broker_that_is_down_and_is_told_of_it() {
    let (home, closed) = (Scratch::new(), Port::reserve());
    let (_daemon, notices) = under_systemd(&home, &["--amqp-url", &format!("amqp://{}", closed.address())]);
    let before: Vec<_> = notices.take(1000).take_while(|notice| notice != "READY=1").collect();
    let status = before.iter().rfind(|notice| notice.starts_with("STATUS=")).unwrap();
    assert!(before.len() < 1000 && status.contains("broker") && !status.contains("database"), "{status}");
}

#[test]
fn a_database_that_is_not_utf_8_is_refused_at_the_start_and_by_doctor() {
    let mut site = Site::new(DROVER);
    let latin = Postgres::shared().database_with("TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'");
    site.database_url = latin.url().to_owned();
    let mut daemon = Daemon::spawn(site.serve_command(), &site.home);
    assert!(!daemon.await_exit().success() && daemon.log().contains("LATIN1"));
    let examined = site.drover(&["doctor"]).output().unwrap();
    assert!(!examined.status.success() && String::from_utf8_lossy(&examined.stdout).contains("LATIN1"));
    assert_eq!(latin.query("SELECT to_regclass('deployments') IS NULL"), ["t"]);
}

#[test]
fn pgbouncer_serves_in_session_mode_and_is_refused_by_name_in_transaction_mode() {
    let mut site = Site::new(DROVER);
    site.list_local(["1"]);
    let pooler = Postgres::shared().pooler("transaction");
    site.database_url = pooler.url_of(&site.database);
    let mut daemon = Daemon::spawn(site.serve_command(), &site.home);
    assert!(!daemon.await_exit().success() && daemon.log().contains("pool_mode = session"));

    let pooler = Postgres::shared().pooler("session");
    site.database_url = pooler.url_of(&site.database);
    let _daemon = site.serve(&[]);
    assert_eq!(site.controller.deploy(&marking(&site, "pooled")).outcome(), "ready: 1=ready");
}
