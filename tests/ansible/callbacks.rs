//! Callback plugins: Ansible's own, public ones, and a project's.

use drover_testkit::{Ansible, Marks, Site, wait_for};
use serde_json::Value;

use crate::{DROVER, expect, local_checkout, recap, run, serve, submit, write_play};

const TASKS: &str = "
  - {name: Greet, command: 'echo {{ item }}', loop: [a, b], notify: Reload}
  - {name: Hide, command: echo hush, no_log: true}
  - {name: Skip, debug: , when: false}
  - {name: Count, set_stats: {data: {runs: 1}}}
  - {name: Excuse, command: 'false', ignore_errors: true}
  - {name: Break, fail: {msg: broken}, when: inventory_hostname == 'h2'}
  handlers:
  - {name: Reload, debug: {msg: reloaded}}";

/// Writes a line for each call, in the project's folder.
const RECORDER: &str = "from ansible import context
from ansible.plugins.callback import CallbackBase
class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, 'KIND', 'recorder'
    def note(self, *words):
        with open('FILE', 'a') as file:
            print(*words, file=file)
    def v2_playbook_on_play_start(self, play):
        self.note('play', play.name, play.get_variable_manager().get_vars(play=play).get('given'))
        self.note('given', context.CLIARGS['extra_vars'])
    def v2_playbook_on_task_start(self, task, is_conditional):
        self.note('task', task.get_name(), task.action, task.get_path().rpartition('/')[2])
    def v2_playbook_on_handler_task_start(self, task):
        self.note('handler', task.get_name())
    def v2_runner_on_ok(self, result):
        it = result._result
        self.note('ok', result._host.name, it['changed'], it.get('stdout'), 'censored' in it, len(it.get('results', [])))
    def v2_runner_item_on_ok(self, result):
        self.note('item', result._host.name, result._result['item'], result._result['stdout_lines'])
    def v2_runner_on_skipped(self, result):
        self.note('skipped', result._host.name)
    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.note('failed', result._host.name, bool(ignore_errors), result._result.get('rc'))
    def v2_playbook_on_stats(self, stats):
        self.note('stats', [stats.summarize(host) for host in sorted(stats.processed)], stats.custom)";

fn recorder(kind: &str, file: &str) -> String {
    RECORDER.replace("KIND", kind).replace("FILE", file)
}

#[test]
fn a_projects_callback_hears_the_same_with_each_ansible_core() {
    Ansible::each(|ansible| {
        let [ours, theirs] = [DROVER.into(), ansible.program("ansible-playbook")].map(|program| {
            let home = local_checkout();
            home.write("callback_plugins/recorder.py", recorder("aggregate", "heard"));
            write_play(&home, TASKS);
            let mut command = home.command(&program);
            ansible.lend(&mut command).args(program.ends_with("drover").then_some("run"));
            let printed = expect(2, command.args(["play.yml", "-i", "inventory.ini", "-e", "given=yes"]));
            assert!(!printed.contains("allback"), "{printed}");
            // Hosts answer in any order.
            let heard = home.read("heard");
            let tasks =
                heard.split("\ntask ").map(|part| std::collections::BTreeSet::from_iter(part.lines()));
            format!("{:#?}", Vec::from_iter(tasks))
        });
        assert_eq!(ours, theirs);
    });
}

#[test]
fn junit_profile_tasks_the_log_and_the_retry_file_have_the_run() {
    let home = local_checkout();
    let settings = "callbacks_enabled = junit, ansible.posix.profile_tasks\nlog_path = run.log\nretry_files_enabled = yes";
    home.write("ansible.cfg", format!("[defaults]\n{settings}"));
    write_play(&home, &format!("  - {{name: Rest, command: sleep 1}}{TASKS}"));
    let printed = expect(2, run(&home, "play.yml").env("JUNIT_OUTPUT_DIR", "reports"));
    let summary = printed.lines().find(|line| line.starts_with("Rest ---")).expect(&printed);
    let seconds: f64 = summary.rsplit(' ').next().unwrap().trim_end_matches('s').parse().unwrap();
    assert!(seconds >= 1.0 && printed.matches("PLAY RECAP").count() == 1, "{printed}");
    let report = home.join("reports").read_dir().unwrap().next().unwrap().unwrap();
    let report = home.read(report.path());
    assert!(report.contains("[h2] all: Break") && report.contains(r#"errors="1""#), "{report}");
    let log = home.read("run.log");
    assert!(log.contains("TASK [Greet]") && log.contains("fatal: [h2]"), "{log}");
    assert!(!report.contains("hush") && !log.contains("hush"));
    assert_eq!(home.read("play.retry"), "h2\n");
}

#[test]
fn a_stdout_callback_has_standard_output_to_itself_and_sees_no_secret() {
    let home = local_checkout();
    write_play(&home, "  - {name: Tell, command: 'echo {{ token }}'}");
    home.write("token", "correct-horse");
    let mut command = run(&home, "play.yml --secret token=@token");
    let output = command.env("ANSIBLE_STDOUT_CALLBACK", "ansible.posix.json").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(report["plays"][0]["tasks"][0]["hosts"]["h2"]["stdout"], "********", "{report}");
    assert_eq!(report["stats"]["h1"]["changed"], 1);
}

#[test]
fn ara_records_the_run() {
    let home = local_checkout();
    write_play(&home, TASKS);
    let program = |name: &str| {
        let mut command = home.command(Ansible::NEWEST.program(name));
        Ansible::NEWEST.lend(&mut command).env("PYTHONWARNINGS", "ignore").env("ARA_TIME_ZONE", "UTC");
        command
    };
    let plugins = expect(0, program("python").args(["-m", "ara.setup.callback_plugins"]));
    expect(
        2,
        run(&home, "play.yml").env("ANSIBLE_CALLBACK_PLUGINS", plugins.trim()).env("ARA_TIME_ZONE", "UTC"),
    );
    let listed = expect(0, program("ara").args(["result", "list", "-f", "value", "-c", "status"]));
    let count = |status| listed.lines().filter(|line| *line == status).count();
    assert_eq!(["changed", "ok", "skipped", "failed"].map(count), [4, 3, 3, 1], "{listed}");
}

#[test]
fn a_callback_that_hangs_fails_or_exits_delays_no_host() {
    let home = local_checkout();
    let plugin = |body: &str| {
        format!(
            "import os, sys, time\nfrom ansible.plugins.callback import CallbackBase\nclass CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE = 2.0, 'aggregate'\n    def v2_playbook_on_play_start(self, play):\n        {body}"
        )
    };
    home.write("callback_plugins/slow.py", plugin("while not os.path.exists('done'): time.sleep(0.05)"));
    home.write("callback_plugins/leaver.py", plugin("sys.exit(3)"));
    home.write(
        "callback_plugins/setter.py",
        plugin("play.get_variable_manager().set_host_variable('h1', 'a', 1)"),
    );
    let tagger = plugin("play.get_plays()").replace("on_play_start", "on_start");
    home.write("callback_plugins/tagger.py", tagger);
    write_play(&home, "  - command: 'true'\n  - command: touch done");
    let printed = expect(0, &mut run(&home, "play.yml"));
    assert!(
        printed.lines().any(|line| line.contains("tagger") && line.contains("cannot change its")),
        "{printed}"
    );
    assert!(
        printed.contains("leaver cannot end a run") && printed.contains("cannot change its"),
        "{printed}"
    );
    assert_eq!(recap::read(&printed).len(), 2);
}

#[test]
fn after_a_takeover_a_report_is_whole_and_no_notification_is_sent_again() {
    let site = Site::new(DROVER);
    site.list_local(["h1"]);
    let mut daemon = serve(&site, &[]);
    let [report, sent] = ["report", "sent"].map(|name| site.home.join(name));
    site.home.write("project/callback_plugins/a.py", recorder("aggregate", report.to_str().unwrap()));
    site.home.write("project/callback_plugins/n.py", recorder("notification", sent.to_str().unwrap()));
    let (first, second) = (site.home.held("first"), site.home.held("second"));
    let tasks = format!("- {{name: One, shell: \"{first}\"}}\n- {{name: Two, shell: \"{second}\"}}");
    let id = submit(&site, &daemon, &tasks, &[]);
    let heard = |file| std::fs::read_to_string(file).unwrap_or_default();
    wait_for("the first task to be heard of", || heard(&sent).contains("task One"));
    // The cursor is stored once a second.
    drover_testkit::stays("no result", || !heard(&sent).contains("ok h1"));
    site.home.release("first");
    wait_for("the second task to be heard of", || heard(&sent).contains("task Two"));
    daemon.crash();
    let daemon = serve(&site, &[]);
    site.home.release("second");
    site.await_status(&daemon, id.trim(), "ready");
    wait_for("the end to be heard of", || [&report, &sent].iter().all(|file| heard(file).contains("stats")));
    assert_eq!([&report, &sent].map(|file| heard(file).matches("task One").count()), [2, 1]);
}

#[test]
fn json_has_a_line_for_each_result_and_one_for_the_end() {
    let home = local_checkout();
    write_play(&home, "  - {name: Tell, debug: {msg: hello}}");
    let output = run(&home, "play.yml --json").output().unwrap();
    let lines =
        Vec::from_iter(serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten());
    assert_eq!(Vec::from_iter(lines.iter().map(|line| &line["kind"])), ["batch", "result", "result", "end"]);
    assert_eq!((&lines[1]["message"], &lines[3]["nodes"][1]["recap"]["ok"]), (&"hello".into(), &1.into()));
}

#[test]
fn what_a_callback_prints_at_several_moments_arrives_as_it_is() {
    let home = local_checkout();
    let plugin = "from ansible.plugins.callback import CallbackBase\nclass CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE = 2.0, 'aggregate'
    def v2_playbook_on_task_start(self, task, is_conditional):
        self._display.display('heard ' + task.name)
        open(task.name, 'w').close()";
    home.write("callback_plugins/speaker.py", plugin);
    let task = |name| format!("  - {{name: {name}, shell: 'until [ -e {name} ]; do sleep 0.05; done'}}\n");
    write_play(&home, &["one", "two", "three"].map(task).concat());
    let printed = expect(0, &mut run(&home, "play.yml"));
    assert!(printed.contains("heard three") && !printed.contains('\0'), "{printed:?}");
}
