//! What holds for every attempt, on every kind of node.

use std::num::NonZeroU32;

use drover_exec::Interruptions;
use drover_exec::{Approach, Executor, History, Settings};
use drover_model::{Attempt, Timestamp, Verdict, Whereabouts};
use drover_testkit::{Host, Quirk, wait_for, wait_for_async};
use futures_util::future::join_all;
use serde_json::json;

use crate::rig::*;

/// Results, uploads, attaching and killing, which between them use all of the node script.
async fn exercise(host: &Host, rig: &Rig, user: &str) {
    let outcome = rig.run_shell("id -un; echo \"it's\" >&2; printf end; exit 3").await;
    assert_eq!((outcome.exit_status, outcome.output), (Some(3), format!("{user}\nit's\nend")));
    assert_eq!(rig.run_shell("true").await.output, "");
    let every_byte = rig.run_shell(r"printf ' \\\001\201\202\210\303\251%%s\t \nmore\n'").await.output;
    assert_eq!(every_byte, " \\\x01\u{fffd}\u{fffd}\u{fffd}é%s\t \nmore\n");
    let flood = rig.run_shell("echo first; seq 500000; echo last").await.output;
    assert!(flood.starts_with("first\n1\n") && flood.ends_with("500000\nlast\n") && flood.len() <= 256 << 10);

    assert_passed(&rig.run("upload_file", json!({"path": "/tmp/new/file", "data": "é\0\n"})).await);
    assert_eq!(host.run("stat -c %U /tmp/new/file; cat /tmp/new/file"), format!("{user}\né\0\n"));

    let gated = rig.shell(&GATED.replace(" /gate", " /tmp/gate").replace("/runs", "/tmp/runs")).await;
    rig.start_and_crash(&gated).await;
    let (outcome, ()) = tokio::join!(rig.resume(&gated, Approach::Resume), async {
        wait_for_async("a watcher", async || host.run("find / -xdev -name '*.wake'").contains("wake")).await;
        host.write("/tmp/gate", "");
    });
    assert_eq!((outcome.exit_status, outcome.output.as_str()), (Some(7), "begun\nover\n"));
    assert_eq!(host.run("cat /tmp/runs"), "run\n");

    let outcome = rig.start_and_kill(&rig.shell("trap '' TERM; sleep 4321 & echo begun; wait").await).await;
    assert_eq!(
        (outcome.verdict, outcome.may_be_alive, outcome.output.contains("begun")),
        (Verdict::Killed, false, true)
    );
    assert!(!processes(host).contains("sleep 4321"));
}

async fn exercise_as_root(quirks: &[Quirk]) {
    let host = Host::with(quirks);
    exercise(&host, &Rig::on(&host), "root").await;
}

#[tokio::test]
async fn a_plain_node_runs_attempts() {
    exercise_as_root(&[]).await;
}

#[tokio::test]
async fn busybox_is_all_that_a_node_needs() {
    exercise_as_root(&[Quirk::BusyBox]).await;
}

#[tokio::test]
async fn the_login_shell_may_be_tcsh_and_tmp_may_be_noexec() {
    exercise_as_root(&[Quirk::NoexecTmp, Quirk::Tcsh]).await;
}

#[tokio::test]
async fn a_banner_disturbs_nothing() {
    exercise_as_root(&[Quirk::Banner]).await;
}

#[tokio::test]
async fn sh_may_be_bash() {
    let host = Host::start();
    host.run("ln -sf bash /bin/sh");
    exercise(&host, &Rig::on(&host), "root").await;
}

#[tokio::test]
async fn attempts_run_through_sudo() {
    let host = Host::with(&[Quirk::Unprivileged]);
    exercise(&host, &Rig::becoming(&host, "app"), "app").await;
}

#[tokio::test]
async fn a_user_without_a_home_can_be_become() {
    let host = Host::with(&[Quirk::Unprivileged]);
    exercise(&host, &Rig::becoming(&host, "nobody"), "nobody").await;
}

#[tokio::test]
async fn a_command_runs_under_bash_in_its_folder_with_no_input_and_no_arguments() {
    let rig = Rig::local();
    let folder = rig.scratch.write("it's here/file", "").parent().unwrap().to_owned();
    let cmd = "[[ -n $BASH_VERSION ]] && cat && echo $# && ls && [ ! -e /dev/fd/8 -a ! -e /dev/fd/9 ] && echo closed\nnonesuch";
    let outcome = rig.run("shell", json!({"cmd": cmd, "cwd": folder})).await;
    assert_eq!(outcome.exit_status, Some(127));
    assert!(outcome.output.starts_with("0\nfile\nclosed"), "{outcome:?}");
    assert!(outcome.output.ends_with("bash: line 2: nonesuch: command not found\n"), "{outcome:?}");
    let outcome = rig.run("shell", json!({"cmd": "true", "cwd": "/no/such"})).await;
    assert_ended(&outcome, Verdict::Failed, "cannot enter the folder /no/such");
}

#[tokio::test]
async fn owners_who_race_for_a_start_run_it_once_and_all_get_its_result() {
    let rig = Rig::local();
    for round in 0..20 {
        let attempt =
            rig.shell(&format!("echo run >>{}/{round}; echo hi; exit 9", rig.scratch.path().display())).await;
        for outcome in join_all((0..4).map(|_| rig.resume(&attempt, Approach::Resume))).await {
            assert_eq!((outcome.exit_status, outcome.output.as_str()), (Some(9), "hi\n"), "{outcome:?}");
        }
        assert_eq!(rig.scratch.read(round.to_string()), "run\n");
    }
}

#[tokio::test]
async fn attempts_on_one_target_run_side_by_side() {
    let rig = Rig::local();
    let meet = format!(
        "cd {}; mkdir -p in; touch in/$$; until [ $(ls in | wc -l) = 8 ]; do sleep 0.05; done",
        rig.scratch.path().display()
    );
    join_all((0..8).map(|_| rig.run_shell(&meet))).await.iter().for_each(assert_passed);
    assert_eq!(rig.shells.connections(), 1);
}

#[tokio::test]
async fn a_cancelled_start_never_runs() {
    let rig = Rig::local();
    let attempt = rig.shell(&format!("touch {}", rig.scratch.join("ran").display())).await;
    assert_eq!(rig.resume(&attempt, Approach::ResumeOrCancel).await.verdict, Verdict::Cancelled);
    assert_eq!(rig.start(&attempt).await.verdict, Verdict::Cancelled);
    assert!(!rig.scratch.join("ran").exists());
}

#[tokio::test]
async fn a_start_that_was_put_down_or_has_expired_never_runs() {
    let rig = Rig::local();
    let touch = format!("touch {}", rig.scratch.join("ran").display());
    let attempt = rig.shell(&touch).await;
    assert!(rig.shells.kill_stray(&stray(&attempt)).await);
    assert!(rig.finds_ahead(&attempt).await);
    let ancient = Attempt { started_at: Timestamp(0), ..rig.shell(&touch).await };
    assert_ended(&rig.resume(&ancient, Approach::Resume).await, Verdict::Lost, "older");
    assert_eq!(
        rig.resume(&due_in(0, rig.shell(&touch).await), Approach::Resume).await.verdict,
        Verdict::TimedOut
    );
    assert!(!rig.scratch.join("ran").exists());
}

#[tokio::test]
async fn an_attempt_for_no_boot_only_finds_out_the_boot() {
    let rig = Rig::local();
    let known = rig.shell(&format!("touch {}", rig.scratch.join("ran").display())).await;
    for approach in [Approach::Start, Approach::Resume] {
        let outcome = rig.resume(&Attempt { boot: None, ..known.clone() }, approach).await;
        assert_eq!((outcome.verdict, &outcome.boot), (Verdict::WrongBoot, &known.boot));
    }
    let cancelled = rig.resume(&Attempt { boot: None, ..known }, Approach::ResumeOrCancel).await;
    assert_eq!(cancelled.verdict, Verdict::Cancelled);
    assert!(!rig.scratch.join("ran").exists());
}

#[tokio::test]
async fn a_number_that_is_given_out_again_never_gets_the_first_attempts_result() {
    let rig = Rig::local();
    let first = rig.shell("echo first").await;
    assert_passed(&rig.start(&first).await);
    let second = Attempt { id: first.id, ..rig.shell("echo second; exit 3").await };
    assert_eq!(rig.start(&second).await.output, "second\n");
}

#[tokio::test]
async fn nothing_starts_on_a_node_that_has_a_record_which_the_journal_lacks() {
    let rig = Rig::local();
    let (known, unknown) = (rig.shell("true").await, rig.shell("true").await);
    assert_passed(&rig.start(&known).await);
    let history = || History {
        deployment: rig.deployment,
        start_times: vec![known.started_at],
        unstamped: 0,
        read_at: now(),
    };
    assert!(!rig.successor().is_ahead(rig.login(known.on), &history(), Some(&known)).await);

    assert_passed(&rig.start(&unknown).await);
    let history = history();
    assert!(rig.successor().is_ahead(rig.login(known.on), &history, None).await);
    let next = rig.shell(&format!("touch {}", rig.scratch.join("ran").display())).await;
    let refused =
        rig.successor().run(&next, Approach::Start, Some(&history), &Interruptions::default()).await;
    assert_eq!(refused.unwrap_err().uid, "1");
    assert!(!rig.scratch.join("ran").exists());
}

#[tokio::test]
async fn an_abandoned_deployment_is_ended_on_a_node_and_starts_nothing_there() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let late = rig.shell("touch /ran").await;
    rig.start_and_crash(&rig.shell("echo begun; sleep 4321").await).await;
    assert!(
        rig.shells
            .kill_stray(&Whereabouts::Anywhere { deployment: rig.deployment, target: host.target() })
            .await
    );
    assert!(!processes(&host).contains("sleep 4321"));
    assert!(!rig.start(&late).await.passed() && host.read("/ran").is_none());
}

#[tokio::test]
async fn a_deadline_sends_term_once_and_then_kill_to_all_that_the_command_started() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let cmd =
        "timeout 4321 sleep 4321 & trap 'echo term' TERM; echo begun; while :; do sleep 4321 & wait; done";
    let attempt = rig.shell(cmd).await;
    rig.start_and_crash(&attempt).await;
    let outcome = rig.resume(&due_in(1, attempt.clone()), Approach::Resume).await;
    assert_eq!((outcome.verdict, outcome.may_be_alive), (Verdict::TimedOut, false));
    assert_eq!(outcome.output.matches("term\n").count(), 1, "{outcome:?}");
    assert!(!processes(&host).contains("sleep 4321"));
    // An owner that takes over before the verdict is committed comes to the same one.
    assert_eq!(rig.resume(&attempt, Approach::Resume).await.verdict, Verdict::TimedOut);
}

#[tokio::test]
async fn a_recorded_status_wins_over_a_deadline_and_a_kill() {
    let rig = Rig::local();
    let attempt = rig.shell("echo done").await;
    assert_passed(&rig.start(&attempt).await);
    let interruptions = Interruptions::default();
    interruptions.kill.cancel();
    let outcome =
        rig.successor().run(&due_in(0, attempt), Approach::Resume, None, &interruptions).await.unwrap();
    assert_eq!((outcome.verdict, outcome.output.as_str()), (Verdict::Passed, "done\n"));
}

#[tokio::test]
async fn a_child_that_lives_on_neither_holds_its_task_nor_dies_with_a_later_one() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt =
        rig.shell("(until [ -e /gate ]; do sleep 0.05; done; seq 900000; touch /survived) & echo own").await;
    assert_eq!(rig.start(&attempt).await.output, "own\n");
    rig.shells.forget(&attempt);
    rig.shells.flush().await;
    rig.start_and_kill(&rig.shell("echo begun; sleep 99").await).await;
    drop(rig);
    host.write("/gate", "");
    wait_for("the child to finish", || host.read("/survived"));
}

#[tokio::test]
async fn a_command_whose_watcher_is_killed_is_lost() {
    let rig = Rig::local();
    assert_ended(&rig.run_shell("kill -9 $PPID").await, Verdict::Lost, "no exit status");
    assert_eq!(rig.run_shell("kill -9 0").await.exit_status, Some(137));
}

#[tokio::test]
async fn a_command_that_outlives_its_watcher_is_never_taken_for_dead() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let known = rig.start_and_kill(&rig.shell("kill -9 $PPID; echo begun; sleep 4321").await).await;
    assert_eq!((known.verdict, known.may_be_alive), (Verdict::Killed, false));
    assert!(!processes(&host).contains("sleep 4321"));
}

#[tokio::test]
async fn a_stranger_with_the_recorded_pid_is_not_signalled() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = rig.shell("echo begun; exec sleep 4321").await;
    rig.start_and_crash(&attempt).await;
    host.run(r"sed -i -E 's/^(group( [^ ]+){21}) [0-9]+/\1 1/' /root/.local/state/drover/records/claims/*");
    assert!(rig.shells.kill_stray(&stray(&attempt)).await);
    assert!(processes(&host).contains("sleep 4321"));
}

#[tokio::test]
async fn output_is_capped_on_the_node_even_without_a_newline() {
    let host = Host::start();
    let rig = Rig::with(&host, Settings { max_output_bytes: NonZeroU32::new(1000).unwrap(), ..settings() });
    let outcome = rig
        .run_shell(
            "printf head; head -c 200M /dev/zero | tr '\\0' x; du -sk /root/.local >/size 2>/dev/null; printf tail",
        )
        .await;
    assert!(
        outcome.output.starts_with("headx")
            && outcome.output.ends_with("xtail")
            && outcome.output.len() <= 1000
    );
    let kib: u32 = host.run("cut -f1 /size").trim().parse().unwrap();
    assert!(kib < 3000, "{kib} KiB");
    assert_eq!(rig.start_and_kill(&rig.shell("yes begun").await).await.verdict, Verdict::Killed);
}

#[tokio::test]
async fn a_peek_shows_a_line_that_is_not_complete_yet() {
    let rig = Rig::local();
    let outcome = rig.start_and_kill(&rig.shell("printf begun; sleep 99").await).await;
    assert!(outcome.output.starts_with("begun"), "{outcome:?}");
}

#[tokio::test]
async fn a_first_line_that_is_interrupted_stays_whole() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt =
        rig.shell(r"printf 'begun\303'; until [ -e /gate ]; do sleep 0.05; done; printf '\251\n'").await;
    let (outcome, ()) = tokio::join!(rig.start(&attempt), async {
        rig.await_output(&attempt, "begun").await;
        host.write("/gate", "");
    });
    assert_eq!(outcome.output, "beguné\n");
}

#[tokio::test]
async fn an_endless_first_line_is_not_left_to_the_shell_when_drover_goes() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = rig.shell("touch /begun; head -c 2G /dev/zero && touch /through").await;
    tokio::select! {
        outcome = rig.start(&attempt) => panic!("it ended early: {outcome:?}"),
        _ = wait_for_async("the command", async || host.read("/begun")) => {}
    }
    drop(rig);
    wait_for_async("the command to finish", async || host.read("/through")).await;
}

#[tokio::test]
async fn the_child_of_a_silent_command_may_print_an_endless_line() {
    let host = Host::start();
    let child = "(until [ -e /gate ]; do sleep 0.05; done; head -c 100M /dev/zero && touch /survived) &";
    assert_passed(&Rig::on(&host).run_shell(child).await);
    host.write("/gate", "");
    wait_for("the child to finish", || host.read("/survived"));
}

#[tokio::test]
async fn a_command_has_the_locale_of_the_login() {
    for (variable, expected) in [("LANG", "unset 1\n"), ("LC_ALL", "C.UTF-8 1\n")] {
        let host = Host::start();
        host.run(&format!("echo SetEnv {variable}=C.UTF-8 >>/etc/ssh/sshd_config"));
        host.reboot();
        let outcome = Rig::on(&host).run_shell("one=é; echo $(printenv LC_ALL || echo unset) ${#one}").await;
        assert_eq!(outcome.output, expected);
    }
}

#[tokio::test]
async fn a_command_does_not_read_bashrc() {
    let host = Host::start();
    host.write("/root/.bashrc", "echo from bashrc");
    assert_eq!(Rig::on(&host).run_shell("true").await.output, "");
}

#[tokio::test]
async fn a_command_is_in_no_process_list() {
    let host = Host::start();
    let outcome = Rig::on(&host).run_shell("cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ # hunter2").await;
    assert!(outcome.output.contains("bash") && !outcome.output.contains("hunter2"));
}

#[tokio::test]
async fn a_forgotten_attempt_leaves_only_its_claim_which_a_sweep_removes_in_time() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = rig.shell("echo run >>/runs; echo secret").await;
    assert_passed(&rig.start(&attempt).await);
    rig.shells.forget(&attempt);
    rig.shells.flush().await;
    let files = || {
        host.run("cd /root/.local/state/drover/records; find claims work -ignore_readdir_race ! -type d -printf '%p %s\n'")
    };
    wait_for_async("the output to go", async || files() == format!("claims/{} 0\n", attempt.record_name()))
        .await;
    assert!(rig.finds_ahead(&attempt).await);
    assert_eq!(host.read("/runs").unwrap(), "run\n");

    host.run("cd /root/.local/state/drover/records; rm -f swept.*; touch -d '8 days ago' claims/*; touch claims/young");
    let later = rig.successor();
    later.probe(rig.login(attempt.on)).await.unwrap();
    wait_for_async("the sweep", async || files() == "claims/young 0\n").await;
}
