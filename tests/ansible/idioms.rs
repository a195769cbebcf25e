//! Small projects whose own assertions must hold under Ansible and under drover.

use drover_testkit::Ansible;

use crate::alike::{hold, hold_with, printed_by_both};
use crate::{expect, run, write_play};

#[test]
fn a_projects_plugins_add_variables_and_replace_filters_and_lookups() {
    let variables = "from ansible.plugins.vars import BaseVarsPlugin
class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities, cache=True):
        return {'added': 1}";
    let filters = "class FilterModule:\n    def filters(self):\n        return {'flatten': lambda _: 'own'}";
    let lookup = "from ansible.plugins.lookup import LookupBase
class LookupModule(LookupBase):
    def run(self, terms, **_):
        return ['own']";
    hold(
        &[
            ("vars_plugins/more.py", variables),
            ("filter_plugins/old.py", filters),
            ("lookup_plugins/dict.py", lookup),
        ],
        r#"
- hosts: w1
  tasks:
    - assert: {that: ["added == 1", "[1] | flatten == 'own'"]}
    - {assert: {that: "item == 'own'"}, with_dict: {a: 1}}
"#,
    );
}

#[test]
fn hosts_are_chosen_ordered_and_named_alike() {
    hold(
        &[],
        r#"
- {hosts: "w1:w2,d1", tasks: [assert: {that: "ansible_play_hosts == ['d1']"}]}
- {hosts: ["w1:w2", d1], tasks: [assert: {that: "ansible_play_hosts == ['w1', 'w2', 'd1']"}]}
- hosts: web:db
  order: sorted
  tasks:
    - assert: {that: ["ansible_play_hosts == ['w1', 'w2', 'd1']", "ansible_play_batch == ['d1', 'w1', 'w2']"]}
- hosts: w1
  tasks:
    - {set_fact: {seen: "{{ ansible_host }} {{ ansible_port }}"}, delegate_to: w2}
    - {set_fact: {here: "{{ ansible_host }}"}, delegate_to: localhost}
    - add_host: {name: new, groups: web}
    - assert: {that: ["seen == '127.0.0.2 2222'", "here == 'localhost'", "groups.all[0] == 'new'"]}
"#,
    );
}

#[test]
fn roles_handlers_and_values_are_alike() {
    hold(
        &[
            ("roles/note/tasks/main.yml", "- set_fact: {notes: '{{ notes | default([]) + [word] }}'}"),
            ("roles/outer/meta/main.yml", "dependencies: [inner]"),
            ("roles/inner/tasks/main.yml", "- assert: {that: ansible_parent_role_names is undefined}"),
            ("group_vars/all.json", r#"{"small": 1e-05}"#),
            ("group_vars/web.yml", "text: 1e-05"),
        ],
        r#"
- hosts: w1
  roles: [outer]
  handlers:
    - {name: h1, set_fact: {first: true}}
    - {name: h2, set_fact: {second: true}}
  tasks:
    - {debug: {msg: a}, loop: [1, 2], changed_when: item == 1, notify: "h{{ item }}"}
    - {include_role: {name: note, allow_duplicates: false}, vars: {word: a}}
    - {include_role: {name: note, allow_duplicates: false}, vars: {word: a}}
    - {include_role: {name: note, allow_duplicates: false}, vars: {word: b}}
    - {include_role: {name: note, allow_duplicates: false}, loop: [c, d], loop_control: {loop_var: word}}
  post_tasks:
    - assert:
        that: [first and second, "notes == ['a', 'b', 'c', 'd']", small is float, text is string, ansible_managed is undefined]
"#,
    );
}

#[test]
fn an_added_host_has_null_for_its_source_and_keeps_what_it_is_given() {
    hold(
        &[],
        r#"
- hosts: w1
  tasks:
    - add_host: {name: fresh, group: new}
    - add_host: {host: placed, inventory_dir: /elsewhere}
    - add_host: {name: placed, groups: new}
    - add_host: {name: w2, groups: new}
    - assert:
        that:
          - hostvars.placed.inventory_dir == '/elsewhere' and hostvars.placed.inventory_file is none
          - hostvars.w2.inventory_dir == playbook_dir
          - hostvars.fresh.group == 'new' and hostvars.placed.host == 'placed'
- hosts: fresh
  tasks:
    - assert: {that: inventory_dir is none and inventory_file is none}
    - assert: {that: "lookup('vars', 'inventory_dir') is none"}
"#,
    );
}

#[test]
fn a_delegate_that_is_chosen_by_chance_gets_every_step_and_retry_and_the_facts() {
    let plugin = "from ansible.plugins.action import ActionBase
class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        here = self._play_context.remote_addr
        [self._low_level_execute_command('true') for _ in range(3)]
        return {'ansible_facts': {'served_' + self._task.args['n']: here}}";
    hold(
        &[("action_plugins/serve.py", plugin)],
        r#"
- hosts: w1
  vars: {pool: [w1, d1]}
  tasks:
    - serve: {n: "{{ item }}"}
      with_sequence: end=12
      delegate_to: "{{ pool | random }}"
      delegate_facts: true
    - assert: {that: "hostvars[item[0]]['served_' ~ item[1]] | default(item[0]) == item[0]"}
      loop: "{{ pool | product(range(1, 13)) }}"
    - shell: "echo {{ ansible_host }} >> tries{{ item }}; [ $(wc -l < tries{{ item }}) = 4 ]"
      with_sequence: end=5
      delegate_to: "{{ pool | random }}"
      retries: 3
      delay: 0
    - shell: "for file in tries*; do [ $(sort -u $file | wc -l) = 1 ] || exit; done"
"#,
    );
}

#[test]
fn what_a_check_skips_has_the_same_result() {
    hold(
        &[],
        r#"
- hosts: w1
  check_mode: true
  tasks:
    - {command: "echo 'a b'", register: plain}
    - {shell: "echo a", register: shelled}
    - assert: {that: ["plain.cmd == ['echo', 'a b']", "shelled.cmd == 'echo a'", plain is skipped]}
"#,
    );
}

#[test]
fn what_a_loop_sets_is_its_own_until_all_its_items_have_passed() {
    hold_with(
        Ansible::MIDDLE,
        &[(
            "count.yml",
            "- {set_fact: {count: '{{ count + 1 }}', last: '{{ count + 1 }}'}, loop: [1, 2, 3]}",
        )],
        r#"
- hosts: w1
  tasks:
    - {set_fact: {sum: "{{ sum | default([]) + [item] }}"}, loop: [1, 2], delegate_to: d1, delegate_facts: true}
    - {set_fact: {seen: "{{ hostvars.w1.seen | default([]) + [item] }}"}, loop: [1, 2]}
    - {set_fact: {asked: "{{ lookup('vars', 'asked', default=[]) + [item] }}"}, loop: [1, 2]}
    - {set_fact: {spoilt: "{{ item }}"}, loop: [1, 2], failed_when: item == 2, ignore_errors: true}
    - {add_host: {name: "{{ 1 / item }}", groups: spoilt}, loop: [1, 0], ignore_errors: true}
    - {add_host: {name: "{{ item }}", groups: late}, loop: [a, b], when: groups.late is undefined}
    - {add_host: {name: d1, ansible_connection: "{{ item }}"}, loop: [ssh, ssh, local], register: added}
    - assert: {that: "added.results | map(attribute='changed') | list == [true, false, true]"}
    - {include_tasks: count.yml, vars: {count: 0}}
    - assert:
        that:
          - hostvars.d1.sum == [1, 2] and sum is undefined and seen == [2] and asked == [1, 2] and last == 3
          - spoilt is undefined and groups.spoilt is undefined and groups.late == ['a', 'b']
          - hostvars.d1.ansible_connection == 'local'
- {hosts: late, tasks: [set_fact: {was_here: true}]}
- {hosts: w1, tasks: [assert: {that: hostvars.b.was_here}]}
"#,
    );
}

#[test]
fn vars_files_are_read_when_their_play_begins_and_named_without_what_tasks_have_set() {
    hold(
        &[
            ("old.yml", "token: stale"),
            ("dev.yml", "db: dev"),
            ("prod.yml", "db: prod"),
            ("list.yml", "- a: 1"),
        ],
        r#"
- hosts: w1
  vars: {stage: dev}
  vars_files: ["{{ stage }}.yml"]
  tasks:
    - copy: {dest: "{{ playbook_dir }}/old.yml", content: "token: fresh"}
    - copy: {dest: "{{ playbook_dir }}/new.yml", content: "made: here"}
    - {assert: {that: db == 'dev'}, vars: {stage: prod}}
    - set_fact: {stage: prod}
    - assert: {that: db == 'dev'}
- hosts: w2
  vars_files: [old.yml, new.yml, list.yml]
  tasks:
    - assert: {that: token == 'fresh' and made == 'here' and a == 1}
"#,
    );
}

#[test]
fn variables_override_what_describes_a_host_and_omit_overrides_a_default() {
    hold(
        &[("more.yml", "more: '{{ 1 + 1 }}'")],
        r#"
- hosts: w1
  module_defaults: {debug: {msg: default}}
  tasks:
    - set_fact: {ansible_facts: {os_family: Own}, group_names: [own]}
    - assert: {that: ["ansible_facts.os_family == 'Own'", "group_names == lookup('vars', 'group_names') == ['own']"]}
    - {debug: {msg: "{{ omit }}"}, register: said}
    - assert: {that: said.msg == 'Hello world!'}
    - {include_vars: more.yml, failed_when: more != 2}
"#,
    );
}

#[test]
fn a_retry_has_the_same_arguments_and_no_condition_excuses_a_plugins_error() {
    hold_with(
        Ansible::MIDDLE,
        &[],
        r#"
- hosts: w1
  tasks:
    - {shell: "echo {{ 999999 | random }} >> tries; [ $(wc -l < tries) = 3 ]", retries: 2, delay: 0}
    - shell: "[ $(sort -u tries | wc -l) = 1 ]"
    - {command: echo, check_mode: true, register: skipped, until: false, retries: 1, delay: 0, ignore_errors: true}
    - {template: {src: missing.j2, dest: nowhere}, failed_when: false, register: raised, ignore_errors: true}
    - shell: mkdir folder; ln -s folder link; ln -s nothing dangling
    - {file: {path: link/, state: absent}, register: removed, ignore_errors: true}
    - {file: {path: "{{ playbook_dir }}/dangling", state: touch}, ignore_errors: true}
    - shell: "[ ! -e nothing ]"
    - assert: {that: [skipped is failed, raised is failed, removed is failed]}
"#,
    );
}

#[test]
fn what_a_template_changes_in_the_helper_ends_with_it() {
    let filters = "import os
class FilterModule:
    def filters(self):
        return {'export': lambda name: os.environ.setdefault(name, 'set')}";
    hold_with(
        Ansible::OLDEST,
        &[("filter_plugins/own.py", filters)],
        r#"
- hosts: web
  vars: {numbers: [1]}
  tasks:
    - debug: {msg: "{{ 'STAIN' | export }} {{ vars['numbers'].append(2) }}"}
    - assert: {that: ["lookup('env', 'STAIN') == ''", "query('vars', 'numbers') == [[1]]"]}
"#,
    );
}

#[test]
fn an_item_reaches_the_handlers_and_imports_of_its_include_and_nothing_else() {
    let note = |what: &str| format!("set_fact: {{notes: \"{{{{ notes + [{what}] }}}}\"}}");
    hold(
        &[
            ("roles/web/app/defaults/main.yml", "app: default"),
            ("roles/web/app/tasks/main.yml", "- {debug: , changed_when: true, notify: 'restart {{ app }}'}"),
            (
                "roles/web/app/handlers/main.yml",
                &format!("- {{name: 'restart {{{{ app }}}}', {}}}", note("role_name ~ app")),
            ),
            ("roles/once/tasks/main.yml", &format!("- {}", note("item"))),
            ("flush.yml", "- {debug: , changed_when: true, notify: own}\n- meta: flush_handlers"),
            ("choose.yml", "- import_tasks: \"{{ kind | default('a') }}.yml\""),
            ("a.yml", &format!("- {}", note("'a'"))),
            ("b.yml", "- {include_tasks: c.yml, vars: {kind: inner}}"),
            ("c.yml", &format!("- {}", note("kind"))),
        ],
        &format!(
            r#"
- hosts: w1
  vars: {{notes: [], app: play}}
  handlers: [{{name: own, {}}}]
  tasks:
    - {{include_tasks: flush.yml, loop: [item], loop_control: {{loop_var: app}}}}
    - {{include_tasks: choose.yml, loop: [a, b], loop_control: {{loop_var: kind}}}}
    - {{include_role: {{name: once, allow_duplicates: false}}, loop: [x, x, z]}}
    - {{include_role: {{name: web/app}}, loop: ['1', '2'], loop_control: {{loop_var: app}}}}
  post_tasks:
    - assert: {{that: "notes == ['play', 'a', 'inner', 'x', 'z', 'web/app1', 'web/app2']"}}
"#,
            note("app")
        ),
    );
}

#[test]
fn each_batch_gets_the_handler_for_its_own_item_through_any_variable() {
    hold(
        &[
            ("roles/app/defaults/main.yml", "unit: 'app-{{ colour }}'"),
            ("roles/app/tasks/main.yml", "- {debug: , changed_when: true, notify: restart}"),
            ("roles/app/handlers/main.yml", "- {name: restart, set_fact: {restarted: '{{ unit }}'}}"),
        ],
        r#"
- hosts: w1,w2,d1
  serial: 1
  vars: {own: "{{ (inventory_hostname == 'w2') | ternary('green', 'blue') }}"}
  tasks: [{include_role: {name: app}, loop: ["{{ own }}"], loop_control: {loop_var: colour}}]
  post_tasks: [assert: {that: restarted == 'app-' ~ own}]
"#,
    );
}

#[test]
fn an_item_that_is_retried_before_any_step_has_its_own_delegate() {
    let plugin = "from ansible.plugins.action import ActionBase
import os
class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        if task_vars['item'] == 'd1' and not os.path.exists('tried'):
            os.close(os.open('tried', os.O_RDONLY | os.O_CREAT))
            return {'failed': True}
        self._low_level_execute_command('true')
        return {'on': self._task.delegate_to}";
    hold(
        &[("action_plugins/visit.py", plugin)],
        r#"
- hosts: w1
  tasks:
    - {visit: , loop: [w2, d1], delegate_to: "{{ item }}", register: visits, retries: 1, delay: 0}
    - assert: {that: "visits.results | map(attribute='on') | list == ['w2', 'd1']"}
"#,
    );
}

#[test]
fn a_missing_file_of_vars_files_is_passed_over_with_a_warning() {
    let play = "- {hosts: w1, vars_files: [gone.yml, kept.yml], tasks: [assert: {that: kept}]}\n";
    let [_, ours] = printed_by_both(Ansible::MIDDLE, &[("kept.yml", "kept: true")], &play.repeat(2));
    assert!(
        ours.contains("there is no file `gone.yml`, so the play goes on without its variables"),
        "{ours}"
    );
}

#[test]
fn vars_files_are_tried_in_turn_and_can_name_a_later_plays_hosts() {
    hold(
        &[
            ("prod.yml", "db: prod"),
            ("dev.yml", "db: dev"),
            ("later.yml", "stage: dev"),
            ("target.yml", "target: w1"),
        ],
        r#"
- hosts: w1
  vars: {stage: prod}
  vars_files: [["{{ stage }}.yml", "{{ unknown }}.yml"], later.yml]
  tasks:
    - assert: {that: db == 'prod'}
    - copy: {dest: "{{ playbook_dir }}/target.yml", content: "target: w2"}
    - copy: {dest: "{{ playbook_dir }}/made.yml", content: "made: d1"}
- {hosts: "{{ target }}", vars_files: [target.yml], tasks: [assert: {that: inventory_hostname == 'w2'}]}
- {hosts: "{{ made }}", vars_files: [made.yml], tasks: [set_fact: {was_here: true}]}
- {hosts: w1, tasks: [assert: {that: hostvars.d1.was_here}]}
"#,
    );
}

#[test]
fn a_condition_that_fails_is_retried_and_a_delegates_variables_can_be_read() {
    hold(
        &[],
        r#"
- hosts: w1
  tasks:
    - shell: "[ ! -e asked ] || echo up; touch asked"
      register: answer
      failed_when: answer.stdout_lines[0] != 'up'
      until: answer is succeeded
      delay: 0
    - {include_vars: missing.yml, failed_when: false, loop: }
    - {shell: echo warn=false, register: outdated, ignore_errors: true}
    - assert:
        that:
          - answer.attempts == 2 and outdated is failed
          - ansible_delegated_vars.w2.ansible_port == 2222
          - lookup('vars', 'ansible_delegated_vars').w2.ansible_port == 2222
      delegate_to: w2
"#,
    );
}

#[test]
fn copy_and_template_keep_extended_attributes_with_or_without_register() {
    let home = crate::local_checkout();
    home.write("text.j2", "new");
    let python = |code: &str| expect(0, home.command("python3").args(["-c", &format!("import os; {code}")]));
    // An ACL that lets uid 1 write and the group do nothing, as the kernel stores it.
    let acl = "0200000001000600ffffffff020006000100000004000000ffffffff10000600ffffffff20000000ffffffff";
    for task in ["copy: {content: new", "template: {src: text.j2", "register: it, copy: {content: new"] {
        home.write("private", "old");
        python(&format!("os.setxattr('private', 'system.posix_acl_access', bytes.fromhex('{acl}'))"));
        write_play(&home, &format!("    - {{{task}, dest: private}}}}"));
        expect(0, &mut run(&home, "play.yml -l h1"));
        assert_eq!(home.read("private"), "new");
        assert!(python("print(os.listxattr('private'))").contains("posix_acl_access"), "{task}");
    }
}

#[test]
fn a_looped_include_applies_its_templates_unevaluated_and_a_single_one_evaluated() {
    let plays = r#"
- hosts: w1
  vars: {stage: before}
  tasks:
    - include_tasks: {file: inner.yml, apply: {vars: {seen: "{{ stage }}"}}}
      vars: {next: second, expected: before}
    - include_tasks: {file: inner.yml, apply: {vars: {seen: "{{ stage }}"}}}
      vars: {next: third, expected: third}
      loop: [1]
"#;
    let inner = "- set_fact: {stage: '{{ next }}'}\n- assert: {that: seen == expected}";
    for ansible in [Ansible::MIDDLE, Ansible::NEWEST] {
        hold_with(ansible, &[("inner.yml", inner)], plays);
    }
}

#[test]
fn before_2_21_a_loop_does_not_see_that_its_earlier_items_have_added_hosts() {
    let plays = r#"
- hosts: w1
  tasks:
    - add_host: {name: "{{ item }}", groups: new}
      loop: [n1, n2]
      register: added
      when: added is undefined or added is not changed and added.item == 'n1'
    - assert: {that: ["groups.new == ['n1', 'n2']", "added.results | map(attribute='changed') is all"]}
"#;
    hold_with(Ansible::MIDDLE, &[], plays);
}

#[test]
fn a_list_of_collections_decides_whether_the_projects_own_module_stands_in_for_ansibles() {
    let module = |answer| format!("#!/bin/sh\necho '{{\"ping\": \"{answer}\"}}'");
    let collection = "collections/ansible_collections/acme/shop";
    let [theirs, role] =
        ["plugins/modules/ping.sh", "roles/till/tasks/main.yml"].map(|it| format!("{collection}/{it}"));
    hold(
        &[
            ("library/ping", &module("library")),
            ("library/getent", &module("library")),
            (&theirs, &module("acme")),
            (&role, "- {getent: {database: passwd, key: root}, register: in_role}"),
        ],
        r#"
- hosts: w1
  roles: [acme.shop.till]
  tasks:
    - {ping: , register: a}
    - {ping: , register: b, collections: [ansible.builtin]}
    - {ping: , register: c, collections: [ansible.builtin, acme.shop]}
    - {ping: , register: d, collections: [ansible.legacy, acme.shop]}
    - {getent: , register: e, collections: [acme.shop]}
    - assert:
        that:
          - "[a, b, c, d, e] | map(attribute='ping') | join(' ') == 'library pong pong library library'"
          - in_role.ping is undefined
"#,
    );
}

#[test]
fn localhost_is_the_host_that_the_inventory_lists_by_its_loopback_address() {
    let plays = "
- {hosts: localhost, tasks: [{assert: {that: \"inventory_hostname == '127.0.0.1' and x == 1\"}}, {set_fact: {y: 2}}]}
- {hosts: web, tasks: [{assert: {that: \"y == 2 and hostvars['localhost'].x == 1\"}}]}";
    let files = [
        ("inventory.ini", "[web]\n127.0.0.1 ansible_connection=local x=1"),
        ("ansible.cfg", "[defaults]\ngathering = explicit"),
        ("play.yml", plays),
    ];
    crate::under_both(Ansible::MIDDLE, 0, &files, &[]);
}

#[test]
fn a_task_without_a_name_is_shown_as_it_is_written() {
    let files = [
        ("roles/outer/tasks/main.yml", "[ansible.builtin.debug: {}, include_role: {name: inner}]"),
        ("roles/inner/tasks/main.yml", "[debug: {}]"),
    ];
    let [theirs, ours] =
        printed_by_both(Ansible::NEWEST, &files, "[{hosts: w1, roles: [outer]}]").map(|printed| {
            let headings = printed.lines().filter_map(|line| line.strip_prefix("TASK [")?.split_once(']'));
            Vec::from_iter(headings.map(|(name, _)| name.to_owned()))
        });
    assert_eq!((ours.len(), ours), (3, theirs));
}

#[test]
fn the_path_of_a_role_behind_a_link_is_where_the_link_leads() {
    let home = crate::local_checkout();
    home.write("shared/web/tasks/main.yml", "[assert: {that: \"role_path is search('/shared/web$')\"}]");
    std::os::unix::fs::symlink("shared", home.join("roles")).unwrap();
    write_play(&home, "  - import_role: {name: web}");
    expect(0, &mut run(&home, "play.yml"));
}

#[test]
fn hosts_that_go_one_at_a_time_keep_their_order_though_the_first_is_slow_to_decide() {
    let slow = "query('pipe', 'sleep 1' if inventory_hostname == 'h1' else 'true')";
    for (keyword, flags) in [("throttle: 1", &[][..]), ("throttle: 0", &["--forks", "1"])] {
        let home = crate::local_checkout();
        let task = format!("shell: 'echo {{{{ inventory_hostname }}}} >> order', {keyword}");
        let tasks = format!(
            "  - {{{task}, loop: \"{{{{ {slow} }}}}\"}}\n  - {{{task}, when: \"{slow} | length > 0\"}}"
        );
        write_play(&home, &tasks);
        expect(0, run(&home, "play.yml").args(flags));
        assert_eq!(home.read("order"), "h1\nh2\nh1\nh2\n", "{keyword}");
    }
}

#[test]
fn from_2_21_on_an_addition_that_is_retried_changes_nothing_more() {
    let plays = "
- hosts: w1
  tasks:
    - {add_host: {name: new}, register: host, until: host.attempts > 1, delay: 0}
    - {group_by: {key: newer}, register: group, until: group.attempts > 1, delay: 0}
    - assert:
        that:
          - \"'new' in groups.all and groups.newer == ['w1']\"
          - host.changed == group.changed == (ansible_version.minor < 21)";
    [Ansible::MIDDLE, Ansible::NEWEST].into_iter().for_each(|ansible| hold_with(ansible, &[], plays));
}

#[test]
fn an_argument_under_two_names_and_the_times_of_a_pause_are_alike() {
    hold(
        &[],
        "
- hosts: w1
  tasks:
    - {assert: {that: false, msg: alias, fail_msg: own}, register: asserted, ignore_errors: true}
    - {pause: {seconds: 1}, register: paused}
    - assert:
        that:
          - asserted.msg == 'alias'
          - paused.stop[:19] | to_datetime > paused.start[:19] | to_datetime",
    );
}

#[test]
fn an_included_file_that_is_no_list_is_rescued() {
    let plays = "
- hosts: w1
  tasks:
    - block: [include_tasks: \"{{ 'mapping' }}.yml\"]
      rescue: [set_fact: {is_rescued: true}]
    - assert: {that: is_rescued}";
    hold(&[("mapping.yml", "debug: {}")], plays);
}

#[test]
fn skipping_the_tag_always_leaves_handlers_out_and_repeats_roles_as_each_version_does() {
    let files = [
        ("inventory.ini", "h ansible_connection=local"),
        ("roles/once/tasks/main.yml", "[{raw: 'true', notify: restart}]"),
        (
            "play.yml",
            "[{hosts: h, gather_facts: false, roles: [once, once], handlers: [{name: restart, raw: 'true'}]}]",
        ),
    ];
    for (ansible, warns) in [(Ansible::OLDEST, false), (Ansible::MIDDLE, true)] {
        let printed = crate::under_both(ansible, 0, &files, &["--skip-tags", "always"]);
        assert_eq!(printed.contains("handlers do not run"), warns, "{printed}");
        assert_eq!(printed.contains("RUNNING HANDLER"), !warns, "{printed}");
    }
}
