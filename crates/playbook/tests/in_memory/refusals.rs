//! What is refused before anything runs, and in which words.

use crate::rig::{play, playbook};

#[test]
fn all_problems_are_listed_at_once_with_their_lines() {
    let project = playbook(
        "\
- hosts: all
  gather_subset: min
  roles: [web]
  tasks:
    - name: Install
      apt:
        name: \"{{ packages | json_query('x') }}\"
    - shell: sleep 9
      notify: restart
",
    );
    let project = project
        .file("roles/web/tasks/main.yml", "- template: {src: site.j2, dest: /s, lstrip_blocks: true}")
        .file("roles/web/templates/site.j2", "fine\n{{ address | ansible.utils.ipaddr }}\n")
        .file("group_vars/all.yml", "a: 1\ntoken: \"{{ lookup('env', 'TOKEN') }}\"\n");
    insta::assert_snapshot!(project.compile().map(drop).unwrap_err().with_snippets());
}

#[test]
fn a_wrong_task_is_refused_by_name() {
    for (task, expected) in [
        ("{name: nothing}", "this task has no action"),
        ("{shell: a, whne: b}", "did you mean `when`?"),
        ("{shell: a, command: b}", "has `shell` already"),
        ("{shell: a, args: {cmd: b}}", "this task has two commands"),
        ("{community.general.ufw: {}}", "the action `community.general.ufw` is not supported"),
        ("{shell: a, with_fileglob: '*'}", "`with_fileglob` is not supported"),
        ("{file: {state: directory}}", "`file` needs `path`"),
        ("{file: {path: /a, state: folder}}", "`state` of `file` must be one of"),
        ("{file: {path: /a, mode: '0999'}}", "`mode` of `file` must be a mode"),
        ("{copy: {src: site.yml, content: a, dest: /a}}", "not both"),
        ("{copy: {src: part, dest: /a}}", "copying a folder"),
        ("{shell: '{{ a'}", "syntax error"),
        ("{shell: a, when: a is purple}", "the test `purple` is not supported"),
        ("{shell: \"{{ a | map('purple') }}\"}", "the filter `purple` is not supported"),
        ("{shell: \"{{ a | map('purple') | default(1) }}\"}", "the filter `purple` is not supported"),
        ("{shell: '{{ a | purple | default(1) }}'}", "the filter `purple` is not supported"),
        ("{shell: '{% set _ = a.append(1) %}'}", "the method `append` is not supported"),
        ("{shell: \"{{ a | selectattr('b', 'purple') }}\"}", "the test `purple` is not supported"),
        ("{shell: \"{% include 'hosts.ini' %}\"}", "this kind of tag"),
        ("{shell: a, when: 'a == \"{{ b }}\"'}", "without `{{ }}`"),
        ("{shell: a, loop: text}", "`loop`: expected a list"),
        ("{shell: a, ignore_errors: maybe}", "expected true or false"),
        ("{shell: a, register: my-result}", "is not a name for a variable"),
        ("{shell: a, become_method: pbrun}", "sudo"),
        ("{import_tasks: part/a.yml, loop: [1]}", "`loop` does not apply to `import_tasks`"),
        ("{include_tasks: part/a.yml, become: true}", "`become` does not apply to `include_tasks`"),
        ("{import_role: {name: missing}}", "there is no role `missing`"),
        ("{block: [], loop: [1]}", "`loop` is no keyword of a block"),
        ("{rescue: []}", "belong to a `block`"),
    ] {
        let project = play(&format!("tasks: [{task}]")).file("part/a.yml", "[]");
        let refusal = project.refusal();
        assert!(refusal.contains(".yml:1:") && refusal.contains(expected), "{task}: {refusal}");
    }
}

#[test]
fn a_wrong_play_or_inventory_is_refused_by_name() {
    for (keywords, hosts, expected) in [
        ("serial: many", "h1", "`serial`: expected a whole number"),
        ("serial: '{{ nowhere }}'", "h1", "nowhere"),
        ("max_fail_percentage: -1", "h1", "expected a percentage"),
        ("strategy: debug", "h1", "the strategy `debug`"),
        ("vars_files: [missing.yml]", "h1", "there is no file `missing.yml`"),
        ("vars: {drover_windw: 1}", "h1", "did you mean `drover_window`?"),
        ("vars: {drover_window: wide}", "h1", "`drover_window`: expected a whole number"),
        ("tasks: []", "h1 drover_window=1\nh2", "differs between the hosts"),
        ("vars: {drover_batch_by: rack}", "h1 rack=a\nh2", "of h2: `rack` is not set"),
        ("vars: {drover_fault_tolerance: 1}", "h1", "belongs on a group"),
        (
            "tasks: []",
            "h1 drover_fault_tolerance=1",
            "hosts.ini:1:4: `drover_fault_tolerance` belongs on a group",
        ),
        ("tasks: []", "h1\n[all:vars]\ndrover_fault_tolerance=few", "hosts.ini:3:1: "),
    ] {
        let refusal = play(keywords).inventory(hosts).refusal();
        assert!(refusal.contains(expected), "{keywords}: {refusal}");
    }
}

#[test]
fn a_pattern_may_depend_on_what_the_run_finds() {
    let plays = "[{hosts: h1, tasks: [{set_fact: {next: h2}}]}, {hosts: \"{{ hostvars.h1.next | default('all') }}\"}]";
    assert_eq!(playbook(plays).run().ran(), "h1: facts; h2: facts");
}

#[test]
fn a_task_that_tags_leave_out_is_checked_all_the_same() {
    assert!(play("tasks: [{apt: {}, tags: never}]").refusal().contains("`apt`"));
}

#[test]
fn includes_that_multiply_or_nest_past_the_limits_are_refused() {
    let chain = |copies: usize, files: usize| {
        let start = play("tasks: [{import_tasks: 0.yml}]").file(&format!("{files}.yml"), "[]");
        (0..files).fold(start, |project, n| {
            project.file(&format!("{n}.yml"), &format!("- import_tasks: {}.yml\n", n + 1).repeat(copies))
        })
    };
    assert!(chain(2, 30).refusal().contains("more than 50000 tasks and files"));
    assert!(chain(1, 40).refusal().contains("nested more than 32 deep"));
}
