//! A PostgreSQL server, and empty databases on it.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::Signal;

use crate::command::{is_root, succeed};
use crate::{Authority, Port, Process, Scratch};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

#[derive(Debug)]
pub struct Postgres {
    server: Process,
    port: Port,
    _home: Scratch,
}

impl Postgres {
    pub const PASSWORD: &str = "password-of-the-database";

    /// One server for all the tests of a binary. Each takes a [`database`](Self::database) of its own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        &SHARED
    }

    /// A private server, for a test that crashes it.
    pub fn start() -> Self {
        // Only the server crashes in tests, never the kernel, so its commits last without fsync.
        Self::launch(&["fsync=off"], |_| ())
    }

    /// A private server that flushes each commit to the disk and notes its time, for measurements.
    pub fn durable() -> Self {
        Self::launch(&["track_commit_timestamp=on"], |_| ())
    }

    /// A private server that also has the user `secure`, who needs both TLS and [`Self::PASSWORD`].
    pub fn secured(authority: &Authority) -> Self {
        let postgres = Self::launch(
            &[
                "fsync=off",
                "ssl=on",
                "ssl_cert_file=../server.pem",
                "ssl_key_file=../server.key",
                "hba_file=hba",
            ],
            |home| {
                authority.issue(home);
                home.write(
                    "hba",
                    "host all drover 127.0.0.1/32 trust\nhostssl all secure 127.0.0.1/32 scram-sha-256",
                );
            },
        );
        postgres.maintenance().query(&format!("CREATE USER secure SUPERUSER PASSWORD '{}'", Self::PASSWORD));
        postgres
    }

    fn launch(settings: &[&str], prepare: impl FnOnce(&Scratch)) -> Self {
        // On SIGQUIT the server ends at once, but still releases its shared memory.
        let home = Scratch::ending_processes_with("QUIT");
        prepare(&home);
        give_away(&home);
        succeed(unprivileged(&home, "initdb").args([
            "--pgdata=data",
            "--username=drover",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]));

        let port = Port::reserve();
        let mut command = unprivileged(&home, "postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]);
        for setting in ["max_connections=300", "dynamic_shared_memory_type=mmap"].iter().chain(settings) {
            command.args(["-c", setting]);
        }
        let server = Process::spawn(command, home.join("log")).crashing_on(Signal::QUIT);
        let mut postgres = Self { server, port, _home: home };
        postgres.await_ready();
        postgres
    }

    fn await_ready(&mut self) {
        let mut probe = Command::new(program("pg_isready"));
        probe.args(["--quiet", "--dbname", &self.maintenance().url]);
        self.server
            .await_that("PostgreSQL to be ready", || probe.status().is_ok_and(|status| status.success()));
    }

    fn maintenance(&self) -> Database {
        self.named("postgres")
    }

    fn named(&self, name: &str) -> Database {
        Database { url: format!("postgres://drover@{}/{name}", self.port.address()) }
    }

    /// Creates an empty database.
    pub fn database(&self) -> Database {
        self.database_with("")
    }

    /// The same, with options of `CREATE DATABASE`.
    pub fn database_with(&self, options: &str) -> Database {
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        self.maintenance().query(&format!("CREATE DATABASE {name} {options}"));
        self.named(&name)
    }

    /// PgBouncer in front of this server, with `mode` as its `pool_mode`.
    pub fn pooler(&self, mode: &str) -> Pooler {
        let (home, port, server) = (Scratch::new(), Port::reserve(), self.port.address());
        let settings = format!(
            "[databases]\n* = host={} port={} user=drover\n[pgbouncer]\nlisten_addr = {}\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = any\npool_mode = {mode}\n",
            server.ip(),
            server.port(),
            port.address().ip(),
            port.number()
        );
        let mut command = unprivileged(&home, "/usr/sbin/pgbouncer");
        command.arg(home.write("pgbouncer.ini", settings));
        give_away(&home);
        let mut process = Process::spawn(command, home.join("log"));
        process.await_that("PgBouncer to listen", || port.is_open());
        Pooler { _process: process, port, server, _home: home }
    }

    pub fn port(&self) -> &Port {
        &self.port
    }

    /// Ends the server without a checkpoint, so that its next start is a crash recovery.
    pub fn crash(&mut self) {
        self.server.crash();
    }

    /// Starts it again on the same port and data, after a crash if it is still running.
    pub fn restart(&mut self) {
        self.server.respawn();
        self.await_ready();
    }
}

#[derive(Debug)]
pub struct Pooler {
    _process: Process,
    port: Port,
    server: std::net::SocketAddr,
    _home: Scratch,
}

impl Pooler {
    pub fn url_of(&self, database: &Database) -> String {
        database.url.replace(&self.server.to_string(), &self.port.address().to_string())
    }
}

#[derive(Clone, Debug)]
pub struct Database {
    url: String,
}

impl Database {
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Runs `sql` through `psql`, as an operator would. Each row is a line, with `|` between its columns.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<String> {
        let mut psql = Command::new(program("psql"));
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--command", sql, &self.url]);
        succeed(&mut psql).lines().map(str::to_owned).collect()
    }

    /// A backup, as `pg_dump` writes it.
    pub fn dump(&self) -> String {
        succeed(Command::new(program("pg_dump")).args(["--no-owner", "--no-privileges", &self.url]))
    }

    /// Replaces all that the database holds with a [`dump`](Self::dump).
    pub fn restore(&self, dump: &str) {
        self.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        let home = Scratch::new();
        let mut psql = Command::new(program("psql"));
        psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", &self.url, "--file"]);
        succeed(psql.arg(home.write("dump.sql", dump)));
    }
}

fn unprivileged(home: &Scratch, name: &str) -> Command {
    let mut command = home.command(program(name));
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// Debian keeps the server's programs off the `PATH`, in a folder for each version.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let servers =
        versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    servers.max().unwrap_or_default().join(name)
}

/// For a program that is started [`unprivileged`].
fn give_away(home: &Scratch) {
    if is_root() {
        let files = fs::read_dir(home.path()).expect("the folder").flatten().map(|entry| entry.path());
        for path in files.chain([home.path().to_owned()]) {
            chown(path, Some(NOBODY), Some(NOBODY)).expect("root may give files away");
        }
    }
}
