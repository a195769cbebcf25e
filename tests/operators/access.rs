//! Tokens and roles.

use drover_testkit::{Daemon, Scratch};
use reqwest::Method;
use serde_json::json;

use crate::desk::{BINARY, Desk, OPERATOR, SECRET, VIEWER, printed};
use crate::http::{request, send};

/// Every operation that the daemon describes but those for signing in, with its path filled in, and the description itself.
fn operations(desk: &Desk, id: &str) -> Vec<(Method, String)> {
    let described = format!("{}/openapi.json", desk.daemon.url());
    let description = send(request(Method::GET, &described).bearer_auth(VIEWER)).expect(200);
    let mut operations = vec![(Method::GET, described)];
    let paths = description["paths"].as_object().unwrap();
    for (path, methods) in paths.iter().filter(|(path, _)| !path.starts_with("/api/v1/sign-in")) {
        let url =
            desk.daemon.url() + &path.replace("{id}", id).replace("{uid}", "web-1").replace("{number}", "1");
        let methods = methods.as_object().unwrap().keys();
        operations.extend(methods.map(|method| (method.to_uppercase().parse().unwrap(), url.clone())));
    }
    assert!(operations.len() > 20, "{operations:?}");
    operations
}

#[test]
fn every_route_refuses_a_missing_or_wrong_token_and_no_viewer_can_act() {
    let desk = Desk::new(&[]);
    let id = desk.start_rollout();
    for (method, url) in operations(&desk, &id) {
        let ask = || request(method.clone(), &url);
        send(ask()).expect_error(401, "needs a token");
        send(ask().basic_auth("on-call", Some(OPERATOR))).expect_error(401, "needs a token");
        for wrong in [&OPERATOR[1..], &format!("{OPERATOR}x"), &OPERATOR.to_uppercase()] {
            send(ask().bearer_auth(wrong)).expect_error(401, "not one that this daemon knows");
        }
        if method != Method::GET {
            send(ask().bearer_auth(VIEWER).json(&json!({}))).expect_error(403, "wallboard is a viewer");
        }
    }
    assert_eq!(desk.await_state(&id, "running")["actions"].as_array().unwrap().len(), 1, "only the submit");
    for open in ["/healthz", "/readyz", "/", "/assets/main.js"] {
        assert_eq!(send(request(Method::GET, &(desk.daemon.url() + open))).status, 200, "{open}");
    }
}

#[test]
fn a_viewer_reads_everything_but_parameters() {
    let desk = Desk::new(&[]);
    let id = desk.start_rollout();
    desk.fail_rollout(&id);
    let tasks = format!("/deployments/{id}/nodes/web-1/tasks");
    let attempt = desk.get(&tasks).json()[1]["attempts"][0]["number"].to_string();
    for (_, url) in operations(&desk, &id).into_iter().filter(|(method, _)| method == Method::GET) {
        let url = url.replace("attempts/1/", &format!("attempts/{attempt}/"));
        let reply = send(request(Method::GET, &url).bearer_auth(VIEWER));
        assert_eq!(
            reply.status,
            if ["/body", "/redeploy", "/file", "/files"].iter().any(|end| url.ends_with(end)) {
                403
            } else {
                200
            },
            "{url}"
        );
        assert!(!reply.text.contains(SECRET), "{url}");
    }
    let with_parameters = format!("{tasks}?parameters=true");
    assert!(desk.get(&with_parameters).text.contains(SECRET));
    let url = format!("{}/api/v1{with_parameters}", desk.daemon.url());
    send(request(Method::GET, &url).bearer_auth(VIEWER)).expect_error(403, "needs an operator");
    assert!(![SECRET, OPERATOR, VIEWER].iter().any(|secret| desk.daemon.log().contains(secret)));
}

#[test]
fn with_no_tokens_configured_the_local_commands_find_the_one_that_the_daemon_made() {
    let home = Scratch::new();
    let drover = |arguments: &[&str]| {
        let mut command = home.command(BINARY);
        command.args(arguments);
        command
    };
    let mut daemon = Daemon::start(drover(&["serve"]), &home);
    let url = daemon.url();
    let list = || drover(&["list", "--json", "--server", &url]);
    assert_eq!(printed(0, &mut list()), "[]\n");
    assert!(printed(5, list().env("DROVER_TOKEN", OPERATOR)).contains("not one that this daemon knows"));

    let token = home.read(".local/state/drover/token");
    daemon.restart();
    printed(0, list().env("DROVER_TOKEN", &token));
    assert!(!daemon.log().contains(token.trim()));
}

#[test]
fn the_token_goes_to_another_machine_in_clear_only_if_that_is_allowed() {
    let desk = Desk::new(&[]);
    // The daemon stands in for the proxy, and so gets what is meant for the other machine.
    let list = |flags: &[&str]| {
        let mut command =
            desk.command(&[&["list", "--server", "http://deploy.invalid:7440"], flags].concat());
        command.env("http_proxy", desk.daemon.url()).env("HTTP_PROXY", desk.daemon.url());
        command.env_remove("no_proxy").env_remove("NO_PROXY").output().unwrap()
    };
    let refusal = String::from_utf8(list(&[]).stderr).unwrap();
    assert!(refusal.contains("would get the token and any passwords in clear"), "{refusal}");
    let allowed = list(&["--allow-plain-http"]);
    assert!(allowed.status.success(), "{allowed:?}");
}
