//! Nothing covers or squeezes what a viewer needs, and times stay clear.

use drover_testkit::wait_for;

use super::proxies::{Fault, Relay};
use super::{ACTIONS, address_of, confirm, desk_with, local, submit, watching};
use crate::browser::Browser;
use crate::desk::{Desk, fleet};

#[track_caller]
fn await_true(browser: &Browser, expression: &str) {
    wait_for(expression, || browser.evaluate(expression) == true);
}

fn edge(selector: &str, side: &str) -> String {
    format!("document.querySelector(\"{selector}\").getBoundingClientRect().{side}")
}

#[test]
fn on_a_phone_the_page_scrolls_clear_of_notes_and_large_text_wraps_the_header() {
    let desk = Desk::new(&[]);
    let (id, relay) = (desk.start_rollout(), Relay::before(&desk.daemon.url()));
    let browser = Browser::open(&address_of(&relay.url(), &id));
    browser.become_a_phone();
    relay.mistreat("POST ", Fault::LoseAnswer);
    confirm(&browser, "Pause", "");
    confirm(&browser, "Resume", "");
    browser.await_count("#outbox .notice.paused", 2);
    let (card, notes) = (edge(ACTIONS, "bottom"), edge("#outbox", "top"));
    await_true(&browser, &format!("(scrollTo(0, 1e6), {card} <= {notes})"));

    browser.evaluate("document.body.style.fontSize = '28px'");
    await_true(&browser, &format!("{} <= innerWidth", edge("#account button", "right")));
    await_true(&browser, &format!("{} <= {}", edge("#account button", "bottom"), edge("header", "bottom")));
    browser.go(&format!("#/deployments/{id}/nodes/web-3"));
    browser.await_count(".panel", 1);
    await_true(&browser, &format!("Math.abs({} - {}) < 1", edge(".panel", "top"), edge("header", "bottom")));
}

#[test]
fn a_long_diff_leaves_the_tasks_their_room() {
    let desk = desk_with(&local("web1"), "");
    let tasks = "    - debug: msg=step\n".repeat(12);
    let copy = r#"    - copy: {dest: HOME/long, content: "{{ range(300) | join('\n') }}"}"#;
    let playbook = format!("- hosts: web\n  gather_facts: false\n  tasks:\n{tasks}{copy}");
    let browser = watching(&desk, &format!("{}/nodes/web1", submit(&desk, &playbook, &["--diff"])));
    browser.become_a_phone();
    browser.await_text(".diff", "+299");
    await_true(&browser, &format!("{} >= 200", edge(".tasks", "height")));
}

#[test]
fn a_time_gains_its_date_at_midnight() {
    let desk = Desk::new(&["--simulate"]);
    let browser = watching(&desk, &desk.submit(&fleet(1)));
    browser.await_text(".facts", "took");
    let year = browser.evaluate("String(new Date().getFullYear())");
    let date = format!(", {}", year.as_str().unwrap());
    assert!(!browser.text(".facts").contains(&date));
    browser.evaluate(
        "void (Date = class extends Date { constructor(given = Date.now() + 24 * 3600e3) { super(given); } })",
    );
    browser.await_text(".facts", &date);
}
