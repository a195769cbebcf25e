//! What imports, roles and blocks pass on to their tasks. Each project's assertions hold under Ansible too.

use crate::alike::hold;

#[test]
fn of_nested_imports_of_playbooks_the_outermost_decides_variables_and_the_gathering_of_facts() {
    let middle =
        "[{import_playbook: inner.yml, when: false}, {import_playbook: last.yml, vars: {origin: middle}}]";
    let inner = "[{hosts: w1, gather_facts: true, gather_subset: [min], tasks: [fail: ]}]";
    let last =
        "[{hosts: w1, tasks: [assert: {that: [\"origin == 'outer'\", ansible_facts.system is defined]}]}]";
    hold(
        &[("middle.yml", middle), ("inner.yml", inner), ("last.yml", last)],
        "[{import_playbook: middle.yml, vars: {origin: outer}, when: true}]",
    );
}

#[test]
fn only_an_include_or_a_role_can_be_given_a_variable_called_tags() {
    let check = "[assert: {that: tags == expected}]";
    hold(
        &[("check.yml", check), ("roles/check/tasks/main.yml", check)],
        "
- hosts: w1
  vars: {tags: play}
  tasks:
    - {assert: {that: tags == 'play'}, vars: {tags: own}}
    - {import_tasks: check.yml, vars: {tags: own, expected: play}}
    - {include_tasks: check.yml, vars: {tags: own, expected: own}}
    - {import_role: {name: check}, vars: {tags: own, expected: own}}",
    );
}

#[test]
fn a_role_is_the_same_however_its_tags_are_written() {
    hold(
        &[("roles/count/tasks/main.yml", "[set_fact: {runs: '{{ runs | default([]) + [1] }}'}]")],
        "
- hosts: w1
  roles: [{role: count, tags: 'a,b'}, {role: count, tags: [a, b]}]
  tasks:
    - assert: {that: runs | length == 1}",
    );
}

#[test]
fn a_rescue_sees_the_action_as_it_is_written() {
    hold(
        &[],
        "
- hosts: w1
  tasks:
    - block: [{ansible.builtin.fail: , tags: [own]}]
      rescue:
        - assert: {that: [ansible_failed_task.action == 'ansible.builtin.fail', \"ansible_failed_task.tags == ['own']\"]}",
    );
}

#[test]
fn the_condition_of_an_imported_playbook_does_not_reach_its_handlers() {
    let imported = "
- hosts: w1
  tasks: [{set_fact: {is_done: true}, changed_when: true, notify: restart}]
  handlers: [{name: restart, set_fact: {is_restarted: true}}]";
    let plays = "
- {import_playbook: imported.yml, when: is_done is undefined}
- {hosts: w1, tasks: [assert: {that: is_restarted}]}";
    hold(&[("imported.yml", imported)], plays);
}

#[test]
fn the_keywords_of_a_play_see_the_variables_of_its_roles() {
    hold(
        &[("roles/settings/defaults/main.yml", "{targets: db, gathers: true, share: 50}")],
        "
- hosts: \"{{ targets | default('web') }}\"
  gather_facts: '{{ gathers | default(false) }}'
  gather_subset: [min]
  max_fail_percentage: '{{ share }}'
  roles: [settings]
  tasks: [assert: {that: [\"inventory_hostname == 'd1'\", ansible_facts.system is defined]}]",
    );
}

#[test]
fn an_include_whose_errors_are_ignored_brings_in_its_other_items() {
    hold(
        &[("set.yml", "[set_fact: {is_set: true}]")],
        "
- hosts: w1
  tasks:
    - {include_tasks: '{{ item.file }}', loop: [{file: set.yml}, {}], ignore_errors: true}
    - assert: {that: is_set}",
    );
}

#[test]
fn the_name_of_a_handler_sees_the_variables_of_a_role_that_is_imported_later() {
    hold(
        &[("roles/settings/defaults/main.yml", "service: web")],
        "
- hosts: w1
  handlers: [{name: 'restart {{ service }}', set_fact: {is_restarted: true}}]
  tasks: [{import_role: {name: settings}}, {raw: 'true', notify: restart web}]
  post_tasks: [assert: {that: is_restarted}]",
    );
}

#[test]
fn a_role_that_has_not_reached_its_host_runs_again() {
    let unreachable = "- {raw: 'true', ignore_unreachable: true, register: tried, when: tried is undefined}
- {set_fact: {again: true}, when: is_second | default(false)}";
    hold(
        &[("roles/first/tasks/main.yml", unreachable)],
        r#"
- hosts: w1
  vars: {ansible_connection: ssh, ansible_host: 127.0.0.1, ansible_port: 1}
  tasks:
    - include_role: {name: first, allow_duplicates: false}
    - set_fact: {is_second: true}
    - include_role: {name: first, allow_duplicates: false}
    - assert: {that: again}
"#,
    );
}

#[test]
fn the_check_of_a_roles_arguments_finds_the_roles_files() {
    hold(
        &[
            (
                "roles/checked/meta/argument_specs.yml",
                "argument_specs: {main: {options: {count: {type: int}}}}",
            ),
            ("roles/checked/defaults/main.yml", "count: \"{{ lookup('file', 'count.txt') }}\""),
            ("roles/checked/files/count.txt", "3"),
            ("roles/checked/tasks/main.yml", "- assert: {that: count == '3'}"),
        ],
        "- {hosts: w1, roles: [checked]}",
    );
}

#[test]
fn a_play_without_a_name_is_called_after_the_hosts_that_a_role_has_chosen() {
    hold(
        &[
            ("roles/chooser/defaults/main.yml", "chosen: d1"),
            (
                "roles/chooser/tasks/main.yml",
                "- assert: {that: \"ansible_play_name == 'd1' == inventory_hostname\"}",
            ),
        ],
        "- {hosts: \"{{ chosen | default('w1') }}\", roles: [chooser]}",
    );
}

#[test]
fn a_role_that_only_the_current_folder_has_is_called_by_its_last_part() {
    hold(
        &[
            (
                "books/inner.yml",
                "- {hosts: w1, roles: [{role: roles/web, own: web}, {role: ../roles/web, own: ../roles/web}]}",
            ),
            ("roles/web/tasks/main.yml", "- assert: {that: role_name == own}"),
        ],
        "- import_playbook: books/inner.yml",
    );
}

#[test]
fn the_handlers_of_a_role_that_a_role_imports_miss_the_keywords_around_the_outer_role() {
    let handler = "- {name: note, shell: 'echo $PLAY$ENTRY$OUTER$INNER', register: noted}";
    for action in [
        "import_role: {name: outer}, environment: {OUTER: o}",
        "include_role: {name: outer, apply: {environment: {OUTER: o}}}",
    ] {
        hold(
            &[
                (
                    "roles/listed/tasks/main.yml",
                    &format!("- {{{action}}}\n- {{import_role: {{name: outer}}, when: false}}"),
                ),
                ("roles/outer/tasks/main.yml", "- {import_role: {name: inner}, environment: {INNER: i}}"),
                ("roles/inner/tasks/main.yml", "- {debug: {}, changed_when: true, notify: note}"),
                ("roles/inner/handlers/main.yml", handler),
            ],
            "
- hosts: w1
  environment: {PLAY: p}
  roles: [{role: listed, environment: {ENTRY: e}}]
  post_tasks: [assert: {that: noted.stdout == 'pei'}]",
        );
    }
}

#[test]
fn the_names_of_plays_and_handlers_may_need_a_lookup() {
    hold(
        &[],
        r#"
- hosts: w1
  name: "deploy {{ service }}"
  vars: {service: "{{ lookup('env', 'NOT_SET') | default('shop', true) }}"}
  handlers: [{name: "restart {{ service }}", set_fact: {is_restarted: true}}]
  tasks: [{debug: {}, changed_when: true, notify: "restart {{ service }}"}]
  post_tasks: [assert: {that: [is_restarted, ansible_play_name == 'deploy shop']}]
"#,
    );
}

#[test]
fn a_delegate_is_reached_by_its_own_vars_files() {
    hold(
        &[
            ("w1.yml", "{ansible_shell_executable: /bin/sh, own: 1}"),
            ("w2.yml", "{ansible_shell_executable: /bin/bash, own: 2}"),
        ],
        r#"
- hosts: w1
  vars_files: ["{{ inventory_hostname }}.yml"]
  tasks:
    - {shell: "echo $0 {{ own }}", delegate_to: "{{ item }}", loop: [w2, d1], register: said}
    - assert: {that: "said.results | map(attribute='stdout') == ['/bin/bash 1', '/bin/sh 1']"}
"#,
    );
}

#[test]
fn the_defaults_of_gathering_leave_a_setup_task_alone() {
    hold(
        &[],
        "
- hosts: w1
  module_defaults: {gather_facts: {filter: ansible_env}}
  tasks: [setup: {gather_subset: [min]}, assert: {that: ansible_facts.system is defined}]",
    );
}

#[test]
fn a_rescue_sees_the_facts_in_the_name_of_the_failed_task() {
    let tasks = r#"
- set_fact: {part: disk}
- block: [{name: "check {{ part }}", fail: {}}]
  rescue: [assert: {that: "ansible_failed_task.name == 'check disk'"}]"#;
    hold(
        &[("roles/shop/tasks/main.yml", tasks)],
        "- {hosts: web, roles: [shop], tasks: [import_tasks: roles/shop/tasks/main.yml]}",
    );
}
