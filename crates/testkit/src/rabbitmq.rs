//! A RabbitMQ broker, and empty virtual hosts on it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::command::succeed;
use crate::{Authority, Port, Process, Scratch, Signal, wait_for};

/// Set `RABBITMQ_SERVER` to the path of another build's `rabbitmq-server` to test against that.
#[derive(Debug)]
pub struct RabbitMq {
    server: Process,
    /// Erlang's port mapper, which the broker would otherwise start as a daemon on its well-known port.
    _mapper: Process,
    ports: Ports,
    /// Virtual hosts that exist from the start, since making one later takes a second.
    prepared: usize,
    taken: AtomicUsize,
    home: Scratch,
}

#[derive(Debug)]
struct Ports {
    amqp: Port,
    amqps: Port,
    mapper: Port,
    cluster: Port,
}

impl RabbitMq {
    pub const PASSWORD: &str = "password-of-the-broker";

    /// One broker for all the tests of a binary. Each takes a [`vhost`](Self::vhost) of its own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<RabbitMq> = LazyLock::new(|| RabbitMq::launch(32, None));
        &SHARED
    }

    /// A private broker, for a test that crashes or blocks it.
    pub fn start() -> Self {
        Self::launch(1, None)
    }

    /// A private broker that also speaks TLS, on [`tls_port`](Self::tls_port), where it demands a certificate.
    pub fn secured(authority: &Authority) -> Self {
        Self::launch(1, Some(authority))
    }

    fn launch(prepared: usize, authority: Option<&Authority>) -> Self {
        let home = Scratch::new();
        let [amqp, amqps, mapper, cluster] = std::array::from_fn(|_| Port::reserve());
        let ports = Ports { amqp, amqps, mapper, cluster };
        configure(&home, &ports, prepared, authority);

        let mut mapper = Process::spawn(command(&home, &ports, "epmd"), home.join("mapper.log"));
        mapper.await_that("Erlang's port mapper", || ports.mapper.is_open());
        let server = Process::spawn(command(&home, &ports, server_program()), home.join("log"));
        let mut broker = Self { server, _mapper: mapper, ports, prepared, taken: AtomicUsize::new(0), home };
        broker.await_ready();
        broker
    }

    fn await_ready(&mut self) {
        self.server.await_that("RabbitMQ to be ready", || self.ports.amqp.is_open());
    }

    /// The URL of a virtual host that nobody has used.
    pub fn vhost(&self) -> String {
        let number = self.taken.fetch_add(1, Ordering::Relaxed);
        let name = vhost_name(number);
        if number >= self.prepared {
            self.control(&["add_vhost", &name]);
            self.control(&["set_permissions", "--vhost", &name, "drover", ".*", ".*", ".*"]);
        }
        format!("amqp://drover:{}@{}/{name}", Self::PASSWORD, self.ports.amqp.address())
    }

    pub fn port(&self) -> &Port {
        &self.ports.amqp
    }

    pub fn tls_port(&self) -> &Port {
        &self.ports.amqps
    }

    pub fn crash(&mut self) {
        self.server.crash();
        wait_for("RabbitMQ to let go of its port", || !self.ports.amqp.is_open());
    }

    pub fn signal(&mut self, signal: Signal) {
        self.server.signal_group(signal);
    }

    /// Starts it again on the same port and data, after a crash if it is still running.
    pub fn restart(&mut self) {
        self.crash();
        self.server.respawn();
        self.await_ready();
    }

    /// Raises a memory alarm, under which the broker stops reading from each connection that publishes.
    pub fn block_publishers(&self) {
        self.control(&["set_vm_memory_high_watermark", "absolute", "1000"]);
    }

    pub fn unblock_publishers(&self) {
        self.control(&["set_vm_memory_high_watermark", "0.6"]);
    }

    /// Runs `rabbitmqctl` for the virtual host of `url`.
    #[track_caller]
    pub fn administer(&self, url: &str, arguments: &[&str]) -> String {
        self.control(&[arguments, &["--vhost", url.rsplit('/').next().unwrap_or_default()]].concat())
    }

    pub fn has_blocked_connection(&self) -> bool {
        self.control(&["list_connections", "state"]).lines().any(|state| state == "blocked")
    }

    #[track_caller]
    fn control(&self, arguments: &[&str]) -> String {
        succeed(self.rabbitmqctl().args(arguments))
    }

    pub fn rabbitmqctl(&self) -> Command {
        command(&self.home, &self.ports, server_program().with_file_name("rabbitmqctl"))
    }

    /// Whether the broker lets the user of `url` publish there.
    #[track_caller]
    pub fn lets_publish(url: &str, exchange: &str, key: &str) -> bool {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        runtime.block_on(async {
            let connection = lapin::Connection::connect(url, Default::default()).await.expect("a login");
            let channel = connection.create_channel().await.expect("a channel");
            channel.confirm_select(Default::default()).await.expect("confirms");
            let sent = channel.basic_publish(
                exchange.into(),
                key.into(),
                Default::default(),
                b"",
                Default::default(),
            );
            async { sent.await?.await }.await.is_ok()
        })
    }
}

fn vhost_name(number: usize) -> String {
    format!("test{number}")
}

/// The default bypasses Debian's wrapper, which would switch to the system's own user and data.
fn server_program() -> PathBuf {
    env::var_os("RABBITMQ_SERVER").map_or("/usr/lib/rabbitmq/bin/rabbitmq-server".into(), PathBuf::from)
}

fn configure(home: &Scratch, ports: &Ports, vhosts: usize, authority: Option<&Authority>) {
    let names = || (0..vhosts).map(vhost_name);
    let permit =
        |vhost| json!({"user": "drover", "vhost": vhost, "configure": ".*", "read": ".*", "write": ".*"});
    let definitions = json!({
        "users": [{"name": "drover", "password": RabbitMq::PASSWORD, "tags": ""}],
        "vhosts": names().map(|name| json!({"name": name})).collect::<Vec<_>>(),
        "permissions": names().map(permit).collect::<Vec<_>>(),
    });
    let mut settings = vec![
        format!("listeners.tcp.only = {}", ports.amqp.address()),
        "log.console.level = warning".to_owned(),
        format!("load_definitions = {}", home.write("definitions.json", definitions.to_string()).display()),
    ];
    if let Some(authority) = authority {
        authority.issue(home);
        settings.extend([
            format!("listeners.ssl.only = {}", ports.amqps.address()),
            format!("ssl_options.certfile = {}", home.join("server.pem").display()),
            format!("ssl_options.keyfile = {}", home.join("server.key").display()),
            format!("ssl_options.cacertfile = {}", authority.certificate().display()),
            "ssl_options.verify = verify_peer".to_owned(),
            "ssl_options.fail_if_no_peer_cert = true".to_owned(),
        ]);
    }
    home.write("rabbitmq.conf", settings.join("\n") + "\n");
    home.write("plugins", "[].");
}

fn command(home: &Scratch, ports: &Ports, program: impl AsRef<Path>) -> Command {
    // Another build brings its own Erlang, beside its server.
    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders = [server_program().with_file_name("")].into_iter().chain(env::split_paths(&inherited));
    let mut command = home.command(program.as_ref());
    command
        .env("PATH", env::join_paths(folders).expect("folders that came from a PATH"))
        .env("ERL_EPMD_ADDRESS", "127.0.0.1")
        .env("ERL_EPMD_PORT", ports.mapper.to_string())
        .env(
            "ERL_FLAGS",
            "+sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}",
        )
        .env("RABBITMQ_NODENAME", "test@localhost")
        .env("RABBITMQ_DIST_PORT", ports.cluster.to_string())
        .env("RABBITMQ_LOGS", "-");
    for (variable, name) in [
        ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
        ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
        ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
        ("RABBITMQ_MNESIA_BASE", "data"),
        ("RABBITMQ_LOG_BASE", "logs"),
    ] {
        command.env(variable, home.join(name));
    }
    command
}
