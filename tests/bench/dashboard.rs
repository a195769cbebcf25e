//! The dashboard in Chromium, while every node of a large fleet keeps changing.

use std::time::Instant;

use drover_testkit::request::uuid_of;
use drover_testkit::{Queue, wait_within};
use reqwest::Method;
use serde_json::json;

use crate::browser::Browser;
use crate::http::{request, send};
use crate::{figure, inputs, percentile, shrunk, site};

const SAMPLES: usize = 20;

pub(crate) fn watch_a_fleet() {
    watch(&inputs::grid(shrunk(10_000)), "1", Some(1.0));
}

pub(crate) fn watch_a_huge_fleet() {
    watch(&inputs::chains(shrunk(100_000), 10), "15", None);
}

fn watch(fleet: &inputs::Request, task_seconds: &str, most_lag: Option<f64>) {
    let site = site();
    let daemon = site.serve(&["--simulate", "--max-busy", "0", "--task-seconds", task_seconds]);
    let browser = Browser::open(&format!("{}/#token={}", daemon.url(), site.token()));
    site.controller.send_bytes(Queue::Requests, &fleet.deflated, true);
    let deployment = format!("deployments/{}", uuid_of(&fleet.envelope));
    let api = |method, rest| {
        request(method, &format!("{}/api/v1/{deployment}{rest}", daemon.url())).bearer_auth(site.token())
    };
    wait_within(crate::scale::LIMIT, "the deployment to get going", || {
        send(api(Method::GET, "")).json()["progress"].as_u64() >= Some(3)
    });

    let open = |page: String, shown: &str| {
        browser.visit("about:blank");
        let began = Instant::now();
        browser.visit(&format!("{}/#/{page}", daemon.url()));
        await_painted(&browser, shown);
        began.elapsed().as_secs_f64()
    };
    let openings = (0..3).map(|_| open(deployment.clone(), "document.querySelector('.cells > a')"));
    let opening = percentile(openings.collect(), 50);
    figure("from opening the page to seeing its nodes", opening, "s", most_lag.map(|lag| 2.0 * lag));

    // A resume changes nothing, but travels in the same updates as the nodes do.
    let lag = |sample| {
        let reason = format!("sample {sample}.");
        send(api(Method::POST, "/resume").json(&json!({"reason": reason}))).expect(202);
        let stored = Instant::now();
        await_painted(
            &browser,
            &format!("document.querySelector('[aria-label=Actions]')?.textContent.includes('{reason}')"),
        );
        stored.elapsed().as_secs_f64()
    };
    let lags: Vec<_> = (0..SAMPLES).map(lag).collect();
    figure("from a change to seeing it, median", percentile(lags.clone(), 50), "s", most_lag);
    figure("from a change to seeing it, worst", percentile(lags, 100), "s", None);
    let panel = open(format!("{deployment}/nodes/1"), "document.querySelector('.tasks li')");
    figure("from opening a node's page to its tasks", panel, "s", None);
}

/// Returns after the first frame in which `condition` holds.
fn await_painted(browser: &Browser, condition: &str) {
    browser.evaluate(&format!(
        "new Promise(function look(done) {{ requestAnimationFrame(() => ({condition}) ? setTimeout(done) : look(done)); }})"
    ));
}
