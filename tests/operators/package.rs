//! The Debian package, installed on a test host whose process 1 is a real systemd.

use std::path::Path;

use drover_testkit::{Ansible, Host, Quirk, Scratch};

use crate::desk::{BINARY, printed};

/// It also has ansible-core. The daemon is not started yet.
pub(crate) fn installed() -> Host {
    let (host, home) = (Host::with(&[Quirk::Systemd]), Scratch::new());
    host.extend_disk();
    let build = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/debian/build");
    printed(0, home.command(build).args([BINARY, "package"]).env("DPKG_DEB_COMPRESSOR_TYPE", "none"));
    host.copy_in(&home.join("package"), "/var/cache", "");
    host.run("mkdir -p /var/lib/dpkg; dpkg --install --force-depends /var/cache/package/*.deb");

    let environment = Ansible::MIDDLE.program("").join("..").canonicalize().unwrap();
    host.copy_in(&environment.with_file_name("python-3.11"), "/opt", "include");
    host.copy_in(&environment.join("lib/python3.11/site-packages"), "/opt/ansible", "ansible_collections");
    host.run(
        "cp -r /opt/ansible/site-packages /opt/python-3.11/lib/python3.11/
        printf '#!/opt/python-3.11/bin/python3.11\\n' > /usr/local/bin/ansible-playbook
        chmod +x /usr/local/bin/ansible-playbook",
    );
    host
}
