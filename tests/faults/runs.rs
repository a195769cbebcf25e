//! `drover run` that is interrupted or killed. Its state is in SQLite.

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Marks, Process, Scratch, Transcript, stays};
use serde_json::{Value, json};

use crate::{DROVER, assert_both_ran_once, two_steps};

fn start(home: &Scratch, log: &str, arguments: &[&str]) -> Process {
    let mut command = home.command(DROVER);
    command.args(arguments).env("DROVER_LEASE_SECONDS", "2");
    Process::spawn(command, home.join(format!("{log}.log")))
}

/// Runs `request`, with its reports in the file `<name>.reports`.
fn run(home: &Scratch, name: &str, request: &Value) -> Process {
    home.write("inventory.ini", "1 ansible_connection=local\n");
    home.write(format!("{name}.json"), request.to_string());
    start(
        home,
        name,
        &["run", &format!("{name}.json"), "-i", "inventory.ini", "--reports", &format!("{name}.reports")],
    )
}

fn outcome(home: &Scratch, name: &str) -> String {
    Transcript::of_lines(&home.read(format!("{name}.reports"))).outcome()
}

/// Kills a run of [`two_steps`] in its first task. Returns a later run on that node, and the id that it names.
fn kill_and_follow(home: &Scratch) -> (Process, String) {
    let mut killed = run(home, "killed", &two_steps(home));
    home.await_mark("first");
    killed.crash();

    let mut later = run(home, "later", &deploy(json!({"1": [shell("a", home.mark("later"))]})));
    later.await_log("drover abandon ");
    let advice = later.log();
    let (_, id) = advice.split_once("drover abandon ").expect("it was just there");
    assert!(advice.contains("--continue"), "{advice}");
    (later, id.chars().take_while(|&c| c.is_ascii_hexdigit() || c == '-').collect())
}

#[test]
fn ctrl_c_awaits_the_running_task() {
    let home = Scratch::new();
    let mut run = run(&home, "run", &two_steps(&home));
    home.await_mark("first");
    run.ctrl_c();
    run.await_log(": Ctrl-C");
    home.release("first");
    assert_eq!(run.await_exit().code(), Some(130));
    assert_eq!(outcome(&home, "run"), "error: 1=stopped");
    assert_eq!((home.runs("first"), home.count("second")), ((1, 1), 0));
}

#[test]
fn a_second_ctrl_c_kills_it() {
    let home = Scratch::new();
    let mut run = run(&home, "run", &two_steps(&home));
    home.await_mark("first");
    run.ctrl_c();
    run.await_log("Ctrl-C");
    run.ctrl_c();
    assert_eq!(run.await_exit().code(), Some(130));
    assert_eq!(outcome(&home, "run"), "error: 1=error");
    home.release("first");
    stays("the task is dead", || home.runs("first") == (1, 0));
}

#[test]
fn a_killed_run_can_be_continued() {
    let home = Scratch::new();
    let (mut later, id) = kill_and_follow(&home);
    home.finish("first");
    assert_eq!(home.count("later"), 0);

    assert_eq!(start(&home, "continued", &["run", "--continue", &id]).await_exit().code(), Some(0));
    assert_both_ran_once(&home);
    assert_eq!(later.await_exit().code(), Some(0));
}

#[test]
fn a_killed_run_can_be_abandoned() {
    let home = Scratch::new();
    let (mut later, id) = kill_and_follow(&home);

    assert_eq!(start(&home, "abandon", &["abandon", &id]).await_exit().code(), Some(0));
    assert_eq!(later.await_exit().code(), Some(0));
    home.release("first");
    stays("its task is dead", || home.runs("first") == (1, 0));
    assert_eq!((home.count("second"), home.count("later")), (0, 1));
}
