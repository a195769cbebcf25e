//! Settings of ansible.cfg that change what a playbook sees, and what it hears from plugins.

use drover_testkit::{Ansible, Scratch};

use crate::{expect, local_checkout, run, under_both, write_play};

const HOSTS: (&str, &str) = ("inventory.ini", "[web]\nh1 ansible_connection=local");

#[test]
fn mappings_merge_but_for_those_of_nested_blocks_and_of_a_loop() {
    let play = "
- hosts: all
  gather_facts: false
  vars: {conf: {play: '{{ 1 + 1 }}', deep: {play: 1}}}
  roles: [shop]
  tasks:
  - include_vars: one.yml
  - include_vars: two.yml
  - set_fact: {conf: {lost: 1}}
  - set_fact: {conf: {fact: 1}}
  - block:
    - assert:
        that:
        - conf.keys() | sort | join(' ') == 'a b deep extra1 extra2 fact one play role1 role2 task two'
        - conf.deep | json_keys == 'group play'
        - conf.play == 2
      vars: {conf: {task: 1}}
    vars: {conf: {block: 1}}
  - {assert: {that: conf | length == 1}, loop: [{item: 1}], loop_control: {loop_var: conf}}";
    let filter =
        "class FilterModule:\n def filters(self): return {'json_keys': lambda it: ' '.join(sorted(it))}";
    let files = [
        HOSTS,
        ("ansible.cfg", "[defaults]\nhash_behaviour = merge"),
        ("play.yml", play),
        ("filter_plugins/keys.py", filter),
        ("roles/shop/defaults/main/1.yml", "conf: {role1: 1}"),
        ("roles/shop/defaults/main/2.yml", "conf: {role2: 1}"),
        ("group_vars/web/a.yml", "conf: {a: 1, deep: {group: 1}}"),
        ("group_vars/web/b.yml", "conf: {b: 1}"),
        ("one.yml", "conf: {one: 1}"),
        ("two.yml", "conf: {two: 1}"),
    ];
    under_both(Ansible::MIDDLE, 0, &files, &["-e", "{conf: {extra1: 1}}", "-e", "{conf: {extra2: 1}}"]);
}

#[test]
fn groups_that_tasks_make_get_valid_names_if_those_are_forced() {
    let play = "
- {hosts: h1, gather_facts: false, tasks: [group_by: {key: os-12.4}, add_host: {name: h1, groups: 1st-rack}]}
- {hosts: os_12_4, gather_facts: false, tasks: [assert: {that: \"group_names == ['_st_rack', 'os_12_4', 'web']\"}]}";
    let configuration = ("ansible.cfg", "[defaults]\nforce_valid_group_names = always");
    under_both(Ansible::MIDDLE, 0, &[HOSTS, configuration, ("play.yml", play)], &[]);
}

#[test]
fn vars_plugins_without_the_usual_one_are_refused() {
    let home = local_checkout();
    write_play(&home, "    - debug: {}");
    let printed = expect(4, run(&home, "play.yml").env("ANSIBLE_VARS_ENABLED", "own"));
    assert!(printed.contains("`vars_plugins_enabled` lacks `host_group_vars`"), "{printed}");
}

#[test]
fn playbook_vars_root_chooses_the_folders_of_group_vars() {
    for (root, seen) in [("top", "top -"), ("bottom", "role role"), ("all", "role tasks")] {
        let configuration = format!("[defaults]\nplaybook_vars_root = {root}");
        let check = format!("- assert: {{that: \"a ~ ' ' ~ b | default('-') == '{seen}'\"}}");
        let files = [
            ("inventory.ini/hosts", HOSTS.1),
            ("ansible.cfg", &configuration),
            ("play.yml", "- {hosts: all, gather_facts: false, tasks: [include_role: {name: shop}]}"),
            ("group_vars/web.yml", "a: top"),
            ("roles/shop/group_vars/web.yml", "{a: role, b: role}"),
            ("roles/shop/tasks/group_vars/web.yml", "b: tasks"),
            ("roles/shop/tasks/main.yml", &check),
        ];
        under_both(Ansible::MIDDLE, 0, &files, &[]);
    }
}

#[test]
fn a_groups_file_in_vault_needs_its_password_only_where_one_of_its_hosts_is_needed() {
    let home = Scratch::new();
    home.write("inventory.ini", "s1 ansible_connection=local\n[production]\np1 ansible_connection=local");
    home.write("group_vars/production.yml", "secret: real");
    home.write("password", "theirs");
    let mut vault = home.command(Ansible::NEWEST.program("ansible-vault"));
    let arguments = ["encrypt", "--vault-password-file", "password", "group_vars/production.yml"];
    expect(0, Ansible::NEWEST.lend(&mut vault).args(arguments));
    write_play(&home, "  - debug:");
    expect(0, &mut run(&home, "play.yml --limit s1"));
    let printed = expect(4, &mut run(&home, "play.yml"));
    assert!(printed.contains("production.yml: is encrypted"), "{printed}");
    for template in ["hostvars.p1.secret | default('none')", "hostvars.p1.secret | default('none') | to_uuid"]
    {
        write_play(&home, &format!("  - debug: {{msg: \"{{{{ {template} }}}}\"}}"));
        assert!(expect(2, &mut run(&home, "play.yml --limit s1")).contains("production.yml: is encrypted"));
    }
}

#[test]
fn a_shell_gets_its_text_as_under_ansible_unless_that_has_a_secret() {
    let play = r#"
- hosts: all
  gather_facts: false
  tasks:
  - {shell: no-such-tool, register: it, failed_when: "it.stderr != '/bin/sh: 1: no-such-tool: not found'"}
  - {shell: import beside, args: {executable: /usr/bin/python3, chdir: app}}"#;
    under_both(Ansible::NEWEST, 0, &[HOSTS, ("play.yml", play), ("app/beside.py", "")], &[]);
    let home = local_checkout();
    let task = "{shell: 'cat /proc/$$/cmdline # {{ token }}', register: it, failed_when: token in it.stdout}";
    write_play(&home, &format!("  - {task}"));
    home.write("token", "correct-horse");
    expect(0, &mut run(&home, "play.yml --secret token=@token"));
}

#[test]
fn what_plugins_warn_of_is_shown_once_with_each_ansible_core() {
    Ansible::each(|ansible| {
        let home = local_checkout();
        let lookup = "from ansible.plugins.lookup import LookupBase
class LookupModule(LookupBase):
    def run(self, terms, variables=None, **_):
        self._display.warning('the well is nearly dry')
        return terms";
        home.write("lookup_plugins/well.py", lookup);
        write_play(&home, "  - debug: {msg: \"{{ lookup('well', 1) }}\"}");
        let printed = expect(0, ansible.lend(&mut run(&home, "play.yml")));
        assert_eq!(printed.matches("[WARNING]: the well is nearly dry").count(), 1, "{printed}");
    });
}

#[test]
fn start_at_task_gathers_no_facts_in_the_plays_before_and_run_once_does_not_reach_gathering() {
    let play = "
- {hosts: all, gather_subset: ['!all'], tasks: [fail: ]}
- {hosts: all, gather_subset: ['!all'], run_once: true, tasks: [fail: , {debug: , name: here}]}";
    let files = [("inventory.ini", "h[1:2] ansible_connection=local"), ("play.yml", play)];
    under_both(Ansible::NEWEST, 0, &files, &["--start-at-task", "here"]);
}

#[test]
fn a_playbook_within_a_collection_finds_its_roles_by_their_short_names() {
    let collection = "collections/ansible_collections/acme/shop";
    let [playbook, role] =
        ["playbooks/all.yml", "roles/till/tasks/main.yml"].map(|it| format!("{collection}/{it}"));
    let files = [
        HOSTS,
        ("ansible.cfg", "[defaults]\ncollections_path = collections"),
        ("play.yml", &format!("- import_playbook: {playbook}")),
        (&playbook, "- {hosts: all, gather_facts: false, roles: [till]}"),
        (&role, "- debug: {msg: open}"),
    ];
    under_both(Ansible::MIDDLE, 0, &files, &[]);
}

#[test]
fn a_script_that_is_held_back_says_why_and_a_roles_include_has_its_own_name() {
    let tasks = "
- {script: job.sh, args: {creates: /}, register: one}
- {script: job.sh, args: {removes: /nowhere}, register: two}
- assert:
    that:
    - one is skipped and one.msg == '/ exists, matching creates option' and one.rc is undefined
    - two.msg == '/nowhere does not exist, matching removes option'
- {name: Go on, include_role: {name: inner}}";
    let files = [
        HOSTS,
        ("play.yml", "- {hosts: all, gather_facts: false, roles: [outer]}"),
        ("job.sh", "#!/bin/sh"),
        ("roles/outer/tasks/main.yml", tasks),
        ("roles/inner/tasks/main.yml", "- debug:"),
    ];
    assert!(under_both(Ansible::MIDDLE, 0, &files, &[]).contains("TASK [Go on]"));
}

#[test]
fn an_unlisted_localhost_has_ansibles_python_unless_its_own_variables_name_another() {
    for (file, python) in
        [("group_vars/all.yml", "ansible_playbook_python"), ("host_vars/localhost.yml", "'other'")]
    {
        let check = format!(
            "ansible_python_interpreter == hostvars.localhost.ansible_python_interpreter == {python}"
        );
        let play =
            format!("- {{hosts: localhost, gather_facts: false, tasks: [assert: {{that: \"{check}\"}}]}}");
        under_both(
            Ansible::MIDDLE,
            0,
            &[HOSTS, ("play.yml", &play), (file, "ansible_python_interpreter: other")],
            &[],
        );
    }
}
