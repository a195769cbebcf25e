//! Calls every route that the API's own description lists, under every role.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use drover_testkit::{Daemon, PATIENCE};
use serde_json::Value;

use super::search::{Reach, Search};

/// Each is also the name of a token.
pub(super) const ROLES: [&str; 3] = ["viewer", "approver", "operator"];
/// The name of a guard, a webhook, a project, its job and its credential.
pub(super) const NAME: &str = "shop";
/// A stream of events has no end while its deployment runs, and says all that it has at once.
const SILENCE: Duration = Duration::from_millis(300);

pub(super) fn token(role: &str) -> String {
    format!("the-own-token-of-the-{role}")
}

/// Gives the routes of this method that never answered with success.
pub(super) fn call_all(daemon: &Daemon, method: &str, search: &mut Search) -> BTreeSet<String> {
    let mut never_answered = BTreeSet::new();
    let description = read(daemon, "/openapi.json");
    for (route, operations) in description["paths"].as_object().expect("routes") {
        let Some(operation) = operations.get(method.to_lowercase()) else { continue };
        never_answered.insert(route.clone());
        for path in paths(daemon, route).iter().flat_map(|path| with_flags(path, operation)) {
            for role in ROLES {
                let (status, answer) = call(daemon, method, &path, role);
                let reach = if role == "operator" { Reach::Operator } else { Reach::Shown };
                search.look(reach, &format!("{method} {route} as {role}"), answer);
                if status < 300 {
                    never_answered.remove(route);
                }
            }
        }
    }
    never_answered
}

/// The route for each deployment, node, attempt and parked message that there is.
fn paths(daemon: &Daemon, route: &str) -> Vec<String> {
    let Some((before, rest)) = route.split_once('{') else { return vec![route.to_owned()] };
    let (parameter, after) = rest.split_once('}').expect("a closing brace");
    let listed = |path: &str, field: &str| {
        let page = read(daemon, &format!("{}?limit=1000", path.trim_end_matches('/')));
        Vec::from_iter(page["items"].as_array().expect("a page").iter().map(|item| word(&item[field])))
    };
    let values = match parameter {
        "id" => listed(before, "id"),
        "uid" => vec!["web1".to_owned()],
        "name" | "project" => vec![NAME.to_owned()],
        "number" if before.ends_with("/attempts/") => {
            let tasks = read(daemon, &before.replace("/attempts/", "/tasks"));
            let attempts =
                tasks.as_array().expect("tasks").iter().filter_map(|task| task["attempts"].as_array());
            attempts.flatten().map(|attempt| word(&attempt["number"])).collect()
        }
        "number" => listed(before, "id"),
        _ => panic!("say here what stands for {parameter} in {route}"),
    };
    values.iter().flat_map(|value| paths(daemon, &format!("{before}{value}{after}"))).collect()
}

fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The path as it is, and with each flag that may ask for more.
fn with_flags(path: &str, operation: &Value) -> Vec<String> {
    let parameters = operation["parameters"].as_array().into_iter().flatten();
    let flags =
        parameters.filter(|it| it["in"] == "query" && it["schema"]["type"].to_string().contains("boolean"));
    flags.map(|flag| format!("{path}?{}=true", word(&flag["name"]))).chain([path.to_owned()]).collect()
}

fn read(daemon: &Daemon, path: &str) -> Value {
    serde_json::from_str(&daemon.get(path, &token("operator"))).expect("JSON")
}

/// The status, and the whole answer with its headers.
fn call(daemon: &Daemon, method: &str, path: &str, role: &str) -> (u16, Vec<u8>) {
    let address = daemon.url().replace("http://", "");
    let mut stream = TcpStream::connect(&address).expect("the daemon");
    let body = if method == "GET" { "" } else { "{}" };
    let headers =
        format!("Host: {address}\r\nAuthorization: Bearer {}\r\nContent-Type: application/json", token(role));
    let request =
        format!("{method} {path} HTTP/1.0\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).expect("to send");
    let (mut answer, mut piece) = (Vec::new(), vec![0; 1 << 16]);
    loop {
        let has = |text: &str| memchr::memmem::find(&answer, text.as_bytes()).is_some();
        let is_streaming = has("text/event-stream") && has("data:");
        stream.set_read_timeout(Some(if is_streaming { SILENCE } else { PATIENCE })).expect("a socket");
        match stream.read(&mut piece) {
            Ok(0) => break,
            Ok(length) => answer.extend(&piece[..length]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(_) if is_streaming => break,
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }
    let status = String::from_utf8_lossy(&answer).split(' ').nth(1).and_then(|status| status.parse().ok());
    (status.expect("a status"), answer)
}
