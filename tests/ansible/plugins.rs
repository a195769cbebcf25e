//! Modules and plugins of every kind do under drover what they do under Ansible.

use drover_testkit::{Ansible, Host, Quirk, Scratch};
use serde_json::{Value, json};

use crate::{DROVER, check_out, expect, local_checkout, recap, run, write_play};

const SURVEY: &str = "cd /srv; find . /home/app -name '.*' ! -name . ! -name .ssh -prune -o -printf '%p %y %m %u\\n' | sort; \
                      find . -type f ! -name '*.tar' -print0 | sort -z | xargs -0 tail -v -n +1";
const BINARY_MODULE: &str = r#"int puts(const char *); int main(void) { puts("{\"compiled\": true}"); }"#;

/// The recap, and what is left on each host.
fn trial(ansible: Ansible, program: &[&str], playbook: &str) -> (Value, [String; 2]) {
    let (home, hosts) = (Scratch::new(), [Host::start(), Host::with(&[Quirk::Unprivileged])]);
    check_out(&home, &hosts.each_ref());
    home.write("binary.c", BINARY_MODULE);
    expect(0, home.command("cc").args(["binary.c", "-o", "library/binary"]));
    let mut command = home.command(program[0]);
    // The test hosts have no setfacl, without which Ansible cannot hand a file to another user.
    ansible.lend(&mut command).env("ANSIBLE_SHELL_ALLOW_WORLD_READABLE_TEMP", "true");
    let printed = expect(0, command.args(&program[1..]).args([playbook, "-i", "inventory.ini"]));
    (json!(recap::read(&printed)), hosts.each_ref().map(|host| host.run(SURVEY)))
}

fn agree(ansible: Ansible, playbook: &str) {
    let peer = ansible.program("ansible-playbook").display().to_string();
    assert_eq!(trial(ansible, &[DROVER, "run"], playbook), trial(ansible, &[&peer], playbook));
}

#[test]
fn a_repository_runs_alike_with_each_ansible_core() {
    Ansible::each(|ansible| agree(ansible, "site.yml"));
}

#[test]
fn public_collections_run_alike() {
    agree(Ansible::NEWEST, "public.yml");
}

#[test]
fn a_modules_code_reaches_a_node_once() {
    let (home, host) = (Scratch::new(), Host::start());
    check_out(&home, &[&host]);
    write_play(&home, "    - {greeter: {name: '{{ item }}'}, loop: [a, b]}");
    let archives = [(); 2].map(|()| {
        expect(0, &mut run(&home, "play.yml"));
        host.run("ls -i /root/.local/state/drover/records/code/*.zip")
    });
    assert_eq!((archives[0].lines().count(), &archives[0]), (1, &archives[1]));
}

#[test]
fn a_node_without_python_says_so_and_still_runs_what_drover_has_itself() {
    let (home, host) = (Scratch::new(), Host::with(&[Quirk::BusyBox]));
    check_out(&home, &[&host]);
    write_play(
        &home,
        "    - setup:\n    - {copy: {content: a, dest: /srv/a}, register: copied}\n    - greeter: name=a",
    );
    let printed = expect(2, &mut run(&home, "play.yml"));
    assert!(printed.contains("The module interpreter '/usr/bin/python3' was not found"), "{printed}");
    assert_eq!(host.read("/srv/a").as_deref(), Some("a"));
}

#[test]
fn a_check_shows_its_diffs_and_a_simulation_runs_nothing() {
    let home = local_checkout();
    home.write("lines", "old\n");
    let tasks = "    - lineinfile: {path: lines, line: new}\n    - copy: {content: copied, dest: made}\n    - shell: touch made";
    write_play(&home, tasks);
    let printed = expect(0, &mut run(&home, "play.yml --check --diff"));
    assert!(printed.contains("+new") && printed.contains("+copied"), "{printed}");
    write_play(
        &home,
        &format!(
            "{tasks}\n    - steps: {{commands: [touch made]}}\n    - debug: msg={{{{ lookup('pipe', 'touch made') }}}}"
        ),
    );
    expect(0, &mut run(&home, "play.yml --simulate"));
    assert_eq!((home.read("lines").as_str(), home.join("made").exists()), ("old\n", false));
}

#[test]
fn a_result_is_whole_up_to_its_limit_and_an_error_past_it() {
    let home = local_checkout();
    home.write("large", vec![0xff; 600_000]);
    write_play(
        &home,
        "    - {slurp: {src: large}, register: read}\n    - assert: {that: read.content | length == 800000}",
    );
    expect(0, &mut run(&home, "play.yml"));
    let printed = expect(2, run(&home, "play.yml").env("DROVER_NODES__MAX_RESULT_BYTES", "500000"));
    assert!(printed.contains("max_result_bytes"), "{printed}");
}

#[test]
fn modules_are_forks_that_share_nothing_and_see_what_was_installed_meanwhile() {
    let (home, host) = (Scratch::new(), Host::start());
    check_out(&home, &[&host]);
    home.write(
        "library/probe.py",
        "#!/usr/bin/python
import os, sys
from ansible.module_utils import basic
module = basic.AnsibleModule({})
found = [os.getppid(), hasattr(basic, 'stain'), os.environ.get('WHO'), 'late' in sys.modules, sys.flags.optimize]
basic.stain, left_open = True, open('/left-open', 'a')
left_open.write('x')
module.exit_json(parent=found[0], found=found[1:], folder=module.tmpdir)
",
    );
    let install = "cd $(python3 -c 'import site; print(site.getsitepackages()[-1])' | xargs -I% sh -c 'mkdir -p %; echo %')";
    write_play(
        &home,
        &format!(
            "  - {{probe: , register: first, environment: {{WHO: one}}}}
  - {{probe: , register: second}}
  - {{probe: , register: tuned, environment: {{PYTHONOPTIMIZE: '1'}}}}
  - shell: |
      {install}; touch late.py; echo import late > late.pth
  - {{probe: , register: third}}
  - {{probe: , register: fourth}}
  - {{stat: {{path: '{{{{ first.folder }}}}'}}, register: folder}}
  - assert:
      that:
        - first.found == [false, 'one', false, 0] and second.found == [false, none, false, 0]
        - tuned.found[3] == 1 and third.found[2] and fourth.found[2]
        - first.parent == second.parent != fourth.parent
        - not folder.stat.exists"
        ),
    );
    expect(0, &mut run(&home, "play.yml -e ansible_python_interpreter=/usr/bin/python3"));
    assert_eq!(host.read("/left-open").unwrap(), "xxxxx");
}

#[test]
fn a_fork_serves_ansible_cores_plugins_in_turn_and_none_after_another_plugin() {
    let home = local_checkout();
    let stainer = "import os
from ansible.plugins.action import ActionBase
class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        was_stained, os.stain = hasattr(os, 'stain'), True
        return {'fork': os.getpid(), 'was_stained': was_stained}";
    home.write("action_plugins/stain.py", stainer);
    home.write("fork.j2", "{{ lookup('pipe', 'echo $PPID') }}");
    write_play(
        &home,
        "  - {template: {src: fork.j2, dest: '{{ playbook_dir }}/{{ item }}.pid'}, loop: [a, b]}
  - {stain: , register: first}
  - {stain: , register: second}
  - assert:
      that:
        - lookup('file', 'a.pid') | int == lookup('file', 'b.pid') | int == first.fork != second.fork
        - not second.was_stained",
    );
    expect(0, &mut run(&home, "play.yml --limit h1"));
}

#[test]
fn a_slow_library_is_imported_once_on_a_node_and_only_for_a_module_that_needs_it() {
    let (home, host) = (Scratch::new(), Host::start());
    check_out(&home, &[&host]);
    let module = "#!/usr/bin/python
import sys
was_warm = 'ansible.module_utils.urls' in sys.modules
from ansible.module_utils import basic, urls
basic.AnsibleModule({}).exit_json(was_warm=was_warm)";
    home.write("library/fetcher.py", module);
    home.write("library/plain.py", module.replace("basic, urls", "basic"));
    write_play(
        &home,
        "  - {plain: , register: before}
  - assert: {that: not before.was_warm}
  - {fetcher: , loop: [1, 2, 3], register: calls}
  - assert: {that: \"calls.results | map(attribute='was_warm') | list == [true, true, true]\"}",
    );
    expect(0, &mut run(&home, "play.yml -e ansible_python_interpreter=/usr/bin/python3"));
}

#[test]
fn numbers_that_json_cannot_hold_pass_between_modules_and_templates() {
    let module = "
from ansible.module_utils.basic import AnsibleModule
module = AnsibleModule({'given': {'type': 'raw'}})
module.exit_json(
    failed=0, serial=10**30 + 1, modulus=[-(2**2048)], kind=type(module.params['given']).__name__,
    ratio=0.12345678901234567, text='NaN \\\\\" 12345678901234567890123',
)";
    let plays = r#"
- hosts: w1
  tasks:
    - {huge: , register: first}
    - {huge: {given: "{{ first.serial + 1 }}"}, register: second}
    - set_fact: {kept: "{{ first.modulus }}"}
    - assert:
        that:
          - first.serial | string == '1' ~ '0' * 29 ~ '1' == first.serial | to_json
          - first.serial > 2 ** 99 and kept[0] + 2 ** 2048 == 0 and second.kind == 'int'
          - first.ratio < 1 and first.text.endswith('" 12345678901234567890123')
"#;
    // drover calls the first by itself, and the second through Ansible's plugin.
    for first_line in ["#!/usr/bin/python", "#!/usr/bin/python3"] {
        crate::alike::hold(&[("library/huge.py", &format!("{first_line}{module}"))], plays);
    }
}
