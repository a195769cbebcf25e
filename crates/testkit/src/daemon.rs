//! The real binary, serving.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::{Deref, DerefMut};
use std::process::Command;
use std::time::Duration;

use crate::{Port, Process, Scratch};

/// A running `drover serve` or `drover worker`. It is also a [`Process`], to be signalled or crashed.
#[derive(Debug)]
pub struct Daemon {
    process: Process,
    port: Port,
}

impl Daemon {
    /// Runs `serve`, a command from [`Scratch::command`] that lacks only `--listen`, and does not wait for it.
    pub fn spawn(mut serve: Command, home: &Scratch) -> Self {
        let port = Port::reserve();
        serve.args(["--listen", &port.address().to_string()]);
        Self { process: Process::spawn(serve, home.join(format!("daemon-{port}.log"))), port }
    }

    /// [`spawn`](Self::spawn), then waits until it takes requests.
    #[track_caller]
    pub fn start(serve: Command, home: &Scratch) -> Self {
        let mut daemon = Self::spawn(serve, home);
        daemon.await_ready();
        daemon
    }

    /// Starts it again as it was, after `kill -9` if it is still running.
    #[track_caller]
    pub fn restart(&mut self) {
        self.process.respawn();
        self.await_ready();
    }

    #[track_caller]
    pub fn await_ready(&mut self) {
        self.process.await_that("the daemon to be ready", || matches!(readiness(&self.port), Some((200, _))));
    }

    /// Waits until `/readyz` answers 503 with `word` in its body.
    #[track_caller]
    pub fn await_unready(&mut self, word: &str) {
        self.process.await_that(&format!("/readyz to name {word}"), || {
            readiness(&self.port).is_some_and(|(status, body)| status == 503 && body.contains(word))
        });
    }

    /// The body of a successful answer to a `GET`.
    #[track_caller]
    pub fn get(&self, path: &str, token: &str) -> String {
        let (status, body) = get(&self.port, path, token).expect("an answer");
        assert_eq!(status, 200, "{body}");
        body
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }
}

fn readiness(port: &Port) -> Option<(u16, String)> {
    get(port, "/readyz", "none")
}

/// The status and the body, if it answers.
fn get(port: &Port, path: &str, token: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(port.address()).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(10))).ok()?;
    write!(
        stream,
        "GET {path} HTTP/1.0\r\nHost: {}\r\nAuthorization: Bearer {token}\r\n\r\n",
        port.address()
    )
    .ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
}

impl Deref for Daemon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Daemon {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
