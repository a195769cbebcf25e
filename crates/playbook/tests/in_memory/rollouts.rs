//! The `drover_*` variables.

use drover_model::CommandKind;

use crate::rig::{play, playbook};

const SAY_WORD: &str = "{shell: \"{{ word | default('a') }}\"}";

#[test]
fn a_groups_budget_holds_across_batches_and_plays() {
    let plays = format!(
        "[{{hosts: 'h1,h2', gather_facts: false, tasks: [{SAY_WORD}]}}, {{hosts: 'h[3:]', gather_facts: false, serial: 2, tasks: [{SAY_WORD}, {{shell: b}}]}}]"
    );
    let run = |tolerance| {
        let hosts = format!(
            "[h]\nh1 word=fail\nh2\nh3\nh4 word=down\nh5\nh6\n[h:vars]\ndrover_fault_tolerance={tolerance}"
        );
        playbook(&plays).inventory(&hosts).run()
    };
    let stopped = run("20%");
    assert_eq!(stopped.outcome(), "error: h1=error h2=ready h4=error h5=stopped h6=stopped");
    assert_eq!(stopped.ran(), "h1: fail; h2: a; h4: down; h5: a");
    assert!(stopped.ledger().reason().unwrap().starts_with("group \"h\" exceeded its fault tolerance of 1"));
    assert_eq!(run("2").outcome(), "ready: h1=error h2=ready h4=error h5=ready h6=ready");
}

#[test]
fn rescued_and_ignored_failures_cost_no_budget() {
    let run =
        play("tasks: [{shell: fail, ignore_errors: true}, {block: [{shell: fail}], rescue: [{shell: r}]}]");
    assert_eq!(run.inventory("h1\n[all:vars]\ndrover_fault_tolerance=0").run().outcome(), "ready: h1=ready");
}

#[test]
fn a_window_admits_the_next_host_when_one_ends_however_slow_another_is() {
    let mut run =
        play("vars: {drover_window: 2}, tasks: [{shell: a}, {shell: b}]").inventory("h[1:4]").start();
    let mut seen = vec![run.busy().join(" ")];
    for uid in ["h2", "h2", "h3", "h3"] {
        run.answer(uid);
        seen.push(run.busy().join(" "));
    }
    assert_eq!(seen, ["h1 h2", "h1 h2", "h1 h3", "h1 h3", "h1 h4"]);
}

#[test]
fn a_window_admits_nobody_after_a_passed_limit() {
    let body = format!(
        "max_fail_percentage: 25, vars: {{drover_window: 1}}, tasks: [{{block: [{SAY_WORD}], always: [{{shell: z}}]}}]"
    );
    let run = play(&body).inventory("h1 word=fail\nh2\nh3 word=fail\nh4").run();
    assert_eq!(run.order(), "h1:fail h1:z h2:a h2:z h3:fail h3:z");
    assert_eq!(run.outcome(), "error: h1=error h2=ready h3=error h4=stopped");
}

#[test]
fn each_value_of_a_variable_is_a_batch_which_serial_may_divide() {
    let run = |serial| {
        let body = format!(
            "serial: {serial}, vars: {{drover_batch_by: rack}}, tasks: [{{shell: '{{{{ ansible_play_batch | join }}}}', run_once: true}}]"
        );
        play(&body).inventory("a rack=2\nb rack=1\nc rack=2\nd rack='2'").run().order()
    };
    assert_eq!(run(0), "a:acd b:b");
    assert_eq!(run(2), "a:ac d:d b:b");
}

#[test]
fn a_canary_pauses_once_until_an_operator_resumes() {
    let mut run = play("serial: 1, vars: {drover_pause_after: 1}, tasks: [{shell: a}]").run();
    assert_eq!(run.outcome(), "paused: h1=ready h2=pending h3=pending");
    run.command(CommandKind::Resume);
    assert_eq!(run.finish().outcome(), "ready: h1=ready h2=ready h3=ready");
}

#[test]
fn nothing_pauses_after_the_last_batch_or_a_failed_canary() {
    assert_eq!(
        play("vars: {drover_pause_after: 1}, tasks: [{shell: a}]").alone().run().outcome(),
        "ready: h1=ready"
    );
    let run = play("serial: 1, vars: {drover_pause_after: 1}, tasks: [{shell: fail}]").run();
    assert_eq!(run.outcome(), "error: h1=error h2=stopped h3=stopped");
}

#[test]
fn a_pause_without_a_duration_waits_for_an_operator() {
    let mut run = play("tasks: [{pause: {prompt: Is the backup done?}}, {shell: a}]").alone().run();
    assert_eq!((run.ran().as_str(), run.ledger().reason().as_deref()), ("", Some("Is the backup done?")));
    run.command(CommandKind::Resume);
    assert_eq!(run.finish().ran(), "h1: a");
}
