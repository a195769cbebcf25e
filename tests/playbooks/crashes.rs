//! A run that is killed, again and again, and continued each time.

use drover_testkit::{Marks, Process, Scratch, wait_for};

use crate::{RUN, printed, project, recap, run, start};

const HOSTS: [&str; 3] = ["h1", "h2", "h3"];

/// Each command adds a line to its host's file, and takes a moment in which a crash can find it.
const PLAYBOOK: &str = r#"
- hosts: all
  gather_facts: false
  serial: 2
  vars:
    note: "sleep 0.1; echo >> {{ marks }}/any; echo >> {{ marks }}/{{ inventory_hostname }}"
  tasks:
    - shell: "{{ note }} first; echo from-{{ inventory_hostname }}"
      register: first
      notify: restart
    - block:
        - shell: "{{ note }} item-{{ item }}; test {{ inventory_hostname }}{{ item }} != h1b"
          loop: [a, b, c]
        - shell: "{{ note }} try; test $(grep -c try {{ marks }}/{{ inventory_hostname }}) = 2"
          retries: 3
          delay: 0
      rescue:
        - shell: "{{ note }} rescue-{{ item }}-{{ first.stdout }}"
          loop: "{{ ansible_failed_result.results | map(attribute='rc') | list }}"
      always:
        - shell: "{{ note }} always"
  handlers:
    - name: restart
      shell: "{{ note }} restart"
"#;

fn marks(home: &Scratch) -> [String; 3] {
    HOSTS.map(|host| home.read(host))
}

fn crash_and_continue(home: &Scratch, mut process: Process) -> Process {
    let id = wait_for("the deployment's id", || {
        Some(process.log().split_once("deployment ")?.1.get(..8)?.to_owned())
    });
    process.crash();
    start(home, &["run", "--continue", &id])
}

/// Crashes the run when each of `moments` has come, and holds its end to that of an undisturbed run.
fn survives(moments: &[&dyn Fn(&Scratch) -> bool]) {
    let calm = project(PLAYBOOK, &HOSTS);
    let expected = run(&calm, &[]);
    assert!(calm.read("h1").contains("rescue-1-from-h1"), "{}", printed(&expected));

    let home = project(PLAYBOOK, &HOSTS);
    // The last task waits, so that no moment can come after the end.
    let gate =
        format!("- {{hosts: localhost, gather_facts: false, tasks: [{{shell: {:?}}}]}}", home.held("gate"));
    home.write("site.yml", format!("{PLAYBOOK}{gate}"));
    let mut process = start(&home, &RUN);
    for moment in moments {
        process.await_that("the moment for a crash", || moment(&home));
        process = crash_and_continue(&home, process);
    }
    home.release("gate");
    assert_eq!(process.await_exit().code(), Some(0), "{}", process.log());

    let mut recap = recap::read(&process.log());
    recap.remove("localhost");
    assert_eq!((marks(&home), recap), (marks(&calm), recap::read(&printed(&expected))));
}

#[test]
fn a_run_that_is_killed_in_a_loop_and_in_a_rescue_repeats_nothing() {
    survives(&[&|home| home.read("h1").contains("item-a"), &|home| home.read("h1").contains("rescue-0")]);
}

#[test]
fn a_run_that_is_killed_at_random_moments_comes_to_the_same_recap() {
    let mut counts = [(); 4].map(|()| fastrand::usize(1..24));
    counts.sort_unstable();
    println!("crashes after {counts:?} commands");
    let moments = counts.map(|count| move |home: &Scratch| home.count("any") >= count);
    survives(&moments.each_ref().map(|moment| moment as &dyn Fn(&Scratch) -> bool));
}
