//! Playbooks on real hosts, with `become`.

use drover_testkit::{Host, Marks, Quirk, wait_for};

use super::{BADGE, OUTPUT, confirm, desk_with, submit, watching};
use crate::browser::Browser;
use crate::desk::Desk;

/// Its task prints who runs it, and then runs `command`.
fn becoming(host: &Host, user: &str, command: &str) -> (Desk, Browser) {
    let desk = desk_with(&host.inventory_line("web1"), "[nodes]\nkill_grace_seconds = 1");
    let playbook = format!(
        "- hosts: web1\n  gather_facts: false\n  become: true\n  become_user: {user}\n  tasks:\n    - shell: id -un; {command}"
    );
    let browser = watching(&desk, &format!("{}/nodes/web1", submit(&desk, &playbook, &[])));
    browser.await_exactly(OUTPUT, user);
    (desk, browser)
}

#[test]
fn another_users_output_is_live_and_a_kill_ends_its_task() {
    for user in ["root", "app"] {
        let host = Host::with(&[Quirk::Unprivileged]);
        let is_working = || host.try_run(&format!("pgrep -u {user} -fx 'sleep 86400'")).status.success();
        let (_desk, browser) = becoming(&host, user, "sleep 86400");
        wait_for("the task", is_working);
        confirm(&browser, "Stop", "");
        confirm(&browser, "Kill", "");
        browser.await_exactly(BADGE, "error");
        assert!(!is_working());
        browser.await_exactly(OUTPUT, user);
        browser.assert_no_complaints();
    }
}

#[test]
fn another_users_output_is_kept_while_its_host_is_lost_and_goes_on_afterwards() {
    let host = Host::with(&[Quirk::Unprivileged]);
    let (_desk, browser) = becoming(&host, "app", &format!("{}; echo after", host.held("gate")));
    host.cut_link();
    browser.await_text(".output [role=status]", "cannot read the output so far");
    assert_eq!(browser.text(OUTPUT), "app");
    host.restore_link();
    host.release("gate");
    browser.await_exactly(".output", "app after");
    browser.await_exactly(BADGE, "ready");
}
