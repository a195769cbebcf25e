//! The dashboard, in a real browser.

mod actions;
mod approvals;
mod fleet;
mod graphs;
mod layout;
mod navigation;
mod notes;
mod outages;
mod output;
mod panel;
mod playbooks;
mod proxies;
mod repeats;
mod searches;
mod ssh;

use drover_testkit::{Ansible, Daemon, Scratch};

use crate::browser::{Browser, ENTER};
use crate::desk::{BINARY, Desk, OPERATOR, VIEWER, each};

const APPROVER: &str = "an-approvers-own-token";

const ACTIONS: &str = "[aria-label=Actions]";
const BADGE: &str = ".page > .title .badge";
const BUTTONS: &str = ".page > .title button";
const FAILURES: &str = "[aria-label=Failures]";
const HOSTS: &str = "dialog [aria-label=Hosts]";
const NOTICES: &str = "main .notice";
const OUTPUT: &str = "[aria-label=Output]";

/// A desk with an inventory and settings of the test's own, an approver named `lead`, and ansible-core.
fn desk_with(inventory: &str, settings: &str) -> Desk {
    let home = Scratch::new();
    home.write("inventory.ini", inventory);
    let tokens =
        [("on-call", "operator", OPERATOR), ("lead", "approver", APPROVER), ("wallboard", "viewer", VIEWER)]
            .map(|(name, role, secret)| format!("[tokens.{name}]\nrole = '{role}'\nsecret = '{secret}'\n"));
    home.write("daemon.toml", format!("inventory = 'inventory.ini'\n{settings}\n{}", tokens.concat()));
    let mut serve = home.command(BINARY);
    Ansible::NEWEST.lend(&mut serve).args(["serve", "--config", "daemon.toml"]);
    Desk { daemon: Daemon::start(serve, &home), home }
}

/// The inventory of a group `web` whose hosts are this machine.
fn local(hosts: &str) -> String {
    format!("[web]\n{}\n[web:vars]\nansible_connection=local\n", hosts.replace(' ', "\n"))
}

/// Submits a playbook, in which `HOME` stands for the desk's folder, and returns the deployment's id.
fn submit(desk: &Desk, playbook: &str, flags: &[&str]) -> String {
    desk.home.write("project/site.yml", playbook.replace("HOME", &desk.home.path().display().to_string()));
    let printed = desk.drover(0, &[&["submit", "project/site.yml"], flags].concat());
    printed.lines().next().unwrap().to_owned()
}

fn signed_in(desk: &Desk, token: &str) -> Browser {
    Browser::open(&format!("{}/#token={token}", desk.daemon.url()))
}

/// The address that signs an operator in, and shows a deployment or one of its nodes.
fn address_of(server: &str, deployment: &str) -> String {
    format!("{server}/#/deployments/{deployment}#token={OPERATOR}")
}

fn watching(desk: &Desk, deployment: &str) -> Browser {
    Browser::open(&address_of(&desk.daemon.url(), deployment))
}

#[track_caller]
fn open_dialog(browser: &Browser, action: &str) {
    browser.click(BUTTONS, action);
    browser.await_count("dialog", 1);
    await_hosts(browser);
}

/// A dialog that lists hosts cannot be confirmed before it has found them.
#[track_caller]
fn await_hosts(browser: &Browser) {
    browser.await_count("dialog [aria-busy=true]", 0);
}

/// Gives the open dialog its reason, and sends it.
#[track_caller]
fn proceed(browser: &Browser, reason: &str) {
    await_hosts(browser);
    browser.enter("dialog [name=reason]", &format!("{reason}{ENTER}"));
}

#[track_caller]
fn confirm(browser: &Browser, action: &str, reason: &str) {
    open_dialog(browser, action);
    browser.press(&format!("{reason}{ENTER}"));
    browser.await_count("dialog", 0);
}

/// The kinds of action in a deployment's audit trail.
fn trail(desk: &Desk, id: &str) -> String {
    each(&desk.get(&format!("/deployments/{id}")).expect(200)["actions"], "kind").join(" ")
}
