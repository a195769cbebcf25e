//! A task graph, from its submission to its retry.

use drover_testkit::request::{deploy, shell, tolerating};
use drover_testkit::{Marks, wait_for};
use serde_json::json;

use super::{ACTIONS, BADGE, NOTICES, OUTPUT, confirm, signed_in, watching};
use crate::browser::{Browser, ENTER, ESCAPE, RIGHT, TAB};
use crate::desk::{Desk, MARKUP, OPERATOR, VIEWER, fleet};

const BUDGETS: &str = "[aria-label='Failure budgets']";

#[test]
fn an_operator_sees_a_budget_exceeded_finds_the_cause_and_retries() {
    let desk = Desk::new(&[]);
    let browser = signed_in(&desk, OPERATOR);
    browser.await_text("main", "No deployments yet.");
    assert_eq!(browser.evaluate("location.hash"), "#/", "the token must not stay in the address");
    let name = "%3Cimg%20src%3Dx%3E";
    desk.post(&format!("/deployments?name={name}"), &desk.rollout()).expect(201);
    browser.click("table a", "<img src=x>");
    browser.await_text(BUDGETS, "web 0 spent, 1 allowed");
    browser.click(".tile", "web-3");
    browser.await_text(OUTPUT, "unpacking");

    desk.home.release("breaking");
    browser.await_text(NOTICES, "group \"web\" exceeded its fault tolerance of 1");
    browser.await_text(BUDGETS, "web 2 spent, 1 allowed exceeded");
    desk.home.release("slow");
    browser.await_text(OUTPUT, "unpacking unpacked");
    browser.await_text(".title .badge", "error");
    browser.await_text(".timeline", "prepare 3 ready install 2 failed 1 ready");

    browser.click(".tile", "lb");
    browser.await_text(".why", "blocked by node web-1: task \"install\" failed: exit status 7");
    browser.click(".chain a", "web-1");
    browser.await_text(OUTPUT, MARKUP);
    browser.await_count("main img", 0);
    browser.press(ESCAPE);
    // The buttons move when it goes.
    browser.await_count(".panel", 0);

    desk.home.release("fixed");
    confirm(&browser, "Retry", "mirror is back");
    browser.await_text(".progress", "4 of 4 nodes ready");
    browser.await_text(ACTIONS, "mirror is back");
    assert_eq!(desk.home.count("prepare"), 3);
    browser.assert_no_complaints();
}

#[test]
fn a_pause_and_a_stop_need_a_confirmation_and_survive_a_restart() {
    let mut desk = Desk::new(&["--lease-seconds", "2"]);
    let id = desk.start_rollout();
    let browser = signed_in(&desk, OPERATOR);
    browser.click("table a", "task_deploy");
    browser.click(".title button", "Stop");
    browser.click("dialog button", "Cancel");
    confirm(&browser, "Pause", "lunch");
    browser.await_text(NOTICES, "paused by on-call: lunch");
    assert_eq!(
        desk.await_state(&id, "paused")["actions"][1]["kind"],
        "pause",
        "the cancelled stop was not given"
    );

    desk.daemon.crash();
    browser.await_text("#connection", "Connection lost");
    desk.daemon.restart();
    wait_for("the connection to return", || browser.text("#connection").is_empty());
    confirm(&browser, "Stop", "wrong release");
    browser.await_text(NOTICES, "stopped by on-call: wrong release");
    confirm(&browser, "Kill", "");
    browser.await_count(".tile.error", 3);
    assert_eq!(desk.home.runs("slow"), (1, 0));
}

#[test]
fn a_viewer_gets_everywhere_by_keyboard_and_is_offered_no_action() {
    let desk = Desk::new(&[]);
    desk.start_rollout();
    let browser = Browser::open(&desk.daemon.url());
    browser.await_text("h1", "Sign in");
    browser.press(&format!("a-wrong-token{ENTER}"));
    browser.await_text("[role=alert]", "not one that this daemon knows");
    browser.press(&format!("{VIEWER}{ENTER}"));

    let tab_to = |selector: &str| {
        wait_for(&format!("the focus to reach {selector}"), || {
            browser.press(TAB);
            browser.evaluate(&format!("document.activeElement.matches({})", json!(selector))) == true
        });
    };
    tab_to("table a");
    browser.press(ENTER);
    tab_to(".cells[aria-label=web]");
    browser.press(&[RIGHT, RIGHT, ENTER].concat());
    browser.await_text(".panel", "web-2 running");
    browser.press(ESCAPE);
    browser.await_count(".panel", 0);
    browser.await_text(":focus", "web-2");
    browser.await_count(".title button", 0);
}

#[test]
fn a_deployment_from_the_queue_is_shown_and_its_controller_hears_of_a_stop() {
    let mut site = drover_testkit::Site::new(crate::desk::BINARY);
    site.list_local(["1"]);
    let daemon = site.serve(&[]);
    let tasks = [shell("hold", site.home.held("hold")), shell("later", "true")];
    let request = deploy(json!({"1": drover_testkit::request::chain("1", tasks)}));
    site.controller.send(&request);
    site.home.await_mark("hold");
    let browser = crate::browser::Browser::open(&format!("{}/#token={}", daemon.url(), site.token()));
    browser.click(".deployments .name", "");
    browser.await_text(".facts", "from the queue");
    confirm(&browser, "Stop", "wrong release");
    site.home.release("hold");
    assert_eq!(site.controller.await_end(&request).error(), "stopped by local: wrong release");
    browser.await_exactly(BADGE, "error");
}

#[test]
fn each_of_thousands_of_nodes_has_a_cell_and_a_filter_names_the_few_that_failed() {
    let desk = Desk::new(&["--simulate", "--fail", "7,1500", "--task-seconds", "0.2"]);
    let browser = signed_in(&desk, VIEWER);
    let id = desk.submit(&tolerating(fleet(2000), "canaries", &["7", "8", "1500"], 2));
    browser.await_text("#account", "wallboard");
    browser.visit(&format!("{}/#/deployments/{id}", desk.daemon.url()));
    browser.await_count(".cells .ready", 1998);
    browser.await_text(BUDGETS, "canaries 2 spent, 2 allowed");
    browser.click(".chip", "error");
    browser.await_count(".cells > a", 2);
    assert_eq!(browser.text(".tile .name"), "7 1500");
    browser.assert_no_complaints();
}

#[test]
fn a_huge_group_draws_its_failed_nodes_first_and_a_filter_finds_any_other() {
    let desk = Desk::new(&["--simulate", "--max-busy", "0", "--fail", "12345"]);
    let browser = signed_in(&desk, VIEWER);
    let nodes = (1..=12_345).map(|uid| (uid.to_string(), json!([shell("work", "true")])));
    let id = desk.submit(&deploy(serde_json::Map::from_iter(nodes).into()));
    browser.await_text("#account", "wallboard");
    browser.visit(&format!("{}/#/deployments/{id}", desk.daemon.url()));
    browser.await_count(".cells > .error:first-child", 1);
    browser.await_count(".cells > a", 3000);
    browser.await_text(".groups", "and 9,345 more");
    browser.visit(&format!("{}/#/deployments/{id}?find=12344", desk.daemon.url()));
    browser.await_exactly(".tile .name", "12344");
    browser.assert_no_complaints();
}

#[test]
fn any_name_is_shown_as_it_is_and_leads_to_its_node() {
    let desk = Desk::new(&["--simulate"]);
    let (uid, task) = ("<b>é/#?%25&", "<img src=x>");
    let id = desk.submit(&tolerating(deploy(json!({uid: [shell(task, "true")]})), "<i>", &[uid], 0));
    let browser = signed_in(&desk, VIEWER);
    browser.click("table a", "task_deploy");
    browser.await_text(BUDGETS, "<i>");
    browser.await_text(".timeline", task);
    browser.click(".tile", uid);
    browser.await_text(".tasks", task);
    browser.await_count("main :is(img, i)", 0);
    browser.assert_no_complaints();
    assert!(desk.drover(0, &["tasks", &id, uid]).contains(task));
}

#[test]
fn a_deployment_that_is_set_aside_shows_its_cause_and_can_be_abandoned() {
    let mut desk = Desk::new(&["--lease-seconds", "1"]);
    let id = desk.start_rollout();
    desk.daemon.crash();
    let damage = "import sqlite3, sys; sqlite3.connect(sys.argv[1], isolation_level=None).execute(\"UPDATE journal SET body = x'00'\")";
    let database = desk.home.join(".local/state/drover/drover.db");
    assert!(desk.home.command("python3").args(["-c", damage]).arg(database).status().unwrap().success());
    desk.daemon.restart();

    let browser = signed_in(&desk, OPERATOR);
    browser.await_text("table .tag", "set aside");
    browser.click("table a", "task_deploy");
    browser.await_text(NOTICES, "set aside: stored data is damaged");
    confirm(&browser, "Abandon", "beyond repair");
    browser.await_text(".title .badge", "error");
    browser.await_text(ACTIONS, "abandon by on-call");
    assert_eq!(desk.await_state(&id, "error")["nodes"]["running"], 0);
    browser.assert_no_complaints();
}

#[test]
fn the_page_of_a_deployment_that_has_ended_asks_less_often() {
    let desk = Desk::new(&["--simulate"]);
    let id = desk.submit(&fleet(1));
    desk.await_state(&id, "ready");
    let browser = watching(&desk, &id);
    let asks = "performance.getEntriesByType('resource').filter((it) => it.name.includes('/changes'))";
    let pause = format!("(([first, second]) => second && second.startTime - first.startTime)({asks})");
    let pause_ms = wait_for("a second request", || browser.evaluate(&pause).as_f64());
    assert!(pause_ms > 1500.0, "{pause_ms} ms");
}
