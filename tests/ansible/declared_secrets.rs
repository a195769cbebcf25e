//! From ansible-core 2.22 on, modules and plugins name their secrets, and leave hiding them to drover.

use drover_testkit::{Marks, Site};

use crate::{DROVER, check_out, expect, local_checkout, run, serve, write_play};

const RELAY: &str = "from ansible.plugins.action import ActionBase
class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        return self._execute_module('login', self._task.args, task_vars=task_vars)";

#[test]
fn a_no_log_parameter_is_masked_on_every_route_and_whole_for_later_tasks() {
    let home = local_checkout();
    home.write("action_plugins/relay.py", RELAY);
    let routes = [("login", ""), ("relay", ""), ("login", ", async: 60, poll: 1")];
    let calls = routes.iter().flat_map(|route| ["pass", "fail", "crash", "rubbish"].map(|how| (route, how)));
    let tasks = String::from_iter((1..).zip(calls).map(|(number, ((action, more), how))| {
        format!(
            "  - {{{action}: {{password: 'hu\"sh-{number}-ä', how: {how}}}, register: told, ignore_errors: true{more}}}
  - debug: var=told
  - assert: {{that: \"'sh-{number}-' in told | string\", quiet: true}}\n"
        )
    }));
    let others = "  - {login: {password: hush-cut-off, how: hang}, timeout: 5, ignore_errors: true}
  - {login: {password: x7q, how: pass}, register: told}
  - debug: {msg: 'short {{ told.msg }}'}
  - {login: {password: hush-later, how: pass}, async: 60, poll: 0, register: job}
  - {async_status: {jid: '{{ job.ansible_job_id }}'}, register: told, until: told is finished, retries: 60, delay: 1}
  - debug: {msg: 'later {{ told.msg }}'}";
    write_play(&home, &(tasks + others));
    let printed = expect(
        0,
        &mut run(
            &home,
            &format!("play.yml -v --limit h1 -e ansible_async_dir={}", home.join("jobs").display()),
        ),
    );
    for shown in ["short said ********", "later said ********"] {
        assert!(printed.contains(shown), "{printed}");
    }
    for hidden in ["sh-", "x7q"].map(|part| printed.lines().find(|line| line.contains(part))) {
        assert_eq!(hidden, None);
    }
}

#[test]
fn what_plugins_register_is_masked_and_ansible_knows_what_drover_masks() {
    let home = local_checkout();
    home.write("action_plugins/relay.py", RELAY);
    home.write(
        "shared-roles/keyed/meta/argument_specs.yml",
        "argument_specs: {main: {options: {key: {no_log: true}}}}",
    );
    home.write("given", "hush-given");
    home.write("shared-roles/keyed/tasks/main.yml", "- debug: {msg: 'role {{ key }}'}");
    write_play(
        &home,
        r#"  - debug: {msg: "filter {{ 'hush-of-a-filter' | register_secret }}"}
  - debug: {msg: "lookup {{ lookup('password', 'made chars=Q length=12') }}"}
  - {include_role: {name: keyed}, vars: {key: hush-of-a-role}}
  - {login: {password: hush-first, note: 'a {{ given }}'}, register: plain}
  - {relay: {password: hush-second, note: 'a {{ given }}'}, register: relayed}
  - assert:
      that:
        - plain.logged == relayed.logged == 'a $REDACTED$'
        - (given ~ ' ' ~ plain.msg) | mask_secrets('-') == '- said -'"#,
    );
    let printed = expect(0, &mut run(&home, "play.yml --limit h1 --secret given=@given"));
    for source in ["filter", "lookup", "role"] {
        assert!(printed.contains(&format!("{source} ********")), "{printed}");
    }
    assert!(!printed.contains("hush") && !printed.contains("QQQ"), "{printed}");
}

#[test]
fn a_no_log_parameter_stays_masked_after_a_takeover_and_in_a_retry() {
    let site = Site::new(DROVER);
    let home = &site.home;
    check_out(home, &[]);
    site.list_local(["h1"]);
    home.write("action_plugins/relay.py", RELAY);
    write_play(
        home,
        &format!(
            "  - {{login: {{password: hush-before}}, register: before}}
  - {{relay: {{password: hush-during, command: \"{}\"}}, register: during}}
  - shell: echo {{{{ before.msg }}}} {{{{ during.msg }}}}
  - fail: {{msg: '{{{{ before.msg }}}} {{{{ during.msg }}}}'}}",
            home.held("gate")
        ),
    );
    let mut daemon = serve(&site, &[]);
    let id = site.ask(&daemon, &["submit", "play.yml"]);
    home.await_mark("gate");
    daemon.crash();
    home.finish("gate");
    daemon.restart();
    let watch = |arguments: &[&str]| expect(2, site.drover(arguments).env("DROVER_SERVER", daemon.url()));
    let (watched, retried) = (watch(&["watch", &id]), watch(&["retry", &id, "--from-failure", "--watch"]));
    for printed in [watched, retried, site.ask(&daemon, &["logs", &id, "h1"])] {
        assert!(printed.contains("said ******** said ********") && !printed.contains("hush"), "{printed}");
    }
    assert!(!daemon.log().contains("hush"));
    assert_eq!(home.runs("gate"), (1, 1));
}
