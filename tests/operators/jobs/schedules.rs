//! Jobs that start by themselves.

use std::collections::BTreeSet;

use drover_testkit::{Marks, stays, wait_for};

use super::{Shop, assert_says, noting, play};

fn scheduled(schedule: &str) -> String {
    format!("jobs: {{patch: {{playbook: patch.yml, limit: web1, schedule: {{{schedule}}}}}}}")
}

impl Shop {
    fn await_skip(&self, cause: &str) {
        wait_for(cause, || {
            self.ask(0, "audit").lines().any(|line| line.contains(" skip ") && line.contains(cause))
        });
    }

    fn await_rest(&self) {
        let open = "list --state waiting,running,paused,stopping";
        wait_for("all deployments to end", || self.read(open).as_array().unwrap().is_empty());
    }
}

#[test]
fn each_due_time_runs_at_most_once_with_three_daemons_that_are_killed_and_none_while_paused() {
    let shop = Shop::with("", &[("drover-jobs.yml", &scheduled("every: 1"))]);
    let (mut others, runs) =
        ([shop.another_daemon(), shop.another_daemon()], || shop.home.read("notes").lines().count());
    for round in 1..=4 {
        wait_for("two more runs", || runs() >= 2 * round);
        others[round % 2].restart();
    }
    shop.ask(0, "jobs pause shop/patch --reason holidays");
    shop.await_rest();
    let count = runs();
    (0..2).for_each(|_| stays("a paused schedule starts nothing", || runs() == count));
    let all = shop.read("list -n 1000");
    let dues = BTreeSet::from_iter(
        all.as_array().unwrap().iter().map(|it| it["labels"]["schedule.due"].as_str().unwrap()),
    );
    assert_eq!((dues.len(), all.as_array().unwrap().len()), (count, count));
    for (jobs, shown) in
        [("jobs: {other: {playbook: patch.yml}}", "shop/other"), (&scheduled("every: 1"), "every 1 s")]
    {
        shop.commit(&[("drover-jobs.yml", jobs)]);
        wait_for("the next fetch", || shop.ask(0, "jobs").contains(shown));
    }
    assert_says(&shop.ask(0, "jobs"), &["paused by on-call (every 1 s)"]);

    shop.ask(0, "jobs resume shop/patch");
    wait_for("the schedule to go on", || runs() > count);
    assert_says(
        &shop.ask(0, "audit"),
        &["on-call pause_schedule shop/patch holidays", "on-call resume_schedule"],
    );
}

#[test]
fn a_due_time_is_skipped_behind_its_predecessor_and_while_git_is_away() {
    let shop = Shop::new();
    let held = play(&format!("{{shell: \"{}\"}}", shop.home.held("gate")));
    shop.commit(&[("drover-jobs.yml", &scheduled("every: 1")), ("patch.yml", &held)]);
    shop.await_skip("had not ended");
    assert_eq!(shop.read("list").as_array().unwrap().len(), 1);

    std::fs::rename(shop.home.join("git"), shop.home.join("away")).unwrap();
    shop.home.release("gate");
    shop.await_skip("does not appear to be a git repository");
    assert_eq!(shop.home.runs("gate"), (1, 1));
    std::fs::rename(shop.home.join("away"), shop.home.join("git")).unwrap();
    wait_for("the schedule to go on", || shop.home.count("gate") > 1);
}

#[test]
fn a_run_that_a_freeze_has_held_for_too_long_does_not_come_late() {
    let shop = Shop::with("guards.shop.hosts = 'web'", &[]);
    shop.ask(0, "freeze shop");
    shop.commit(&[
        ("drover-jobs.yml", &scheduled("every: 4, late_seconds: 3")),
        ("patch.yml", &noting("late")),
    ]);
    let ended = wait_for("a run to be given up", || shop.read("list --state error").get(0).cloned());
    assert_says(ended["reason"].as_str().unwrap(), &["skipped"]);
    shop.await_skip("could not begin in time");
    shop.ask(0, "jobs pause shop/patch");
    shop.await_rest();
    shop.ask(0, "thaw shop");
    stays("nothing runs", || shop.home.read("notes").is_empty());
}
