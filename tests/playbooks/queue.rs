//! `playbook_deploy` over the queue, and `drover submit`.

use drover_testkit::request::envelope;
use drover_testkit::{Marks, Site};
use serde_json::{Value, json};

use crate::{DROVER, printed};

fn site() -> Site {
    let site = Site::new(DROVER);
    site.list_local(["1", "2", "3"]);
    site
}

/// A request for one play on all hosts.
fn request(play: Value, more: Value) -> Value {
    let mut play = play;
    (play["hosts"], play["gather_facts"]) = ("all".into(), false.into());
    let mut args = more;
    args["playbook"] = "site.yml".into();
    args["files"]["site.yml"] = json!([play]).to_string().into();
    envelope("playbook_deploy", "deploy_resp", args)
}

#[test]
fn a_bundle_is_reported_like_a_graph_with_one_status_for_each_node() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let tasks = json!([
        {"name": "Write", "template": {"src": "motd.j2", "dest": "{{ folder }}/{{ inventory_hostname }}"}},
        {"name": "Check", "shell": "test {{ inventory_hostname }} = 1"},
        {"name": "Check", "debug": {}, "when": false},
    ]);
    let more = json!({
        "files": {"templates/motd.j2": "{{ greeting }}", "host_vars/1.yml": "greeting: hi", "group_vars/all.yml": "greeting: hello"},
        "variables": {"folder": site.home.folder()},
        "limit": "all:!3",
    });
    let transcript = site.controller.deploy(&request(json!({"tasks": tasks}), more));
    assert_eq!(transcript.outcome(), "error: 1=ready 2=error");
    assert_eq!(
        ["Write", "Check", "Check (2)"].map(|task| transcript.task("1", task)),
        ["ready", "ready", "skipped"].map(Some)
    );
    assert_eq!(transcript.cause("2"), "task \"Check\" failed: exit status 1");
    assert_eq!(["1", "2", "3"].map(|uid| site.home.read(uid)), ["hi", "hello", ""]);
}

#[test]
fn a_stop_awaits_the_running_task_of_a_playbook_that_another_daemon_has_taken_over() {
    let mut site = site();
    let mut daemon = site.serve(&["--lease-seconds", "2"]);
    let tasks =
        json!([{"name": "slow", "shell": site.home.held("slow")}, {"shell": site.home.mark("later")}]);
    let request = request(json!({"serial": 1, "tasks": tasks}), json!({}));
    site.controller.send(&request);
    site.home.await_mark("slow");
    daemon.restart();
    let stop = site.controller.stop(&request);
    site.await_state(&request, "stopping");
    site.home.release("slow");

    let transcript = site.controller.await_end(&request);
    assert_eq!(transcript.outcome(), "error: 1=stopped 2=stopped 3=stopped");
    assert_eq!(
        (transcript.task("1", "slow"), site.home.runs("slow"), site.home.count("later")),
        (Some("ready"), (1, 1), 0)
    );
    assert_eq!(site.controller.await_end(&stop).status(), Some("ready"));
}

#[test]
fn a_wrong_bundle_is_refused_with_the_cause() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let outside = site.home.write("outside.yml", "[]");
    let requests = [
        (request(json!({"tasks": [{"import_tasks": "missing.yml"}]}), json!({})), "there is no file"),
        (request(json!({}), json!({"inventory": outside})), "leads out of the bundle"),
        (request(json!({}), json!({"files": {"../a": ""}})), "leads out of the bundle"),
        (request(json!({}), json!({"dry_run": true})), "unknown field `dry_run`"),
        (request(json!({}), json!({"variables": "hunter2"})), "expected a map"),
        (request(json!({"tasks": [{"apt": {"name": "hunter2"}}]}), json!({})), "site.yml:1:"),
    ];
    for (request, expected) in requests {
        let transcript = site.controller.deploy(&request);
        assert!(
            transcript.error().contains(expected) && !transcript.error().contains("hunter2"),
            "{}",
            transcript.error()
        );
    }
    assert_eq!(site.home.read("stolen"), "");
}

#[test]
fn submit_packs_what_a_playbook_needs_with_or_without_an_inventory() {
    let site = site();
    let daemon = site.serve(&[]);
    let home = &site.home;
    home.write("work/site.yml", "[{hosts: all, gather_facts: false, roles: [motd]}]");
    home.write(
        "work/roles/motd/tasks/main.yml",
        "[{copy: {src: '{{ role_path }}/files/{{ kind }}.txt', dest: '{{ out }}/{{ inventory_hostname }}'}}]",
    );
    home.write("work/roles/motd/files/plain.txt", "plain");
    home.write("work/roles/motd/files/fancy.txt", "fancy");
    home.write("work/group_vars/all.yml", "kind: plain");
    home.write("work/host_vars/2.yml", "kind: fancy");
    home.write("stage/hosts.ini", "own ansible_connection=local");
    home.write("stage/host_vars/own.yml", "kind: fancy");
    for flags in [&["--limit", "1,2"], &["-i", "stage/hosts.ini"]] {
        let mut submit =
            site.drover(&["submit", "work/site.yml", "--watch", "-e", &format!("out={}", home.folder())]);
        let output = submit
            .args(flags)
            .env("DROVER_SERVER", daemon.url())
            .env("DROVER_TOKEN", site.token())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", printed(&output));
    }
    assert_eq!(["1", "2", "3", "own"].map(|uid| home.read(uid)), ["plain", "fancy", "", "fancy"]);
}
