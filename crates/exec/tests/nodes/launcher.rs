//! Attempts that a launcher starts keep the promises of those that the shell starts.

use drover_exec::Interruptions;
use drover_exec::{Approach, Executor};
use drover_model::{Attempt, Verdict};
use drover_testkit::{Host, wait_for, wait_for_async};
use futures_util::future::join_all;
use serde_json::json;

use crate::actions::prepare;
use crate::rig::*;

const LAUNCHER: &str = "/usr/bin/python3 -IS -c exec";

async fn shell(rig: &Rig, cmd: &str) -> Attempt {
    prepare(rig, "shell", json!({"args": {"cmd": cmd}})).await
}

async fn output(rig: &Rig, cmd: &str) -> String {
    rig.start(&shell(rig, cmd).await).await.output
}

#[tokio::test]
async fn a_command_finds_the_same_surroundings_under_a_launcher_as_under_the_shell() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let survey =
        "env | grep -v '^_=' | sort; umask; pwd; ls /proc/$$/fd; grep '^Sig[BI]' /proc/self/status; cat";
    // As in Ansible, `raw` lacks the locale that Python gives to the commands of modules.
    let cmd = format!("export LC_CTYPE=C.UTF-8; {survey}");
    let under_the_shell = rig.start(&prepare(&rig, "raw", json!({"args": {"cmd": cmd}})).await).await.output;
    assert_eq!(output(&rig, survey).await, under_the_shell);
    assert!(output(&rig, r"tr '\0' ' ' </proc/$PPID/cmdline").await.starts_with(LAUNCHER));
}

#[tokio::test]
async fn an_attempt_outlives_its_owner_and_the_launcher_does_not_outlive_both() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let gated = shell(&rig, GATED).await;
    rig.start_and_crash(&gated).await;
    let (outcome, ()) = tokio::join!(rig.resume(&gated, Approach::Resume), async {
        wait_for_async("a watcher", async || host.run("find / -xdev -name '*.wake'").contains("wake")).await;
        host.write("/gate", "");
    });
    assert_eq!((outcome.exit_status, outcome.output.as_str()), (Some(7), "begun\nover\n"));
    assert_eq!(host.run("cat /runs"), "run\n");
    wait_for_async("the launcher to end", async || !processes(&host).contains(LAUNCHER)).await;
}

#[tokio::test]
async fn owners_who_race_for_a_start_run_it_once_and_a_cancelled_one_never() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let (attempt, never) = (shell(&rig, "echo run >>/runs; echo done").await, Interruptions::default());
    let owners = [(); 4].map(|()| rig.successor());
    for outcome in
        join_all(owners.iter().map(|owner| owner.run(&attempt, Approach::Start, None, &never))).await
    {
        assert_eq!(outcome.unwrap().output, "done\n");
    }
    let cancelled = shell(&rig, "echo run >>/runs").await;
    assert_eq!(rig.resume(&cancelled, Approach::ResumeOrCancel).await.verdict, Verdict::Cancelled);
    assert_eq!(rig.start(&cancelled).await.verdict, Verdict::Cancelled);
    assert_eq!(host.run("cat /runs"), "run\n");
}

#[tokio::test]
async fn a_kill_ends_a_flood_that_stays_capped_and_starves_no_other_attempt() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let (flood, interruptions) =
        (shell(&rig, "trap '' TERM; sleep 4321 & echo begun; yes").await, Interruptions::default());
    let beside = async {
        rig.await_output(&flood, "output cut").await;
        assert_eq!(output(&rig, "echo beside").await, "beside\n");
        assert_eq!(host.run("find /root -name '*.out' -size +2304k"), "");
        interruptions.kill.cancel();
    };
    let outcome =
        tokio::join!(rig.shells.run(&flood, Approach::Start, None, &interruptions), beside).0.unwrap();
    assert_eq!((outcome.verdict, outcome.may_be_alive), (Verdict::Killed, false));
    assert!(outcome.output.starts_with("begun\ny\n") && !processes(&host).contains("sleep 4321"));
}

#[tokio::test]
async fn a_child_that_lives_on_can_print_after_the_launcher_has_ended() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let child = "(until [ -e /gate ]; do sleep 0.05; done; seq 100000 && touch /printed) & echo left";
    assert_eq!(rig.resume(&shell(&rig, child).await, Approach::Start).await.output, "left\n");
    wait_for_async("the launcher to end", async || !processes(&host).contains(LAUNCHER)).await;
    host.write("/gate", "");
    wait_for("the child's output", || host.read("/printed").is_some());
}

#[tokio::test]
async fn a_launcher_ignores_term_and_if_it_is_killed_its_attempt_is_lost_and_the_shell_takes_over() {
    let host = Host::start();
    let rig = Rig::on(&host);
    assert_eq!(output(&rig, "pkill python; echo unhurt").await, "unhurt\n");
    let outcome = rig.start(&shell(&rig, "echo run >>/runs; kill -9 $PPID").await).await;
    assert_eq!((outcome.verdict, host.run("cat /runs")), (Verdict::Lost, "run\n".to_owned()));
    assert!(!output(&rig, "cat /proc/$PPID/cmdline").await.contains("python"));
}

#[tokio::test]
async fn the_shell_stands_in_for_a_python_that_is_missing_or_does_not_start() {
    for damage in ["rm /usr/bin/python3", "rm /usr/bin/python3; ln -s /bin/false /usr/bin/python3"] {
        let host = Host::start();
        host.run(damage);
        let rig = Rig::on(&host);
        let outputs = join_all([(); 5].map(|()| output(&rig, "echo run >>/runs; echo done"))).await;
        assert_eq!((outputs.concat(), host.run("cat /runs")), ("done\n".repeat(5), "run\n".repeat(5)));
    }
}

#[tokio::test]
async fn a_full_disk_fails_a_start_and_does_not_change_a_running_tasks_result() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let running =
        shell(&rig, "echo begun; until [ -e /run/gate ]; do sleep 0.05; done; seq 99999; exit 7").await;
    let (outcome, ()) = tokio::join!(rig.start(&running), async {
        rig.await_output(&running, "begun").await;
        host.fill_disk();
        assert_ended(&rig.start(&shell(&rig, "touch /run/ran").await).await, Verdict::Failed, "cannot write");
        host.write("/run/gate", "");
    });
    assert_eq!((outcome.exit_status, host.read("/run/ran")), (Some(7), None));
}

#[tokio::test]
async fn the_shell_starts_what_a_launcher_has_no_descriptors_for() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let limit = "prlimit --nofile=48 --pid $(awk '{ print $4 }' /proc/$PPID/stat)";
    assert_passed(&rig.start(&prepare(&rig, "raw", json!({"args": {"cmd": limit}})).await).await);
    let together = r"echo >>/runs; until [ $(wc -l </runs) = 12 ]; do sleep 0.05; done; cat /proc/$PPID/comm";
    let parents = join_all([(); 12].map(|()| output(&rig, together))).await.concat();
    assert_eq!((parents.matches("python3\n").count(), parents.matches("sh\n").count()), (3, 9));
}
