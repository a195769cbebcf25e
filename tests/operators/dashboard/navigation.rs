//! Finding one's way: addresses, signing in, searches, the focus, and a phone's width.

use drover_testkit::request::tolerating;
use drover_testkit::wait_for;
use serde_json::json;

use super::{
    BADGE, BUTTONS, address_of, confirm, desk_with, local, open_dialog, signed_in, submit, watching,
};
use crate::browser::{Browser, ENTER, ESCAPE};
use crate::desk::{Desk, OPERATOR, VIEWER, fleet};

#[test]
fn back_returns_to_the_same_search_and_page() {
    let desk = Desk::new(&["--simulate"]);
    for number in 1..=32 {
        desk.post(&format!("/deployments?name=%C3%89t%C3%A9-{number}"), &fleet(1)).expect(201);
    }
    desk.submit(&fleet(1));
    let browser = signed_in(&desk, VIEWER);
    browser.await_text("table", "task_deploy");
    browser.enter("[name=search]", "éTÉ");
    browser.await_text("tbody tr:first-child", "Été-32");
    browser.click(".list-footer a", "Older");
    browser.await_exactly("table .name", "Été-2 Été-1");
    assert_eq!(browser.evaluate("scrollY"), 0);

    for go_back in [Browser::back, |browser: &Browser| browser.click(".back", "Deployments")] {
        browser.click("table a", "Été-1");
        browser.await_exactly("h1", "Été-1");
        go_back(&browser);
        browser.await_exactly("table .name", "Été-2 Été-1");
        assert_eq!(browser.evaluate("document.querySelector('[name=search]').value"), "éTÉ");
    }
    browser.assert_no_complaints();
}

#[test]
fn the_list_finds_a_label_and_a_ready_deployment_with_failed_nodes() {
    let desk = Desk::new(&["--simulate", "--fail", "2"]);
    desk.post("/deployments?name=flawed", &tolerating(fleet(2), "all", &["1", "2"], 1)).expect(201);
    desk.post("/deployments?name=sound&label=release%3D2.0", &fleet(1)).expect(201);
    let browser = signed_in(&desk, VIEWER);
    browser.await_exactly("table .badge", "ready ready");
    browser.click(".chip", "With failed nodes");
    browser.await_exactly("table .name", "flawed");
    browser.click(".chip", "All");
    browser.click("table .label", "release=2.0");
    browser.await_exactly("table .name", "sound");
}

#[test]
fn a_token_in_the_address_signs_in_or_leads_to_the_form_and_never_stays() {
    let desk = Desk::new(&["--simulate"]);
    let (id, url) = (desk.submit(&fleet(1)), desk.daemon.url());
    let browser = Browser::open(&url);
    for (token, complaint) in [("tok…en", "That is not a token"), ("%zz", "not one that this daemon knows")]
    {
        browser.visit(&format!("{url}/#token={token}"));
        browser.await_text(".sign-in", complaint);
        assert_eq!(
            (browser.evaluate("location.hash"), browser.text("#connection")),
            (json!("#/"), String::new())
        );
    }
    browser.visit(&address_of(&url, &id));
    browser.await_exactly(BADGE, "ready");
    assert_eq!(browser.evaluate("location.hash"), format!("#/deployments/{id}"));
    browser.go("#/deployments/100%");
    browser.await_text("[role=alert]", "there is no deployment 100%");
    browser.assert_no_complaints();
}

#[test]
fn a_dialog_closes_with_its_page_and_gives_the_focus_back() {
    let mut desk = Desk::new(&[]);
    desk.start_rollout();
    let browser = signed_in(&desk, OPERATOR);
    browser.click("table a", "task_deploy");
    open_dialog(&browser, "Stop");
    browser.back();
    browser.await_count("dialog", 0);

    browser.click("table a", "task_deploy");
    open_dialog(&browser, "Stop");
    browser.press(ESCAPE);
    browser.await_exactly(":focus", "Stop");
    confirm(&browser, "Pause", "");
    browser.await_exactly(BUTTONS, "Resume Stop");
    browser.await_exactly(":focus", "Resume");

    browser.press(ENTER);
    browser.await_count("dialog", 1);
    desk.home.write("daemon.toml", desk.home.read("daemon.toml").replace(OPERATOR, "a-token-in-its-place"));
    desk.daemon.restart();
    browser.await_count("dialog", 0);
    browser.await_count(".sign-in input:focus", 1);
}

#[test]
fn long_names_can_be_told_apart_and_every_page_fits_a_phone() {
    let hosts = local("prod-eu-west-1-frontend-0[1:3].internal.example.org");
    let mut desk = desk_with(&hosts, "[guards.shop]\nhosts = 'web'\nmax_down = 3");
    let playbook = "[{hosts: web, gather_facts: false, tasks: [{command: sleep 0.2}, {command: 'false'}]}]";
    let id = submit(&desk, playbook, &["--label", &format!("release={}", "2".repeat(70))]);
    desk.await_state(&id, "error");
    let browser = watching(&desk, &id);
    let assert_whole = |selector: &str| {
        browser.await_text(selector, " ");
        let cut = format!(
            "[document.documentElement, ...document.querySelectorAll({})]
                .filter((it) => it.scrollWidth > it.clientWidth + 1 || it.getBoundingClientRect().right > innerWidth)
                .map((it) => it.innerText)",
            json!(selector)
        );
        assert_eq!(browser.evaluate(&cut), json!([]), "{selector}");
    };
    assert_whole(".tile .name");

    browser.become_a_phone();
    assert_whole(".tile .name, .counts, nav a");
    wait_for("wide bars", || browser.evaluate("document.querySelector('.track')?.clientWidth > 250") == true);
    let host = "prod-eu-west-1-frontend-01.internal.example.org";
    for (page, selector) in [
        (format!("#/deployments/{id}/nodes/{host}"), ".tasks li, .task"),
        ("#/".to_owned(), ".deployments td"),
        ("#/fleet".to_owned(), ".hosts td"),
        (format!("#/fleet/{host}"), ".history td"),
        ("#/guards".to_owned(), ".guard li"),
    ] {
        browser.go(&page);
        assert_whole(selector);
    }
    desk.daemon.crash();
    assert_whole("#connection p");
}
