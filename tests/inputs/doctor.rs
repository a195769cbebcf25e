use drover_testkit::{Host, Port, Quirk, Site};

use crate::{Answer, DROVER, answer, drover};

fn examine(site: &Site, settings: &str) -> Answer {
    site.home
        .write("s.toml", format!("inventory = 'inventory.ini'\namqp_url = '{}'\n{settings}", site.amqp_url));
    answer(&mut site.drover(&["doctor", "--config", "s.toml"]))
}

/// Some problem's line has `symptom`, and the next line has `remedy`.
#[track_caller]
fn assert_problem(examined: &Answer, symptom: &str, remedy: &str) {
    let lines: Vec<_> = examined.out.lines().collect();
    let is_it = |[line, next]: &[&str; 2]| {
        line.starts_with("problem") && line.contains(symptom) && next.contains(remedy)
    };
    assert!(examined.status == 1 && lines.array_windows().any(is_it), "{}", examined.out);
}

#[test]
fn a_sound_site_has_no_problem_and_is_left_as_it_was() {
    let (site, host) = (Site::new(DROVER), Host::start());
    site.list_host("web", &host);
    for _ in 0..2 {
        let examined = examine(&site, "[queues]\nrequest_queue = 'new'");
        let expected =
            ["without drover's tables", "queue new will be declared", "master, web: can run tasks"];
        assert!(
            examined.status == 0 && expected.iter().all(|text| examined.out.contains(text)),
            "{}",
            examined.out
        );
    }
    let _daemon = site.serve(&[]);
    let examined = examine(&site, "");
    let expected = ["with drover's tables", "queue naily; consumers: 1"];
    assert!(
        examined.status == 0 && expected.iter().all(|text| examined.out.contains(text)),
        "{}",
        examined.out
    );
}

#[test]
fn each_fault_of_a_node_gets_its_own_remedy() {
    let site = Site::new(DROVER);
    let hosts = [Quirk::WrongHostKey, Quirk::RefusedLogin, Quirk::FullDisk].map(|quirk| Host::with(&[quirk]));
    ["rekeyed", "locked", "full"].into_iter().zip(&hosts).for_each(|(uid, host)| site.list_host(uid, host));
    let closed = Port::reserve();
    site.list([format!("down ansible_host=127.0.0.1 ansible_port={}", closed.number())]);
    site.list(["windows[1:2] ansible_connection=winrm".to_owned()]);
    let examined = examine(&site, "");
    assert_problem(&examined, "rekeyed: ", "known_hosts");
    assert_problem(&examined, "locked: ", "Authorize");
    assert_problem(&examined, "full: ", "Free space");
    assert_problem(&examined, "down: ", "Start sshd");
    assert_problem(&examined, "windows1, windows2: ansible_connection", "Correct that variable");
}

#[test]
fn a_topology_that_is_missing_or_differs_is_a_problem() {
    let site = Site::new(DROVER);
    drop(site.serve(&[]));
    assert_problem(
        &examine(&site, "[queues]\ndeclare = false\nstop_queue = 'absent'"),
        "absent",
        "Declare it",
    );
    assert_problem(&examine(&site, "[queues]\nstop_exchange = 'naily'"), "inequivalent", "Delete it");
}

#[test]
fn wrong_credentials_are_told_from_servers_that_are_down_and_never_shown() {
    let site = Site::new(DROVER);
    site.home.write("password", "hunter2");
    let absent_database = format!("{}_absent", site.database.url());
    let arguments = ["doctor", "--amqp-url", &site.amqp_url, "--database-url", &absent_database];
    let refused = answer(site.drover(&arguments).env("DROVER_AMQP_PASSWORD_FILE", "password"));
    assert_problem(&refused, "database", "createdb");
    assert_problem(&refused, "broker", "amqp_password_file");

    let closed = Port::reserve();
    let address = format!("user:hunter2@{}/x", closed.address());
    let down =
        drover(&[], &format!("doctor --database-url postgres://{address} --amqp-url amqp://{address}"));
    assert_problem(&down, "database", "the server runs");
    assert_problem(&down, "broker", "the broker runs");
    assert!(!format!("{refused:?}{down:?}").contains("hunter2"));
}

#[test]
fn wrong_settings_and_a_wrong_inventory_are_named() {
    assert_problem(
        &drover(&[("s.toml", "max_bussy = 1")], "doctor --config s.toml"),
        "max_bussy",
        "Correct it",
    );
    assert_problem(&drover(&[("hosts", "a\nb c")], "doctor -i hosts"), "hosts:2:1", "Correct the inventory");
}
