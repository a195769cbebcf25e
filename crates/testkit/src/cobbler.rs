//! A real Cobbler, on a test host of its own.

use std::fs;

use serde_json::{Value, json};

use crate::{Host, wait_for};

const PORT: u16 = 8080;
const CLIENT: &str = "import json, sys, xmlrpc.client
cobbler = xmlrpc.client.ServerProxy('http://127.0.0.1:25151', allow_none=True)
token = cobbler.login('cobbler', sys.argv[1])
def add(what, **fields):
    handle = cobbler.new_item(what, token)
    for key, value in fields.items():
        cobbler.modify_item(what, handle, key, value, token)
    return cobbler.save_item(what, handle, token)
print(json.dumps(eval(sys.stdin.read())))";

/// It has the profiles `ubuntu_bootstrap` and `ubuntu_target`, and no systems.
#[derive(Debug)]
pub struct Cobbler {
    pub host: Host,
}

impl Cobbler {
    pub const PASSWORD: &str = "cobblers-own-password";

    pub fn start() -> Self {
        let test = std::env::current_exe().expect("a test knows its own file");
        let archive = test.ancestors().find_map(|folder| fs::read(folder.join("cobbler/cobbler.tar")).ok());
        let cobbler = Self { host: Host::start() };
        let host = &cobbler.host;
        host.write("/opt/cobbler.tar", archive.expect("Cobbler is missing; `make cobbler` installs it"));
        host.run(&format!("set -- {PORT} {}\n{}", Self::PASSWORD, include_str!("../scripts/cobbler.sh")));
        wait_for("Cobbler to answer", || {
            let is_running = host.try_run("pgrep -f 'bin/cobbler[d]'").status.success();
            assert!(is_running, "Cobbler has ended: {:?}", host.read("/var/log/cobblerd.log"));
            host.try_run(&call("cobbler.ping()")).status.success()
        });
        cobbler.ask(
            "add('distro', name='ubuntu', kernel='/srv/images/vmlinuz', initrd='/srv/images/initrd.img')",
        );
        cobbler.ask(
            "[add('profile', name='ubuntu_' + name, distro='ubuntu') for name in ('bootstrap', 'target')]",
        );
        cobbler
    }

    /// The `engine` of a request.
    pub fn engine(&self) -> Value {
        let url = format!("http://{}:{PORT}/", self.host.address().ip());
        json!({"url": url, "username": "cobbler", "password": Self::PASSWORD})
    }

    /// Adds a system that has been provisioned, and so boots from its disk.
    #[track_caller]
    pub fn add_system(&self, name: &str, mac: &str) {
        let interface = format!("modify_interface={{'mac_address-eth0': '{mac}'}}");
        self.ask(&format!(
            "add('system', name='{name}', profile='ubuntu_target', netboot_enabled=False, {interface})"
        ));
    }

    /// The names of all, in order.
    pub fn systems(&self) -> Value {
        self.ask("sorted(cobbler.get_item_names('system'))")
    }

    pub fn system(&self, name: &str) -> Value {
        self.ask(&format!("cobbler.get_system('{name}')"))
    }

    /// How many syncs it has run, its own after each new system included.
    pub fn syncs(&self) -> usize {
        self.host.run("cat /var/log/cobbler/cobbler.log").matches("running pre-sync triggers").count()
    }

    #[track_caller]
    fn ask(&self, expression: &str) -> Value {
        serde_json::from_str(&self.host.run(&call(expression))).expect("JSON")
    }
}

/// A script that prints the value of a Python expression, by Python's own XML-RPC client.
fn call(expression: &str) -> String {
    format!("python3 -c \"{CLIENT}\" {} <<'END'\n{expression}\nEND", Cobbler::PASSWORD)
}
