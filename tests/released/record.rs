//! Records a release: `RELEASED_TREE` is its source, `RELEASED_DROVER` its binary, and `RECORD` the folder to write.
//!
//! Its nodes are local. Every task marks its name in `$HOME`, so that a later version's tests can count what it runs.
#![cfg(test)]

mod files;
mod offer;
mod record_team;

use std::path::{Path, PathBuf};

use drover_testkit::request::{after, chain, deploy, shell};
use drover_testkit::{Daemon, Marks, Postgres, RabbitMq, Site, wait_for};
use flate2::Compression;
use flate2::read::GzEncoder;
use serde_json::{Value, json};

use crate::files::{NODES, RECORDS, SETTINGS, below, drained, story};

fn variable(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set; run `make record-release`")).into()
}

#[test]
fn record() {
    let (binary, record) = (variable("RELEASED_DROVER"), variable("RECORD"));
    let settings = std::fs::read_to_string(variable("RELEASED_TREE").join("config/drover.toml")).unwrap();
    let offered = Vec::from_iter(offer::of(&Site::new(&binary), &settings));
    std::fs::create_dir_all(&record).unwrap();
    std::fs::write(record.join("offer.txt"), offered.join("\n") + "\n").unwrap();

    for kind in ["postgres", "sqlite"] {
        let broker = RabbitMq::start();
        let [site, team] = [(); 2].map(|()| {
            let site = Site::on(&binary, Postgres::shared(), &broker);
            if kind == "sqlite" { site.on_sqlite() } else { site }
        });
        keep(&site, &live(&site, &broker), &record.join(kind));
        keep(&team, &record_team::live(&team), &record.join(format!("team-{kind}")));
    }
}

fn keep(site: &Site, stories: &Value, folder: &Path) {
    let read = |name: &Path| std::fs::read(site.home.join(name)).unwrap();
    let records = below(&site.home.join(RECORDS)).into_iter().map(|path| {
        (path.display().to_string(), String::from_utf8(read(&Path::new(RECORDS).join(&path))).unwrap())
    });
    let mut files = vec![
        ("records.json", Value::from_iter(records).to_string().into_bytes()),
        ("stories.json", stories.to_string().into_bytes()),
    ];
    match site.home.join("drover.db").exists() {
        true => files.extend(["drover.db", "drover.db-wal"].map(|name| (name, read(name.as_ref())))),
        false => files.push(("dump.sql", site.database.dump().into_bytes())),
    }
    files.extend(site.home.join("master.key").exists().then(|| ("master.key", read("master.key".as_ref()))));
    std::fs::create_dir_all(folder).unwrap();
    for (name, content) in files {
        let compressed = drained(GzEncoder::new(&content[..], Compression::best()));
        std::fs::write(folder.join(format!("{name}.gz")), compressed).unwrap();
    }
}

fn mark(name: &str) -> Value {
    shell(name, format!("echo >> ~/{name}"))
}

fn gate(name: &str) -> String {
    format!("echo >> ~/{name}; until [ -e ~/{name}.released ]; do sleep 0.05; done; echo {name} said so")
}

struct Stage<'a> {
    site: &'a Site,
    daemon: Daemon,
}

impl Stage<'_> {
    /// Through the queue, under the `task_uuid` `name`.
    fn graph(&self, name: &str, graph: Value) {
        let mut request = deploy(graph);
        request["args"]["task_uuid"] = name.into();
        self.site.controller.send(&request);
        wait_for("the request to be stored", || {
            self.site.try_ask(&self.daemon, &["status", name]).status.success()
        });
    }

    fn playbook(&self, name: &str, flags: &[&str]) -> String {
        let file = format!("{name}.yml");
        self.site.ask(&self.daemon, &[&["submit", &file], flags].concat())
    }

    fn await_state(&self, deployment: &str, state: &str) {
        self.site.await_status(&self.daemon, deployment, state);
    }
}

/// Leaves deployments of every kind behind a daemon that was killed. Returns what it told of those at rest.
fn live(site: &Site, broker: &RabbitMq) -> Value {
    site.list_local(NODES);
    check_out(site, "project", "");
    leave_a_stray(site);
    let mut stage = Stage { site, daemon: site.serve_with(SETTINGS) };

    stage.graph("ended-graph", every_task_type());
    stage.await_state("ended-graph", "error");
    let ended = stage.playbook("site", &["-l", "b1,b2", "-e", "fragile=b2"]);
    stage.await_state(&ended, "error");

    let paused = stage.playbook("site", &["-l", "c1,c2", "-e", "drover_pause_after=1"]);
    stage.await_state(&paused, "paused");
    stage.graph(
        "paused-graph",
        json!({"d1": chain("d1", [shell("before", gate("before")), mark("after-pause")])}),
    );
    site.home.await_mark("before");
    site.ask(&stage.daemon, &["pause", "paused-graph", "--reason", "lunch"]);
    site.home.release("before");
    wait_for("the task to end", || {
        site.read(&stage.daemon, &["nodes", "paused-graph"])[0]["tasks_ended"] == 1
    });

    stage.graph("waiting-graph", json!({"c1": [mark("waited")]}));
    let waiting = stage.playbook("site", &["-l", "d1"]);
    let at_rest = ["ended-graph", &ended, &paused, "paused-graph", "waiting-graph", &waiting, "stray"];
    for deployment in ["waiting-graph", &waiting] {
        wait_for("a reason to wait", || {
            site.read(&stage.daemon, &["status", deployment])["reason"].is_string()
        });
    }
    let stories = Value::from_iter(at_rest.map(|name| (name, story(site, &stage.daemon, name))));

    stage
        .graph("flying-graph", json!({"f1": chain("f1", [shell("flying", gate("flying")), mark("landed")])}));
    let flying = stage.playbook("flying", &[]);
    ["flying", "flying-g1", "flying-g2"].into_iter().for_each(|name| site.home.await_mark(name));
    stage.graph("unsent", json!({"h1": [shell("unsent", gate("unsent"))]}));
    site.home.await_mark("unsent");
    broker.block_publishers();
    site.home.release("unsent");
    stage.await_state("unsent", "ready");

    stage.daemon.crash();
    ["flying", "flying-g1", "flying-g2"].into_iter().for_each(|name| site.home.release(name));
    await_attempts(site);
    broker.unblock_publishers();
    json!({"told": stories, "ended": ended, "paused": paused, "waiting": waiting, "flying": flying})
}

/// Copies a folder beside this file into a folder of the site's home.
fn check_out(site: &Site, project: &str, to: &str) {
    let project = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/released").join(project);
    for path in below(&project) {
        site.home.write(Path::new(to).join(&path), std::fs::read(project.join(&path)).unwrap());
    }
}

fn await_attempts(site: &Site) {
    let claims = site.home.join(RECORDS).join("claims");
    wait_for("the attempts in flight to end", || {
        let mut lines = below(&claims).into_iter().map(|claim| site.home.read(claims.join(claim)));
        lines.all(|lines| lines.is_empty() || lines.contains("exit"))
    });
}

/// Later daemons cannot find a record in another home, and so cannot tell whether its command lives.
fn leave_a_stray(site: &Site) {
    let mut elsewhere = site.serve_command();
    elsewhere.env("XDG_STATE_HOME", site.home.join(".local/state")).env("HOME", site.home.join("files"));
    elsewhere.args(["--lease-seconds", "2"]);
    let mut stage = Stage { site, daemon: Daemon::start(elsewhere, &site.home) };
    stage.graph("stray", json!({"e1": [shell("stray", gate("stray"))]}));
    site.home.await_mark("files/stray");
    stage.daemon.crash();
    stage.daemon = site.serve_with(SETTINGS);
    stage.await_state("stray", "error");
    site.home.release("files/stray");
}

/// All but the first two tasks are left for a retry, which then reads each type's stored parameters.
fn every_task_type() -> Value {
    let task = |kind: &str, parameters| json!({"id": kind, "type": kind, "parameters": parameters});
    let tasks = [
        shell("passes", "echo café; echo >> ~/passes"),
        shell("fails", "test -e ~/mended && echo >> ~/fails"),
        task("upload_file", json!({"path": "uploaded/one", "data": "one", "permissions": "0600"})),
        task(
            "upload_files",
            json!({"nodes": [{"uid": "a2", "files": [{"dst": "uploaded/two", "data": "two"}]}]}),
        ),
        task("copy_files", json!({"files": [{"src": "uploaded/one", "dst": "uploaded/three"}]})),
        task("sync", json!({"src": "uploaded/", "dst": "synced"})),
        task("master_shell", json!({"cmd": "echo >> ~/on-master"})),
        task("puppet", json!({"puppet_manifest": "/dev/null"})),
        task("stamp", json!({"colour": "green"})),
    ];
    let meeting = after("a1", "stamp", json!({"id": "meet", "type": "stage"}));
    json!({"a1": chain("a1", tasks), "null": [meeting], "a2": [after("null", "meet", mark("met"))]})
}
