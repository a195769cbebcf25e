//! Signing in at a real OpenID provider.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use drover_testkit::{Port, Process, wait_for};
use serde_json::Value;

use super::{Shop, assert_says};
use crate::browser::{Browser, ENTER};
use crate::desk::printed;

/// Longer than the time before its end at which a token is renewed, and short enough to wait for.
const TOKEN_SECONDS: &str = "12";

struct Company {
    shop: Shop,
    provider: Process,
    _port: Port,
}

impl Company {
    /// `shop` is a launcher, `lead` an operator who has a token too, and anybody else has no grant.
    fn new() -> Self {
        let port = Port::reserve();
        let shop = Shop::with(
            &format!(
                "guards.shop = {{ hosts = 'web', approvals = 1 }}\n\
                 tokens.laptop = {{ role = 'operator', secret = 'the-own-token-of-laptop', person = 'Lead@example.com' }}\n\
                 [sign_in.company]\nissuer = 'http://{}'\nclient_id = 'drover'\nname_claim = 'email'\ngrants = [\n\
                 {{ claim = 'groups', value = 'shop-team', role = 'launcher', jobs = ['shop/*'] }},\n\
                 {{ claim = 'groups', value = 'lead-team', role = 'operator' }}]",
                port.address()
            ),
            &[],
        );
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/operators/provider/provider.js");
        assert!(script.with_file_name("node_modules").exists(), "`make provider` installs the provider");
        let mut node = shop.home.command("node");
        node.arg(script).args([&port.to_string(), &format!("{}/", shop.daemon.url()), TOKEN_SECONDS]);
        let mut provider = Process::spawn(node, shop.home.join("provider.log"));
        provider.await_that("the provider to listen", || port.is_open());
        Self { shop, provider, _port: port }
    }

    /// A command that has no token but that of `drover login`.
    fn command(&self, line: &str) -> Command {
        let mut command = self.shop.command(&Vec::from_iter(line.split(' ')));
        command.env_remove("DROVER_TOKEN");
        command
    }

    /// Gives the exit status of `drover login`, and what it has printed.
    fn log_in(&self, person: &str) -> (Option<i32>, String) {
        let mut login =
            Process::spawn(self.command("login --port 0"), self.shop.home.join(format!("{person}.log")));
        let address = wait_for("the address", || {
            login.log().lines().find(|line| line.starts_with("http")).map(str::to_owned)
        });
        let browser = Browser::open(&address);
        pass_the_provider(&browser, person);
        browser.await_text("body", "You can close this page");
        (login.await_exit().code(), login.log())
    }

    fn session(&self) -> Value {
        let file =
            self.shop.home.join(".local/state/drover/sessions").read_dir().unwrap().next().unwrap().unwrap();
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
        serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap()
    }
}

fn pass_the_provider(browser: &Browser, person: &str) {
    browser.enter("[name=login]", person);
    browser.enter("[name=password]", &format!("any{ENTER}"));
    browser.click("button", "Continue");
}

#[test]
fn the_terminal_signs_in_and_renews_its_token_and_one_person_cannot_approve_their_own() {
    let company = Company::new();
    let (shop, (status, said)) = (&company.shop, company.log_in("lead"));
    assert!(status == Some(0) && said.contains("signed in as lead@example.com (operator)"), "{said}");
    let first = company.session()["token"].as_str().unwrap().to_owned();
    let id = printed(0, &mut company.command("launch shop/patch")).lines().next().unwrap().to_owned();
    shop.await_value(&format!("/deployments/{id}"), "/holds/0/kind", "approval");
    assert_says(&shop.tell("laptop", 5, &format!("approve {id}")), &["the same person as lead@example.com"]);

    let mut watch = Process::spawn(company.command(&format!("watch {id}")), shop.home.join("watch.log"));
    let with_the_first = || shop.command(&["list"]).env("DROVER_TOKEN", &first).output().unwrap();
    let refusal =
        wait_for("the first token to end", || Some(with_the_first()).filter(|it| !it.status.success()));
    assert_says(&String::from_utf8_lossy(&refusal.stderr), &["the token has expired"]);
    shop.tell("approver", 0, &format!("approve {id}"));
    assert_eq!(watch.await_exit().code(), Some(0), "{}", watch.log());

    assert_says(&printed(0, &mut company.command("audit")), &["lead@example.com launch"]);
    printed(0, &mut company.command("logout"));
    assert_says(&printed(1, &mut company.command("list")), &["drover login"]);
}

#[test]
fn nobody_is_let_in_without_a_grant_or_with_a_changed_token_and_an_outage_is_named() {
    let mut company = Company::new();
    let (status, said) = company.log_in("stranger");
    assert!(
        status == Some(5) && said.contains("no grant of sign_in.company is for stranger@example.com"),
        "{said}"
    );
    wait_for("the refusal's record", || company.shop.ask(0, "audit").contains("stranger@example.com"));

    let tokens = ["shop", "lead"]
        .map(|person| (company.log_in(person), company.session()["token"].as_str().unwrap().to_owned()).1);
    let [own, other] = [0, 1].map(|which| Vec::from_iter(tokens[which].split('.')));
    let without_a_signature = format!("eyJhbGciOiJub25lIn0.{}.", other[1]);
    for token in [[own[0], other[1], own[2]].join("."), without_a_signature] {
        printed(5, company.shop.command(&["list"]).env("DROVER_TOKEN", token));
    }

    company.provider.crash();
    company.shop.desk.daemon.restart();
    assert_says(
        &printed(1, &mut company.command("login --port 0")),
        &["the provider for signing in cannot be used"],
    );
    company.shop.ask(0, "list");
}

#[test]
fn the_dashboard_signs_in_comes_back_to_its_page_and_outlasts_its_token() {
    let company = Company::new();
    let browser = Browser::open(&format!("{}/#/jobs/shop%2Frelease", company.shop.daemon.url()));
    browser.click("button", "Sign in with company");
    pass_the_provider(&browser, "shop");
    browser.await_text("#account", "shop@example.com · launcher");
    browser.await_exactly("h1", "shop/release");
    assert_eq!(browser.evaluate("location.search"), "");

    let token = || browser.evaluate("sessionStorage.getItem('drover.token')");
    for _ in 0..2 {
        let earlier = token();
        wait_for("a renewal", || token() != earlier);
    }
    browser.reload();
    browser.await_exactly("h1", "shop/release");

    browser.click("button", "Sign out");
    browser.visit(&format!("{}/?state=planted&code=of-somebody-else", company.shop.daemon.url()));
    browser.await_text(".notice", "that sign-in was not begun in this tab");
}
