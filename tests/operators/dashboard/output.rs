//! What tasks print: live, long, slow to come, and meant for a terminal.

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Host, Marks, stays};
use serde_json::json;

use super::proxies::{Fault, Relay};
use super::{OUTPUT, address_of, desk_with, local, watching};
use crate::browser::Browser;
use crate::desk::Desk;

/// Runs one command after the other on `web-1`, as the tasks `first` and `second`. Returns the address of its panel.
fn run(desk: &Desk, commands: &[&str]) -> String {
    let tasks = ["first", "second"].into_iter().zip(commands).map(|(name, command)| shell(name, command));
    format!("{}/nodes/web-1", desk.submit(&deploy(json!({"web-1": chain("web-1", tasks)}))))
}

#[test]
fn output_that_is_slow_to_come_is_never_stood_in_for_by_another_tasks() {
    let desk = Desk::new(&[]);
    let panel = run(&desk, &["echo one", &format!("echo two; {}", desk.home.held("second"))]);
    let relay = Relay::before(&desk.daemon.url());
    let browser = Browser::open(&address_of(&relay.url(), &panel));
    browser.await_exactly(OUTPUT, "two");
    browser.click(".tasks button", "first");
    browser.await_exactly(OUTPUT, "one");
    browser.await_exactly(".follow", "Follow");

    relay.mistreat("/output", Fault::Stall);
    browser.click(".follow", "Follow");
    browser.await_text(".task", "second");
    stays("the box is loading", || browser.text(OUTPUT) == "Loading…");
    relay.heal();
    browser.await_exactly(OUTPUT, "two");
    browser.await_exactly(".follow", "Following");
}

#[test]
fn output_reads_as_it_would_in_a_terminal() {
    let desk = Desk::new(&[]);
    let printed =
        r"10%%\r100%%\r\n\033[32mgreen\033(B\033[m\nlong line\r\033[Kshort\ntypp\bo\033]0;title\007\n";
    let browser = watching(&desk, &run(&desk, &[&format!("printf '{printed}'")]));
    browser.await_text(OUTPUT, "green");
    let shown = browser.evaluate(&format!("document.querySelector('{OUTPUT}').textContent"));
    assert_eq!(shown, "100%\ngreen\nshort\ntypo\n");
}

#[test]
fn long_live_output_stays_put_while_some_of_it_is_selected() {
    let desk = desk_with(&local("web-1"), "[nodes]\nmax_output_bytes = 4096");
    let (home, selection) = (&desk.home, "getSelection().toString()");
    let printing = format!("seq 5000; {}; seq 5001 9000; {}", home.held("half"), home.held("all"));
    let browser = watching(&desk, &run(&desk, &[&printing]));
    browser.await_text(OUTPUT, "4999 5000");
    browser.evaluate(&format!(
        "((text) => getSelection().setBaseAndExtent(text, text.length - 5, text, text.length - 1))(document.querySelector('{OUTPUT}').firstChild)"
    ));
    home.release("half");
    browser.await_exactly(".follow", "Follow: there is newer output");
    assert_eq!(browser.evaluate(selection), "5000");
    browser.click(".follow", "Follow");
    browser.await_text(OUTPUT, "8999 9000");
    browser.await_exactly(".follow", "Following");
}

#[test]
fn live_output_over_ssh_is_kept_while_its_node_cannot_be_reached() {
    let host = Host::start();
    let desk = desk_with(&host.inventory_line("web-1"), "");
    let browser = watching(&desk, &run(&desk, &[&format!("echo before; {}; echo after", host.held("gate"))]));
    browser.await_exactly(OUTPUT, "before");

    host.cut_link();
    browser.await_text(".output [role=status]", "cannot read the output so far");
    assert_eq!(browser.text(OUTPUT), "before");
    assert_eq!(browser.text("#connection"), "", "the daemon is not what is lost");
    host.restore_link();
    host.release("gate");
    browser.await_exactly(".output", "before after");
    browser.assert_no_complaints();
}
