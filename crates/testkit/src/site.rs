//! All that stands around a daemon.

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

use crate::command::succeed;
use crate::request::uuid_of;
use crate::{Controller, Daemon, Database, Host, Postgres, RabbitMq, Scratch, wait_for};

/// One installation: a database, a virtual host with its controller, an inventory, and a home for its daemons.
#[derive(Debug)]
pub struct Site {
    pub controller: Controller,
    pub database: Database,
    pub amqp_url: String,
    pub home: Scratch,
    /// What [`drover`](Self::drover) runs.
    pub binary: PathBuf,
    /// Where it keeps its state: in `database`, unless a test says otherwise.
    pub database_url: String,
}

impl Site {
    /// A site on the shared servers. `binary` is `env!("CARGO_BIN_EXE_drover")`.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self::on(binary, Postgres::shared(), RabbitMq::shared())
    }

    pub fn on(binary: impl Into<PathBuf>, postgres: &Postgres, broker: &RabbitMq) -> Self {
        let (amqp_url, home) = (broker.vhost(), Scratch::new());
        home.write("inventory.ini", "");
        let controller = Controller::connect(&amqp_url);
        let database = postgres.database();
        let database_url = database.url().to_owned();
        Self { controller, database, amqp_url, home, binary: binary.into(), database_url }
    }

    /// Keeps the state in the file `drover.db` of its home.
    #[must_use]
    pub fn on_sqlite(self) -> Self {
        Self { database_url: "sqlite:drover.db".to_owned(), ..self }
    }

    /// Adds nodes whose tasks run on this machine.
    pub fn list_local(&self, uids: impl IntoIterator<Item = impl AsRef<str>>) {
        self.list(uids.into_iter().map(|uid| format!("{} ansible_connection=local", uid.as_ref())));
    }

    pub fn list_host(&self, uid: &str, host: &Host) {
        self.list([host.inventory_line(uid)]);
    }

    /// Adds lines to the inventory.
    pub fn list(&self, lines: impl IntoIterator<Item = String>) {
        let added: String = lines.into_iter().map(|line| line + "\n").collect();
        self.home.write("inventory.ini", self.home.read("inventory.ini") + &added);
    }

    /// The `column` of the deployment that `request` became, once it is stored. Null is the empty text.
    #[track_caller]
    pub fn stored(&self, request: &Value, column: &str) -> Option<String> {
        let uuid = uuid_of(request);
        self.database.query(&format!("SELECT {column} FROM deployments WHERE task_uuid = '{uuid}'")).pop()
    }

    /// Waits until the deployment that `request` became is in `state`.
    #[track_caller]
    pub fn await_state(&self, request: &Value, state: &str) {
        wait_for(&format!("the deployment to be {state}"), || {
            self.stored(request, "state").is_some_and(|stored| stored == state)
        });
    }

    /// The operator's token, which the first daemon makes.
    pub fn token(&self) -> String {
        self.home.read(".local/state/drover/token").trim().to_owned()
    }

    /// The binary, set by its environment to use this site's database.
    pub fn drover(&self, arguments: &[&str]) -> Command {
        let mut command = self.home.command(&self.binary);
        command.args(arguments).env("DROVER_DATABASE_URL", &self.database_url).env("NO_COLOR", "1");
        command
    }

    /// What a command prints that asks `daemon`, and must succeed.
    #[track_caller]
    pub fn ask(&self, daemon: &Daemon, arguments: &[&str]) -> String {
        succeed(self.drover(arguments).env("DROVER_SERVER", daemon.url())).trim().to_owned()
    }

    /// [`ask`](Self::ask), for a command that may fail.
    pub fn try_ask(&self, daemon: &Daemon, arguments: &[&str]) -> Output {
        self.drover(arguments).env("DROVER_SERVER", daemon.url()).output().expect("the binary")
    }

    /// [`ask`](Self::ask), with `--json`.
    #[track_caller]
    pub fn read(&self, daemon: &Daemon, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ask(daemon, &[arguments, &["--json"]].concat())).expect("JSON")
    }

    /// Waits until `daemon` says that a deployment is in `state`, and returns all that it says of it.
    #[track_caller]
    pub fn await_status(&self, daemon: &Daemon, deployment: &str, state: &str) -> Value {
        wait_for(&format!("deployment {deployment} to be {state}"), || {
            let status = self.read(daemon, &["status", deployment]);
            let has_ended = status["state"] == "ready" || status["state"] == "error";
            assert!(
                status["state"] == state || !has_ended,
                "it will never be {state}: {}",
                self.ask(daemon, &["status", deployment])
            );
            (status["state"] == state).then_some(status)
        })
    }

    /// `drover serve` for this site, to be changed further and given to [`Daemon`].
    pub fn serve_command(&self) -> Command {
        let mut command = self.drover(&["serve", "--inventory", "inventory.ini"]);
        command.env("DROVER_AMQP_URL", &self.amqp_url);
        command
    }

    /// Starts one more daemon, and waits until it takes requests.
    #[track_caller]
    pub fn serve(&self, flags: &[&str]) -> Daemon {
        let mut command = self.serve_command();
        command.args(flags);
        if flags.contains(&"--simulate") {
            command.args(["--amqp-url", &self.amqp_url]);
        }
        Daemon::start(command, &self.home)
    }

    /// Makes the key `NAME.key`, and gives the line of the settings that names the zone.
    #[track_caller]
    pub fn zone(&self, name: &str) -> String {
        succeed(&mut self.drover(&["key", "new", &format!("{name}.key")]));
        format!("zones.{name}.key_file = '{name}.key'\n")
    }

    /// `drover worker` for a [`zone`](Self::zone), to be changed further and given to [`Daemon`].
    pub fn worker_command(&self, zone: &str) -> Command {
        let mut command = self.home.command(&self.binary);
        command.args(["worker", "--zone", zone, "--key-file", &format!("{zone}.key")]);
        command.env("DROVER_AMQP_URL", &self.amqp_url);
        command
    }

    /// Starts one more worker. Its local tasks find its `name` in `$WORKER`.
    #[track_caller]
    pub fn worker(&self, zone: &str, name: &str, flags: &[&str]) -> Daemon {
        let mut command = self.worker_command(zone);
        command.args(["--name", name]).args(flags).env("WORKER", name);
        Daemon::start(command, &self.home)
    }

    /// Waits until exactly so many workers serve `daemon`.
    #[track_caller]
    pub fn await_workers(&self, daemon: &Daemon, count: usize) {
        wait_for(&format!("{count} workers"), || {
            let workers = self.read(daemon, &["workers"]);
            workers.as_array().into_iter().flatten().filter(|worker| worker["refusal"].is_null()).count()
                == count
        });
    }

    /// Starts one more daemon, with `settings` as its TOML file.
    #[track_caller]
    pub fn serve_with(&self, settings: &str) -> Daemon {
        let file = self.home.write(format!("{}.toml", uuid::Uuid::new_v4()), settings);
        self.serve(&["--config", &file.to_string_lossy()])
    }
}
