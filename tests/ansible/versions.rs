//! What differs between versions of ansible-core, and versions that drover does not know.

use std::process::Command;

use drover_testkit::{Ansible, Scratch, Site};
use serde_json::Value;

use crate::alike::hold_with;
use crate::{DROVER, expect, local_checkout, run, serve, write_play};

const MODULE: &str = "#!/usr/bin/python
from ansible.module_utils.basic import AnsibleModule
module = AnsibleModule({'gives': {'type': 'dict', 'default': {}}})
module.exit_json(**module.params['gives'])";
/// Tasks whose results differ between versions, each with the first minor version that can run it.
const RESULTS: [(&str, u32); 17] = [
    ("command: 'true'", 14),
    ("echo: {}", 14),
    ("echo: {gives: {results: {a: 1}}}", 14),
    ("echo: {}, changed_when: true", 14),
    ("echo: {gives: {failed: true, msg: a}}, failed_when: false", 14),
    ("echo: {gives: {failed: true, msg: a}}, retries: 1, delay: 0", 14),
    ("echo: {}, when: 1 == 2", 14),
    ("raw: 'true', check_mode: true", 14),
    ("fail: {}", 14),
    ("debug: {verbosity: 3}", 14),
    ("debug: {}, delegate_to: ''", 14),
    ("debug: {}, delegate_to: '{{ \"\" }}'", 19),
    ("debug: {}, loop: []", 14),
    ("debug: {}, loop: [1], when: item == 2", 14),
    ("fail: {}, loop: [1]", 14),
    ("echo: {}, loop: [1]", 14),
    ("debug: {}, loop: [1, 2], loop_control: {break_when: true}", 18),
];

/// The keys and the truths of a result. Its text may be worded otherwise.
fn outline(result: &Value) -> Value {
    let is_compared = |key: &&String| !["deprecations", "invocation", "warnings"].contains(&key.as_str());
    match result {
        Value::Object(entries) => {
            entries.keys().filter(is_compared).map(|key| (key, outline(&result[key]))).collect()
        }
        Value::Array(items) => items.iter().map(outline).collect(),
        Value::String(_) => "text".into(),
        other => other.clone(),
    }
}

#[test]
fn results_have_the_same_keys_with_each_ansible_core() {
    Ansible::each(|ansible| {
        let home = local_checkout();
        home.write("library/echo.py", MODULE);
        let tasks =
            Vec::from_iter(RESULTS.iter().filter(|(_, since)| *since <= ansible.minor()).map(|it| it.0));
        let lines = (0..)
            .zip(&tasks)
            .map(|(at, task)| format!("  - {{{task}, register: r{at}, ignore_errors: true}}\n"));
        let all = Vec::from_iter((0..tasks.len()).map(|at| format!("r{at}"))).join(", ");
        let save = format!("  - copy: {{dest: saved, content: '{{{{ [{all}] | to_json }}}}'}}");
        write_play(&home, &(String::from_iter(lines) + &save));
        let saved = |command: &mut Command| {
            expect(0, ansible.lend(command).env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3"));
            outline(&serde_json::from_str(&home.read("saved")).unwrap())
        };
        let peer = ["-i", "inventory.ini", "play.yml", "--limit", "h1"];
        let theirs = saved(home.command(ansible.program("ansible-playbook")).args(peer));
        let ours = saved(&mut run(&home, "play.yml --limit h1"));
        for (at, task) in tasks.iter().enumerate() {
            assert_eq!(ours[at], theirs[at], "{task}");
        }
    });
}

#[test]
fn new_syntax_is_refused_where_ansible_refuses_it_with_each_ansible_core() {
    let plays = [
        ("tasks: [{debug: {}, register: {said: _task.result.msg}}]", "`register` as a mapping", 21),
        ("tasks: [include_role: {name: some, rescuable: true}]", "`rescuable`", 21),
        ("validate_argspec: false", "`validate_argspec`", 20),
        ("tasks: [{debug: {}, loop: [1], loop_control: {break_when: true}}]", "`break_when`", 18),
        ("tasks: [import_role: {name: some, public: true}]", "`public` for `import_role`", 17),
    ];
    Ansible::each(|ansible| {
        let home = local_checkout();
        home.write("shared-roles/some/tasks/main.yml", "- debug:");
        for (play, what, since) in plays {
            home.write("play.yml", format!("- {{hosts: h1, gather_facts: false, {play}}}"));
            let mut peer = home.command(ansible.program("ansible-playbook"));
            let is_taken =
                ansible.lend(&mut peer).args(["--syntax-check", "play.yml"]).output().unwrap().status;
            assert_eq!(is_taken.success(), ansible.minor() >= since, "{play}");
            let printed =
                expect(if is_taken.success() { 0 } else { 4 }, ansible.lend(&mut run(&home, "play.yml")));
            let refusal = format!("{what} needs ansible-core 2.{since} or later, and this is {}", ansible.0);
            assert_eq!(printed.contains(&refusal), !is_taken.success(), "{printed}");
        }
    });
}

#[test]
fn register_takes_expressions_and_a_task_reads_its_own_results() {
    hold_with(
        Ansible::NEWEST,
        &[],
        r#"
- hosts: web
  vars:
    is_three: "{{ _task.result.rc == 3 }}"
    broken: a default
  tasks:
    - command: echo a b
      register:
        count: words | length
        words: _task.result.stdout.split()
        whole: _task.result
        zipped: words | zip([1, 2]) | map('join') | list
        digits: _task.result.stdout | regex_replace('(a)', '\\1\\1')
        fixed: 7
      failed_when: count != 2
    - assert: {that: ["[count, words, zipped, digits, fixed] == [2, ['a', 'b'], ['a1', 'b2'], 'aa b', 7]", whole.rc == 0]}
    - {shell: exit 3, failed_when: not is_three, changed_when: _task.result.rc == 0}
    - {shell: "echo >> {{ inventory_hostname }}; wc -l < {{ inventory_hostname }}", until: _task.result.stdout == '2', delay: 0}

    - shell: echo {{ (sum | default(0)) + item }}
      loop: [1, 2, 3, 4, 5]
      when: item != 2 or _task.loop_result.results | length == 1
      loop_control: {break_when: sum >= 10}
      register:
        sum: _task.result.stdout | int
        sums: _task.loop_result.results | map(attribute='stdout')
        classic: _task.polymorphic_result
        last: item
    - assert: {that: ["sum == 10 and sums == ['1', '3', '6', '10'] and last == 4", classic.results | length == 4 and classic is changed]}
    - {debug: {}, loop: [], register: {of_nothing: _task.result.results}}
    - {debug: {}, when: false, register: {was_skipped: _task.result is skipped}}
    - {shell: exit 4, ignore_errors: true, register: {status: _task.result.rc}}
    - {command: echo once, run_once: true, register: {shared: _task.result.stdout}}
    - {command: echo there, delegate_to: d1, delegate_facts: true, register: {own: _task.result.stdout}}
    - {shell: printf '\173\173 6 * 7 \175\175', register: {braces: _task.result.stdout, again: braces}}
    - assert:
        that:
          - of_nothing == [] and was_skipped and status == 4 and shared == 'once' and again | length == 11
          - own == 'there' and hostvars.d1.own is undefined and hostvars.w2.status == 4

    - block:
        - {debug: {}, register: {broken: _task.result.missing, sound: _task.result.msg}}
        - fail:
      rescue:
        - assert: {that: [broken is undefined, "sound == 'Hello world!'"]}
"#,
    );
}

#[test]
fn hosts_are_added_though_their_loop_fails_and_a_delegates_facts_are_unseen() {
    hold_with(
        Ansible::NEWEST,
        &[],
        r#"
- hosts: w1
  tasks:
    - {add_host: {name: "n{{ 1 // item }}", groups: late}, loop: [1, 0], ignore_errors: true}
    - {add_host: {name: n2, groups: late}, failed_when: true, ignore_errors: true}
    - set_fact: {sum: "{{ sum | default([]) + [item] }}"}
      loop: [1, 2]
      delegate_to: d1
      delegate_facts: true
      failed_when: sum is defined
    - {template: {src: missing.j2, dest: nowhere}, failed_when: false}
- {hosts: late, tasks: [set_fact: {was_here: true}]}
- {hosts: w1, tasks: [assert: {that: "hostvars.n1.was_here and hostvars.n2.was_here and hostvars.d1.sum == [2]"}]}
"#,
    );
}

#[test]
fn a_plugin_sets_variables_of_each_rank_and_a_play_checks_its_arguments() {
    let plugin = "from ansible.plugins.action import ActionBase, VariableLayer
class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        for layer in VariableLayer:
            self.register_host_variables({layer.name.lower(): 1, 'rank': layer.name}, layer)
        return {}";
    hold_with(
        Ansible::NEWEST,
        &[
            ("action_plugins/ranks.py", plugin),
            (
                "play.meta.yml",
                "argument_specs: {shop: {options: {port_number: {type: int, required: true}}}}",
            ),
        ],
        r#"
- name: shop
  hosts: w1
  validate_argspec: true
  vars: {port_number: 80}
  tasks:
    - ranks:
    - assert: {that: ["ansible_facts.cacheable_fact == include_vars == ephemeral_fact == register_vars == 1", "rank == 'REGISTER_VARS'"]}
    - {ranks: , delegate_to: d1, delegate_facts: true}
    - assert: {that: hostvars.d1.ephemeral_fact == 1 and hostvars.d1.register_vars is undefined}
"#,
    );
    let home = local_checkout();
    home.write(
        "play.meta.yml",
        "argument_specs: {shop: {options: {port_number: {type: int, required: true}}}}",
    );
    home.write(
        "play.yml",
        "- {hosts: h1, gather_facts: false, validate_argspec: shop, tasks: [shell: touch made]}",
    );
    let printed = expect(2, &mut run(&home, "play.yml"));
    assert!(
        printed.contains("missing required arguments: port_number") && !home.join("made").exists(),
        "{printed}"
    );
}

#[test]
fn facts_are_gathered_side_by_side_and_files_may_be_kept_with_each_ansible_core() {
    Ansible::each(|ansible| {
        let home = local_checkout();
        for name in ["one", "two"] {
            let gives = format!("ansible_facts={{'{name}': True}}");
            home.write(format!("library/{name}.py"), MODULE.replace("**module.params['gives']", &gives));
        }
        home.write("play.yml", "- {hosts: h1, gather_timeout: 300, tasks: [assert: {that: one and two}]}");
        let mut command = run(&home, "play.yml --limit h1");
        ansible
            .lend(&mut command)
            .args(["-e", &format!("ansible_async_dir={}", home.join("jobs").display())]);
        expect(0, command.env("ANSIBLE_FACTS_MODULES", "one,two").env("ANSIBLE_KEEP_REMOTE_FILES", "true"));
    });
}

#[test]
fn a_value_keeps_the_mark_of_vault_with_each_ansible_core() {
    Ansible::each(|ansible| {
        let home = local_checkout();
        home.write("password", "the password");
        let mut seal = home.command(ansible.program("ansible-vault"));
        let flags = ["encrypt_string", "--vault-password-file", "password", "the text", "--name", "token"];
        home.write("group_vars/all.yml", ansible.lend(&mut seal).args(flags).output().unwrap().stdout);
        // Each with the first minor version for which it holds.
        let claims = [
            ("'ANSIBLE_VAULT' in saved and 'wrapping words' not in saved", 14),
            ("token == copied == defaulted == 'the text' and copied | upper == 'THE TEXT'", 14),
            (
                "[token, copied] | to_yaml == [token, copied] | zip([]) | list | default([token, copied], true) | to_yaml == '[the text, the text]\\n'",
                14,
            ),
            ("lookup('template', 'line.j2') == 'the text\\n'", 19),
            (
                "([token, copied, defaulted, nested.a] | to_yaml(vault_behavior='keep_encrypted')).count('!vault') == 4",
                21,
            ),
        ];
        let claims =
            Vec::from_iter(claims.iter().filter(|(_, since)| *since <= ansible.minor()).map(|it| it.0));
        home.write("line.j2", "{{ copied }}\n");
        write_play(
            &home,
            &format!(
                r#"  - set_fact:
      wrapped: "{{{{ 'new text' | vault('wrapping words', wrap_object=true) }}}}"
      copied: "{{{{ token }}}}"
      defaulted: "{{{{ [token] | zip([1]) | first | first }}}}"
      nested: {{a: "{{{{ token }}}}"}}
  - {{copy: {{dest: saved, content: "{{{{ {{'a': item}} | to_nice_yaml }}}}"}}, loop: ["{{{{ wrapped }}}}"]}}
  - {{assert: {{that: {claims:?}}}, vars: {{saved: "{{{{ lookup('file', 'saved') }}}}"}}}}"#
            ),
        );
        expect(0, ansible.lend(&mut run(&home, "play.yml --limit h1 --vault-password-file password")));
    });
}

/// A Python whose ansible-core calls itself `version`, after it has run `more`.
fn pretend(home: &Scratch, version: &str, more: &str) -> String {
    let start = format!(
        "import os, ansible.release\ndel os.environ['PYTHONPATH']\nansible.release.__version__ = {version:?}\n{more}"
    );
    let folder = home.write(format!("{version}/sitecustomize.py"), start).with_file_name("");
    let python = Ansible::NEWEST.program("python");
    let wrapper = home.write(
        format!("{version}/python"),
        format!("#!/bin/sh\nPYTHONPATH={folder:?} exec {python:?} \"$@\"\n"),
    );
    expect(0, home.command("chmod").arg("+x").arg(&wrapper));
    wrapper.display().to_string()
}

#[test]
fn a_newer_version_is_refused_by_name_everywhere_before_any_host_is_touched() {
    let site = Site::new(DROVER);
    site.list_local(["h1"]);
    write_play(&site.home, "  - shell: touch made");
    let python = ("DROVER_ANSIBLE__PYTHON", pretend(&site.home, "2.99.0", ""));
    let daemon = serve(&site, &[(python.0, &python.1)]);
    for (status, arguments) in [
        (4, "run play.yml -i inventory.ini"),
        (4, "check play.yml -i inventory.ini"),
        (4, "submit play.yml"),
        (1, "doctor"),
    ] {
        let mut command = site.drover(&Vec::from_iter(arguments.split(' ')));
        Ansible::NEWEST.lend(&mut command).env(python.0, &python.1).env("DROVER_SERVER", daemon.url());
        let printed = expect(status, &mut command);
        assert!(printed.contains("ansible-core 2.99.0 is newer than 2.22"), "{printed}");
    }
    assert!(!site.home.join("made").exists());
}

#[test]
fn a_newer_version_may_be_tried_once_it_has_passed_a_trial() {
    let home = local_checkout();
    write_play(&home, "  - shell: touch made\n  - greeter: name=a");
    let attempt = |status, python: &str, is_allowed: &str| {
        let mut command = run(&home, "play.yml");
        expect(
            status,
            command.env("DROVER_ANSIBLE__PYTHON", python).env("DROVER_ANSIBLE__ALLOW_UNTESTED", is_allowed),
        )
    };
    let faults = [
        (
            "del __import__('ansible.executor.task_executor', fromlist=['*']).TaskExecutor._get_loop_items",
            "a lookup",
        ),
        (
            "del __import__('ansible.plugins.action', fromlist=['*']).ActionBase._update_module_args",
            "a module",
        ),
        ("del __import__('ansible.plugins.action', fromlist=['*']).ActionBase._find_needle", "a plugin"),
        ("import sys; sys.modules['ansible.vars.hostvars'] = None", "not load"),
    ];
    for (minor, (fault, part)) in (30..).zip(faults) {
        let printed = attempt(4, &pretend(&home, &format!("2.{minor}.0"), fault), "true");
        assert!(printed.contains(&format!("2.{minor}.0 is untested")) && printed.contains(part), "{printed}");
    }
    assert!(!home.join("made").exists());
    let sound = pretend(&home, "2.99.0", "");
    attempt(0, &sound, "true");
    assert!(attempt(4, &sound, "false").contains("is newer than"));
}
