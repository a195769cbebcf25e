//! Notifications, as a receiver sees them.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_testkit::{Port, Scratch, wait_for};
use serde_json::Value;

use crate::office::{Office, assert_says, expect};

struct Delivery {
    headers: HashMap<String, String>,
    body: String,
}

impl Delivery {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

/// Takes one request, and gives it `answer`: a status and any headers.
fn receive(listener: &TcpListener, answer: &str) -> Delivery {
    listener.set_nonblocking(true).unwrap();
    let (mut stream, _) = wait_for("a delivery", || listener.accept().ok());
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()));
    let headers = HashMap::from_iter(lines.filter_map(header));
    let mut body = String::new();
    reader.take(headers["content-length"].parse().unwrap()).read_to_string(&mut body).unwrap();
    write!(stream, "HTTP/1.1 {answer}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
    Delivery { headers, body }
}

fn hook(name: &str, port: &Port, more: &str) -> String {
    format!("[webhooks.{name}]\nurl = 'http://{}/a-secret-path'\n{more}\n", port.address())
}

#[test]
fn notifications_are_signed_and_keep_their_order_through_an_outage_and_a_crash() {
    let (port, keys) = (Port::reserve(), Scratch::new());
    let key = "k".repeat(32);
    let secret = keys.write("secret", format!("whsec_{}\r\n", BASE64_STANDARD.encode(&key)));
    let mut office = Office::new(&hook("chat", &port, &format!("secret_file = '{}'", secret.display())));
    office.set_vars("drover_pause_after: 1");
    let id = office.ask("submit bounce.yml -l web1,web2");
    office.await_holds(&id, &["canary-1"]);
    office.ask(&format!("resume {id}"));
    office.await_state(&id, "ready");
    assert_eq!(office.read("webhooks")[0]["waiting"], 4);
    assert!(!(office.ask("webhooks") + &office.daemon.log()).contains("a-secret-path"));

    office.daemon.restart();
    let listener = TcpListener::bind(port.address()).unwrap();
    let redirected = receive(&listener, "307 Elsewhere\r\nlocation: /other");
    let taken = [(); 4].map(|()| receive(&listener, "204 Taken"));
    assert_eq!(redirected.headers["webhook-id"], taken[0].headers["webhook-id"]);
    let kinds = taken.each_ref().map(|delivery| delivery.json()["type"].clone());
    assert_eq!(kinds, ["started", "waiting", "resumed", "ready"].map(|kind| format!("deployment.{kind}")));
    for Delivery { headers, body } in &taken {
        keys.write("signed", format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]));
        let sign = format!("openssl dgst -sha256 -hmac {key} -binary signed | base64");
        assert_eq!(
            headers["webhook-signature"],
            format!("v1,{}", expect(0, keys.command("sh").args(["-c", &sign])))
        );
    }
    assert_eq!(taken[3].json()["data"]["deployment"]["id"], *id);
    wait_for("an empty backlog", || office.read("webhooks")[0]["waiting"] == 0);
}

#[test]
fn a_silent_receiver_delays_no_other_and_a_chat_gets_names_as_text() {
    let (silent, chat) = (Port::reserve(), Port::reserve());
    let listeners = [&silent, &chat].map(|port| TcpListener::bind(port.address()).unwrap());
    let office = Office::new(
        &(hook("audit", &silent, "")
            + &hook(
                "chat",
                &chat,
                "format = 'slack'\non = ['error']\ndashboard_url = 'https://example.org/drover/'",
            )),
    );
    office.set("broken-web1");
    let id = office.deploy("bounce.yml --reason hotfix --name <!channel>", "error");
    let text = receive(&listeners[1], "200 OK").json()["text"].as_str().unwrap().to_owned();
    assert!(text.contains("channel") && !text.contains("<!"), "{text}");
    assert_says(&text, &["for `hotfix`", &format!("https://example.org/drover/#/deployments/{id}")]);
    assert_eq!(office.read("webhooks")[0]["waiting"], 2);

    std::thread::scope(|scope| {
        scope.spawn(|| receive(&listeners[1], "403 Forbidden"));
        let output = office.command("ci", "webhooks test chat").output().unwrap();
        assert!(!output.status.success());
        assert_says(&String::from_utf8_lossy(&output.stderr), &["403"]);
    });
}

/// An office whose one webhook leads to the listener.
fn listening(more: &str) -> (Office, TcpListener, Port) {
    let port = Port::reserve();
    (Office::new(&hook("chat", &port, more)), TcpListener::bind(port.address()).unwrap(), port)
}

#[test]
fn a_receiver_that_asks_for_a_pause_gets_it_from_all_deployments_and_across_a_restart() {
    let (mut office, listener, _port) = listening("on = ['ready']");
    office.deploy("bounce.yml -l web1", "ready");
    let asked_at = Instant::now();
    receive(&listener, "429 Slow down\r\nretry-after: 10");
    wait_for("the answer to be stored", || office.ask("webhooks").contains("429"));
    office.daemon.restart();
    office.ask("submit bounce.yml -l web2");
    receive(&listener, "204 Taken");
    assert!(asked_at.elapsed() >= Duration::from_secs(10));
    receive(&listener, "204 Taken");
}

#[test]
fn a_message_that_is_rejected_holds_back_no_later_one() {
    let (office, listener, _port) = listening("");
    office.deploy("bounce.yml -l web1", "ready");
    assert_eq!(receive(&listener, "400 Not this").json()["type"], "deployment.started");
    assert_eq!(receive(&listener, "204 Taken").json()["type"], "deployment.ready");
    assert_eq!(office.read("webhooks")[0]["given_up"], 1);
}

#[test]
fn a_receiver_that_is_gone_is_sent_nothing_until_it_takes_a_test() {
    let (office, listener, _port) = listening("");
    office.deploy("bounce.yml -l web1", "ready");
    receive(&listener, "410 Gone");
    office.deploy("bounce.yml -l web1", "ready");
    wait_for("all to be given up", || office.read("webhooks")[0]["given_up"] == 4);
    assert!(listener.accept().is_err());

    std::thread::scope(|scope| {
        scope.spawn(|| receive(&listener, "204 Taken"));
        office.ask("webhooks test chat");
    });
    office.ask("submit bounce.yml -l web1");
    assert_eq!(receive(&listener, "204 Taken").json()["type"], "deployment.started");
}

#[test]
fn a_key_that_is_too_short_is_refused() {
    let home = Scratch::new();
    home.write("secret", format!("whsec_{}", BASE64_STANDARD.encode([0; 23])));
    home.write("drover.toml", hook("chat", &Port::reserve(), "secret_file = 'secret'"));
    let doctor =
        home.command(env!("CARGO_BIN_EXE_drover")).args(["doctor", "--config", "drover.toml"]).output();
    assert_says(
        &String::from_utf8_lossy(&doctor.unwrap().stdout),
        &["webhooks.chat.secret_file", "24 bytes"],
    );
}
