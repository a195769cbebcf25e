//! The dashboard in Chromium, while every node of a large fleet changes each second.

use std::time::Instant;

use drover_testkit::request::uuid_of;
use drover_testkit::{Queue, wait_for};
use reqwest::Method;
use serde_json::json;

use crate::browser::Browser;
use crate::http::{request, send};
use crate::{figure, inputs, percentile, shrunk, site};

const SAMPLES: usize = 20;

pub(crate) fn watch_a_fleet() {
    let (site, fleet) = (site(), inputs::grid(shrunk(10_000)));
    let daemon = site.serve(&["--simulate", "--max-busy", "0", "--task-seconds", "1"]);
    let browser = Browser::open(&format!("{}/#token={}", daemon.url(), site.token()));
    site.controller.send_bytes(Queue::Requests, &fleet.deflated, true);
    let deployment = format!("deployments/{}", uuid_of(&fleet.envelope));
    let api = |method, rest| {
        request(method, &format!("{}/api/v1/{deployment}{rest}", daemon.url())).bearer_auth(site.token())
    };
    wait_for("the deployment to get going", || {
        send(api(Method::GET, "")).json()["progress"].as_u64() >= Some(3)
    });

    let open = |page: String, shown: &str| {
        browser.visit("about:blank");
        let began = Instant::now();
        browser.visit(&format!("{}/#/{page}", daemon.url()));
        await_painted(&browser, shown);
        began.elapsed().as_secs_f64()
    };
    let all_cells = format!("document.querySelectorAll('.cells > a').length >= {}", fleet.nodes);
    let openings = (0..3).map(|_| open(deployment.clone(), &all_cells));
    figure("from opening the page to seeing every node", percentile(openings.collect(), 50), "s", Some(2.0));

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
    figure("from a change to seeing it, median", percentile(lags.clone(), 50), "s", Some(1.0));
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
