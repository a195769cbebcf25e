//! Every route under every role.

use std::collections::BTreeSet;

use drover_testkit::{Marks, wait_for};
use reqwest::Method;
use serde_json::json;

use super::{Shop, assert_says, play, token_of};
use crate::desk::{each, printed};
use crate::http::{Events, Reply, request, send};

const CALLERS: [&str; 6] = ["on-call", "approver", "viewer", "launcher", "shop-approver", "shop-viewer"];
const ALL: &[&str] = &CALLERS;
const READERS: &[&str] = &["on-call", "approver", "viewer"];
const APPROVERS: &[&str] = &["on-call", "approver", "shop-approver"];
const LAUNCHERS: &[&str] = &["on-call", "launcher"];
const OPERATORS: &[&str] = &["on-call"];
/// These need no token.
const OPEN: &[&str] = &[];

/// Who may use each route. Those with only some jobs may use it only for those.
const ROUTES: [(&str, &[&str]); 59] = [
    ("GET /metrics", READERS),
    ("GET /api/v1/me", ALL),
    ("GET /api/v1/sign-in", OPEN),
    ("POST /api/v1/sign-in/{name}/start", OPEN),
    ("POST /api/v1/sign-in/{name}/finish", OPEN),
    ("GET /api/v1/audit", READERS),
    ("GET /api/v1/drift", ALL),
    ("GET /api/v1/jobs", ALL),
    ("POST /api/v1/jobs/{project}/{name}/launch", LAUNCHERS),
    ("POST /api/v1/jobs/{project}/{name}/preview", LAUNCHERS),
    ("POST /api/v1/jobs/{project}/{name}/schedule/pause", OPERATORS),
    ("POST /api/v1/jobs/{project}/{name}/schedule/resume", OPERATORS),
    ("GET /api/v1/deployments", ALL),
    ("POST /api/v1/deployments", OPERATORS),
    ("POST /api/v1/validations", OPERATORS),
    ("POST /api/v1/files/missing", OPERATORS),
    ("GET /api/v1/deployments/{id}", ALL),
    ("GET /api/v1/deployments/{id}/attempts", ALL),
    ("GET /api/v1/deployments/{id}/batches", ALL),
    ("GET /api/v1/deployments/{id}/changes", ALL),
    ("GET /api/v1/deployments/{id}/events", ALL),
    ("GET /api/v1/deployments/{id}/groups", ALL),
    ("GET /api/v1/deployments/{id}/recap", ALL),
    ("GET /api/v1/deployments/{id}/request", ALL),
    ("GET /api/v1/deployments/{id}/results", ALL),
    ("GET /api/v1/deployments/{id}/timeline", ALL),
    ("GET /api/v1/deployments/{id}/nodes", ALL),
    ("GET /api/v1/deployments/{id}/nodes/{uid}", ALL),
    ("GET /api/v1/deployments/{id}/nodes/{uid}/tasks", ALL),
    ("GET /api/v1/deployments/{id}/nodes/{uid}/why", ALL),
    ("GET /api/v1/deployments/{id}/nodes/{uid}/attempts/{number}/output", ALL),
    ("GET /api/v1/deployments/{id}/file", OPERATORS),
    ("GET /api/v1/deployments/{id}/files", OPERATORS),
    ("GET /api/v1/deployments/{id}/redeploy", LAUNCHERS),
    ("POST /api/v1/deployments/{id}/redeploy", LAUNCHERS),
    ("POST /api/v1/deployments/{id}/retry", LAUNCHERS),
    ("POST /api/v1/deployments/{id}/pause", LAUNCHERS),
    ("POST /api/v1/deployments/{id}/resume", LAUNCHERS),
    ("POST /api/v1/deployments/{id}/stop", LAUNCHERS),
    ("POST /api/v1/deployments/{id}/kill", OPERATORS),
    ("POST /api/v1/deployments/{id}/abandon", OPERATORS),
    ("POST /api/v1/deployments/{id}/approve", APPROVERS),
    ("POST /api/v1/deployments/{id}/reject", APPROVERS),
    ("GET /api/v1/fleet", READERS),
    ("POST /api/v1/fleet/release", OPERATORS),
    ("GET /api/v1/inventory", READERS),
    ("GET /api/v1/nodes/{uid}", READERS),
    ("POST /api/v1/nodes/{uid}/release", OPERATORS),
    ("GET /api/v1/guards", READERS),
    ("POST /api/v1/guards/{name}/freeze", OPERATORS),
    ("POST /api/v1/guards/{name}/thaw", OPERATORS),
    ("GET /api/v1/workers", READERS),
    ("GET /api/v1/zones", READERS),
    ("GET /api/v1/webhooks", READERS),
    ("POST /api/v1/webhooks/{name}/test", OPERATORS),
    ("GET /api/v1/parked", READERS),
    ("GET /api/v1/parked/{number}/body", OPERATORS),
    ("GET /openapi.json", ALL),
    ("GET /healthz", OPEN),
];

fn call(shop: &Shop, caller: &str, route: &str, (job, id): (&str, &str)) -> Reply {
    let (method, path) = route.split_once(' ').unwrap();
    let values = [("{id}", id), ("{uid}", "web1"), ("{number}", "0"), ("{project}", "shop"), ("{name}", job)];
    let path = values.iter().fold(path.to_owned(), |path, (name, value)| path.replace(name, value));
    let asked = request(method.parse().unwrap(), &(shop.daemon.url() + &path)).bearer_auth(token_of(caller));
    send(if method == "POST" { asked.json(&json!({})) } else { asked })
}

#[test]
fn every_route_has_a_row_and_lets_in_only_those_of_its_row_for_their_own_jobs() {
    let shop = Shop::new();
    let (own, other) = (shop.run("launch shop/release version=1"), shop.run("launch shop/patch"));
    let mut described = BTreeSet::from(["GET /openapi.json", "GET /healthz"].map(str::to_owned));
    for (path, methods) in
        call(&shop, "viewer", "GET /openapi.json", ("", "")).json()["paths"].as_object().unwrap()
    {
        described.extend(
            methods.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    assert_eq!(described, ROUTES.map(|(route, _)| route.to_owned()).into());

    for (route, allowed) in ROUTES {
        assert_eq!(call(&shop, "nobody", route, ("release", &own)).status == 401, allowed != OPEN, "{route}");
        for caller in CALLERS.into_iter().filter(|_| allowed != OPEN) {
            let reply = call(&shop, caller, route, ("release", &own));
            assert!(reply.status < 500, "{route} as {caller}: {reply:?}");
            assert_eq!(reply.status != 403, allowed.contains(&caller), "{route} as {caller}: {reply:?}");
            if READERS.contains(&caller) {
                continue;
            }
            let is_told = |word: &str| reply.text.contains(word) && route != "GET /openapi.json";
            assert!(!is_told(&other[..8]) && !is_told("shop/patch"), "{route} as {caller}: {reply:?}");
            // What it may not see is answered as what is not there.
            let absent = "00000000-0000-7000-8000-000000000000";
            let [hidden, missing] = [("patch", &*other), ("never", absent)].map(|(job, id)| {
                let Reply { status, text } = call(&shop, caller, route, (job, id));
                (status, text.replace(id, "ID").replace(job, "JOB"))
            });
            if route.contains("{id}") || route.contains("{project}") {
                assert!(hidden == missing && hidden.0 >= 403, "{route} as {caller}: {hidden:?} {missing:?}");
            }
        }
    }
}

#[test]
fn a_launcher_repeats_and_steers_its_own_but_brings_nothing_new() {
    let shop = Shop::with("guards.shop.hosts = 'web'", &[("site.yml", &play("{fail: {}}"))]);
    let id = shop.tell("launcher", 0, "launch shop/release version=1").trim().to_owned();
    shop.await_state(&id, "error");
    for line in [
        format!("retry {id} -e ansible_host=elsewhere"),
        format!("retry {id} --playbook git/patch.yml"),
        format!("retry {id} --override shop --reason hurry"),
        format!("redeploy {id} --limit all"),
        "launch shop/release version=1 --override shop --reason hurry".to_owned(),
        "submit git/patch.yml".to_owned(),
    ] {
        assert_says(&shop.tell("launcher", 5, &line), &["needs an operator"]);
    }
    shop.ask(0, "freeze shop");
    let retry = shop.tell("launcher", 0, &format!("retry {id}")).lines().next().unwrap().to_owned();
    shop.ask(0, &format!("pause {retry}"));
    assert_says(&shop.tell("launcher", 5, &format!("resume {retry}")), &["on-call has paused it"]);
    shop.tell("launcher", 0, &format!("stop {retry}"));
}

#[test]
fn a_launcher_is_not_told_whose_deployment_it_waits_for() {
    let shop = Shop::new();
    shop.commit(&[("patch.yml", &play(&format!("{{shell: \"{}\"}}", shop.home.held("gate"))))]);
    let other = shop.start("launch shop/patch");
    shop.home.await_mark("gate");
    let own = shop.start("launch shop/release version=1");
    shop.await_value(&format!("/deployments/{own}"), "/waiting_for", &*other);
    let stream = request(Method::GET, &format!("{}/api/v1/deployments/{own}/events", shop.daemon.url()));
    let event = Events::open(stream.bearer_auth(token_of("launcher"))).next().unwrap().1.to_string();
    let lines = ["list --json", "jobs --json", &format!("status {own}"), &format!("why {own} web1")];
    let told = lines.map(|line| shop.tell("launcher", 0, line)).concat() + &event;
    assert!(
        told.contains("deployment (hidden)") && !told.contains(&other[..8]) && !told.contains("patch"),
        "{told}"
    );
    assert_eq!(each(&serde_json::from_str(&shop.tell("launcher", 0, "list --json")).unwrap(), "id"), [&own]);
}

#[test]
fn a_token_that_is_replaced_or_has_expired_ends_without_a_restart_and_so_does_its_stream() {
    let settings = "guards.shop.hosts = 'web'\ntokens.ci = { secret_file = 'ci.token' }\n\
        tokens.former = { secret = 'the-own-token-of-former', expires = '2020-01-01' }";
    let shop = Shop::prepared(settings, &[], |home| _ = home.write("ci.token", token_of("first")));
    assert_says(&shop.tell("former", 5, "list"), &["has expired"]);
    shop.ask(0, "freeze shop");
    let stream =
        format!("{}/api/v1/deployments/{}/events", shop.daemon.url(), shop.start("launch shop/patch"));
    let events = Events::open(request(Method::GET, &stream).bearer_auth(token_of("first")));

    shop.home.write("ci.token", token_of("second"));
    events.for_each(drop);
    shop.tell("first", 5, "list");
    wait_for("the new token to count", || call(&shop, "second", "GET /api/v1/me", ("", "")).status == 200);
    printed(0, &mut shop.command(&["list", "--token-file", "ci.token"]));
}
