//! Each rule of a graph, by example.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::Input;
use drover_model::{CommandKind, Event, MASTER, Outcome, Place, Role, TaskIx, TaskStatus, Verdict, Work};
use drover_testkit::graphs::PlanBuilder;

use crate::run::{Run, boot};

const NOBODY: [&str; 0] = [];

fn statuses(run: &Run) -> Vec<TaskStatus> {
    let status = |(_, event): &(_, Event)| {
        if let Event::TaskEnded { status, .. } = event { Some(*status) } else { None }
    };
    run.journal.iter().filter_map(status).collect()
}

fn retrying(retries: u32, interval_seconds: u64) -> PlanBuilder {
    PlanBuilder::of(&["a/flaky"]).job("a/flaky", |job| {
        (job.retries, job.interval) = (retries, Duration::from_secs(interval_seconds));
    })
}

#[test]
fn nothing_starts_until_every_node_is_probed() {
    let mut run = Run::unprobed(PlanBuilder::of(&["a/work", "b/work"]).plan());
    run.give(Input::Probed { node: run.node("a"), found: Ok(boot("first")) });
    assert_eq!(run.busy(), NOBODY);
    run.give(Input::Probed { node: run.node("b"), found: Err("no route".into()) });
    assert_eq!((run.busy(), run.cause("b")), (vec!["a".to_owned()], "offline: no route"));
}

#[test]
fn a_breach_by_one_offline_node_still_hears_out_the_other_probes() {
    let mut run =
        Run::unprobed(PlanBuilder::of(&["a/x", "b/x", "c/x"]).group("all", &["a", "b", "c"], Some(0)).plan());
    for uid in ["a", "b"] {
        run.give(Input::Probed { node: run.node(uid), found: Err("refused".into()) });
    }
    run.answer_probes();
    assert_eq!(run.states(), "error: a=error b=error c=stopped");
    let reason = "group \"all\" exceeded its fault tolerance of 0; failed or blocked nodes: a, b";
    assert_eq!(run.ledger().reason().unwrap(), reason);
}

#[test]
fn a_node_prefers_the_task_with_the_most_work_behind_it() {
    let chains = ["a/leaf", "a/deep > b/1 > b/2", "a/wide > c/1", "a/wide > c/2", "a/wide > c/3"];
    let mut run = Run::new(PlanBuilder::of(&chains).plan());
    run.exit("a", 0);
    run.exit("a", 0);
    assert_eq!(
        run.started.iter().filter(|task| task.starts_with("a/")).collect::<Vec<_>>(),
        ["a/wide", "a/deep", "a/leaf"]
    );
}

#[test]
fn a_failure_frees_its_slot_and_a_held_node_does_other_work_meanwhile() {
    let mut run =
        Run::new(PlanBuilder::of(&["a/solo", "b/solo", "b/other", "c/solo"]).limit("solo", 1).plan());
    assert_eq!(run.started, ["a/solo", "b/other"]);
    run.exit("a", 1);
    assert_eq!(run.started, ["a/solo", "b/other", "c/solo"]);
}

#[test]
fn a_blocked_node_runs_its_other_tasks_and_names_the_root_cause() {
    let mut run = Run::new(PlanBuilder::of(&["a/db > b/app > c/lb", "b/first > b/second"]).plan());
    run.exit("a", 3);
    assert_eq!(run.states(), "running: a=error b=running c=stopped");
    run.exit("b", 0);
    run.exit("b", 0);
    assert_eq!(run.states(), "ready: a=error b=stopped c=stopped");
    assert_eq!(run.cause("c"), "blocked by node a: task \"db\" failed: exit status 3");
}

#[test]
fn a_stop_names_the_group_of_the_node_that_failed_whichever_result_comes_first() {
    for order in [["web", "db"], ["db", "web"]] {
        let plan_builder = PlanBuilder::of(&["db/schema > web/serve", "web/install > web/serve"]);
        let mut run =
            Run::new(plan_builder.group("webs", &["web"], Some(0)).group("dbs", &["db"], Some(0)).plan());
        run.give_all(&order.map(|uid| run.result(uid, Outcome::exited((uid == "db").into()))));
        let reason = "group \"dbs\" exceeded its fault tolerance of 0; failed or blocked nodes: db";
        assert_eq!(run.ledger().reason().unwrap(), reason);
    }
}

#[test]
fn a_sync_point_opens_past_a_failure_but_not_while_work_upstream_still_runs() {
    let mut run =
        Run::new(PlanBuilder::of(&["a/bad > b/blocked > /meet > c/late", "b/slow > b/blocked"]).plan());
    run.exit("a", 1);
    assert_eq!(run.busy(), ["b"]);
    run.exit("b", 0);
    assert_eq!(run.busy(), ["c"]);
}

#[test]
fn a_breach_outweighs_a_pass_that_arrives_with_it_and_running_tasks_are_awaited() {
    let plan_builder =
        PlanBuilder::of(&["a/one > a/two", "b/one", "c/one"]).group("critical", &["b"], Some(0));
    let mut run = Run::new(plan_builder.plan());
    run.give_all(&[run.result("a", Outcome::exited(0)), run.result("b", Outcome::exited(1))]);
    assert_eq!(run.states(), "stopping: a=stopped b=error c=running");
    run.exit("c", 0);
    assert_eq!(run.states(), "error: a=stopped b=error c=ready");
}

#[test]
fn in_a_noop_run_an_offline_node_holds_up_no_other() {
    let plan_builder =
        PlanBuilder::of(&["a/first > b/second"]).work("b/second", Work::Pretend).without_blocking();
    let mut run = Run::unprobed(plan_builder.plan());
    run.give(Input::Probed { node: run.node("a"), found: Err("refused".into()) });
    run.answer_probes();
    assert_eq!(run.states(), "ready: a=error b=ready");
}

#[test]
fn retries_wait_their_interval_and_outlast_a_stop_and_a_crash() {
    let mut run = Run::new(retrying(1, 10).plan());
    run.exit("a", 1);
    run.command(CommandKind::Stop);
    run.crash();
    run.wait(9);
    assert_eq!(run.busy(), NOBODY);
    run.wait(1);
    run.end("a", Outcome::because(Verdict::Lost, "the node lost power"));
    assert_eq!(run.cause("a"), "task \"flaky\" failed: the node lost power (after 2 attempts)");
}

#[test]
fn all_attempts_share_one_deadline() {
    let mut run = Run::new(retrying(9, 0).plan());
    let deadline = |run: &Run| run.ledger().attempt(run.node("a")).unwrap().deadline;
    let first = deadline(&run);
    run.wait(30);
    run.exit("a", 1);
    assert_eq!((run.busy().len(), deadline(&run)), (1, first));
    run.wait(30);
    run.exit("a", 1);
    assert_eq!(run.states(), "ready: a=error");
}

#[test]
fn a_run_that_passed_is_repeated_as_often_as_asked() {
    let mut run = Run::new(PlanBuilder::of(&["a/puppet"]).job("a/puppet", |job| job.repeats = 1).plan());
    run.exit("a", 0);
    assert_eq!(run.busy(), ["a"]);
    run.exit("a", 0);
    assert_eq!(run.states(), "ready: a=ready");
}

#[test]
fn only_a_command_that_ended_by_itself_can_be_excused() {
    let alive = Outcome { may_be_alive: true, ..Outcome::new(Verdict::TimedOut) };
    let outcomes = [
        (Outcome::exited(1), TaskStatus::Ignored),
        (Outcome::new(Verdict::TimedOut), TaskStatus::Ignored),
        (Outcome::new(Verdict::Lost), TaskStatus::Ignored),
        (Outcome::new(Verdict::Unreachable), TaskStatus::Error),
        (Outcome::new(Verdict::Killed), TaskStatus::Error),
        (alive, TaskStatus::Error),
    ];
    for (outcome, status) in outcomes {
        let mut run = Run::new(PlanBuilder::of(&["a/try"]).lenient("a/try").plan());
        run.end("a", outcome.clone());
        assert_eq!(statuses(&run), [status], "{outcome:?}");
    }
}

#[test]
fn an_attempt_for_the_wrong_boot_starts_anew_and_costs_no_retry() {
    let plan_builder = PlanBuilder::of(&["a/hook"])
        .with_node(MASTER, Role::Auxiliary)
        .job("a/hook", |job| job.place = Place::Master);
    let mut run = Run::new(plan_builder.plan());
    assert_eq!(run.ledger().attempt(run.node("a")).unwrap().boot, None);
    run.end("a", Outcome { boot: Some(Arc::new(boot("second"))), ..Outcome::new(Verdict::WrongBoot) });
    let again = run.ledger().attempt(run.node("a")).unwrap();
    assert_eq!(
        (again.id.number, again.on, again.boot),
        (2, run.node(MASTER), Some(Arc::new(boot("second"))))
    );
    run.exit("a", 1);
    assert_eq!(run.cause("a"), "task \"hook\" failed: exit status 1");
}

#[test]
fn a_start_that_a_stop_cancelled_leaves_its_node_stopped_not_failed() {
    let mut run = Run::new(PlanBuilder::of(&["a/work"]).plan());
    run.command(CommandKind::Stop);
    run.end("a", Outcome::new(Verdict::Cancelled));
    assert_eq!((run.states(), statuses(&run)), ("error: a=stopped".to_owned(), vec![TaskStatus::Cancelled]));
}

#[test]
fn a_drain_limit_turns_a_stop_into_a_kill_which_ends_retries() {
    let mut run = Run::new(retrying(5, 50).plan());
    run.engine = run.engine.with_drain_limit(Some(Duration::from_secs(20)));
    run.exit("a", 1);
    run.command(CommandKind::Stop);
    run.wait(19);
    assert_eq!(run.states(), "stopping: a=running");
    run.wait(1);
    assert_eq!(
        (run.states().as_str(), run.ledger().reason().unwrap().as_str()),
        ("error: a=error", "stopped by on-call")
    );
}

#[test]
fn a_pause_holds_starts_until_a_resume() {
    let mut run = Run::new(PlanBuilder::of(&["a/one > a/two"]).plan());
    run.command(CommandKind::Pause);
    run.exit("a", 0);
    assert_eq!(run.states(), "paused: a=running");
    run.command(CommandKind::Resume);
    assert_eq!(run.started, ["a/one", "a/two"]);
}

#[test]
fn a_waiting_deployment_can_be_stopped_or_declined() {
    let plan = PlanBuilder::of(&["a/work"]).plan();
    let mut stopped = Run::waiting(plan.clone());
    stopped.give_all(&[stopped.order(CommandKind::Stop), Input::Admit]);
    assert_eq!((stopped.states().as_str(), stopped.started.len()), ("error: a=stopped", 0));

    let mut declined = Run::waiting(plan);
    declined.give(Input::Decline("its list failed".into()));
    assert_eq!((declined.states().as_str(), declined.journal.len()), ("error: a=stopped", 1));
}

#[test]
fn a_journal_that_starts_a_task_after_a_stop_is_refused() {
    let mut run = Run::new(PlanBuilder::of(&["a/one", "a/one > b/two"]).plan());
    run.command(CommandKind::Stop);
    assert!(run.engine.apply(run.now, &Event::TaskStarted { node: run.node("b"), task: TaskIx(1) }).is_err());
}

#[test]
fn a_chain_of_100_000_tasks_runs_or_is_blocked_to_its_end() {
    let chain: Vec<_> = (0..100_000).map(|step| format!("{}/{step}", ["a", "b"][step % 2])).collect();
    let plan = PlanBuilder::of(&[chain.join(" > ") + " > /end"]).plan();
    let mut run = Run::new(plan.clone());
    for uid in ["a", "b"].iter().cycle().take(chain.len()) {
        run.exit(uid, 0);
    }
    assert_eq!((run.states().as_str(), &run.started), ("ready: a=ready b=ready", &chain));

    let mut run = Run::new(plan);
    run.exit("a", 1);
    assert_eq!(run.states(), "ready: a=error b=stopped");
    assert_eq!(statuses(&run), [TaskStatus::Error, TaskStatus::Skipped]);
}
