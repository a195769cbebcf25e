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
    assert_shows(&tasks, &["Log in ready 1", "Greet ready hello one hello two", "Install error 1"]);
    assert!(!tasks.contains(SECRET), "{tasks}");
    let logs = desk.drover(0, &["logs", id, "web-2"]);
    assert!(logs.contains("installing") && !logs.contains(SECRET), "{logs}");

    home.release("fixed");
    desk.drover(0, &["retry", id, "--watch"]);
    assert_eq!(["web-1", "web-2", "web-3"].map(|host| home.count(host)), [1, 2, 1]);
}
