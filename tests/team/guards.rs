//! Limits that hold across deployments.

use drover_testkit::request::{after, chain, deploy, shell};
use drover_testkit::{Process, Scratch, stays, wait_for};
use serde_json::json;

use crate::office::{BOUNCE, DROVER, Office, assert_says, each, expect};

#[test]
fn a_second_deployment_waits_for_room_through_a_crash_and_says_why() {
    let mut office = Office::guarded("max_down = 1");
    office.set("held-web1");
    let first = office.ask("submit bounce.yml -l web1,web2");
    office.await_event("down web1");
    let second = office.ask("submit bounce.yml -l web3,web4");
    office.await_holds(&second, &["room-shop"]);
    assert_says(&office.ask(&format!("why {second} web3")), &["shop"]);
    let shop = &office.read("guards")[0];
    assert_eq!(
        (each(&shop["down"], "uid"), each(&shop["waiting"], "deployment")),
        (vec!["web1"], vec![&*second])
    );
    let metrics = office.daemon.get("/metrics", "the-own-token-of-lead");
    assert_says(
        &metrics,
        &[r#"drover_guard_hosts_down{guard="shop"} 1"#, r#"drover_guard_waiting{guard="shop"} 1"#],
    );

    office.daemon.restart();
    office.clear("held-web1");
    office.await_state(&first, "ready");
    office.await_state(&second, "ready");
    assert_eq!((office.most_down(), office.events().len()), (1, 8));
    assert_eq!(office.events()[2], "down web3", "it had asked before web2 did");
}

#[test]
fn a_run_in_a_terminal_shares_the_room_of_the_daemons() {
    let office = Office::guarded("max_down = 1");
    office.set("held-web1");
    office.ask("submit bounce.yml -l web1");
    office.await_event("down web1");
    let mut run = Process::spawn(office.local_command("run bounce.yml -l web2"), office.home.join("run.log"));
    run.await_log("shop");
    office.clear("held-web1");
    assert!(run.await_exit().success(), "{}", run.log());
    assert_eq!(office.events(), ["down web1", "up web1", "down web2", "up web2"]);
}

#[test]
fn a_broken_host_keeps_its_room_until_it_is_repaired_or_released() {
    for is_repaired in [true, false] {
        let office = Office::guarded("max_down = 1");
        office.set("broken-web1");
        office.deploy("bounce.yml -l web1", "error");
        let waiting = office.ask("submit bounce.yml -l web2");
        office.await_holds(&waiting, &["room-shop"]);
        assert_eq!(office.read("guards")[0]["down"][0]["broken"], true);

        office.ask(&format!("exec web1 --harmless --server {} -- true", office.daemon.url()));
        stays("a look repairs nothing", || office.events().len() == 1);
        office.clear("broken-web1");
        match is_repaired {
            true => office.deploy("bounce.yml -l web1", "ready"),
            false => office.ask("release web1"),
        };
        office.await_state(&waiting, "ready");
        assert_eq!(office.read("guards")[0]["down"], json!([]));
    }
}

#[test]
fn hosts_go_down_in_one_rack_at_a_time() {
    let office = Office::guarded("one_at_a_time = 'rack'");
    office.set("held-web1");
    let first = office.ask("submit bounce.yml -l web1");
    office.await_event("down web1");
    office.deploy("bounce.yml -l web2", "ready");
    let other_rack = office.ask("submit bounce.yml -l web3,web4 -e step=2");
    office.await_holds(&other_rack, &["room-shop"]);
    assert_says(&office.refusal("submit bounce.yml -e step=3"), &["shop", "rack"]);
    office.clear("held-web1");
    office.await_state(&first, "ready");
    office.await_state(&other_rack, "ready");
    assert_eq!(office.events()[3], "up web1");
}

#[test]
fn what_can_never_fit_is_refused_and_a_rehearsal_or_a_harmless_play_passes() {
    let office = Office::guarded("max_down = '40%'");
    assert_says(&office.refusal("submit bounce.yml -e step=3"), &["shop", "serial: 2"]);
    office.deploy("bounce.yml -e step=6 --check", "ready");
    assert_eq!(office.events(), [""; 0]);
    office.set_vars("drover_harmless: true");
    office.ask("freeze shop --reason sales");
    office.deploy("bounce.yml -e step=6", "ready");
}

#[test]
fn nodes_of_a_graph_that_wait_for_each_other_go_down_together() {
    let office = Office::guarded("max_down = 2");
    let events = office.home.join("events");
    let node = |uid: &str, partner: &str| {
        let note = |word: &str| shell(word, format!("echo {word} {uid} >> '{}'", events.display()));
        chain(uid, [note("down"), after(partner, "down", note("up"))])
    };
    let pairs = [("web1", "web4"), ("web2", "web5"), ("web3", "web6")];
    let nodes = pairs.iter().flat_map(|&(one, other)| [(one, node(one, other)), (other, node(other, one))]);
    office.home.write("pairs.json", deploy(nodes.collect()).to_string());
    office.deploy("pairs.json", "ready");
    assert_eq!((office.most_down(), office.events().len()), (2, 12));

    let ring =
        [("web1", "web2"), ("web2", "web3"), ("web3", "web1")].map(|(uid, next)| (uid, node(uid, next)));
    office.home.write("ring.json", deploy(ring.into_iter().collect()).to_string());
    assert_says(&office.refusal("submit ring.json"), &["shop", "web1"]);
}

#[test]
fn a_freeze_lets_a_begun_host_finish_and_an_override_passes_it_loudly() {
    let office = Office::guarded("max_down = 2");
    office.set("held-web1");
    let rollout = office.ask("submit bounce.yml -l web1,web2");
    office.await_event("down web1");
    office.ask("freeze shop --reason sales");
    office.clear("held-web1");
    office.await_holds(&rollout, &["freeze-shop"]);
    assert_says(&office.ask(&format!("why {rollout} web2")), &["shop", "sales"]);

    assert_says(&expect(1, &mut office.command("ci", "submit bounce.yml --override shop")), &["--reason"]);
    assert_says(&office.refusal("submit bounce.yml --override shpo --reason outage"), &["shpo"]);
    let urgent = office.deploy("bounce.yml -l web3 --override shop --reason outage", "ready");
    assert_says(&office.ask(&format!("status {urgent}")), &["shop", "outage"]);
    assert_eq!(office.events(), ["down web1", "up web1", "down web3", "up web3"]);

    office.ask("thaw shop");
    office.await_state(&rollout, "ready");
    assert_eq!(each(&office.read("guards")[0]["actions"], "kind"), ["freeze", "thaw"]);
}

#[test]
fn nothing_begins_outside_a_window_and_what_waits_holds_no_claim() {
    let today = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let day = today.weekday().wrapping_add(3).to_monday_zero_offset();
    let day = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"][day as usize];
    let office = Office::guarded(&format!("windows = ['{day} 09:00-10:00 UTC']"));
    let waiting = office.ask("submit bounce.yml");
    office.await_holds(&waiting, &["window-shop"]);
    office.deploy("bounce.yml -l web1 --override shop --reason outage", "ready");
    office.ask(&format!("stop {waiting}"));
    office.await_state(&waiting, "error");
    assert_eq!(office.events(), ["down web1", "up web1"]);
}

#[test]
fn only_others_who_are_listed_can_approve_and_each_counts_once() {
    let office = Office::guarded("approvals = 2\napprovers = ['ci', 'lead', 'on-call']");
    let id = office.ask("submit bounce.yml -l web1 -e release=7");
    office.await_holds(&id, &["approval-shop"]);
    assert_says(
        &expect(0, &mut office.command("lead", &format!("show {id}"))),
        &["web1", "install", "release"],
    );
    expect(5, &mut office.command("lead", "submit bounce.yml"));
    assert!(!office.command("ci", &format!("approve {id}")).output().unwrap().status.success());
    assert!(!office.command("ci", &format!("resume {id}")).output().unwrap().status.success());
    expect(0, &mut office.command("lead", &format!("approve {id}")));
    office.command("lead", &format!("approve {id}")).output().unwrap();
    stays("one approval is too few", || office.events().is_empty());
    expect(0, &mut office.command("on-call", &format!("approve {id}")));
    office.await_state(&id, "ready");

    let unwanted = office.ask("submit bounce.yml -l web2");
    expect(0, &mut office.command("lead", &format!("reject {unwanted} --reason untested")));
    assert_says(office.await_state(&unwanted, "error")["reason"].as_str().unwrap(), &["lead", "untested"]);
    assert_eq!(office.events(), ["down web1", "up web1"]);
}

#[test]
fn a_wrong_guard_is_an_error_that_names_its_key() {
    let home = Scratch::new();
    home.write("inventory.ini", "[web]\nweb1 ansible_connection=local");
    for (rules, key) in [
        ("hosts = 'wbe'", "guards.shop.hosts"),
        ("hosts = 'web:dbs'", "\"dbs\" matches no host or group"),
        ("hosts = 'web'\nmax_down = 0", "guards.shop.max_down"),
        ("hosts = 'web'\nmax_down = 'some'", "guards.shop.max_down"),
        ("hosts = 'web'\nmaxdown = 1", "maxdown"),
        ("hosts = 'web'\none_at_a_time = 'rack'", "guards.shop.one_at_a_time"),
        ("hosts = 'web'\nwindows = ['Mon 09:00-10:00 Mars/Olympus']", "guards.shop.windows"),
        ("hosts = 'web'\nwindows = ['Mon 09:00-10:00']", "guards.shop.windows"),
    ] {
        home.write("wrong.toml", format!("inventory = 'inventory.ini'\n[guards.shop]\n{rules}"));
        let mut serve = home.command(DROVER);
        serve.args(["serve", "--config", "wrong.toml", "--listen", "127.0.0.1:0"]);
        let mut daemon = Process::spawn(serve, home.join(format!("{}.log", rules.len())));
        assert_eq!(daemon.await_exit().code(), Some(1));
        assert_says(&daemon.log(), &[key]);
    }
}

#[test]
fn a_failed_host_that_may_yet_be_forgiven_counts_as_broken_meanwhile() {
    let office = Office::guarded("max_down = 1");
    let again =
        "- hosts: web1\n  gather_facts: false\n  tasks: [shell: 'echo forgiven >> {{ office }}/events']\n";
    let forgiving = BOUNCE.replace(
        "  serial: \"{{ step | default(1) }}\"",
        "  vars: {drover_window: 1}\n  max_fail_percentage: 100",
    ) + "    - meta: clear_host_errors\n";
    office.home.write("bounce.yml", forgiving + again);
    office.set("broken-web1");
    let id = office.ask("submit bounce.yml -l web1,web2");
    wait_for("web1 to be broken", || office.read("guards")[0]["down"][0]["broken"] == true);
    office.await_holds(&id, &["room-shop"]);
    office.ask("release web1");
    office.await_state(&id, "ready");
    assert_eq!(office.events(), ["down web1", "down web2", "up web2", "forgiven"]);
    assert_eq!(office.read("guards")[0]["down"], json!([]));
}

#[test]
fn a_host_that_joins_a_guard_while_its_deployment_waits_needs_room() {
    let office = Office::new("[guards.shop]\nhosts = 'web1,spare'\nmax_down = 1");
    office.set("held-web1");
    office.ask("submit bounce.yml -l web1");
    office.await_event("down web1");
    office.set("held-web3");
    let first = office.ask("submit bounce.yml -l web3");
    let late = office.ask("submit bounce.yml -l web2,web3");
    wait_for("it to wait for its nodes", || office.read(&format!("status {late}"))["waiting_for"] == *first);
    office.home.write("inventory.ini", office.home.read("inventory.ini") + "[spare]\nweb2\n");
    office.clear("held-web3");
    office.await_holds(&late, &["room-shop"]);
    assert!(!office.events().contains(&"down web2".to_owned()));
}
