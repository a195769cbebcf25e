//! Daemons, three people with tokens, and six hosts that note when they go down and come up.

use std::collections::BTreeSet;
use std::process::Command;

use drover_testkit::{Daemon, Database, Postgres, Scratch, wait_for};
use serde_json::Value;

pub(crate) const DROVER: &str = env!("CARGO_BIN_EXE_drover");

/// Each host leaves its service, waits while it is held, fails if it is broken, and comes back.
pub(crate) const BOUNCE: &str = r#"
- hosts: web
  gather_facts: false
  serial: "{{ step | default(1) }}"
  tasks:
    - name: drain
      shell: echo down {{ inventory_hostname }} >> {{ office }}/events
    - name: install
      shell: |
        while [ -e {{ office }}/held-{{ inventory_hostname }} ]; do sleep 0.02; done
        test ! -e {{ office }}/broken-{{ inventory_hostname }}
    - name: enlist
      shell: echo up {{ inventory_hostname }} >> {{ office }}/events
"#;

/// A task that notes the variable `release` and its host.
pub(crate) const INSTALL: &str =
    "{shell: 'echo {{ release | default(0) }} {{ inventory_hostname }} >> {{ office }}/events'}";
/// A task that fails on a host that is broken.
pub(crate) const CHECK: &str = "{shell: 'test ! -e {{ office }}/broken-{{ inventory_hostname }}'}";

const PEOPLE: [(&str, &str); 3] = [("ci", "operator"), ("on-call", "operator"), ("lead", "approver")];

pub(crate) struct Office {
    pub(crate) daemon: Daemon,
    pub(crate) home: Scratch,
    pub(crate) database: Database,
}

impl Office {
    /// `web1` and `web2` are in rack `a`, the next two in `b`, and the last two in `c`. The group `spare` is empty.
    pub(crate) fn new(settings: &str) -> Self {
        let home = Scratch::new();
        let hosts = (1..=6).zip("aabbcc".chars()).map(|(number, rack)| format!("web{number} rack={rack}\n"));
        let shared = format!("[all:vars]\nansible_connection=local\noffice={}\n", home.path().display());
        home.write("inventory.ini", format!("lb\n[spare]\n[web]\n{}{shared}", String::from_iter(hosts)));
        home.write("bounce.yml", BOUNCE);
        let token =
            |(name, role)| format!("[tokens.{name}]\nrole = '{role}'\nsecret = 'the-own-token-of-{name}'\n");
        let tokens = PEOPLE.map(token).concat();
        home.write(
            "office.toml",
            format!("inventory = 'inventory.ini'\nlease_seconds = 2\n{tokens}{settings}"),
        );
        let database = Postgres::shared().database();
        Self { daemon: serve(&home, &database), home, database }
    }

    /// With the guard `shop` on all of `web`.
    pub(crate) fn guarded(rules: &str) -> Self {
        Self::new(&format!("[guards.shop]\nhosts = 'web'\n{rules}\n"))
    }

    /// Gives the play of `bounce.yml` these variables.
    pub(crate) fn set_vars(&self, vars: &str) {
        self.home.write("bounce.yml", BOUNCE.replace("  tasks:", &format!("  vars: {{{vars}}}\n  tasks:")));
    }

    /// Writes a playbook of one play. `head` has its further keys, each with a comma.
    pub(crate) fn write_play(&self, file: &str, hosts: &str, head: &str, tasks: &[&str]) {
        let play = format!("[{{hosts: '{hosts}', gather_facts: no, {head} tasks: [{}]}}]", tasks.join(", "));
        self.home.write(file, play);
    }

    /// The uids of the hosts that the first guard counts as down.
    pub(crate) fn down(&self) -> String {
        each(&self.read("guards")[0]["down"], "uid").join(" ")
    }

    pub(crate) fn another_daemon(&self) -> Daemon {
        serve(&self.home, &self.database)
    }

    /// The words of `line` are separated by spaces.
    pub(crate) fn command(&self, person: &str, line: &str) -> Command {
        let mut command = self.home.command(DROVER);
        command.args(line.split(' ')).env("DROVER_SERVER", self.daemon.url());
        command.env("DROVER_TOKEN", format!("the-own-token-of-{person}"));
        command
    }

    /// The same without a daemon, on the daemons' settings and database.
    pub(crate) fn local_command(&self, line: &str) -> Command {
        drover(&self.home, &self.database, line)
    }

    /// What a command of `ci` prints to its output. It must succeed.
    #[track_caller]
    pub(crate) fn ask(&self, line: &str) -> String {
        expect(0, &mut self.command("ci", line))
    }

    /// Why a command of `ci` is refused.
    #[track_caller]
    pub(crate) fn refusal(&self, line: &str) -> String {
        expect(4, &mut self.command("ci", line))
    }

    #[track_caller]
    pub(crate) fn read(&self, line: &str) -> Value {
        serde_json::from_str(&self.ask(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub(crate) fn await_state(&self, id: &str, state: &str) -> Value {
        wait_for(&format!("{id} to be {state}"), || {
            let status = self.read(&format!("status {id}"));
            let may_yet = status["ended_at"].is_null() || status["state"] == state;
            assert!(may_yet, "it will never be {state}: {}", self.ask(&format!("status {id}")));
            (status["state"] == state).then_some(status)
        })
    }

    /// Submits, waits for the end, and gives the id.
    #[track_caller]
    pub(crate) fn deploy(&self, arguments: &str, state: &str) -> String {
        let id = self.ask(&format!("submit {arguments}"));
        self.await_state(&id, state);
        id
    }

    /// Waits until it has these holds and no other.
    #[track_caller]
    pub(crate) fn await_holds(&self, id: &str, names: &[&str]) {
        wait_for(&format!("{id} to have the holds {names:?}"), || {
            let status = self.read(&format!("status {id}"));
            assert!(status["ended_at"].is_null(), "it has ended: {}", self.ask(&format!("status {id}")));
            BTreeSet::from_iter(each(&status["holds"], "name")) == BTreeSet::from_iter(names.iter().copied())
        });
    }

    /// The nodes' states, in order.
    pub(crate) fn states(&self, id: &str) -> String {
        each(&self.read(&format!("nodes {id}")), "state").join(" ")
    }

    pub(crate) fn set(&self, flag: &str) {
        self.home.write(flag, "");
    }

    pub(crate) fn clear(&self, flag: &str) {
        std::fs::remove_file(self.home.join(flag)).unwrap();
    }

    pub(crate) fn events(&self) -> Vec<String> {
        self.home.read("events").lines().map(String::from).collect()
    }

    #[track_caller]
    pub(crate) fn await_event(&self, event: &str) {
        wait_for(event, || self.events().iter().any(|seen| seen == event));
    }

    /// The hosts that were down after each event.
    pub(crate) fn outages(&self) -> Vec<BTreeSet<String>> {
        let mut down = BTreeSet::new();
        let follow = |event: String| {
            match event.split_once(' ') {
                Some(("down", host)) => down.insert(host.to_owned()),
                Some(("up", host)) => down.remove(host),
                _ => false,
            };
            down.clone()
        };
        self.events().into_iter().map(follow).collect()
    }

    pub(crate) fn most_down(&self) -> usize {
        self.outages().iter().map(BTreeSet::len).max().unwrap_or(0)
    }
}

fn drover(home: &Scratch, database: &Database, line: &str) -> Command {
    let mut command = home.command(DROVER);
    command
        .args(["--config", "office.toml"])
        .args(line.split(' '))
        .env("DROVER_DATABASE_URL", database.url());
    command
}

fn serve(home: &Scratch, database: &Database) -> Daemon {
    Daemon::start(drover(home, database, "serve"), home)
}

/// Gives the output of a command that succeeds, and both streams of one that does not.
#[track_caller]
pub(crate) fn expect(status: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?} printed:\n{out}{errors}");
    if status == 0 { out.trim().to_owned() } else { out + &errors }
}

/// One field of each item.
pub(crate) fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or("null")).collect()
}

#[track_caller]
pub(crate) fn assert_says(printed: &str, phrases: &[&str]) {
    let squeezed = Vec::from_iter(printed.split_whitespace()).join(" ");
    for phrase in phrases {
        assert!(squeezed.contains(phrase), "no `{phrase}` in:\n{printed}");
    }
}
