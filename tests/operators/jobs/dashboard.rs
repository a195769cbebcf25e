//! Jobs, drift and the audit trail, in a real browser.

use super::{JOBS, Shop, noting, record, token_of};
use crate::browser::{Browser, ENTER};
use crate::desk::MARKUP;

const PREVIEW: &str = "[aria-label=Preview]";

fn signed_in(shop: &Shop, person: &str) -> Browser {
    Browser::open(&format!("{}/#token={}", shop.daemon.url(), token_of(person)))
}

#[test]
fn a_launcher_finds_its_job_fills_in_the_form_reads_the_preview_and_starts_what_it_has_seen() {
    let jobs = JOBS.replace("Roll a release out", MARKUP);
    let shop = Shop::with("guards.shop = { hosts = 'web', max_down = 1 }", &[("drover-jobs.yml", &jobs)]);
    let browser = signed_in(&shop, "launcher");
    browser.await_exactly(".jobs tbody", &format!("shop/release {MARKUP} never run"));
    assert_eq!(browser.text("nav"), "Deployments Jobs Drift");
    browser.click("a", "shop/release");
    browser.enter("[name=version]", "2.0");
    browser.enter("[name=password]", "a-long-password");
    browser.enter("[name=where]", &format!("web1,web3{ENTER}"));
    browser.await_text("main .notice", "input where: it must lie within `web1,web2`");
    browser.evaluate("document.querySelector('[name=where]').value = ''");
    browser.enter("[name=where]", &format!("web1,web2{ENTER}"));
    browser.await_text(PREVIEW, "Roll out: 2 hosts in 2 batches, one after the other web1 → web2");
    browser.await_text(PREVIEW, "at most 1 may be down at one time");

    shop.commit(&[("site.yml", &noting("second {{ version }} {{ size }}"))]);
    browser.click("main button", "Start");
    browser.enter("dialog [name=reason]", ENTER);
    browser.await_text("dialog .notice", "look at the preview again");
    browser.click("dialog button", "Cancel");
    browser.click("main button", "Preview");
    browser.await_text(PREVIEW, "Change-site.yml");
    browser.click("main button", "Start");
    browser.enter("dialog [name=reason]", &format!("the sale{ENTER}"));
    browser.await_exactly(".page > .title .badge", "ready");
    browser.await_text(".facts", "changed 2 hosts");
    assert_eq!(browser.text(".page > .title button"), "Redeploy");
    assert_eq!(shop.take_notes(), "second 2.0 1 web1, second 2.0 1 web2");
    assert!(!browser.evaluate("JSON.stringify(sessionStorage)").to_string().contains("a-long-password"));
    browser.assert_no_complaints();
}

#[test]
fn an_operator_holds_a_schedule_which_a_viewer_only_sees_and_the_trail_has_it() {
    let jobs = "jobs: {patch: {playbook: patch.yml, schedule: {cron: '0 3 29 2 *', zone: UTC}}}";
    let shop = Shop::with("", &[("drover-jobs.yml", jobs)]);
    let browser = signed_in(&shop, "on-call");
    browser.click("nav a", "Jobs");
    browser.click("a", "shop/patch");
    browser.click("button", "Pause schedule");
    browser.enter("dialog [name=reason]", &format!("holidays{ENTER}"));
    browser.await_text("[aria-label='Next run']", "paused by on-call");
    browser.click("nav a", "Audit");
    browser.await_text(".audit", "pause schedule on-call shop/patch holidays");

    browser.go(&format!("#/jobs/shop%2Fpatch#token={}", token_of("viewer")));
    browser.await_text("main", "You may follow this job, but not start it.");
    browser.await_count("main button", 0);
    browser.assert_no_complaints();
}

#[test]
fn drifted_hosts_are_grouped_with_their_diff_and_fit_a_phone() {
    let shop = record::drifted();
    let browser = signed_in(&shop, "viewer");
    browser.become_a_phone();
    browser.click("nav a", "Fleet");
    browser.click(".hosts a", "drifted");
    browser.await_exactly(".drift h2", "2 hosts with 1 difference 1 host with 1 difference");
    browser.await_text(".drift .diff", "-wrong +right");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.assert_no_complaints();
}
