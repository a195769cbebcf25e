//! Namespaced SSH hosts that are set up for the example.

use std::path::{Path, PathBuf};

use drover_testkit::{Host, Scratch};

pub(crate) struct Fleet {
    pub(crate) home: Scratch,
    pub(crate) hosts: Vec<Host>,
}

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub(crate) fn example() -> PathBuf {
    repository().join("examples/rolling-upgrade/site.yml")
}

impl Fleet {
    /// `web1` and so on, each serving release 1.0 of the shop, with `hosts.ini` in the home folder.
    pub(crate) fn start(size: usize) -> Self {
        let (home, hosts) = (Scratch::new(), Host::fleet(size));
        for host in &hosts {
            host.write(
                "/etc/systemd/system/shop.service",
                "[Service]\nExecStart=cp /srv/shop/current/shop.conf /run/shop.conf\n",
            );
            host.write("/srv/shop/releases/1.0/shop.conf", "release = 1.0\n");
            host.run("ln -s /srv/shop/releases/1.0 /srv/shop/current && systemctl start shop");
        }
        let lines =
            (1..).zip(&hosts).map(|(number, host)| host.inventory_line(&format!("web{number}")) + "\n");
        // The example's own check asks a web server. This one reads the configuration that the service started with.
        let check = "shop_health_command=grep -x 'release = {{ shop_healthy | default(shop_release) }}' /run/shop.conf";
        home.write(
            "hosts.ini",
            format!(
                "[web]\n{}[web:vars]\nshop_health_delay=1\nshop_health_retries=2\n{check}\n",
                lines.collect::<String>()
            ),
        );
        Self { home, hosts }
    }

    /// Makes the host's health check fail after an upgrade.
    pub(crate) fn spoil(&self, host: &str) {
        self.home.write(format!("host_vars/{host}.yml"), "shop_healthy: never");
    }
}
