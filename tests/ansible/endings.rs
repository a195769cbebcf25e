//! What keeps other hosts and later playbooks from going on, under Ansible and under drover.

use drover_testkit::{Ansible, Scratch};

use crate::{expect, run, under_both, write_play};

const HOSTS: &str = "[web]\nh[1:2] ansible_connection=local\n";
const FAILS_ON_H1: &str =
    "[{hosts: all, gather_facts: false, tasks: [{fail: , when: inventory_hostname == 'h1'}]}]";
const LATER: &str = "[{hosts: all, gather_facts: false, tasks: [debug: {msg: from the later one}]}]";

#[test]
fn a_failed_host_keeps_a_later_playbook_from_running() {
    let adds_a_host = FAILS_ON_H1.replace("tasks: [", "tasks: [add_host: {name: h3}, ");
    for first in [FAILS_ON_H1, &adds_a_host] {
        let files = [("inventory.ini", HOSTS), ("play.yml", first), ("later.yml", LATER)];
        let printed = under_both(Ansible::NEWEST, 2, &files, &["later.yml"]);
        assert!(printed.contains("an earlier playbook has failed on h1"), "{printed}");
    }
}

#[test]
fn a_failure_within_a_budget_does_not_keep_a_later_playbook_from_running() {
    let home = Scratch::new();
    home.write("inventory.ini", format!("{HOSTS}[web:vars]\ndrover_fault_tolerance=1"));
    home.write("play.yml", FAILS_ON_H1);
    home.write("later.yml", LATER);
    let output = run(&home, "play.yml later.yml").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("from the later one"), "{output:?}");
}

#[test]
fn a_meta_or_a_pace_that_cannot_be_evaluated_stops_every_host() {
    for (task, cause) in [
        ("{meta: end_host, when: inventory_hostname == 'h1' and missing}", "missing"),
        ("{debug: , throttle: '{{ missing }}'}", "missing"),
        ("{debug: , run_once: \"{{ 'no' }}\"}", "add `| bool`"),
    ] {
        let home = crate::local_checkout();
        write_play(&home, &format!("  - {{block: [{task}], rescue: [debug: ]}}\n  - raw: touch later"));
        let printed = expect(2, &mut run(&home, "play.yml"));
        assert!(printed.contains(cause) && !home.join("later").exists(), "{printed}");
    }
}

#[test]
fn an_until_that_cannot_be_evaluated_leaves_nothing_of_the_result() {
    let play = "
- hosts: h1
  gather_facts: false
  tasks:
    - {raw: 'true', until: missing, register: tried, ignore_errors: true}
    - assert: {that: [tried is failed, tried is not changed, tried.rc is undefined]}";
    under_both(Ansible::MIDDLE, 0, &[("inventory.ini", HOSTS), ("play.yml", play)], &[]);
}

#[test]
fn a_play_that_reads_what_an_earlier_one_has_set_is_batched_by_it_or_refused() {
    let plays = |keyword: &str| {
        format!(
            "
- {{hosts: h1, gather_facts: false, tasks: [set_fact: {{size: 1}}]}}
- hosts: all
  gather_facts: false
  vars: {{chosen: \"{{{{ hostvars.h1.size | default(2) }}}}\"}}
  {keyword}
  tasks: [assert: {{that: ansible_play_batch | length == 1}}]"
        )
    };
    for keyword in ["serial: '{{ chosen }}'", "serial: '{{ chosen | pow(1) | int }}'"] {
        under_both(Ansible::MIDDLE, 0, &[("inventory.ini", HOSTS), ("play.yml", &plays(keyword))], &[]);
    }
    let home = crate::local_checkout();
    home.write("play.yml", plays("max_fail_percentage: '{{ chosen }}'"));
    assert!(expect(4, &mut run(&home, "play.yml")).contains("which an earlier play may change"));
}

#[test]
fn a_missing_role_is_rescued_unless_its_include_forbids_that() {
    for (is_rescuable, status) in [(true, 0), (false, 2)] {
        let home = crate::local_checkout();
        let include = format!("include_role: {{name: \"{{{{ 'absent' }}}}\", rescuable: {is_rescuable}}}");
        write_play(&home, &format!("  - {{block: [{include}], rescue: [raw: touch rescued]}}"));
        expect(status, &mut run(&home, "play.yml"));
        assert_eq!(home.join("rescued").exists(), is_rescuable);
    }
}

#[test]
fn an_until_that_never_holds_leaves_the_result_of_each_version() {
    let play = "
- hosts: h1
  gather_facts: false
  tasks:
    - {raw: 'true', until: false, retries: 1, delay: 0, register: plain, ignore_errors: true}
    - {raw: 'true', until: false, retries: 1, delay: 0, register: excused, failed_when: false}
    - assert:
        that: [plain is failed, excused.failed == (plain.msg is defined) == (ansible_version.minor < 21)]";
    for ansible in [Ansible::MIDDLE, Ansible::NEWEST] {
        under_both(ansible, 0, &[("inventory.ini", HOSTS), ("play.yml", play)], &[]);
    }
}
