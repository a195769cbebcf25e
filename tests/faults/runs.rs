//! `drover run` that is interrupted or killed. Unless a test says otherwise, its state is in SQLite.

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Marks, Postgres, Process, Scratch, Transcript, stays, wait_for};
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

#[test]
fn a_third_ctrl_c_leaves_although_the_database_is_away() {
    let (home, mut postgres) = (Scratch::new(), Postgres::start());
    let database = postgres.database();
    home.write(".config/drover/drover.toml", format!("database_url = '{}'", database.url()));
    let mut run = run(&home, "run", &two_steps(&home));
    home.await_mark("first");
    postgres.crash();
    run.ctrl_c();
    run.await_log("waiting for the database");
    // Signals that come together count as one.
    let status = wait_for("the run to leave", || {
        run.exit_status().or_else(|| {
            run.ctrl_c();
            None
        })
    });
    assert_eq!(status.code(), Some(130));
}

#[test]
fn a_killed_list_goes_on_from_its_first_member_whichever_is_named() {
    let (home, database) = (Scratch::new(), Postgres::shared().database());
    home.write(".config/drover/drover.toml", format!("database_url = '{}'", database.url()));
    let last = deploy(json!({"master": [shell("a", home.mark("last"))]}));
    let mut killed = run(&home, "killed", &json!([two_steps(&home), last]));
    home.await_mark("first");
    killed.crash();
    home.finish("first");

    let last = database.query("SELECT id FROM deployments WHERE follows IS NOT NULL").concat();
    assert_eq!(start(&home, "continued", &["run", "--continue", &last]).await_exit().code(), Some(0));
    assert_both_ran_once(&home);
    assert_eq!(home.count("last"), 1);
}

#[test]
fn a_run_removes_the_runs_that_have_expired() {
    let home = Scratch::new();
    home.write(".config/drover/drover.toml", "retention_seconds = 1");
    let mut first = run(&home, "first", &deploy(json!({"1": []})));
    assert!(first.await_exit().success());
    let log = first.log();
    let id = log.split_once("deployment ").expect("it names itself").1.split(' ').next().unwrap_or_default();
    wait_for("the first run to expire", || {
        assert!(run(&home, "later", &deploy(json!({"1": []}))).await_exit().success());
        let answer = home.command(DROVER).args(["abandon", id]).output().expect("drover runs");
        String::from_utf8_lossy(&answer.stderr).contains("there is no deployment")
    });
}
