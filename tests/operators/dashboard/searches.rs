//! What a page shows can be found, and a filter is in the address.

use super::{NOTICES, desk_with, local, signed_in, submit, watching};
use crate::desk::{Desk, OPERATOR, VIEWER};

const NAMES: &str = ".hosts .name";

#[test]
fn a_word_is_a_group_or_else_a_part_of_a_name_in_any_case() {
    let desk = desk_with("preprod1\nbüro-1\n[prod]\nweb1\ndb1", "");
    let browser = signed_in(&desk, VIEWER);
    for (word, found) in [("prod", "db1 web1"), ("WEB", "web1"), ("Büro", "büro-1"), ("*prod1", "preprod1")]
    {
        browser.go(&format!("#/fleet?pattern={word}"));
        browser.await_exactly(NAMES, found);
    }
}

#[test]
fn a_broken_inventory_is_told_of_where_hosts_are_missing() {
    let desk = desk_with(&local("web1"), "");
    let browser = signed_in(&desk, OPERATOR);
    browser.click("nav a", "Fleet");
    browser.await_exactly(NAMES, "web1");
    desk.home.write("inventory.ini", "[web\nweb1");
    browser.await_text(NOTICES, "The daemon cannot read its inventory: inventory.ini:1");
    assert!(desk.drover(0, &["fleet"]).contains("cannot read its inventory: inventory.ini:1"));
    desk.home.write("inventory.ini", local("web1"));
    browser.await_count(NOTICES, 0);
}

#[test]
fn every_version_can_be_chosen_and_so_can_none_and_a_commit_is_found_as_it_is_shown() {
    let desk = desk_with(&local("web[0:9]"), "");
    for n in 1..=9 {
        let playbook = format!("[{{hosts: web{n}, gather_facts: false, tasks: [{{command: 'true'}}]}}]");
        let commit = format!("git.commit={}", n.to_string().repeat(40));
        let flags =
            ["--label", &format!("release=v{n}"), "--label", &commit, "--name", &format!("number {n}")];
        desk.await_state(&submit(&desk, &playbook, &flags), "ready");
    }
    let browser = signed_in(&desk, VIEWER);
    browser.enter("[name=label]", "git.commit=77777777");
    browser.await_exactly(".deployments .name", "number 7");

    browser.click("nav a", "Fleet");
    browser.click("[aria-label=Versions] a", "no version on 1");
    browser.await_exactly(NAMES, "web0");
    browser.click("[aria-label=Versions] a", "and 1 more");
    browser.click("[aria-label=Versions] a", "v9 on 1");
    browser.await_exactly(NAMES, "web9");
    browser.enter("[name=pattern]", "web0");
    browser.await_exactly("[aria-label=Versions] [aria-current=true]", "v9 on 0");
}

#[test]
fn the_grids_filter_outlasts_a_panel_and_a_reload() {
    let desk = Desk::new(&[]);
    let browser = watching(&desk, &desk.start_rollout());
    browser.click("[aria-label=Nodes] .chip", "running");
    browser.enter("[aria-label='Find nodes']", "-3");
    browser.await_exactly(".tile:not([hidden]) .name", "web-3");
    browser.click(".tile", "web-3");
    browser.click(".panel .close", "");
    browser.await_count(".panel", 0);
    browser.reload();
    browser.await_exactly(".tile:not([hidden]) .name", "web-3");
    browser.await_exactly("[aria-label=Nodes] [aria-pressed=true]", "3 running");
}
