//! What can stand between a browser and a daemon: a real nginx, and a relay that mistreats chosen requests.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use drover_testkit::{Authority, Port, Process, Scratch, wait_for};

pub(super) struct Nginx {
    port: Port,
    scheme: &'static str,
    _process: Process,
    _home: Scratch,
}

impl Nginx {
    /// With nginx's defaults, and below a prefix. Each server after the first is a backup.
    pub(super) fn before(servers: &[String]) -> Self {
        Self::start(Scratch::new(), servers, "http", "")
    }

    /// With TLS and HTTP/2, and it adds a charset to the type of JSON.
    pub(super) fn elaborately_before(server: String) -> Self {
        let home = Scratch::new();
        Authority::new().issue(&home);
        let settings = "ssl http2; ssl_certificate server.pem; ssl_certificate_key server.key;
            charset utf-8; charset_types application/json";
        Self::start(home, &[server], "https", settings)
    }

    /// `settings` follow the address that it listens on.
    fn start(home: Scratch, servers: &[String], scheme: &'static str, settings: &str) -> Self {
        let port = Port::reserve();
        let upstream = String::from_iter(servers.iter().enumerate().map(|(rank, url)| {
            let role = if rank == 0 { "" } else { "backup" };
            format!("server {} max_fails=0 {role};", url.trim_start_matches("http://"))
        }));
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        let configuration = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ access_log off; {} upstream daemons {{ {upstream} }}
                 server {{ listen {} {settings}; location /drover/ {{ proxy_pass http://daemons/; }} }} }}",
            folders.concat(),
            port.address()
        );
        let mut nginx = home.command("/usr/sbin/nginx");
        nginx
            .args(["-e", "stderr", "-p"])
            .arg(home.path())
            .arg("-c")
            .arg(home.write("nginx.conf", configuration));
        let mut process = Process::spawn(nginx, home.join("nginx.log"));
        process.await_that("nginx to listen", || port.is_open());
        Self { port, scheme, _process: process, _home: home }
    }

    pub(super) fn url(&self) -> String {
        format!("{}://{}/drover", self.scheme, self.port.address())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    /// The request waits until the relay is healed.
    Stall,
    /// The daemon gets the request, and the connection is cut when it answers.
    LoseAnswer,
}

#[derive(Default)]
struct Orders {
    fault: Mutex<Option<(&'static str, Fault)>>,
    is_closed: AtomicBool,
}

pub(super) struct Relay {
    port: Port,
    orders: Arc<Orders>,
}

impl Relay {
    pub(super) fn before(url: &str) -> Self {
        let relay = Self { port: Port::reserve(), orders: Arc::default() };
        let listener = TcpListener::bind(relay.port.address()).unwrap();
        let (server, orders) = (url.trim_start_matches("http://").to_owned(), Arc::clone(&relay.orders));
        thread::spawn(move || {
            for client in
                listener.incoming().flatten().take_while(|_| !orders.is_closed.load(Ordering::SeqCst))
            {
                let (server, orders) = (server.clone(), Arc::clone(&orders));
                thread::spawn(move || {
                    TcpStream::connect(server).map(|server| carry(&client, &server, &orders))
                });
            }
        });
        relay
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// Applies to each request whose head has `text`.
    pub(super) fn mistreat(&self, text: &'static str, fault: Fault) {
        *self.orders.fault.lock().unwrap() = Some((text, fault));
    }

    pub(super) fn heal(&self) {
        *self.orders.fault.lock().unwrap() = None;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.heal();
        self.orders.is_closed.store(true, Ordering::SeqCst);
        // One more connection wakes the listener up.
        self.port.is_open();
    }
}

fn carry(client: &TcpStream, server: &TcpStream, orders: &Orders) {
    let loses_answer = AtomicBool::new(false);
    let passes_request = |bytes: &[u8]| {
        let request = String::from_utf8_lossy(bytes);
        let meets = |wanted| {
            orders.fault.lock().unwrap().is_some_and(|(text, it)| it == wanted && request.contains(text))
        };
        loses_answer.fetch_or(meets(Fault::LoseAnswer), Ordering::SeqCst);
        wait_for("the relay to be healed", || !meets(Fault::Stall));
        true
    };
    thread::scope(|scope| {
        scope.spawn(|| pump(client, server, passes_request));
        pump(server, client, |_| !loses_answer.load(Ordering::SeqCst));
    });
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, passes: impl Fn(&[u8]) -> bool) {
    let mut buffer = [0; 16 * 1024];
    while let Ok(length @ 1..) = from.read(&mut buffer)
        && passes(&buffer[..length])
        && to.write_all(&buffer[..length]).is_ok()
    {}
    _ = to.shutdown(Shutdown::Both);
}
