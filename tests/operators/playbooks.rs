//! Playbooks are watched, explained and retried with the same commands as graphs.

use drover_testkit::Marks;

use crate::commands::assert_shows;
use crate::desk::{Desk, SECRET};

#[test]
fn a_rolling_playbook_is_explained_and_retried_on_the_hosts_that_are_not_ready() {
    let desk = Desk::new(&[]);
    let (home, folder) = (&desk.home, desk.home.folder());
    let playbook = format!(
        "- hosts: web-*
  gather_facts: false
  serial: 1
  tasks:
    - name: Log in
      shell: echo {{{{ password }}}}; {}
      no_log: true
    - name: Greet
      debug: msg='hello {{{{ item }}}}'
      loop: [one, two]
    - name: Whisper
      debug: var=password
      no_log: true
    - name: Install
      shell: |
        echo installing; {}; {}
        test {{{{ inventory_hostname }}}} != web-2 || test -e '{folder}/fixed.released'
",
        home.held("login"),
        home.mark("{{ inventory_hostname }}"),
        home.held("install"),
    );
    home.write("site.yml", playbook);
    let id = desk.drover(0, &["submit", "site.yml", "-e", &format!("password={SECRET}")]);
    let id = id.trim();
    home.await_mark("login");
    let live = desk.drover(0, &["logs", id, "web-1"]);
    assert!(live.contains("Log in") && !live.contains(SECRET), "{live}");
    home.release("login");
    home.await_mark("install");
    assert_shows(&desk.drover(0, &["why", id, "web-1"]), &["running task \"Install\""]);
    assert_shows(&desk.drover(0, &["why", id, "web-3"]), &["batch"]);

    home.release("install");
    assert_shows(&desk.drover(2, &["watch", id]), &["1 ready, 1 error, 1 stopped"]);
    let tasks = desk.drover(0, &["tasks", id, "web-2"]);
    assert_shows(
        &tasks,
        &["Log in ready (changed) 1", "Greet ready hello one hello two", "Install error (changed) 1"],
    );
    assert!(!tasks.contains(SECRET), "{tasks}");
    let logs = desk.drover(0, &["logs", id, "web-2"]);
    assert!(logs.contains("installing") && !logs.contains(SECRET), "{logs}");

    home.release("fixed");
    desk.drover(0, &["retry", id, "--watch"]);
    assert_eq!(["web-1", "web-2", "web-3"].map(|host| home.count(host)), [1, 2, 1]);
}

/// Three batches, with a canary after each of the first two.
fn at_the_first_canary(desk: &Desk) -> String {
    let play = "- {hosts: HOSTS, gather_facts: false, serial: 1, vars: {drover_pause_after: 1}, tasks: [{command: 'true'}]}\n";
    desk.home
        .write("site.yml", play.replace("HOSTS", "'web-1:web-2'") + &play.replace("HOSTS", "'web-3:lb'"));
    let id = desk.drover(0, &["submit", "site.yml"]).trim().to_owned();
    desk.await_value(&format!("/deployments/{id}"), "/holds/0/name", "canary-1");
    id
}

#[test]
fn a_resume_ends_one_hold_and_says_which_remain() {
    let desk = Desk::new(&[]);
    let id = at_the_first_canary(&desk);
    desk.drover(0, &["pause", &id]);
    desk.await_value(&format!("/deployments/{id}"), "/holds/1/name", "operator");
    assert!(desk.drover(4, &["resume", &id, "--hold", "canary-2"]).contains("it has canary-1, operator"));
    assert!(desk.drover(0, &["resume", &id, "--hold", "canary-1"]).contains("still paused, by operator"));
    assert_eq!(
        desk.await_value(&format!("/deployments/{id}"), "/holds/0/name", "operator")["nodes"]["ready"],
        1
    );
}

#[test]
fn a_resume_that_is_sent_again_under_its_key_passes_no_second_gate() {
    let desk = Desk::new(&[]);
    let path = format!("/deployments/{}", at_the_first_canary(&desk));
    let resume = || desk.post(&format!("{path}/resume"), &serde_json::json!({"key": "once"})).expect(202);
    resume();
    desk.await_value(&path, "/holds/0/name", "canary-2");
    resume();
    drover_testkit::stays("the second gate holds", || desk.get(&path).expect(200)["state"] == "paused");
}
