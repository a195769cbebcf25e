//! A deployment's page, and a node's panel, say what has happened on each host.

use drover_testkit::Marks;

use super::{BADGE, FAILURES, NOTICES, OUTPUT, desk_with, local, submit, watching};
use crate::desk::fleet;

#[test]
fn the_panel_goes_on_following_when_its_full_box_shrinks_and_stops_when_it_is_scrolled() {
    let desk = desk_with(&local("web1"), "");
    let home = &desk.home;
    let playbook = format!(
        "- hosts: web
  gather_facts: false
  tasks:
    - name: Noisy
      shell: seq 500; {}; false
      ignore_errors: true
    - name: Later
      shell: seq 1000 1500; {}
    - name: Last
      shell: echo the end; false",
        home.held("noisy"),
        home.held("later")
    );
    let browser = watching(&desk, &format!("{}/nodes/web1", submit(&desk, &playbook, &[])));
    browser.await_text(OUTPUT, "499 500");
    browser.become_a_phone();
    home.release("noisy");
    browser.await_text(OUTPUT, "1499 1500");
    browser.await_exactly(".follow", "Following");

    browser.evaluate(&format!("document.querySelector('{OUTPUT}').scrollTop = 0"));
    browser.await_exactly(".follow", "Follow");
    home.release("later");
    browser.await_text(".tasks", "Last failed");
    browser.await_text(".task .caption", "Later");
}

#[test]
fn hosts_whose_play_was_ended_early_say_so_and_where() {
    let desk = desk_with(&local("web1 web2 web3"), "");
    let playbook = "- name: Roll out
  hosts: web
  gather_facts: false
  serial: 1
  tasks:
    - {meta: end_play, when: inventory_hostname == 'web2'}
    - command: 'true'";
    let id = submit(&desk, playbook, &[]);
    let browser = watching(&desk, &format!("{id}/nodes/web3"));
    browser.await_exactly(BADGE, "ready");
    let cause = "play \"Roll out\" was ended early, by `meta: end_play` at site.yml:6";
    browser.await_exactly(NOTICES, &format!("{cause} The rest of it did not run on 2 hosts: web2, web3."));
    browser.await_exactly(".tile .clip", "1 changed ended early ended early");
    browser.await_exactly(".why", cause);
    assert!(desk.drover(0, &["nodes", &id]).contains(cause));
}

#[test]
fn a_rescued_task_is_no_failure_in_the_timeline() {
    let desk = desk_with(&local("web1"), "");
    let playbook = "- hosts: web
  gather_facts: false
  tasks:
    - {block: [{name: Risky, command: 'false'}], rescue: [{name: Mend, command: 'true'}]}
    - {name: Fatal, command: 'false'}";
    let id = submit(&desk, playbook, &[]);
    let browser = watching(&desk, &id);
    browser.await_text(".timeline", "Risky 1 rescued Mend 1 changed Fatal 1 failed");
    browser.await_exactly(".timeline .clip.failed", "Fatal");
    let risky = desk.get(&format!("/deployments/{id}/timeline")).expect(200)[0].take();
    assert_eq!([&risky["failed"], &risky["rescued"]], [0, 1]);
}

#[test]
fn a_templated_name_is_each_hosts_own_and_each_items() {
    let desk = desk_with(&local("web1 web2"), "");
    desk.home.write("project/part.yml", "[{name: 'Part {{ item }}', command: 'true'}]");
    let playbook = "- hosts: web
  gather_facts: false
  tasks: [{name: 'Drain {{ inventory_hostname }}', command: 'true'}, {include_tasks: part.yml, loop: [a, b]}]";
    let id = submit(&desk, playbook, &[]);
    let browser = watching(&desk, &format!("{id}/nodes/web2"));
    browser.await_exactly(".tasks .clip", "Drain web2 include_tasks Part a Part b");
    assert!(desk.drover(0, &["tasks", &id, "web2"]).contains("Drain web2"));
}

#[test]
fn a_long_loop_opens_at_its_only_change_and_can_show_all_its_items() {
    let desk = desk_with(&local("web1"), "");
    let playbook = "- hosts: web
  gather_facts: false
  tasks: [{command: 'echo {{ item }}', loop: '{{ range(250) | list }}', when: item == 230}]";
    let browser = watching(&desk, &format!("{}/nodes/web1", submit(&desk, playbook, &[])));
    browser.await_exactly(".items [aria-pressed=true]", "230 changed");
    browser.await_exactly(OUTPUT, "230");
    browser.click(".items .chip", "and 49 other items");
    browser.await_count(".items .chip", 250);
}

#[test]
fn every_cause_has_its_line_and_its_items_label() {
    let desk = desk_with(&local("web[1:6]"), "");
    let playbook = "- hosts: web
  gather_facts: false
  tasks: [{fail: {msg: '{{ inventory_hostname }}'}, loop: [a, b], when: item == 'b'}]";
    let id = submit(&desk, playbook, &[]);
    desk.await_state(&id, "error");
    let browser = watching(&desk, &id);
    browser.click(&format!("{FAILURES} button"), "and 1 more");
    browser.await_count(&format!("{FAILURES} .code"), 6);
    browser.await_text(FAILURES, "item 2: web6 Item 2 is b site.yml:3");
}

#[test]
fn an_added_host_joins_its_group_and_a_running_until_has_its_earlier_attempts() {
    let desk = desk_with(&local("web1"), "");
    let playbook = format!(
        "- hosts: web
  gather_facts: false
  tasks:
    - shell: echo >> HOME/tries; wc -l < HOME/tries; test $(wc -l < HOME/tries) = 2 && {{ {}; }}
      register: tried
      until: tried.rc == 0
      delay: 0
    - add_host: {{name: extra, groups: late, ansible_connection: local}}
- {{hosts: late, gather_facts: false, tasks: [{{command: 'true'}}]}}",
        desk.home.held("second")
    );
    let id = submit(&desk, &playbook, &[]);
    let browser = watching(&desk, &format!("{id}/nodes/web1"));
    browser.await_exactly(OUTPUT, "2");
    browser.click(".task .chip", "attempt 1");
    browser.await_exactly(OUTPUT, "1");

    desk.home.release("second");
    browser.await_text(".progress", "2 of 2 nodes ready");
    let live = browser.text(".groups summary");
    browser.reload();
    browser.await_exactly(".groups summary", &live);
    browser.await_exactly(".cells[aria-label=late] .name", "extra");
    browser.assert_no_complaints();
}

#[test]
fn gathered_facts_are_named_and_a_dry_run_shows_its_request() {
    let desk = desk_with(&local("1"), "");
    let playbook = "[{hosts: web, gather_facts: false, tasks: [{setup: {gather_subset: '!all,!min,user'}}]}]";
    let browser = watching(&desk, &format!("{}/nodes/1", submit(&desk, playbook, &[])));
    browser.await_text(OUTPUT, "Facts gathered:");
    browser.await_text(OUTPUT, "ansible_user_id");

    let mut request = fleet(1);
    request["args"]["dry_run"] = true.into();
    browser.go(&format!("#/deployments/{}", desk.submit(&request)));
    browser.await_text(".request", "What was asked");
    browser.await_count(".request[open]", 1);
}
