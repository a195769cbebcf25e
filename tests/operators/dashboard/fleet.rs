//! The pages of the fleet and of its guards.

use std::io::{Read, Write};

use drover_testkit::Marks;
use drover_testkit::request::{deploy, shell};
use serde_json::json;

use super::{
    ACTIONS, APPROVER, BADGE, BUTTONS, NOTICES, confirm, desk_with, local, open_dialog, proceed, signed_in,
    submit, trail, watching,
};
use crate::browser::Browser;
use crate::desk::{Desk, OPERATOR, VIEWER};

const AWAITING: &str = "[aria-label='Awaiting approval']";
const DOWN: &str = "[aria-label=Down]";
const WAITING: &str = "[aria-label=Waiting]";

/// Submits a command for one host after the other, labelled with its release.
fn roll_out(desk: &Desk, hosts: &str, release: &str, command: &str) -> String {
    let playbook =
        format!("- hosts: {hosts}\n  gather_facts: false\n  serial: 1\n  tasks:\n    - shell: {command}");
    let (label, variable) = (format!("release={release}"), format!("wanted={release}"));
    submit(desk, &playbook, &["--label", &label, "-e", &variable, "--name", &format!("release {release}")])
}

#[track_caller]
fn confirm_in(browser: &Browser, place: &str, action: &str, reason: &str) {
    browser.click(&format!("{place} button"), action);
    proceed(browser, reason);
    browser.await_count("dialog", 0);
}

#[test]
fn the_fleet_shows_each_hosts_state_version_and_history() {
    let desk = desk_with(&format!("spare\n{}", local("web1 web2 web10")), "");
    desk.await_state(&roll_out(&desk, "web", "<i>1", "exit 0"), "ready");
    desk.await_state(&roll_out(&desk, "web", "2", "test {{ inventory_hostname }} = web1"), "error");
    let browser = signed_in(&desk, VIEWER);
    browser.click("nav a", "Fleet");
    let rows = ".hosts td:is(:nth-child(1), :nth-child(3)), .hosts .badge";
    browser.await_exactly(rows, "spare web1 ready 2 web2 error <i>1 web10 stopped <i>1");
    browser.click("[aria-label=Versions] a", "<i>1 on 2");
    browser.await_exactly(".hosts .name", "web2 web10");
    browser.back();
    browser.enter("[name=pattern]", "web:!web1");
    browser.await_text("[aria-label=States]", "2 hosts");

    browser.click(".hosts a", "web2");
    browser.await_exactly(".history :is(.badge, .name)", "error release 2 ready release <i>1");
    browser.await_text(".history", "1 task changed on-call");
    browser.await_text(".facts", "release=<i>1 set by");
    browser.await_count("main :is(i, button)", 0);
    browser.click(".history a", "release 2");
    browser.await_text(".panel", "web2 error");
    browser.assert_no_complaints();
}

#[test]
fn a_guard_shows_who_is_down_and_who_waits_and_a_release_makes_room() {
    let desk = desk_with(&local("web1 web2"), "[guards.shop]\nhosts = 'web'\nmax_down = 1");
    let first = roll_out(&desk, "web1", "1", &format!("{}; false", desk.home.held("first")));
    desk.home.await_mark("first");
    let second = roll_out(&desk, "web2", "2", "exit 0");
    let browser = watching(&desk, &second);
    browser.click("main .notice a", "See the guards");
    browser.await_text(DOWN, &format!("1 of 1 allowed web1 being deployed by {}", &first[..8]));
    browser.await_text(WAITING, "release 2 by on-call");
    browser.await_text(WAITING, "It asks for web2.");

    desk.home.release("first");
    browser.await_text(DOWN, "left broken by");
    confirm_in(&browser, DOWN, "Release", "mended by hand");
    desk.await_state(&second, "ready");
    browser.await_text(DOWN, "No host is down.");
    browser.await_text(WAITING, "No deployment waits.");
    browser.assert_no_complaints();
}

#[test]
fn a_freeze_holds_deployments_back_until_a_thaw_and_an_override_is_loud() {
    let desk = desk_with(&local("web1"), "[guards.shop]\nhosts = 'web'");
    let earlier = roll_out(&desk, "web", "1", "exit 0");
    desk.await_state(&earlier, "ready");
    let browser = signed_in(&desk, OPERATOR);
    browser.click("nav a", "Guards");
    confirm_in(&browser, ".guard", "Freeze", "<i>sales");
    browser.await_text(NOTICES, "frozen by on-call: <i>sales");
    let held = roll_out(&desk, "web", "2", "exit 0");
    browser.await_text(WAITING, "release 2");

    browser.go(&format!("#/deployments/{earlier}"));
    open_dialog(&browser, "Redeploy");
    browser.click("dialog summary", "More options");
    browser.enter("dialog [name=overrides]", "shop");
    proceed(&browser, "");
    browser.await_text("dialog [role=alert]", "needs a reason");
    proceed(&browser, "the checkout is down");
    browser.await_exactly(".title .loud", "overrides shop");
    browser.await_exactly(BADGE, "ready");
    desk.await_state(&held, "waiting");

    browser.click("nav a", "Guards");
    confirm_in(&browser, ".guard", "Thaw", "");
    browser.await_exactly(".guard .badge", "open");
    // The override was asked for later, so the release that it passed must not undo it.
    desk.await_state(&held, "error");
    browser.go(&format!("#/deployments/{held}"));
    browser.await_text("main", "it would undo newer work");
}

#[test]
fn an_approver_sees_what_would_run_and_approves_or_rejects_it() {
    let desk = desk_with(&local("web1 web2"), "[guards.shop]\nhosts = 'web'\napprovals = 1");
    let (good, bad) =
        (roll_out(&desk, "web", "1", "exit 0"), roll_out(&desk, "web", "2", &desk.home.mark("bad")));
    let browser = watching(&desk, &good);
    browser.await_exactly(BUTTONS, "Reject Pause Stop");

    browser.go(&format!("#/guards#token={APPROVER}"));
    browser.await_text("#account", "lead");
    browser.await_exactly(&format!("{AWAITING} .name"), "release 1 release 2");
    browser.await_count(".guard button", 0);
    browser.click(&format!("{AWAITING} a"), "release 1");
    browser.await_text(".request", "Variables wanted = \"1\"");
    browser.await_text(".request", "2 hosts in 2 batches web1 web2 1 task shell site.yml:5");
    browser.await_exactly(BUTTONS, "Approve Reject");
    confirm(&browser, "Approve", "looks right");
    browser.await_exactly(BADGE, "ready");
    browser.await_text(ACTIONS, "approve by lead");

    browser.back();
    browser.await_exactly(&format!("{AWAITING} .name"), "release 2");
    confirm_in(&browser, AWAITING, "Reject", "not today");
    desk.await_state(&bad, "error");
    assert_eq!((trail(&desk, &bad).as_str(), desk.home.count("bad")), ("submit reject", 0));
    browser.assert_no_complaints();
}

#[test]
fn a_canary_that_needs_approval_is_listed_and_offers_no_resume() {
    let desk = desk_with(&local("web1 web2"), "");
    let canary = json!({"drover_pause_after": 1, "drover_approvals": 1});
    let play = json!([{"hosts": "web", "gather_facts": false, "serial": 1, "vars": canary, "tasks": [{"command": "true"}]}]);
    let id = submit(&desk, &play.to_string(), &[]);
    let browser = watching(&desk, &id);
    browser.await_text(NOTICES, "Approvals: 0 of 1 given.");
    browser.await_exactly(BUTTONS, "Reject Pause Stop");
    browser.go(&format!("#/guards#token={APPROVER}"));
    confirm_in(&browser, AWAITING, "Approve", "");
    desk.await_state(&id, "ready");
}

#[test]
fn a_webhook_that_takes_nothing_is_shown_with_its_cause() {
    let closed = drover_testkit::Port::reserve();
    let desk = desk_with(
        &local("web1"),
        &format!("[webhooks.chat]\nurl = 'http://{}/'\non = ['ready']", closed.address()),
    );
    roll_out(&desk, "web", "1", "exit 0");
    let browser = signed_in(&desk, VIEWER);
    browser.click("nav a", "Guards");
    browser.await_text("[aria-label=Webhooks]", "1 waiting, 0 given up on ready The last try failed");
}

#[test]
fn a_webhook_that_hangs_holds_nothing_up_and_one_that_is_given_up_says_so() {
    let [silent, refusing] = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let webhook = |name, receiver: &std::net::TcpListener| {
        format!("[webhooks.{name}]\nurl = 'http://{}/'\non = ['ready']\n", receiver.local_addr().unwrap())
    };
    let desk = desk_with(&local("web1"), &(webhook("silent", &silent) + &webhook("refusing", &refusing)));
    desk.await_state(&roll_out(&desk, "web", "1", "exit 0"), "ready");
    refusing.set_nonblocking(true).unwrap();
    let (mut sender, _) = drover_testkit::wait_for("the message", || refusing.accept().ok());
    assert!(sender.read(&mut [0; 4096]).unwrap() > 0);
    sender.write_all(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n").unwrap();
    let browser = signed_in(&desk, VIEWER);
    browser.click("nav a", "Guards");
    browser.await_text("[aria-label=Webhooks]", "0 waiting, 1 given up on ready The last try failed");
    browser.await_text("[aria-label=Webhooks]", "1 waiting, 0 given up");
}

#[test]
fn many_broken_hosts_are_all_listed_and_released_by_a_pattern() {
    let desk = desk_with(&local("web[01:55]"), "[guards.shop]\nhosts = 'web'\nmax_down = 55");
    let id = submit(&desk, "[{hosts: web, gather_facts: false, tasks: [{command: 'false'}]}]", &[]);
    desk.await_state(&id, "error");
    let browser = signed_in(&desk, OPERATOR);
    browser.click("nav a", "Guards");
    browser.click(&format!("{DOWN} a"), "and 5 more");
    browser.await_count(&format!("{DOWN} .name"), 55);

    let server = desk.daemon.url();
    assert!(
        desk.drover(4, &["release", "web:!wbe01", "--server", &server]).contains("`wbe01` in the pattern")
    );
    let released = desk.drover(0, &["release", "web50,web51", "--server", &server]);
    assert_eq!(released, "node web50 is released\nnode web51 is released\n");
    let here = desk.drover(0, &["release", "web5*", "--config", "daemon.toml"]);
    assert_eq!(here.lines().count(), 4, "{here}");
    let unseen = json!({"pattern": "web4*", "hosts": ["web40"]});
    desk.post("/fleet/release", &unseen).expect_error(409, "it would now release web41");
    let keyed = json!({"pattern": "web4*", "key": "once"});
    assert_eq!(
        desk.post("/fleet/release", &keyed).expect(200),
        desk.post("/fleet/release", &keyed).expect(200)
    );

    browser.evaluate("scrollTo(0, 0)");
    browser.click(".guard button", "Release several");
    browser.enter("dialog [name=pattern]", ":!web01");
    browser.await_text(super::HOSTS, "38 hosts: web02, web03");
    proceed(&browser, "all is well");
    browser.await_exactly(&format!("{DOWN} .name"), "web01");
    browser.assert_no_complaints();
}

#[test]
fn a_host_keeps_its_last_deployment_and_why_it_is_broken_once_they_have_expired() {
    let postgres = drover_testkit::Postgres::shared();
    let database = postgres.database();
    let settings = format!("database_url = '{}'\n[guards.shop]\nhosts = 'web'\nmax_down = 1", database.url());
    let desk = desk_with(&local("web1"), &settings);
    let playbook = "- hosts: web
  gather_facts: false
  tasks: [{command: 'true', notify: reload}, {name: Install, command: 'false'}]
  handlers: [{name: reload, command: 'true'}]";
    let id = submit(&desk, playbook, &["--reason", "pipeline 812"]);
    let browser = watching(&desk, &id);
    browser
        .await_text(NOTICES, "Handlers were notified and have not run: reload. A retry runs them on web1.");
    desk.await_state(&id, "error");
    browser.click("nav a", "Fleet");
    browser.await_text(".hosts", "broken in Install · owes reload");
    browser.click(".hosts a", "web1");
    browser.await_text(".history", "pipeline 812");

    database.query("DELETE FROM deployments");
    browser.await_text("main", "Its deployments have expired.");
    browser.await_text(".facts", &format!("last deployment {} by on-call at", &id[..8]));
    browser.await_text(NOTICES, &format!("{} failed on it in the task \"Install\"", &id[..8]));
    assert!(desk.drover(0, &["history", "web1"]).contains(&format!("was {} by on-call", &id[..8])));
}

#[test]
fn a_graph_waits_in_sight_for_a_host_that_another_has_and_for_its_rack() {
    let inventory = "[web]\nweb1 rack=a\nweb2 rack=b\n[web:vars]\nansible_connection=local";
    let desk = desk_with(inventory, "[guards.shop]\nhosts = 'web'\none_at_a_time = 'rack'");
    desk.submit(&deploy(json!({"web1": [shell("work", desk.home.held("first"))]})));
    desk.home.await_mark("first");
    let later = ["web1", "web2"].map(|uid| desk.submit(&deploy(json!({uid: [shell("work", "true")]}))));
    let browser = signed_in(&desk, VIEWER);
    browser.click("nav a", "Guards");
    browser.await_text(".guard .facts", "one rack at a time");
    browser.await_text(WAITING, "It asks for web1.");
    browser.await_text(WAITING, "It asks for web2.");
    desk.home.release("first");
    later.iter().for_each(|id| _ = desk.await_state(id, "ready"));
    browser.await_text(WAITING, "No deployment waits.");
}
