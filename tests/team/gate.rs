//! Every way to a host goes through the guards as they are now, and looking waits for nothing.

use drover_testkit::{Process, stays};

use crate::office::{CHECK, INSTALL, Office, assert_says};

#[test]
fn a_delegate_brings_its_guards_approvals_and_freezes() {
    let office = Office::guarded("max_down = 1\napprovals = 1");
    let task =
        "{shell: 'echo {{ item }} >> {{ office }}/events', delegate_to: '{{ item }}', loop: [web1, web2]}";
    office.write_play("around.yml", "lb", "", &[task]);
    office.ask("freeze shop --reason sales");
    let id = office.ask("submit around.yml");
    office.await_holds(&id, &["approval-shop"]);
    crate::office::expect(0, &mut office.command("lead", &format!("approve {id}")));
    office.await_holds(&id, &["freeze-shop"]);
    assert_eq!(office.events(), [""; 0]);
    office.ask("thaw shop");
    office.await_state(&id, "ready");
    assert_eq!(office.events(), ["web1", "web2"]);
}

#[test]
fn a_rollback_has_only_the_approvals_that_the_failed_deployment_got() {
    let office = Office::guarded("approvals = 1");
    let delegated = INSTALL.replace("'}", "', delegate_to: web1}");
    office.write_play("back.yml", "lb", "", &[&delegated]);
    let rollback_of =
        |id: &str| format!("rollback-of-{}", office.await_state(id, "error")["id"].as_str().unwrap());
    let judge = |verdict: &str, id: &str| {
        office.await_holds(id, &["approval-shop"]);
        crate::office::expect(0, &mut office.command("lead", &format!("{verdict} {id}")));
    };

    office.write_play("site.yml", "lb", "", &["{shell: 'false'}"]);
    let rollback = rollback_of(&office.ask("submit site.yml --on-failure back.yml"));
    judge("reject", &rollback);
    office.await_state(&rollback, "error");
    assert_eq!(office.events(), [""; 0]);

    office.write_play("site.yml", "lb", "", &[&delegated, "{shell: 'false'}"]);
    let id = office.ask("submit site.yml --on-failure back.yml");
    judge("approve", &id);
    office.await_state(&rollback_of(&id), "ready");
    assert_eq!(office.events(), ["0 lb", "0 lb"]);
}

#[test]
fn a_check_waits_only_where_it_acts() {
    let office = Office::guarded("max_down = 1");
    office.write_play("acts.yml", "web1,web2", "", &[&INSTALL.replace("'}", "', check_mode: false}")]);
    office.ask("freeze shop --reason sales");
    office.deploy("bounce.yml --check", "ready");
    let id = office.ask("submit acts.yml --check");
    office.await_holds(&id, &["freeze-shop"]);
    assert_eq!(office.events(), [""; 0]);
    office.ask("thaw shop");
    office.await_state(&id, "ready");
    assert_eq!((office.events().len(), office.down()), (2, String::new()));
}

#[test]
fn a_run_without_the_settings_obeys_the_guards_of_its_database() {
    let office = Office::guarded("max_down = 1");
    office.ask("freeze shop --reason sales");
    let mut run = office.home.command(crate::office::DROVER);
    run.args(["run", "bounce.yml", "-i", "inventory.ini", "-l", "web1"]);
    run.env("DROVER_DATABASE_URL", office.database.url());
    let mut run = Process::spawn(run, office.home.join("run.log"));
    run.await_log("shop");
    assert_eq!(office.events(), [""; 0]);
    office.ask("thaw shop");
    assert!(run.await_exit().success(), "{}", run.log());
}

#[test]
fn hosts_that_join_a_guard_in_mid_rollout_obey_it_and_an_empty_group_stops_nothing() {
    let office = Office::new("[guards.shop]\nhosts = 'spare'\n");
    office.set_vars("drover_pause_after: 1");
    let id = office.ask("submit bounce.yml -l web1,web2");
    office.await_holds(&id, &["canary-1"]);
    office.home.write("inventory.ini", office.home.read("inventory.ini") + "[spare]\nweb2\n");
    office.ask("freeze shop --reason sales");
    office.ask(&format!("resume {id}"));
    office.await_holds(&id, &["freeze-shop"]);
    assert_eq!(office.events(), ["down web1", "up web1"]);
}

#[test]
fn looking_neither_waits_for_a_rollout_nor_holds_one_up() {
    let office = Office::guarded("max_down = 1");
    let look =
        "{shell: 'echo look >> {{ office }}/events; until [ -e {{ office }}/seen ]; do sleep 0.02; done'}";
    office.write_play("look.yml", "web1", "vars: {drover_harmless: true},", &[look]);
    let look = office.ask("submit look.yml");
    office.await_event("look");
    office.set("held-web1");
    office.ask("submit bounce.yml");
    office.await_event("down web1");
    office.deploy("bounce.yml --check", "ready");
    office.ask(&format!("exec web --harmless --server {} -- true", office.daemon.url()));
    office.set("seen");
    office.await_state(&look, "ready");
    office.clear("held-web1");
}

#[test]
fn deployments_that_waited_for_a_thaw_go_in_the_order_of_their_arrival() {
    let office = Office::guarded("max_down = 1");
    office.write_play("site.yml", "web1", "", &[INSTALL]);
    office.ask("freeze shop --reason sales");
    let ids =
        Vec::from_iter((1..5).map(|release| office.ask(&format!("submit site.yml -e release={release}"))));
    ids.iter().for_each(|id| office.await_holds(id, &["freeze-shop"]));
    office.ask("thaw shop");
    ids.iter().for_each(|id| _ = office.await_state(id, "ready"));
    assert_eq!(office.events(), ["1 web1", "2 web1", "3 web1", "4 web1"]);
}

#[test]
fn a_whole_window_of_failures_ends_a_rollout_that_states_no_limit() {
    let office = Office::new("");
    (1..=6).for_each(|number| office.set(&format!("broken-web{number}")));
    office.write_play("site.yml", "web", "vars: {drover_window: 1},", &[CHECK]);
    let id = office.deploy("site.yml", "error");
    assert_eq!(office.states(&id), "error stopped stopped stopped stopped stopped");
    office.write_play("site.yml", "web", "max_fail_percentage: 100, vars: {drover_window: 1},", &[CHECK]);
    let id = office.deploy("site.yml", "error");
    assert_eq!(office.states(&id), "error error error error error error");
}

#[test]
fn a_stop_after_the_host_ends_a_paused_rollout() {
    let office = Office::new("");
    office.set("held-web1");
    let id = office.ask("submit bounce.yml");
    office.await_event("down web1");
    office.ask(&format!("pause {id}"));
    office.clear("held-web1");
    office.ask(&format!("stop {id} --after host"));
    office.await_state(&id, "error");
    assert_eq!(office.events(), ["down web1", "up web1"]);
}

#[test]
fn a_command_that_is_given_up_never_runs() {
    let office = Office::new("");
    office.set("held-web1");
    let rollout = office.ask("submit bounce.yml -l web1");
    office.await_event("down web1");
    let line = format!(
        "exec web1 --server {} -- echo late>>{}",
        office.daemon.url(),
        office.home.join("events").display()
    );
    let mut exec = Process::spawn(office.command("ci", &line), office.home.join("exec.log"));
    exec.await_log("waiting for node web1");
    exec.ctrl_c();
    assert!(!exec.await_exit().success());
    assert_says(&exec.log(), &["Ctrl-C"]);
    office.clear("held-web1");
    office.await_state(&rollout, "ready");
    stays("the command is gone", || office.events() == ["down web1", "up web1"]);
}
