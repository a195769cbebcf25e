//! All that stands around a daemon.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::request::uuid_of;
use crate::{Controller, Daemon, Database, Host, Postgres, RabbitMq, Scratch, wait_for};

/// One installation: a database, a virtual host with its controller, an inventory, and a home for its daemons.
#[derive(Debug)]
pub struct Site {
    pub controller: Controller,
    pub database: Database,
    pub amqp_url: String,
    pub home: Scratch,
    binary: PathBuf,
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
        Self { controller, database: postgres.database(), amqp_url, home, binary: binary.into() }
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
        command.args(arguments).env("DROVER_DATABASE_URL", self.database.url()).env("NO_COLOR", "1");
        command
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
        Daemon::start(command, &self.home)
    }

    /// Starts one more daemon, with `settings` as its TOML file.
    #[track_caller]
    pub fn serve_with(&self, settings: &str) -> Daemon {
        let file = self.home.write(format!("{}.toml", uuid::Uuid::new_v4()), settings);
        self.serve(&["--config", &file.to_string_lossy()])
    }
}
