//! A Fuel cluster of test hosts.

use std::fmt::Write;

use drover_testkit::request::envelope;
use drover_testkit::{Cobbler, Daemon, Host, Site};
use serde_json::{Value, json};

use crate::DROVER;

const SETTINGS: &str = r#"
lease_seconds = 2
[fuel]
lifecycle = true
reset_command = "echo >> /var/tmp/reset; reboot"
[nodes]
reboot_command = "boot-another-system"
"#;
const DISK: &str = "/srv/disk.img";
const DISK_BYTES: usize = 1024;

/// Its nodes have the uids 1, 2 and so on, and `ssh` reaches each as `node-UID`, by a proxy as the guide has it.
pub(crate) struct Cluster {
    pub(crate) site: Site,
    nodes: Vec<Host>,
}

impl Cluster {
    pub(crate) fn new(master: &Host, size: usize) -> Self {
        let cluster = Self { site: Site::new(DROVER), nodes: Host::fleet(size) };
        cluster.site.home.write("ssh_config", "");
        cluster.site.list_host("master", master);
        for (uid, node) in (1..).zip(&cluster.nodes) {
            node.write("/etc/nailgun_uid", uid.to_string());
            install(node, "boot-another-system", include_str!("tools/boot-another-system.sh"));
            cluster.list(uid, node);
        }
        cluster
    }

    /// Each node has a disk, and a system in Cobbler.
    pub(crate) fn provisioned(cobbler: &Cobbler, size: usize) -> Self {
        let cluster = Self::new(&cobbler.host, size);
        for (uid, node) in (1..).zip(&cluster.nodes) {
            give_a_disk(node);
            cobbler.add_system(&format!("node-{uid}"), &mac(uid));
        }
        cluster
    }

    /// Makes `host` what the uid leads to.
    pub(crate) fn list(&self, uid: usize, host: &Host) {
        let (home, ssh, name) = (&self.site.home, host.ssh(), format!("node-{uid}"));
        let known_hosts = home.read("known_hosts") + &name + " " + &public_key(host) + "\n";
        let options = [
            format!("ProxyCommand socat - TCP:{}", host.address()),
            format!("IdentityFile {}", ssh.private_key_file.expect("a key")),
            format!("UserKnownHostsFile {}", home.write("known_hosts", known_hosts).display()),
            "GlobalKnownHostsFile /dev/null".to_owned(),
            "StrictHostKeyChecking yes".to_owned(),
            "HashKnownHosts no".to_owned(),
            "UpdateHostKeys no".to_owned(),
            "IdentityAgent none".to_owned(),
            "User root".to_owned(),
        ];
        let mut config = home.read("ssh_config");
        writeln!(config, "Host {name}\n{}", options.join("\n")).expect("writing to memory");
        let config = home.write("ssh_config", config);
        self.site
            .list([format!("{uid} ansible_host={name} ansible_ssh_common_args='-F {}'", config.display())]);
    }

    pub(crate) fn node(&self, uid: usize) -> &Host {
        &self.nodes[uid - 1]
    }

    pub(crate) fn serve(&self) -> Daemon {
        self.site.serve_with(SETTINGS)
    }

    /// The key that drover's `ssh` expects of the node.
    pub(crate) fn known_key(&self, uid: usize) -> Option<String> {
        let (known_hosts, name) = (self.site.home.read("known_hosts"), format!("node-{uid} "));
        known_hosts.lines().find_map(|line| line.strip_prefix(&name)).map(str::to_owned)
    }
}

pub(crate) fn install(host: &Host, name: &str, program: &str) {
    host.write(&format!("/usr/local/bin/{name}"), program);
    host.run(&format!("chmod +x /usr/local/bin/{name}"));
}

pub(crate) fn public_key(host: &Host) -> String {
    host.run("ssh-keygen -y -f /etc/ssh/host_key | cut -d ' ' -f 1,2").trim().to_owned()
}

pub(crate) fn mac(uid: usize) -> String {
    format!("02:00:00:00:00:{uid:02x}")
}

pub(crate) fn give_a_disk(host: &Host) {
    host.write(DISK, "x".repeat(DISK_BYTES));
    host.attach_disk(DISK);
}

pub(crate) fn is_intact(host: &Host) -> bool {
    host.read(DISK) == Some("x".repeat(DISK_BYTES))
}

/// Whether the boot code and the signature are gone, and nothing else.
pub(crate) fn is_erased(host: &Host) -> bool {
    host.read(DISK) == Some("\0".repeat(446) + &"x".repeat(64) + "\0\0" + &"x".repeat(DISK_BYTES - 512))
}

pub(crate) fn removal(engine: &Value, uids: &[usize]) -> Value {
    let node = |uid| json!({"uid": uid, "roles": ["compute"], "slave_name": format!("node-{uid}")});
    let nodes = Value::from_iter(uids.iter().map(node));
    envelope("remove_nodes", "remove_nodes_resp", json!({"engine": engine, "nodes": nodes}))
}
