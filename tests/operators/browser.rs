//! Drives a real Chromium through ChromeDriver, as a user would: by what the page says.

use std::os::unix::fs::MetadataExt;

use drover_testkit::{Port, Process, Scratch, wait_for};
use reqwest::Method;
use serde_json::{Value, json};

use crate::http::{Reply, request, send};

/// WebDriver's codes for keys.
pub(crate) const TAB: &str = "\u{e004}";
pub(crate) const ENTER: &str = "\u{e007}";
pub(crate) const ESCAPE: &str = "\u{e00c}";
pub(crate) const RIGHT: &str = "\u{e014}";

pub(crate) struct Browser {
    session: String,
    driver: Process,
    _port: Port,
    _home: Scratch,
}

impl Browser {
    pub(crate) fn open(url: &str) -> Self {
        let (home, port) = (Scratch::new(), Port::reserve());
        let source = home.write("steady-network.c", include_str!("steady-network.c"));
        let built =
            home.command("cc").args(["-shared", "-fPIC", "-o", "steady-network.so"]).arg(source).status();
        assert!(built.unwrap().success());
        let mut driver = home.command("chromedriver");
        driver.env("LD_PRELOAD", home.join("steady-network.so"));
        driver.arg(format!("--port={}", port.number())).env("TMPDIR", home.path());
        let mut driver = Process::spawn(driver, home.join("chromedriver.log"));
        driver.await_that("ChromeDriver to listen", || port.is_open());

        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
            "--window-size=1400,1000",
        ];
        // Chromium's sandbox refuses to run as root.
        flags.extend((home.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let wanted = json!({"acceptInsecureCerts": true, "goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let sessions = format!("http://{}/session", port.address());
        let created =
            send(request(Method::POST, &sessions).json(&json!({"capabilities": {"alwaysMatch": wanted}})));
        let session = format!("{sessions}/{}", created.expect(200)["value"]["sessionId"].as_str().unwrap());
        let browser = Self { session, driver, _port: port, _home: home };
        browser.visit(url);
        browser
    }

    fn ask(&self, path: &str, body: &Value) -> Reply {
        send(request(Method::POST, &format!("{}/{path}", self.session)).json(body))
    }

    pub(crate) fn visit(&self, url: &str) {
        self.ask("url", &json!({"url": url})).expect(200);
    }

    /// Goes to an address within the dashboard, as a link does.
    pub(crate) fn go(&self, hash: &str) {
        self.evaluate(&format!("location.hash = {}", json!(hash)));
    }

    pub(crate) fn back(&self) {
        self.ask("back", &json!({})).expect(200);
    }

    pub(crate) fn reload(&self) {
        self.ask("refresh", &json!({})).expect(200);
    }

    /// It shares the browser's connections, and all further steps are in it.
    pub(crate) fn open_window(&self, url: &str) {
        let opened = self.ask("window/new", &json!({"type": "window"})).expect(200);
        self.ask("window", &json!({"handle": opened["value"]["handle"]})).expect(200);
        self.visit(url);
    }

    pub(crate) fn become_a_phone(&self) {
        let screen = json!({"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen});
        self.ask("goog/cdp/execute", &command).expect(200);
    }

    #[track_caller]
    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        self.ask("execute/sync", &json!({"script": format!("return {expression}"), "args": []})).expect(200)["value"].take()
    }

    /// What the elements that match a CSS selector show, with runs of white space as one space.
    pub(crate) fn text(&self, selector: &str) -> String {
        let all = format!(
            "[...document.querySelectorAll({})].map((it) => it.innerText).join(' ')",
            json!(selector)
        );
        self.evaluate(&all).as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub(crate) fn await_text(&self, selector: &str, text: &str) {
        wait_for(&format!("`{text}` in {selector}"), || self.text(selector).contains(text));
    }

    #[track_caller]
    pub(crate) fn await_exactly(&self, selector: &str, text: &str) {
        wait_for(&format!("only `{text}` in {selector}"), || self.text(selector) == text);
    }

    #[track_caller]
    pub(crate) fn await_count(&self, selector: &str, count: usize) {
        let shown = format!(
            "[...document.querySelectorAll({})].filter((it) => it.checkVisibility()).length",
            json!(selector)
        );
        wait_for(&format!("{count} of {selector}"), || self.evaluate(&shown) == count);
    }

    /// Clicks the element that matches and shows `label`, as soon as there is one.
    #[track_caller]
    pub(crate) fn click(&self, selector: &str, label: &str) {
        let find = format!(
            "[...document.querySelectorAll({})].find((it) => it.innerText.includes({}))",
            json!(selector),
            json!(label)
        );
        wait_for(&format!("`{label}` in {selector} to click"), || {
            let element = self.evaluate(&find);
            let id = element.as_object()?.values().next()?.as_str()?;
            (self.ask(&format!("element/{id}/click"), &json!({})).status == 200).then_some(())
        });
    }

    /// Types into whatever has the focus.
    pub(crate) fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.ask("actions", &json!({"actions": [keyboard]})).expect(200);
    }

    /// Types into a field that is empty.
    #[track_caller]
    pub(crate) fn enter(&self, selector: &str, text: &str) {
        self.click(selector, "");
        self.press(text);
    }

    /// Fails on any exception, and on anything that the Content-Security-Policy has blocked. A request that fails is
    /// for the page to deal with.
    #[track_caller]
    pub(crate) fn assert_no_complaints(&self) {
        let log = self.ask("se/log", &json!({"type": "browser"})).expect(200);
        let is_a_request = |entry: &Value| {
            entry["source"] == "network" && entry["message"].as_str().unwrap().contains("/api/v1/")
        };
        assert!(log["value"].as_array().unwrap().iter().all(is_a_request), "{log:#}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() && self.driver.exit_status().is_none() {
            let page = json!({"script": "return document.body.innerText.slice(0, 3000)", "args": []});
            eprintln!("--- the page\n{}", self.ask("execute/sync", &page).text);
            eprintln!("--- its console\n{}", self.ask("se/log", &json!({"type": "browser"})).text);
        }
    }
}
