//! What `drover run` and `drover check` print for a playbook, and how they are steered.

use std::io::Write;
use std::process::Stdio;

use drover_testkit::{Marks, Signal, Transcript, stays, wait_for};

use crate::{DROVER, RUN, printed, project, recap, run, start};

const CANARY: &str = "[{hosts: all, gather_facts: false, serial: 1, vars: {drover_pause_after: 1},
    tasks: [{shell: 'echo >> {{ marks }}/{{ inventory_hostname }}'}]}]";

#[test]
fn a_run_shows_each_result_under_its_task_and_ends_with_the_recap() {
    let playbook = r#"
- name: Upgrade
  hosts: all
  gather_facts: false
  serial: 1
  tasks:
    - name: Say {{ release }}
      debug: {msg: "{{ item }} \e[31m"}
      loop: [a, b]
      when: item == 'a'
    - name: Install
      shell: echo no space left; test {{ inventory_hostname }} = h1
      retries: 1
      delay: 0
- hosts: wbe
"#;
    let output = run(&project(playbook, &["h1", "h2"]), &["-e", "release=2.0"]);
    let text = printed(&output);
    let lines: Vec<_> = text.lines().filter(|line| !line.contains("deployment ")).collect();
    insta::assert_snapshot!(lines.join("\n"));
    assert_eq!(output.status.code(), Some(2));
}

#[test]
fn extra_variables_a_limit_and_tags_come_from_the_command_line() {
    let playbook = "[{hosts: all, gather_facts: false, tasks: [
        {shell: 'echo {{ a }} {{ b[0] }} {{ c }} > {{ marks }}/{{ inventory_hostname }}', tags: one},
        {fail: {}, tags: [one, slow]}, {fail: {}}]}]";
    let home = project(playbook, &["h1", "h2"]);
    home.write("vars.yml", "\u{feff}a: file\r\nc: é\r\n");
    let flags = [
        "-e",
        "@vars.yml",
        "-e",
        "a=word",
        "-e",
        r#"{"b": [7]}"#,
        "--limit",
        "h2",
        "--tags",
        "one,two",
        "--skip-tags",
        "slow",
    ];
    let output = run(&home, &flags);
    assert!(output.status.success(), "{}", printed(&output));
    assert_eq!([home.read("h1"), home.read("h2")], ["", "word 7 é\n"]);
}

#[test]
fn check_lists_all_that_a_playbook_needs_and_runs_nothing() {
    let home = project(
        "- hosts: all\n  tasks:\n    - shell: echo > {{ marks }}/ran\n    - apt: name=x\n    - user: !vault x\n",
        &["h1"],
    );
    for command in ["check", "run"] {
        let output = home.command(DROVER).args([command, "site.yml", "-i", "hosts.ini"]).output().unwrap();
        let text = printed(&output);
        assert!(
            ["site.yml:4:7", "- apt: name=x", "`user`", "!vault"].iter().all(|part| text.contains(part)),
            "{text}"
        );
        assert_eq!((output.status.code(), home.count("ran")), (Some(4), 0));
    }
}

#[test]
fn a_no_log_task_shows_nothing_on_the_screen_in_logs_or_in_reports() {
    let playbook = "[{hosts: all, gather_facts: false, tasks: [{shell: 'echo {{ item }}; false', loop: [hunter2], no_log: true}]}]";
    let home = project(playbook, &["h1"]);
    let output = home
        .command(DROVER)
        .args(RUN)
        .args(["--reports", "-"])
        .env("DROVER_LOG_LEVEL", "debug")
        .output()
        .unwrap();
    let text = printed(&output);
    assert!(text.contains("hidden by no_log") && !text.contains("hunter2"), "{text}");
    assert_eq!(Transcript::of_lines(&text).outcome(), "error: h1=error");
}

#[test]
fn a_canary_waits_for_a_signal_even_across_a_crash() {
    let home = project(CANARY, &["h1", "h2"]);
    let mut first = start(&home, &RUN);
    first.await_log("kill -USR1");
    let id = first.log().split_once("deployment ").unwrap().1[..8].to_owned();
    first.crash();

    let mut second = start(&home, &["run", "--continue", &id]);
    second.await_log(&format!("kill -USR1 {}", second.id()));
    stays("the second batch waits", || home.count("h2") == 0);
    second.signal(Signal::USR1);
    assert!(second.await_exit().success());
    assert_eq!([home.count("h1"), home.count("h2")], [1, 1]);
}

#[test]
fn a_canary_waits_for_the_word_resume() {
    let home = project(CANARY, &["h1", "h2"]);
    let mut run = home.command(DROVER).args(RUN).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut keyboard = run.stdin.take().unwrap();
    keyboard.write_all(b"\n").unwrap();
    home.await_mark("h1");
    stays("the second batch waits", || home.count("h2") == 0);
    keyboard.write_all(b"resume\n").unwrap();
    assert!(wait_for("the run to end", || run.try_wait().unwrap()).success());
    assert_eq!((home.count("h2"), run.wait().unwrap().code()), (1, Some(0)));
}

#[test]
fn ctrl_c_at_a_canary_leaves_the_other_hosts_alone() {
    let home = project(CANARY, &["h1", "h2"]);
    let mut run = start(&home, &RUN);
    run.await_log("kill -USR1");
    run.ctrl_c();
    assert_eq!((run.await_exit().code(), home.count("h2")), (Some(130), 0));
    assert_eq!(Vec::from_iter(recap::read(&run.log()).into_keys()), ["h1"]);
}
