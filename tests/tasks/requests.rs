//! Whole requests that use the task types.

use drover_testkit::request::{chain, deploy, envelope};
use drover_testkit::{Host, Quirk, Site};
use serde_json::json;

use crate::{DROVER, task};

#[test]
fn types_work_together_through_sudo_and_a_noop_run_changes_nothing() {
    let mut site = Site::new(DROVER);
    let (node, master) = (Host::with(&[Quirk::Unprivileged]), Host::start());
    site.list([node.inventory_line("1") + " ansible_become=true", master.inventory_line("master")]);
    let daemon = site
        .serve_with("[nodes.site_types]\nregister = { command = 'cat >/registered', runs_on = 'master' }");
    let secret = "correct horse";
    let tasks = [
        task("key", "master_shell", json!({"cmd": "echo key >/key"})),
        task("copy", "copy_files", json!({"files": [{"src": "/key", "dst": "/srv/in/key"}]})),
        task("upload", "upload_file", json!({"path": "/srv/in/secret", "data": secret})),
        task(
            "uploads",
            "upload_files",
            json!({"nodes": [{"uid": "master", "files": [{"dst": "/note", "data": secret}]}]}),
        ),
        task("sync", "sync", json!({"src": "/srv/in/", "dst": "/srv/out"})),
        task("register", "register", json!({"rack": 4})),
    ];
    let graph = json!({"1": chain("1", tasks)});

    let mut noop = deploy(graph.clone());
    noop["args"]["noop_run"] = true.into();
    let transcript = site.controller.deploy(&noop);
    assert_eq!(
        (transcript.task("1", "key"), transcript.task("1", "upload")),
        (Some("ready"), Some("skipped"))
    );
    assert_eq!(
        (node.run("ls /srv"), master.read("/key"), master.read("/registered")),
        (String::new(), None, None)
    );

    let transcript = site.controller.deploy(&deploy(graph));
    assert_eq!(transcript.outcome(), "ready: 1=ready");
    assert_eq!(node.run("cd /srv/out; stat -c %U key; cat key secret"), format!("root\nkey\n{secret}"));
    assert_eq!(master.read("/note").unwrap(), secret);
    assert!(master.read("/registered").unwrap().contains(r#""rack":4"#));
    assert!(
        !daemon.log().contains(secret)
            && transcript.entries().all(|entry| !entry.to_string().contains(secret))
    );
}

#[test]
fn execute_tasks_runs_by_priority_and_stops_at_a_failure() {
    let (mut site, host) = (Site::new(DROVER), Host::start());
    site.list_host("1", &host);
    let _daemon = site.serve(&[]);
    let tasks = json!([
        {"type": "shell", "uids": [1], "priority": 3, "parameters": {"cmd": "touch /late"}},
        {"type": "shell", "uids": [1], "priority": 2, "id": "check", "parameters": {"cmd": "cat /early >>/seen; false", "retries": 1}},
        {"type": "upload_file", "uids": [1], "priority": 1, "parameters": {"path": "/early", "data": "x"}},
    ]);
    let transcript =
        site.controller.deploy(&envelope("execute_tasks", "tasks_resp", json!({"tasks": tasks})));
    assert_eq!(
        (transcript.status(), host.read("/seen"), host.read("/late")),
        (Some("error"), Some("xx".to_owned()), None)
    );
}
