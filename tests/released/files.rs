//! How a record keeps what one installation left behind: a folder of compressed files.

use std::io::Read;
use std::path::{Path, PathBuf};

use drover_testkit::{Ansible, Daemon, Port, Site};
use serde_json::{Value, json};

pub(crate) const SETTINGS: &str = "retention_seconds = 3000000000\nlease_seconds = 2\n
[nodes.site_types.stamp]\ncommand = 'cat > ~/stamped'\nruns_on = 'node'";
pub(crate) const NODES: [&str; 12] = ["a1", "a2", "b1", "b2", "c1", "c2", "d1", "e1", "f1", "g1", "g2", "h1"];
pub(crate) const RECORDS: &str = ".local/state/drover/records";

const TEAM_SETTINGS: &str =
    "retention_seconds = 3000000000\nlease_seconds = 2\nsecrets_key_file = 'master.key'
[guards.shop]\nhosts = 'w1,w2'\nmax_down = 1
[guards.bank]\nhosts = 'v1'\napprovals = 1
[guards.ice]\nhosts = 'r1'";
pub(crate) const TEAM_NODES: [&str; 9] = ["k1", "k2", "p1", "r1", "s1", "u1", "v1", "w1", "w2"];

/// A daemon with a key, guards, a webhook on `receiver`, and the ansible-core that the records were planned with.
pub(crate) fn serve_team(site: &Site, receiver: &Port) -> Daemon {
    let webhook = format!("[webhooks.chat]\nurl = 'http://{}/'", receiver.address());
    site.home.write("team.toml", format!("{TEAM_SETTINGS}\n{webhook}"));
    // Ansible's plugins expand `~` by the account's entry, so the daemon sees one that leads to the scratch folder.
    let script = r#"awk -F: -v OFS=: -v uid="$(id -u)" '$3 == uid { $6 = ENVIRON["HOME"] } 1' /etc/passwd >passwd &&
        mount --bind passwd /etc/passwd && exec "$@""#;
    let (plain, mut serve) = (site.serve_command(), site.home.command("unshare"));
    serve.args(["--mount", "sh", "-c", script, "sh"]).arg(plain.get_program()).args(plain.get_args());
    serve.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // A plan needs each collection that it was planned with, and later tests may install others.
    serve.args(["--config", "team.toml"]).env("ANSIBLE_COLLECTIONS_SCAN_SYS_PATH", "false");
    Ansible("2.19.15").lend(&mut serve);
    Daemon::start(serve, &site.home)
}

/// The files below `folder`, by their paths from there.
pub(crate) fn below(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap());
    let within = |entry: std::fs::DirEntry| match entry.file_type().unwrap() {
        kind if kind.is_dir() => {
            below(&entry.path()).iter().map(|path| Path::new(&entry.file_name()).join(path)).collect()
        }
        kind => Vec::from_iter(kind.is_file().then(|| entry.file_name().into())),
    };
    entries.flat_map(within).collect()
}

/// Reads all of what a coder of `flate2` makes.
pub(crate) fn drained(mut coder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    coder.read_to_end(&mut bytes).unwrap();
    bytes
}

/// All that an operator can read of a deployment.
pub(crate) fn story(site: &Site, daemon: &Daemon, deployment: &str) -> Value {
    let nodes = site.read(daemon, &["nodes", deployment]);
    let uids = nodes.as_array().unwrap().iter().map(|node| node["uid"].as_str().unwrap());
    let about = |uid| {
        let logs = site.try_ask(daemon, &["logs", deployment, uid]).stdout;
        json!({"tasks": site.read(daemon, &["tasks", deployment, uid]), "logs": String::from_utf8(logs).unwrap()})
    };
    json!({"status": site.read(daemon, &["status", deployment]), "each": Vec::from_iter(uids.map(about)), "nodes": nodes})
}
