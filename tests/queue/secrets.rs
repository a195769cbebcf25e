//! Passwords, parameters and encrypted connections.

use std::fs;
use std::path::Path;

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Authority, Daemon, Marks, Postgres, RabbitMq, Scratch, Site};
use serde_json::json;

use crate::{DROVER, marking, site};

#[test]
fn logs_hold_no_parameters_output_or_passwords_and_reports_no_parameters() {
    let mut site = site();
    let mut serve = site.serve_command();
    serve.env("DROVER_LOG_LEVEL", "trace");
    let daemon = Daemon::start(serve, &site.home);
    let path = site.home.join("uploaded");
    let upload =
        json!({"id": "upload", "type": "upload_file", "parameters": {"path": path, "data": "secret-data"}});
    let leaky =
        shell("leaky", site.home.held("leaky") + "; : secret-word; printf 'secret-%s' output; exit 1");
    let request = deploy(json!({"1": [upload], "2": [leaky]}));
    let refused =
        deploy(json!({"1": [{"id": "a", "type": "shell", "parameters": {"cmd": ["secret-word"]}}]}));

    site.controller.send(&request);
    site.controller.await_task(&request, "1", "upload", "ready");
    site.home.await_mark("leaky");
    let shows_secret = |process: &fs::DirEntry| {
        String::from_utf8_lossy(&fs::read(process.path().join("cmdline")).unwrap_or_default())
            .contains("secret-word")
    };
    assert!(!fs::read_dir("/proc").unwrap().flatten().any(|process| shows_secret(&process)));
    site.home.release("leaky");

    let reports =
        json!([site.controller.await_end(&request).reports, site.controller.deploy(&refused).reports]);
    let (reports, log) = (reports.to_string(), daemon.log());
    assert!(reports.contains("secret-output") && log.contains("leaky"), "{reports}\n{log}");
    for secret in ["secret-word", "secret-data"] {
        assert!(!reports.contains(secret), "the reports hold {secret}: {reports}");
    }
    for secret in ["secret-word", "secret-data", "secret-output", RabbitMq::PASSWORD] {
        assert!(!log.contains(secret), "the log holds {secret}: {log}");
    }
}

/// A way to address a server over TLS.
#[derive(Clone, Copy)]
struct Trust<'a> {
    host: &'a str,
    authority: &'a Path,
}

fn serve_over_tls(site: &Site, broker: &RabbitMq, of_database: Trust, of_broker: Trust) -> Daemon {
    let database = site.database.url().replace("drover@127.0.0.1", &format!("secure@{}", of_database.host));
    let verify = format!("sslmode=verify-full&sslrootcert={}", of_database.authority.display());
    let vhost = site.amqp_url.rsplit('/').next().unwrap_or_default();
    let mut serve = site.serve_command();
    serve
        .env("DROVER_DATABASE_URL", format!("{database}?{verify}"))
        .env(
            "DROVER_DATABASE_PASSWORD_FILE",
            site.home.write("database", format!("{}\n", Postgres::PASSWORD)),
        )
        .env("DROVER_AMQP_URL", format!("amqps://drover@{}:{}/{vhost}", of_broker.host, broker.tls_port()))
        .env("DROVER_AMQP_PASSWORD_FILE", site.home.write("broker", format!("{}\r\n", RabbitMq::PASSWORD)))
        .env("DROVER_AMQP_CA_FILE", of_broker.authority)
        .envs([("DROVER_AMQP_CERT_FILE", "server.pem"), ("DROVER_AMQP_KEY_FILE", "server.key")]);
    Daemon::spawn(serve, &site.home)
}

#[test]
fn both_servers_are_verified_against_a_private_authority_with_passwords_from_files() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let (postgres, broker) = (Postgres::secured(&authority), RabbitMq::secured(&authority));
    let mut site = Site::on(DROVER, &postgres, &broker);
    site.list_local(["1"]);
    authority.issue(&site.home);
    let right = Trust { host: "localhost", authority: &authority.certificate() };
    let wrong_authority = Trust { authority: &stranger.certificate(), ..right };
    let wrong_name = Trust { host: "127.0.0.1", ..right };

    for wrong in [wrong_authority, wrong_name] {
        let mut daemon = serve_over_tls(&site, &broker, wrong, right);
        assert!(!daemon.await_exit().success() && daemon.log().contains("certificate"));
        let mut daemon = serve_over_tls(&site, &broker, right, wrong);
        daemon.await_log("certificate");
        daemon.await_unready("broker");
    }

    let mut daemon = serve_over_tls(&site, &broker, right, right);
    daemon.await_ready();
    assert_eq!(site.controller.deploy(&marking(&site, "secure")).outcome(), "ready: 1=ready");
    assert!(!daemon.log().contains("password-of-the"));
}

#[test]
fn an_authority_of_the_system_cannot_vouch_for_a_database_of_another_name() {
    let (public, own) = (Authority::new(), Authority::new());
    let (postgres, home) = (Postgres::secured(&public), Scratch::new());
    let url = postgres.database().url().to_owned();
    let connects = |host: &str, query: &str| {
        let url = format!("{}?{query}", url.replace("127.0.0.1", host));
        let mut doctor = home.command(DROVER);
        doctor.args(["doctor", "--database-url", &url]).env("SSL_CERT_FILE", public.certificate());
        let printed = String::from_utf8(doctor.output().unwrap().stdout).unwrap();
        assert!(printed.contains("PostgreSQL 1") != printed.contains("certificate could not"), "{printed}");
        printed.contains("PostgreSQL 1")
    };
    for mode in ["verify-ca", "require"] {
        assert!(!connects(
            "127.0.0.1",
            &format!("sslmode={mode}&sslrootcert={}", own.certificate().display())
        ));
    }
    assert!(!connects("127.0.0.1", "sslrootcert=system"));
    assert!(connects("localhost", "sslrootcert=system&hostaddr=127.0.0.1"));
}

#[test]
fn the_guide_to_compose_makes_the_key_that_its_daemons_name() {
    let mut site = site();
    let (guide, compose) =
        (include_str!("../../docs/guides/installation.md"), include_str!("../../deploy/compose.yaml"));
    let make = guide.lines().find(|line| line.contains("> site/secrets.key")).unwrap();
    assert!(site.home.command("sh").args(["-c", &format!("mkdir site; {make}")]).status().unwrap().success());
    let named =
        compose.lines().find_map(|line| line.trim().strip_prefix("DROVER_SECRETS_KEY_FILE: /etc/drover/"));
    let _daemon = site.serve_with(&format!("secrets_key_file = '{}'", named.unwrap()));
    assert_eq!(site.controller.deploy(&marking(&site, "a")).outcome(), "ready: 1=ready");
    assert_ne!(site.database.query("SELECT count(*) FROM data_keys"), ["0"]);
}
