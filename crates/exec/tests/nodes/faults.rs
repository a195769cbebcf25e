//! Nodes and links that fail.

use std::sync::Arc;
use std::time::Duration;

use drover_exec::Interruptions;
use drover_exec::{Approach, Executor, Settings};
use drover_model::{Attempt, NodeIx, Verdict};
use drover_testkit::{Host, Quirk, wait_for_async};
use serde_json::json;

use crate::rig::*;

const DROP_SESSIONS: &str = r#"for p in /proc/[0-9]*; do if grep -qs '^sshd[^ ]*: root@' $p/cmdline; then kill ${p#/proc/}; fi; done"#;

#[tokio::test]
async fn a_dropped_connection_neither_fails_nor_repeats_a_task() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = rig.shell(GATED).await;
    let (outcome, ()) = tokio::join!(rig.start(&attempt), async {
        rig.await_output(&attempt, "begun").await;
        for logins in 2..5 {
            host.run(DROP_SESSIONS);
            wait_for_async("another login", async || host.logins() >= logins).await;
            rig.await_output(&attempt, "begun").await;
        }
        host.write("/gate", "");
    });
    assert_eq!((outcome.exit_status, outcome.output.as_str()), (Some(7), "begun\nover\n"));
    assert_eq!(host.read("/runs").unwrap(), "run\n");
}

#[tokio::test]
async fn a_task_that_ends_behind_a_cut_link_is_collected_afterwards() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = rig.shell(GATED).await;
    let (outcome, ()) = tokio::join!(rig.start(&attempt), async {
        rig.await_output(&attempt, "begun").await;
        host.cut_link();
        host.write("/gate", "");
        assert!(rig.shells.probe(rig.login(NodeIx(0))).await.unwrap_err().contains("timed out"));
        host.restore_link();
    });
    assert_eq!((outcome.exit_status, host.read("/runs").unwrap().as_str()), (Some(7), "run\n"));
}

#[tokio::test]
async fn a_power_cut_loses_the_attempt_whether_or_not_its_record_survives() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = rig.shell(GATED).await;
    rig.start_and_crash(&attempt).await;
    host.power_cut();
    host.power_on();
    for _ in ["with its record", "without"] {
        let outcome = rig.resume(&attempt, Approach::Resume).await;
        assert_ended(&outcome, Verdict::Lost, "restarted");
        assert!(outcome.boot.unwrap().boot_id.starts_with(&host.boot_id()) && !outcome.may_be_alive);
        host.run("rm -rf /root/.local");
    }
    assert_eq!(host.read("/runs").unwrap(), "run\n");
}

#[tokio::test]
async fn a_start_for_an_earlier_boot_is_not_delivered_over_a_stale_connection() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = rig.shell("touch /ran").await;
    host.power_cut();
    host.power_on();
    // Long enough for the connection to count as stale.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let outcome = rig.start(&attempt).await;
    assert_eq!((outcome.verdict, host.read("/ran")), (Verdict::WrongBoot, None));
    assert_passed(&rig.start(&Attempt { boot: outcome.boot, ..attempt }).await);
}

#[tokio::test]
async fn a_node_out_of_reach_holds_a_command_that_may_be_alive_until_it_is_put_down() {
    let host = Host::start();
    let rig = Rig::with(&host, Settings { reconnect_seconds: 1, ..settings() });
    let (attempt, unsent) = (rig.shell("echo begun; sleep 4321").await, rig.shell("true").await);
    rig.start_and_crash(&attempt).await;
    host.stop_sshd();
    for attempt in [due_in(1, attempt.clone()), Attempt { deadline: None, ..attempt.clone() }] {
        let outcome = rig.resume(&attempt, Approach::Resume).await;
        assert_ended(&outcome, Verdict::Unreachable, "Connection refused");
        assert!(outcome.may_be_alive && attempt.deadline.is_none_or(|deadline| now() >= deadline));
    }
    let outcome = rig.resume(&due_in(1, unsent), Approach::Start).await;
    assert_eq!((outcome.verdict, outcome.may_be_alive), (Verdict::Unreachable, false));
    let interruptions = Interruptions::default();
    interruptions.kill.cancel();
    let owner = rig.successor();
    let outcome = owner.run(&attempt, Approach::Resume, None, &interruptions).await.unwrap();
    assert_eq!((outcome.verdict, outcome.may_be_alive), (Verdict::Killed, true));
    assert!(!rig.successor().kill_stray(&stray(&attempt)).await);

    host.run("/usr/sbin/sshd -E /run/sshd.log");
    wait_for_async("sshd to listen", async || owner.probe(rig.login(attempt.on)).await.is_ok()).await;
    assert!(owner.kill_stray(&stray(&attempt)).await);
    assert!(!processes(&host).contains("sleep 4321"));
}

#[tokio::test]
async fn another_login_neither_repeats_an_attempt_nor_takes_it_for_dead() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = rig.shell(GATED).await;
    rig.start_and_crash(&attempt).await;
    host.run("mkdir /elsewhere; cp -a /root/.ssh /elsewhere; sed -i s,:/root:,:/elsewhere:, /etc/passwd");
    let outcome = rig.resume(&attempt, Approach::Resume).await;
    assert_ended(&outcome, Verdict::Lost, "another login");
    assert!(outcome.may_be_alive && !rig.successor().kill_stray(&stray(&attempt)).await);
    assert_eq!(rig.resume(&attempt, Approach::Start).await.verdict, Verdict::WrongBoot);
    assert_eq!(host.read("/runs").unwrap(), "run\n");
}

#[tokio::test]
async fn a_full_disk_fails_a_task_without_running_it_and_leaves_the_connection_sound() {
    let host = Host::with(&[Quirk::FullDisk]);
    let rig = Rig::on(&host);
    let upload = json!({"path": "/file", "data": "touch /run/ran\n".repeat(99_999)});
    for _ in ["without a record folder", "with one"] {
        assert_ended(&rig.run_shell("touch /run/ran").await, Verdict::Failed, "No space left on device");
        assert_ended(
            &rig.run("upload_file", upload.clone()).await,
            Verdict::Failed,
            "No space left on device",
        );
        host.free_disk();
        assert_passed(&rig.run_shell("true").await);
        host.fill_disk();
    }
    assert_eq!((host.read("/run/ran"), host.logins()), (None, 1));
}

#[tokio::test]
async fn a_disk_that_fills_up_under_a_task_does_not_change_its_result() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = rig.shell("echo begun; until [ -e /run/gate ]; do sleep 0.05; done; seq 999999").await;
    let (outcome, ()) = tokio::join!(rig.start(&attempt), async {
        rig.await_output(&attempt, "begun").await;
        host.fill_disk();
        host.write("/run/gate", "");
    });
    assert_passed(&outcome);
}

#[tokio::test]
async fn a_wrong_host_key_is_named() {
    let host = Host::with(&[Quirk::WrongHostKey]);
    let rig = Rig::on(&host);
    assert!(
        rig.shells.probe(rig.login(NodeIx(0))).await.unwrap_err().contains("Host key verification failed")
    );
}

#[tokio::test]
async fn a_refused_login_is_never_tried_again() {
    let host = Host::with(&[Quirk::RefusedLogin]);
    let rig = Rig::on(&host);
    let boot = Arc::new(drover_model::Boot { boot_id: "earlier".to_owned(), ..Default::default() });
    let attempt =
        Attempt { boot: Some(boot), ..rig.unprobed(0, rig.action("shell", json!({"cmd": "true"}), PLAIN)) };
    assert_ended(&rig.start(&attempt).await, Verdict::Unreachable, "Permission denied");
    rig.shells.forget(&attempt);
    rig.shells.flush().await;
    let refusals = wait_for_async("the log", async || {
        Some(host.run("cat /run/sshd.log").matches("authenticating user").count()).filter(|&count| count > 0)
    });
    assert_eq!(refusals.await, 1);
}

#[tokio::test]
async fn a_refusal_by_sudo_fails_the_task_and_does_not_make_the_node_offline() {
    let host = Host::with(&[Quirk::Unprivileged]);
    let outcome = Rig::becoming(&host, "nonesuch").run_shell("true").await;
    assert_ended(&outcome, Verdict::Failed, "cannot become nonesuch: sudo: unknown user");
}

#[tokio::test]
async fn a_checkup_names_what_a_node_lacks() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let checkup = rig.shells.examine(&host.target()).await.unwrap();
    assert_eq!(
        (checkup.record_folder.as_str(), checkup.problems.len()),
        ("/root/.local/state/drover/records", 0)
    );
    host.run("rm /usr/bin/setsid /usr/bin/rsync");
    host.fill_disk();
    let checkup = rig.successor().examine(&host.target()).await.unwrap();
    assert_eq!(checkup.optional_tools_missing, ["rsync"]);
    assert!(
        checkup.problems[0].contains("setsid") && checkup.problems[1].contains("No space"),
        "{checkup:?}"
    );
}
