//! Jobs from git, and all that a team needs around them.

mod confinement;
mod credentials;
mod dashboard;
mod launches;
mod projects;
mod record;
mod roles;
mod schedules;
mod sign_in;

use std::ops::Deref;
use std::process::Command;

use drover_testkit::{Ansible, Daemon, Database, Marks, Postgres, Scratch};
use serde_json::Value;

use crate::desk::{BINARY, Desk, OPERATOR, printed};

const JOBS: &str = r#"
jobs:
  release:
    about: Roll a release out
    playbook: site.yml
    inputs:
      version: {type: str, required: true, label: true, description: The version}
      where: {type: hosts, within: "web1,web2"}
      size: {type: int, default: 1, min: 1, max: 9}
      password: {type: secret}
  patch: {playbook: patch.yml}
"#;

/// Each is a token's name, its role, and its jobs.
const PEOPLE: [(&str, &str, &str); 5] = [
    ("viewer", "viewer", ""),
    ("approver", "approver", ""),
    ("launcher", "launcher", "jobs = ['shop/release']"),
    ("shop-viewer", "viewer", "jobs = ['shop/release']"),
    ("shop-approver", "approver", "jobs = ['shop/release']"),
];

/// A daemon on PostgreSQL, three hosts in the group `web`, and the project `shop` in the folder `git`.
struct Shop {
    desk: Desk,
    database: Database,
}

impl Deref for Shop {
    type Target = Desk;

    fn deref(&self) -> &Desk {
        &self.desk
    }
}

impl Shop {
    fn new() -> Self {
        Self::with("", &[])
    }

    /// `settings` are dotted keys, and `files` replace the project's usual ones.
    fn with(settings: &str, files: &[(&str, &str)]) -> Self {
        Self::prepared(settings, files, |_| ())
    }

    fn prepared(settings: &str, files: &[(&str, &str)], prepare: impl FnOnce(&Scratch)) -> Self {
        let (home, database) = (Scratch::new(), Postgres::shared().database());
        let shared = format!("[all:vars]\nansible_connection=local\nhome={}\n", home.folder());
        home.write("inventory", format!("[web]\nweb[1:3]\n{shared}"));
        let token = |(name, role, jobs): (&str, &str, &str)| {
            format!("[tokens.{name}]\nrole = '{role}'\nsecret = '{}'\n{jobs}\n", token_of(name))
        };
        home.write(
            "daemon.toml",
            format!(
                "inventory = 'inventory'\nsecrets_key_file = 'keys'\nlease_seconds = 2\nfetch_seconds = 1\n\
                 projects.shop.git = 'git'\n{settings}\n{}{}",
                token(("on-call", "operator", "")),
                PEOPLE.map(token).concat()
            ),
        );
        printed(0, home.command(BINARY).args(["key", "new", "keys"]));
        let (site, patch) = (noting("first {{ version }}"), noting("patched"));
        commit(
            &home,
            "git",
            &[&[("drover-jobs.yml", JOBS), ("site.yml", &site), ("patch.yml", &patch)], files].concat(),
        );
        prepare(&home);
        Self {
            desk: Desk { daemon: Daemon::start(on_the_settings(&home, &database, "serve"), &home), home },
            database,
        }
    }

    fn another_daemon(&self) -> Daemon {
        Daemon::start(on_the_settings(&self.home, &self.database, "serve"), &self.home)
    }

    /// Gives the new commit's id.
    fn commit(&self, files: &[(&str, &str)]) -> String {
        commit(&self.home, "git", files)
    }

    /// The words of `line` are separated by spaces.
    #[track_caller]
    fn tell(&self, person: &str, status: i32, line: &str) -> String {
        printed(status, self.command(&Vec::from_iter(line.split(' '))).env("DROVER_TOKEN", token_of(person)))
    }

    #[track_caller]
    fn ask(&self, status: i32, line: &str) -> String {
        self.tell("on-call", status, line)
    }

    #[track_caller]
    fn read(&self, line: &str) -> Value {
        serde_json::from_str(self.ask(0, &format!("{line} --json")).lines().next().unwrap()).unwrap()
    }

    /// Gives the id of the deployment that the command has started.
    #[track_caller]
    fn start(&self, line: &str) -> String {
        self.read(line)["id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        let id = self.start(line);
        self.ask(0, &format!("watch {id}"));
        id
    }

    /// What the playbooks have noted since this was last asked.
    fn take_notes(&self) -> String {
        let notes = Vec::from_iter(self.home.read("notes").lines().map(str::to_owned)).join(", ");
        self.home.write("notes", "");
        notes
    }
}

fn token_of(name: &str) -> String {
    if name == "on-call" { OPERATOR.to_owned() } else { format!("the-own-token-of-{name}") }
}

fn on_the_settings(home: &Scratch, database: &Database, subcommand: &str) -> Command {
    let mut command = home.command(BINARY);
    Ansible::NEWEST.lend(&mut command).args([subcommand, "--config", "daemon.toml"]);
    command.env("DROVER_DATABASE_URL", database.url());
    command
}

/// A playbook for `web`, one host at a time.
fn play(tasks: &str) -> String {
    format!("- {{name: Roll out, hosts: web, gather_facts: false, serial: 1, tasks: [{tasks}]}}")
}

/// A playbook that notes `text` and its host.
fn noting(text: &str) -> String {
    play(&format!(
        r#"{{name: Note, shell: 'echo "{text} {{{{ inventory_hostname }}}}" >> {{{{ home }}}}/notes'}}"#
    ))
}

fn git(home: &Scratch, folder: &str, line: &str) -> String {
    let identity =
        ["-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "protocol.file.allow=always"];
    printed(0, home.command("git").args(["-C", folder]).args(identity).args(line.split(' ')))
        .trim()
        .to_owned()
}

fn commit(home: &Scratch, folder: &str, files: &[(&str, &str)]) -> String {
    files.iter().for_each(|(name, text)| _ = home.write(format!("{folder}/{name}"), text));
    for line in [
        "init --quiet --initial-branch=main",
        "add --all",
        &format!("commit --message=Change-{}", files[0].0),
    ] {
        git(home, folder, line);
    }
    git(home, folder, "rev-parse HEAD")
}

#[track_caller]
fn assert_says(printed: &str, phrases: &[&str]) {
    let squeezed = Vec::from_iter(printed.split_whitespace()).join(" ");
    for phrase in phrases {
        assert!(squeezed.contains(phrase), "no `{phrase}` in:\n{printed}");
    }
}
