//! The actions of playbooks.

use std::sync::Arc;

use drover_exec::Executor;
use drover_model::{Action, Attempt, Outcome, Verdict};
use drover_testkit::{Host, Quirk, wait_for_async};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::rig::*;

pub(crate) async fn prepare(rig: &Rig, action: &str, call: Value) -> Attempt {
    let action =
        Action { task_type: format!("ansible.{action}"), parameters: to_raw_value(&call).expect("JSON") };
    Attempt { deadline: None, ..rig.probed(rig.unprobed(0, Arc::new(action))).await }
}

async fn call(rig: &Rig, action: &str, args: Value) -> (Outcome, Value) {
    let outcome = rig.start(&prepare(rig, action, json!({"args": args, "capture": true})).await).await;
    let result = Value::Object(outcome.data.as_deref().cloned().unwrap_or_default());
    (outcome, result)
}

async fn passes(rig: &Rig, action: &str, args: Value) -> Value {
    let (outcome, result) = call(rig, action, args).await;
    assert_passed(&outcome);
    result
}

async fn fails(rig: &Rig, action: &str, args: Value, msg: &str) -> Value {
    let (outcome, result) = call(rig, action, args).await;
    assert!(outcome.verdict == Verdict::Failed && result["msg"].to_string().contains(msg), "{outcome:?}");
    result
}

async fn changes_once(rig: &Rig, action: &str, args: Value) {
    for changed in [true, false] {
        assert_eq!(passes(rig, action, args.clone()).await["changed"], changed, "{args}");
    }
}

fn both_kinds_of_host() -> [Host; 2] {
    [Host::start(), Host::with(&[Quirk::BusyBox])]
}

#[tokio::test]
async fn shell_keeps_its_streams_apart_and_only_if_they_are_read() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let result =
        fails(&rig, "shell", json!({"cmd": "cat; pwd >&2; exit 3", "stdin": "in", "chdir": "~"}), "non-zero")
            .await;
    assert_eq!(
        json!([result["stdout"], result["stderr"], result["rc"], result["changed"]]),
        json!(["in", "/root", 3, true])
    );
    let unread = json!({"args": {"cmd": "echo ${BASH_VERSION:+$WHO}", "executable": "/bin/bash"}, "environment": {"WHO": "a 'b'"}});
    let outcome = rig.start(&prepare(&rig, "shell", unread).await).await;
    assert_eq!((outcome.output.as_str(), outcome.data.unwrap().get("stdout")), ("a 'b'\n", None));
    assert_eq!(passes(&rig, "raw", json!({"cmd": "echo a"})).await["stdout"], "a\n");
    assert_eq!(passes(&rig, "shell", json!({"cmd": "sleep 99 & echo a >&2"})).await["stderr"], "a");
}

#[tokio::test]
async fn command_runs_no_shell_and_obeys_creates_and_removes() {
    for host in both_kinds_of_host() {
        let rig = Rig::on(&host);
        assert_eq!(
            passes(&rig, "command", json!({"cmd": "echo $HOME * '| a  b' #c"})).await["stdout"],
            "/root * | a  b #c"
        );
        changes_once(
            &rig,
            "command",
            json!({"argv": ["touch", "a b.1"], "chdir": "/tmp", "creates": "a b.*"}),
        )
        .await;
        changes_once(&rig, "command", json!({"cmd": "rm '/tmp/a b.1'", "removes": "/tmp/a b.1"})).await;
        let result = fails(&rig, "command", json!({"cmd": "nonesuch"}), "nonesuch").await;
        assert_eq!(json!([result["rc"], result["changed"]]), json!([2, false]));
    }
}

#[tokio::test]
async fn a_script_runs_even_if_the_records_are_on_a_noexec_mount() {
    let host = Host::with(&[Quirk::NoexecTmp]);
    let rig =
        Rig::with(&host, drover_exec::Settings { record_folder: "/tmp/records".to_owned(), ..settings() });
    let script = json!({"content": "#!/bin/bash -u\necho \"${2^^}\" $-", "cmd": "name a 'b c'"});
    assert_eq!(passes(&rig, "script", script).await["stdout"], "B C huB\n");
}

#[tokio::test]
async fn no_log_hides_the_output_even_from_a_peek() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = prepare(&rig, "shell", json!({"args": {"cmd": GATED}, "no_log": true})).await;
    let (outcome, ()) = tokio::join!(rig.start(&attempt), async {
        wait_for_async("output", async || {
            host.try_run("grep -q begun /root/.local/state/*/*/work/*/*.out").status.success()
        })
        .await;
        assert_eq!(rig.shells.peek(&attempt.record()).await.unwrap(), "");
        host.write("/gate", "");
    });
    assert_eq!((outcome.exit_status, outcome.output.as_str()), (Some(7), ""));
    let outcome =
        rig.start(&prepare(&rig, "command", json!({"args": {"cmd": "hunter2"}, "no_log": true})).await).await;
    assert!(!outcome.passed() && !outcome.explanation().contains("hunter2"));
}

#[tokio::test]
async fn copy_changes_only_what_differs() {
    for host in both_kinds_of_host() {
        let rig = Rig::on(&host);
        changes_once(&rig, "copy", json!({"dest": "/f", "content": "one"})).await;
        assert_eq!(host.run("stat -c %a /f"), "644\n");
        changes_once(&rig, "copy", json!({"dest": "/f", "content": "one", "mode": "u+x,o=", "owner": "app"}))
            .await;
        let binary = json!({"args": {"dest": "/f", "backup": true}, "file": rig.blob(&b"\0\xff"[..])});
        for changed in [true, false] {
            assert_eq!(
                rig.start(&prepare(&rig, "copy", binary.clone()).await).await.data.unwrap()["changed"],
                changed
            );
        }
        assert_eq!(host.run("stat -c '%a %U %s' /f; cat /f.*~"), "740 app 2\none");
        assert_eq!(
            passes(&rig, "copy", json!({"dest": "/f", "content": "", "force": false})).await["changed"],
            false
        );
        changes_once(
            &rig,
            "copy",
            json!({"dest": "~/a/b/", "src": "/f", "remote_src": true, "mode": "0400"}),
        )
        .await;
        assert_eq!(host.run("cmp /f ~/a/b/f; stat -c %a ~/a/b ~/a/b/f"), "755\n400\n");

        changes_once(
            &rig,
            "copy",
            json!({"dest": "/tmp/v", "content": "a b", "validate": "grep -q 'a b' %s"}),
        )
        .await;
        fails(
            &rig,
            "copy",
            json!({"dest": "/tmp/v", "content": "c", "validate": "grep -q 'a b' %s"}),
            "validate",
        )
        .await;
        assert_eq!(host.run("ls -A /tmp; cat /tmp/v"), "v\na b");
        fails(&rig, "copy", json!({"dest": "/no/f", "content": ""}), "/no does not exist").await;
    }
}

#[tokio::test]
async fn file_reaches_each_state_and_then_changes_nothing() {
    for host in both_kinds_of_host() {
        let rig = Rig::on(&host);
        changes_once(
            &rig,
            "file",
            json!({"path": "/d/e", "state": "directory", "mode": "2750", "group": "app"}),
        )
        .await;
        assert_eq!(host.run("stat -c '%a %G' /d /d/e"), "2750 app\n2750 app\n");
        changes_once(&rig, "file", json!({"path": "/d/e", "mode": "0755"})).await;
        assert_eq!(passes(&rig, "file", json!({"path": "/d/e/f", "state": "touch"})).await["changed"], true);
        changes_once(
            &rig,
            "file",
            json!({"path": "/d", "recurse": true, "owner": "app", "mode": "u=rwX,go="}),
        )
        .await;
        assert_eq!(host.run("stat -c '%a %U' /d/e /d/e/f"), "700 app\n600 app\n");
        changes_once(&rig, "file", json!({"path": "/current", "state": "link", "src": "d"})).await;
        changes_once(&rig, "file", json!({"path": "/current", "state": "link", "src": "/d/e"})).await;
        changes_once(&rig, "file", json!({"path": "/hard", "state": "hard", "src": "/d/e/f"})).await;
        assert_eq!(host.run("readlink /current; ls /d; stat -c %h /hard"), "/d/e\ne\n2\n");
        fails(&rig, "file", json!({"path": "/hard", "state": "link", "src": "/d"}), "refusing").await;
        fails(&rig, "file", json!({"path": "/dangling", "state": "link", "src": "/none"}), "does not exist")
            .await;
        changes_once(&rig, "file", json!({"path": "/d", "state": "absent"})).await;
        changes_once(&rig, "file", json!({"path": "/current", "state": "absent"})).await;
        fails(&rig, "file", json!({"path": "/d", "mode": "0644"}), "is absent").await;
    }
}

#[tokio::test]
async fn stat_ping_and_setup_describe_the_node() {
    for host in both_kinds_of_host() {
        let rig = Rig::on(&host);
        host.run("printf abc >/f; chmod 4640 /f; ln -s f /l");
        assert_eq!(
            passes(&rig, "stat", json!({"path": "/none"})).await,
            json!({"changed": false, "stat": {"exists": false}})
        );
        let link = passes(&rig, "stat", json!({"path": "/l"})).await["stat"].take();
        assert_eq!(json!([link["islnk"], link["lnk_target"], link["lnk_source"]]), json!([true, "f", "/f"]));
        let file = passes(&rig, "stat", json!({"path": "/l", "follow": true})).await["stat"].take();
        let seen =
            ["mode", "size", "pw_name", "isreg", "isuid", "rgrp", "wgrp", "checksum"].map(|key| &file[key]);
        assert_eq!(
            json!(seen),
            json!(["4640", 3, "root", true, true, true, false, "a9993e364706816aba3e25717850c26c9cd0d89d"])
        );

        assert_eq!(passes(&rig, "ping", json!({})).await["ping"], "pong");
        host.write("/etc/os-release", "ID=ubuntu\nVERSION_ID=\"24.04\"\n");
        let facts = passes(&rig, "setup", json!({})).await["ansible_facts"].take();
        assert_eq!(facts["ansible_hostname"], host.run("hostname").trim());
        assert_eq!(facts["ansible_architecture"], host.run("uname -m").trim());
        assert_eq!(facts["ansible_date_time"]["year"], host.run("date +%Y").trim());
        assert_eq!(
            json!([facts["ansible_os_family"], facts["ansible_env"]["HOME"]]),
            json!(["Debian", "/root"])
        );
    }
}

#[tokio::test]
async fn a_service_is_only_ordered_to_do_what_it_does_not_already() {
    let host = Host::start();
    let rig = Rig::on(&host);
    host.write("/etc/systemd/system/web.service", "[Service]\nExecStart=true\n");
    changes_once(&rig, "service", json!({"name": "web", "state": "started", "enabled": true})).await;
    let result =
        passes(&rig, "systemd", json!({"name": "web", "state": "restarted", "daemon_reload": true})).await;
    assert_eq!(json!([result["changed"], result["status"]["ActiveState"]]), json!([true, "active"]));
    changes_once(&rig, "systemd", json!({"name": "web", "state": "stopped", "enabled": false})).await;
    let orders = "enable web\nstart web\ndaemon-reload\nrestart web\ndisable web\nstop web\n";
    assert_eq!(host.read("/var/log/systemctl").unwrap(), orders);
    fails(&rig, "service", json!({"name": "none", "state": "started"}), "Could not find").await;

    host.write(
        "/etc/init.d/old",
        "#!/bin/sh\ncase $1 in start) touch /on;; stop) rm /on;; status) [ -e /on ];; *) false;; esac",
    );
    host.run("chmod +x /etc/init.d/old; rmdir /run/systemd/system");
    changes_once(&rig, "service", json!({"name": "old", "state": "started"})).await;
    fails(&rig, "service", json!({"name": "old", "state": "reloaded"}), "Unable to reload").await;
    changes_once(&rig, "service", json!({"name": "old", "state": "stopped"})).await;
}

#[tokio::test]
async fn wait_for_watches_ports_and_files() {
    for host in both_kinds_of_host() {
        let rig = Rig::on(&host);
        let (ip, port) = (host.address().ip(), host.address().port());
        passes(&rig, "wait_for", json!({"port": port})).await;
        passes(&rig, "wait_for", json!({"port": port, "search_regex": "^SSH-[0-9]", "connect_timeout": 1}))
            .await;
        passes(&rig, "wait_for", json!({"port": 9, "state": "stopped"})).await;
        passes(&rig, "wait_for", json!({"port": 9, "state": "drained"})).await;
        fails(&rig, "wait_for", json!({"port": 9, "timeout": 0}), "Timeout when waiting for 127.0.0.1:9")
            .await;
        fails(
            &rig,
            "wait_for",
            json!({"host": ip, "port": port, "state": "drained", "timeout": 0}),
            "to drain",
        )
        .await;
        host.write("/log", "starting\n");
        fails(
            &rig,
            "wait_for",
            json!({"path": "/log", "search_regex": "rea+dy", "timeout": 0, "msg": "mine"}),
            "mine",
        )
        .await;
        passes(&rig, "shell", json!({"cmd": "(sleep 0.5; echo ready >>/log) &"})).await;
        passes(&rig, "wait_for", json!({"path": "/log", "search_regex": "rea+dy"})).await;
    }
}

#[tokio::test]
async fn reboot_waits_for_a_new_boot_and_for_its_test() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let result = passes(
        &rig,
        "reboot",
        json!({"test_command": "echo try >>/tmp/tries; [ $(wc -l </tmp/tries) = 2 ]"}),
    )
    .await;
    assert_eq!(
        (&result["rebooted"], host.run("cat /tmp/tries; wc -l </var/log/boots").as_str()),
        (&json!(true), "try\ntry\n2\n")
    );
    fails(&rig, "reboot", json!({"reboot_command": "true", "reboot_timeout": 1}), "Timed out").await;
}

#[tokio::test]
async fn a_result_has_every_byte_or_its_task_fails() {
    let limit = std::num::NonZeroU32::new(400_000).unwrap();
    let rig = Rig::new(
        vec![drover_model::Target::LOCAL],
        drover_model::Target::LOCAL,
        drover_exec::Settings { max_result_bytes: limit, ..settings() },
    );
    let result = passes(&rig, "shell", json!({"cmd": r"printf 'a\0\377'; seq 60000"})).await;
    let printed = drover_model::text::to_bytes(result["stdout"].as_str().unwrap().to_owned());
    assert!(printed.starts_with(b"a\0\xff1\n") && printed.len() == 3 + 348_893);
    let (outcome, _) = call(&rig, "shell", json!({"cmd": "seq 900000"})).await;
    assert_ended(&outcome, Verdict::Failed, "max_result_bytes");
}
