//! The actions that drover carries out by itself give the results that Ansible's do.

use drover_testkit::Ansible;

use crate::alike::printed_by_both;

/// Each task runs under both tools, whether or not it fails, and these fields of its result must be the same.
fn agree(ansible: Ansible, tasks: &[String], fields: &str) {
    let script = ("job.sh", "#!/bin/sh\nprintf %s \"$PWD\"");
    let shown = |number| {
        format!("{{{{ '{fields}'.split() | map('extract', r{number}) | map('default', '-') | join('|') }}}}")
    };
    let shown = Vec::from_iter((0..tasks.len()).map(shown)).join("; ");
    let registering = (0..).zip(tasks).map(|(number, task)| format!("{{{task}, register: r{number}}}, "));
    let plays = format!(
        "[{{hosts: w1, ignore_errors: true, tasks: [{}{{debug: {{msg: \"said {shown} done\"}}}}]}}]",
        String::from_iter(registering)
    );
    let [theirs, ours] =
        printed_by_both(ansible, &[script, ("settings.yml", "size: 1")], &plays).map(|printed| {
            let said = printed.split_once("said ").and_then(|(_, rest)| rest.split_once(" done"));
            Vec::from_iter(said.expect(&printed).0.split("; ").map(str::to_owned))
        });
    assert_eq!(theirs.len(), tasks.len());
    for (task, (ours, theirs)) in tasks.iter().zip(ours.iter().zip(&theirs)) {
        assert_eq!(ours, theirs, "`{task}` with {}", ansible.0);
    }
}

#[test]
fn a_command_that_fails_or_cannot_start_says_the_same_with_each_ansible_core() {
    let tasks = [
        "command: 'false'",
        "command: nowhere",
        "command: /etc/passwd",
        "command: cd '/a b'",
        "command: 'true', environment: {PATH: /nowhere}",
        "command: {cmd: 'true', chdir: '-'}",
        "command: {cmd: 'true', chdir: lib}, environment: {CDPATH: /usr}",
        "shell: {cmd: 'true', executable: /nowhere}",
        "command: {cmd: 'true', chdir: /nowhere}",
        "command: {cmd: 'true', chdir: /etc/passwd}",
        "script: {cmd: job.sh, chdir: .}",
    ];
    Ansible::each(|ansible| agree(ansible, &tasks.map(str::to_owned), "msg rc changed stderr cmd"));
}

#[test]
fn creates_removes_and_chdir_decide_alike_in_a_run_and_in_a_check() {
    let conditions = [
        "creates: /nowhere",
        "creates: /",
        "removes: /nowhere",
        "removes: /",
        "creates: '/et*'",
        "creates: passwd",
        "",
    ];
    let mut tasks = Vec::from(
        [
            "shell: {cmd: 'cd .. && pwd', chdir: /proc/self/root/bin}",
            "command: {cmd: 'test $PWD = /etc', chdir: /etc}",
            "command: $PROGRAM a, environment: {PROGRAM: /bin/echo}",
            "command: {cmd: pwd, creates: /$WHERE}, environment: {WHERE: etc}",
            "script: {cmd: 'job.sh && printf x$WHAT', chdir: /}, environment: {WHAT: y}",
            "script: {cmd: 'job.sh && printf %s {1..2}', chdir: /}, vars: {ansible_shell_executable: /bin/bash}",
            "raw: 'printf %s {1..2}', vars: {ansible_shell_executable: /bin/bash}",
        ]
        .map(str::to_owned),
    );
    for (action, check) in ["command: {cmd: pwd", "shell: {cmd: pwd", "script: {cmd: job.sh"]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        tasks.extend(
            conditions.map(|condition| format!("{action}, chdir: /etc, {condition}}}, check_mode: {check}")),
        );
    }
    tasks.push("copy: {content: a, dest: copied}, vars: {ansible_shell_executable: /bin/bash}".to_owned());
    agree(Ansible::MIDDLE, &tasks, "changed skipped rc stdout msg");
}

#[test]
fn assertions_pauses_and_missing_variable_files_end_alike() {
    let tasks = [
        "assert: {that: true, fail_msg: '{{ nowhere }}'}",
        "assert: {that: true, fail_msg: 5}",
        "assert: {that: true, fail_msg: [a, b]}",
        "pause: {seconds: '{{ 3 / 2 }}'}",
        "pause: {seconds: '{{ 2 - 3 }}'}",
        "include_vars: nowhere.yml, failed_when: false",
    ];
    agree(
        Ansible::MIDDLE,
        &tasks.map(str::to_owned),
        "failed stderr delta ansible_facts ansible_included_var_files",
    );
}

#[test]
fn what_is_empty_means_the_same_with_each_ansible_core() {
    let tasks = [
        "command: 'true', delegate_to: '{{ omit }}'",
        "command: 'true', delegate_to: null",
        "command: 'true', when: ''",
        "command: 'true', changed_when: ''",
        "include_vars: {file: settings.yml, name: ''}",
        "add_host: {name: '[::1]:2222'}",
    ];
    let fields = "failed rc ansible_facts add_host";
    Ansible::each(|ansible| agree(ansible, &tasks.map(str::to_owned), fields));
    // An older version ends its whole run at these.
    let tasks = [
        "command: 'true', delegate_to: '{{ leader }}', vars: {leader: null}",
        "command: 'true', vars: {ansible_become: ''}",
    ];
    agree(Ansible::MIDDLE, &tasks.map(str::to_owned), fields);
}

#[test]
fn a_carriage_return_belongs_to_the_name_of_a_scripts_interpreter() {
    let plays = "
- hosts: w1
  tasks:
    - {script: say.py, register: said, ignore_errors: true}
    - assert: {that: said is failed}";
    crate::alike::hold(&[("say.py", "#!/usr/bin/python3\r\nprint('saved on Windows')\r\n")], plays);
}

#[test]
fn what_a_child_prints_after_the_exit_counts() {
    let tasks = ["shell: '(sleep 0.2; echo late) & echo early'", "shell: 'sleep 5 & echo silent'"];
    agree(Ansible::NEWEST, &tasks.map(str::to_owned), "rc stdout_lines");
}
