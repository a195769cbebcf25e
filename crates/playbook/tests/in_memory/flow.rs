//! Control flow that the recap alone does not show: order, final states, stops and retries of a whole run.

use std::sync::Arc;

use drover_model::{CommandKind, DeploymentId, Event, Outcome, Verdict};

use crate::rig::{Run, play, playbook};

const FAIL_ON_H1: &str = "{fail: {}, when: inventory_hostname == 'h1'}";

#[test]
fn a_failed_host_waits_for_the_body_and_the_others_wait_for_its_rescue() {
    let run = play(&format!(
        "tasks: [{{block: [{FAIL_ON_H1}, {{shell: a}}], rescue: [{{shell: r}}], always: [{{shell: z}}]}}]"
    ));
    assert_eq!(run.run().order(), "h2:a h3:a h1:r h1:z h2:z h3:z");
}

#[test]
fn only_a_host_that_failed_itself_is_error_and_only_one_that_finished_is_ready() {
    for (body, expected) in [
        ("tasks: [FAIL, {shell: a}]", "error: h1=error h2=ready h3=ready"),
        (
            "any_errors_fatal: true, serial: 2, tasks: [FAIL, {shell: a}]",
            "error: h1=error h2=stopped h3=stopped",
        ),
        (
            "any_errors_fatal: true, serial: 2, tasks: [{shell: a}, FAIL]",
            "error: h1=error h2=ready h3=stopped",
        ),
        (
            "max_fail_percentage: 0, tasks: [{block: [FAIL, {shell: a}], always: [{shell: z}]}]",
            "error: h1=error h2=stopped h3=stopped",
        ),
        ("tasks: [{block: [FAIL], rescue: [{shell: r}]}]", "ready: h1=ready h2=ready h3=ready"),
        ("tasks: [FAIL, {meta: clear_host_errors}]", "ready: h1=ready h2=ready h3=ready"),
        ("serial: 1, tasks: [{meta: end_play}]", "ready: h1=ready h2=ready h3=ready"),
    ] {
        assert_eq!(play(&body.replace("FAIL", FAIL_ON_H1)).run().outcome(), expected, "{body}");
    }
}

#[test]
fn a_host_ends_as_soon_as_nothing_can_change_its_state() {
    let at_first_command = |body: &str| play(&body.replace("FAIL", FAIL_ON_H1)).start().outcome();
    assert_eq!(at_first_command("tasks: [FAIL, {shell: a}]"), "running: h1=error h2=running h3=running");
    assert_eq!(
        at_first_command("tasks: [FAIL, {shell: a}, {meta: clear_host_errors}]"),
        "running: h1=running h2=running h3=running"
    );
    let mut run = play("serial: 1, tasks: [{shell: a}]").start();
    run.answer("h1");
    assert_eq!(run.outcome(), "running: h1=ready h2=running h3=pending");
}

#[test]
fn an_unreachable_host_that_is_cleared_goes_on_where_it_left_off() {
    let run = play(
        "tasks: [{shell: down, when: inventory_hostname == 'h1'}, {shell: a}, {meta: clear_host_errors}, {shell: b}]",
    );
    assert_eq!(run.inventory("h1\nh2").run().order(), "h1:down h2:a h1:a h1:b h2:b");
}

#[test]
fn clearing_errors_lifts_no_passed_limit() {
    let body = format!(
        "serial: 2, max_fail_percentage: 0, tasks: [{{block: [{FAIL_ON_H1}], always: [{{meta: clear_host_errors}}]}}, {{shell: a}}]"
    );
    assert_eq!(play(&body).run().outcome(), "error: h1=error h2=stopped h3=stopped");
}

#[test]
fn after_a_passed_limit_only_a_rescue_within_an_always_runs() {
    let always = "{block: [{shell: fail}], rescue: [{shell: inner}]}, {shell: z}";
    let run = play(&format!(
        "max_fail_percentage: 0, tasks: [{{block: [{{shell: down, when: inventory_hostname == 'h1'}}], rescue: [{{shell: outer}}], always: [{always}]}}]"
    ));
    assert_eq!(run.inventory("h1\nh2").run().ran(), "h1: down; h2: fail, inner, z");
}

#[test]
fn a_handler_that_notifies_an_earlier_one_leaves_it_for_the_next_flush() {
    let run = play(
        "tasks: [{shell: a, notify: second}], post_tasks: [{shell: post}], handlers: [{name: first, shell: first}, {name: second, shell: second, notify: first}]",
    );
    assert_eq!(run.alone().run().ran(), "h1: a, second, post, first");
}

#[test]
fn under_free_a_host_that_has_not_begun_its_always_still_runs_it_after_a_passed_limit() {
    let mut project = play(
        "strategy: free, max_fail_percentage: 0, tasks: [{block: [{shell: \"{{ 'fail' if inventory_hostname == 'h2' else 'a' }}\"}], always: [{shell: z}]}]",
    );
    project.options.max_busy = 1.try_into().ok();
    assert_eq!(project.inventory("h1\nh2").run().order(), "h1:a h2:fail h1:z h2:z");
}

#[test]
fn under_free_the_others_wait_for_the_result_of_a_run_once() {
    let mut run = play("strategy: free, tasks: [{shell: a}, {shell: '{{ inventory_hostname }}', run_once: true, register: r}, {shell: '{{ r.stdout }}'}]").start();
    run.answer("h2");
    run.answer("h1");
    assert_eq!(run.busy(), ["h2", "h3"]);
    assert_eq!(run.finish().ran(), "h1: a, h2; h2: a, h2, h2; h3: a, h2");
}

#[test]
fn under_free_two_failures_of_one_fatal_task_do_not_break_each_others_rescue() {
    let run = play(
        "strategy: free, any_errors_fatal: true, tasks: [{block: [{shell: fail}], rescue: [{shell: r1}, {shell: r2}]}]",
    );
    assert_eq!(run.inventory("h1\nh2").run().ran(), "h1: fail, r1, r2; h2: fail, r1, r2");
}

#[test]
fn a_stop_awaits_a_loop_and_starts_no_other_task_not_even_in_always() {
    let mut run =
        play("tasks: [{block: [{shell: '{{ item }}', loop: [a, b], throttle: 1}], always: [{shell: z}]}]")
            .start();
    run.command(CommandKind::Stop);
    let run = run.finish();
    assert_eq!(
        (run.ran().as_str(), run.outcome().as_str()),
        ("h1: a, b", "error: h1=stopped h2=stopped h3=stopped")
    );
}

#[test]
fn a_host_that_is_stopped_within_its_rescue_has_failed() {
    let mut run =
        play(&format!("tasks: [{{block: [{FAIL_ON_H1}], rescue: [{{shell: r1}}, {{shell: r2}}]}}]")).start();
    run.command(CommandKind::Stop);
    assert_eq!(run.finish().outcome(), "error: h1=error h2=ready h3=ready");
}

#[test]
fn a_kill_ends_a_loop_and_cannot_be_ignored() {
    let mut run = play("tasks: [{shell: '{{ item }}', loop: [a, b], ignore_errors: true}]").alone().start();
    run.command(CommandKind::Kill);
    let run = run.finish();
    assert_eq!((run.ran().as_str(), run.outcome().as_str()), ("h1: a", "error: h1=error"));
}

#[test]
fn delays_and_pauses_take_their_time() {
    let seconds = |tasks: &str| play(&format!("tasks: [{tasks}]")).run().now.0 / 1_000_000;
    assert_eq!(seconds("{shell: fail, retries: 2, ignore_errors: true}"), 10);
    assert_eq!(seconds("{pause: {minutes: 2}}"), 120);
    assert_eq!(seconds("{shell: a, loop: [1, 2, 3], loop_control: {pause: 4}}"), 8);
}

#[test]
fn a_retry_runs_the_playbook_on_the_hosts_that_did_not_end_ready() {
    let run = playbook(
        "[{hosts: all, gather_facts: false, serial: 1, tasks: [{shell: '{{ word }} {{ hostvars.h1.word }}'}]}]",
    );
    let run = run.inventory("h1 word=a\nh2 word=fail\nh3 word=c").run();
    let retry = Run::replaying(&Arc::new(run.engine.remainder().unwrap()), &[]);
    assert_eq!(
        (retry.order().as_str(), retry.outcome().as_str()),
        ("h2:fail a", "running: h2=running h3=pending")
    );
    assert!(play("tasks: [{shell: a}]").run().engine.remainder().is_none());
}

#[test]
fn an_idle_host_can_say_what_it_waits_for() {
    let why = |body, uid| {
        let mut run = play(body).start();
        run.answer("h1");
        run.engine.why(run.node(uid)).summary
    };
    assert_eq!(
        why("tasks: [{name: a, shell: a}, {shell: b}]", "h1"),
        "waiting for task \"a\" to end on h2, h3"
    );
    assert_eq!(
        why("serial: 1, tasks: [{shell: a}]", "h3"),
        "waiting for its turn, in batch 3 of play \"all\""
    );
    assert_eq!(
        why("vars: {drover_window: 1}, tasks: [{shell: a}]", "h3"),
        "waiting for a place in the window of 1"
    );
    assert_eq!(
        why("tasks: [{name: a, shell: a, throttle: 1}]", "h3"),
        "waiting for task \"a\" to run on fewer hosts than its throttle of 1"
    );
}

#[test]
fn each_host_notifies_the_handler_that_its_own_variables_name() {
    let run = play(
        "tasks: [{shell: a, notify: 'restart {{ server }}'}],
         handlers: [{name: restart nginx, shell: nginx}, {name: restart apache, shell: apache}]",
    );
    assert_eq!(run.inventory("h1 server=nginx\nh2 server=apache").run().ran(), "h1: a, nginx; h2: a, apache");
}

#[test]
fn a_listed_roles_name_cannot_come_from_a_host() {
    let project = play("roles: ['{{ role }}']").inventory("h1 role=a\nh2 role=b");
    let refusal = project.file("roles/a/tasks/main.yml", "[]").file("roles/b/tasks/main.yml", "[]").refusal();
    assert!(refusal.contains("`role` is undefined"), "{refusal}");
}

#[test]
fn nothing_excuses_a_command_that_may_be_alive() {
    let block = "{block: [{shell: a, ignore_unreachable: true, ignore_errors: true}], rescue: [{shell: r}], always: [{shell: z}]}";
    for verdict in [Verdict::Unreachable, Verdict::TimedOut] {
        let mut run = play(&format!("tasks: [{block}, {{shell: b}}]")).alone().start();
        run.end("h1", Outcome { may_be_alive: true, ..Outcome::new(verdict) });
        let run = run.finish();
        assert_eq!((run.ran().as_str(), run.outcome().as_str()), ("h1: a", "error: h1=error"));
    }
}

#[test]
fn ending_an_operators_pause_does_not_pass_a_canary() {
    let mut run = play("serial: 1, vars: {drover_pause_after: 1}, tasks: [{shell: a}]").start();
    run.command(CommandKind::Pause);
    let mut run = run.finish();
    let holds = |run: &Run| Vec::from_iter(run.ledger().holds().iter().map(|hold| hold.name.clone()));
    run.command(CommandKind::Resume);
    let mut run = run.finish();
    assert_eq!((holds(&run), run.ran()), (vec!["canary-1".to_owned()], "h1: a".to_owned()));
    run.command(CommandKind::Pause);
    assert_eq!(holds(&run), ["canary-1", "operator"]);
    run.command(CommandKind::Resume);
    assert_eq!(holds(&run), ["canary-1"]);
    run.command(CommandKind::Resume);
    assert_eq!(run.finish().ran(), "h1: a; h2: a; h3: a");
}

#[test]
fn a_journal_that_does_not_fit_its_playbook_is_refused_and_moves_no_host() {
    let journal = play("tasks: [{shell: a}, {shell: b}]").alone().run().journal;
    let other = Arc::new(play("tasks: [{shell: a}, {shell: b}]").alone().compile().unwrap());
    let mut engine = drover_engine::Engine::new(DeploymentId::random(), other);
    let begin = journal.iter().position(|(_, event)| matches!(event, Event::TaskStarted { .. })).unwrap();
    let second = journal.iter().rfind(|(_, event)| matches!(event, Event::TaskStarted { .. })).unwrap();
    journal[..begin].iter().for_each(|(at, event)| engine.apply(*at, event).unwrap());
    assert!(engine.apply(second.0, &second.1).unwrap_err().to_string().contains("not its host's next step"));
}

#[test]
fn a_pause_of_any_length_overflows_nothing() {
    let run =
        play("tasks: [{pause: {seconds: 9.0e+18}, loop: [1, 2], loop_control: {pause: 1.0e+19}}]").alone();
    let mut run = run.start();
    run.command(CommandKind::Kill);
    assert!(run.ledger().has_ended());
}
