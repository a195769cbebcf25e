//! Canaries, soaks, schedules, gentle stops and rollbacks.

use drover_testkit::{stays, wait_for};

use crate::office::{Office, assert_says, expect};

#[test]
fn ending_one_hold_never_ends_another() {
    let office = Office::new("");
    office.set_vars("drover_pause_after: 1");
    let id = office.ask("submit bounce.yml -l web1,web2");
    office.await_holds(&id, &["canary-1"]);
    office.ask(&format!("pause {id}"));
    office.await_holds(&id, &["canary-1", "operator"]);
    office.ask(&format!("resume {id}"));
    office.await_holds(&id, &["canary-1"]);
    office.ask(&format!("pause {id}"));
    office.ask(&format!("resume {id} --hold canary-1"));
    office.await_holds(&id, &["operator"]);
    stays("the pause holds", || office.events().len() == 2);
    office.ask(&format!("resume {id}"));
    office.await_state(&id, "ready");
}

#[test]
fn a_submitter_cannot_pass_their_own_canary() {
    let mut office = Office::new("");
    office.set_vars("drover_pause_after: 1, drover_approvals: 1");
    let id = office.ask("submit bounce.yml -l web1,web2");
    office.await_holds(&id, &["canary-1"]);
    for action in ["resume", "approve"] {
        assert!(!office.command("ci", &format!("{action} {id}")).output().unwrap().status.success());
    }
    office.daemon.restart();
    office.await_holds(&id, &["canary-1"]);
    expect(0, &mut office.command("lead", &format!("approve {id}")));
    office.await_state(&id, "ready");
}

#[test]
fn a_soak_watches_the_hosts_of_earlier_batches_too() {
    let office = Office::new("");
    let probe = "echo >> {{ office }}/probed; test ! -e {{ office }}/sick-{{ inventory_hostname }}";
    office.set_vars(&format!("drover_soak: {{command: '{probe}', seconds: 0.3, every: 0.1}}"));
    office.deploy("bounce.yml -l web6", "ready");
    assert!(!office.home.read("probed").is_empty());

    office.set("held-web2");
    let id = office.ask("submit bounce.yml -l web1,web2,web3");
    office.await_event("down web2");
    assert_eq!(office.states(&id), "running running pending", "none is ready before the last soak");
    office.set("sick-web1");
    office.clear("held-web2");
    office.await_state(&id, "error");
    assert_eq!(office.states(&id), "error stopped stopped");
    assert!(!office.events().contains(&"down web3".to_owned()));
}

#[test]
fn after_host_leaves_no_host_drained() {
    let mut office = Office::new("");
    ["held-web1", "held-web3"].iter().for_each(|flag| office.set(flag));
    let id = office.ask("submit bounce.yml -e step=2");
    office.await_event("down web1");
    office.ask(&format!("pause {id} --after host"));
    office.await_holds(&id, &["operator"]);
    office.clear("held-web1");
    wait_for("the batch to come up", || office.events().len() == 4);
    stays("no other host begins", || office.events().len() == 4);

    office.ask(&format!("resume {id}"));
    office.await_event("down web3");
    office.ask(&format!("stop {id} --after host"));
    office.await_state(&id, "stopping");
    office.daemon.restart();
    office.clear("held-web3");
    office.await_state(&id, "error");
    assert_eq!(office.states(&id), "ready ready ready ready stopped stopped");
    assert!(office.outages().last().unwrap().is_empty());
}

#[test]
fn a_deployment_that_is_not_due_holds_no_claim_and_one_that_is_late_never_begins() {
    let office = Office::new("");
    let tomorrow = office.ask("submit bounce.yml -l web1 --at 24h");
    office.await_holds(&tomorrow, &["schedule"]);
    let soon = office.deploy("bounce.yml -l web1 --at 2s", "ready");
    let status = office.read(&format!("status {soon}"));
    let time = |field: &str| status[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time("began_at") > time("accepted_at"));

    office.set("held-web2");
    let late = office.ask("submit bounce.yml -l web2,web3 --not-after 5s");
    wait_for("the deadline", || office.read(&format!("status {late}"))["state"] == "stopping");
    office.clear("held-web2");
    office.await_state(&late, "error");
    assert_eq!(office.states(&late), "ready stopped");
}

const BACK: &str = "
- hosts: web
  gather_facts: false
  serial: 1
  tasks:
    - shell: echo back {{ inventory_hostname }} {{ previous }} >> {{ office }}/events
";

#[test]
fn a_rollback_gets_the_touched_hosts_before_a_deployment_that_waits() {
    let office = Office::guarded("max_down = 1");
    office.home.write("back.yml", BACK);
    ["held-web2", "broken-web2"].iter().for_each(|flag| office.set(flag));
    let failing = office.ask("submit bounce.yml -l web1,web2,web3 -e previous=6 --on-failure back.yml");
    office.await_event("down web2");
    let next = office.ask("submit bounce.yml -l web1");
    office.clear("held-web2");
    let status = office.await_state(&failing, "error");
    office.await_state(&next, "ready");
    assert_eq!(office.events()[3..], ["back web2 6", "back web1 6", "down web1", "up web1"]);
    assert_eq!(office.await_state(status["rollback"].as_str().unwrap(), "ready")["rollback_of"], *failing);
}

#[test]
fn no_rollback_follows_a_kill_and_a_wrong_one_is_refused_at_once() {
    let office = Office::new("");
    office.home.write("back.yml", BACK.replace("shell", "shlel"));
    assert_says(
        &office.refusal("submit bounce.yml -e previous=6 --on-failure back.yml"),
        &["back.yml", "shlel"],
    );
    office.home.write("back.yml", BACK);
    office.set("held-web1");
    let id = office.ask("submit bounce.yml -e previous=6 --on-failure back.yml");
    office.await_event("down web1");
    office.ask(&format!("stop {id} --kill"));
    assert!(office.await_state(&id, "error")["rollback"].is_null());
}

#[test]
fn a_stop_between_hosts_ends_although_a_host_that_was_forgiven_needs_room_again() {
    let (office, closed) = (Office::guarded("max_down = 2"), drover_testkit::Port::reserve());
    let away = format!("ansible_connection: ssh, ansible_host: 127.0.0.1, ansible_port: {closed}");
    let tasks = [
        &format!("{{shell: 'true', when: inventory_hostname == 'web2', vars: {{{away}}}}}"),
        "{shell: 'echo {{ inventory_hostname }} >> {{ office }}/events; while [ -e {{ office }}/held ]; do sleep 0.02; done'}",
        "{meta: clear_host_errors}",
    ];
    office.write_play("site.yml", "web1,web2", "", &tasks);
    office.set("held");
    let id = office.ask("submit site.yml");
    office.await_event("web1");
    office.ask(&format!("stop {id} --after host"));
    office.clear("held");
    office.await_state(&id, "ready");
    assert_eq!(office.events(), ["web1", "web2"]);
}

#[test]
fn a_kill_ends_a_run_that_dies_before_it_has_heard_of_it() {
    let office = Office::new("");
    office.set("held-web1");
    let mut run =
        drover_testkit::Process::spawn(office.local_command("run bounce.yml"), office.home.join("run.log"));
    office.await_event("down web1");
    let id = office.read("list")[0]["id"].as_str().unwrap().to_owned();
    // A process that is frozen keeps its lease for a while, as one that has just died does.
    run.signal(drover_testkit::Signal::STOP);
    office.ask(&format!("stop {id} --kill"));
    run.crash();
    assert_says(office.await_state(&id, "error")["reason"].as_str().unwrap(), &["abandoned by ci"]);
}
