//! A daemon with local nodes, and an operator's ways to reach it.

use std::process::{Command, Output};

use drover_testkit::request::{after, chain, deploy, shell, tolerating};
use drover_testkit::{Daemon, Marks, Scratch, wait_for};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::http::{self, Reply};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_drover");
pub(crate) const OPERATOR: &str = "an-operators-token";
pub(crate) const VIEWER: &str = "a-mere-viewers-token";
/// In the command of a task, where only operators may see it.
pub(crate) const SECRET: &str = "hunter2";
/// What a failing task prints. It would run in a page that took it for markup.
pub(crate) const MARKUP: &str = "<img src=x onerror=document.title=1>";

pub(crate) struct Desk {
    pub(crate) daemon: Daemon,
    pub(crate) home: Scratch,
}

impl Desk {
    pub(crate) fn new(flags: &[&str]) -> Self {
        let home = Scratch::new();
        let hosts = ["web-1", "web-2", "web-3", "lb"].map(|uid| format!("{uid} ansible_connection=local\n"));
        home.write("inventory.ini", hosts.concat());
        home.write("viewer.token", format!("{VIEWER}\n"));
        let tokens = format!(
            "[tokens.on-call]\nrole = 'operator'\nsecret = '{OPERATOR}'\n\
             [tokens.wallboard]\nrole = 'viewer'\nsecret_file = 'viewer.token'\n"
        );
        home.write("daemon.toml", tokens);
        Self { daemon: serve(&home, flags), home }
    }

    /// A request as an operator makes it, to a path below `/api/v1`.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        http::request(method, &format!("{}/api/v1{path}", self.daemon.url())).bearer_auth(OPERATOR)
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        http::send(self.request(Method::GET, path))
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> Reply {
        http::send(self.request(Method::POST, path).json(body))
    }

    /// Returns the new deployment's id.
    pub(crate) fn submit(&self, request: &Value) -> String {
        self.post("/deployments", request).expect(201)["deployments"][0]["id"].as_str().unwrap().to_owned()
    }

    /// Waits until what `path` answers has `value` at `pointer`, and returns the answer.
    #[track_caller]
    pub(crate) fn await_value(&self, path: &str, pointer: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let answer = || Some(self.get(path).json()).filter(|answer| answer.pointer(pointer) == Some(&value));
        wait_for(&format!("{value} at {pointer} of {path}"), answer)
    }

    #[track_caller]
    pub(crate) fn await_state(&self, id: &str, state: &str) -> Value {
        self.await_value(&format!("/deployments/{id}"), "/state", state)
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.home.command(BINARY);
        command.args(arguments).env("DROVER_SERVER", self.daemon.url()).env("DROVER_TOKEN", OPERATOR);
        command
    }

    /// Runs `drover`, checks its exit status, and returns all that it printed.
    #[track_caller]
    pub(crate) fn drover(&self, status: i32, arguments: &[&str]) -> String {
        printed(status, &mut self.command(arguments))
    }

    /// Each web node runs `prepare`, `install` and `start`, and one of them may fail. `lb` needs `web-1`'s `install`.
    ///
    /// The `install` of `web-1` and `web-2` is held as `breaking`, and then fails unless `fixed` was released. That of
    /// `web-3` prints, is held as `slow`, and prints again.
    pub(crate) fn rollout(&self) -> Value {
        let (home, folder) = (&self.home, self.home.folder());
        let breaking = format!(
            "PASSWORD={SECRET}; {}; test -e '{folder}/fixed.released' || {{ printf '\\033[2J\\033]0;owned\\007{MARKUP}\\n'; exit 7; }}",
            home.held("breaking")
        );
        let slow = format!("echo unpacking; {}; echo unpacked", home.held("slow"));
        let web = |uid, install: &str| {
            chain(
                uid,
                [
                    shell("prepare", home.mark("prepare")),
                    shell("install", install),
                    shell("start", home.mark("start")),
                ],
            )
        };
        let request = deploy(json!({
            "web-1": web("web-1", &breaking),
            "web-2": web("web-2", &breaking),
            "web-3": web("web-3", &slow),
            "lb": [after("web-1", "install", shell("register", home.mark("register")))],
        }));
        tolerating(tolerating(request, "web", &["web-1", "web-2", "web-3"], 1), "edge", &["lb"], 1)
    }

    /// Submits the [`rollout`](Self::rollout), and waits until every web node is held in its `install`.
    pub(crate) fn start_rollout(&self) -> String {
        let id = self.submit(&self.rollout());
        self.await_installs();
        id
    }

    pub(crate) fn await_installs(&self) {
        wait_for("the installs", || self.home.count("breaking") == 2 && self.home.count("slow") == 1);
    }

    /// Lets a started rollout exceed its budget and end.
    pub(crate) fn fail_rollout(&self, id: &str) -> Value {
        self.home.release("breaking");
        self.await_state(id, "stopping");
        self.home.release("slow");
        self.await_state(id, "error")
    }
}

/// One more daemon on the same state.
pub(crate) fn serve(home: &Scratch, flags: &[&str]) -> Daemon {
    let mut serve = home.command(BINARY);
    serve.args(["serve", "--config", "daemon.toml", "--inventory", "inventory.ini"]).args(flags);
    Daemon::start(serve, home)
}

#[track_caller]
pub(crate) fn printed(status: i32, command: &mut Command) -> String {
    let Output { status: exit, stdout, stderr } = command.output().unwrap();
    let printed = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert_eq!(exit.code(), Some(status), "{command:?} printed:\n{printed}");
    printed
}

/// A request for simulation: nodes named from 1, each with one task.
pub(crate) fn fleet(size: usize) -> Value {
    deploy((1..=size).map(|uid| (uid.to_string(), json!([shell("work", "true")]))).collect())
}

/// One field of each item.
pub(crate) fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or("null")).collect()
}
