//! The rolling upgrade in `examples/`, over real SSH.

use std::process::Output;

use crate::fleet::{Fleet, example};
use crate::{DROVER, printed, recap};

fn upgrade(fleet: &Fleet) -> Output {
    let mut command = fleet.home.command(DROVER);
    command.arg("run").arg(example()).args(["-i", "hosts.ini", "-e", "shop_release=2.0"]);
    command.output().expect("drover starts")
}

/// For each host: the release that it links to, whether it is drained, and how often its service was restarted.
fn states(fleet: &Fleet) -> Vec<String> {
    let state = "cd /srv/shop; echo $(basename $(readlink current)) $(ls | grep drained) $(grep -c restart /var/log/systemctl)";
    fleet.hosts.iter().map(|host| host.run(state).trim().to_owned()).collect()
}

#[test]
fn a_healthy_fleet_is_upgraded_and_a_second_run_restarts_nothing() {
    let fleet = Fleet::start(3);
    for _ in 0..2 {
        let output = upgrade(&fleet);
        assert!(output.status.success(), "{}", printed(&output));
        assert_eq!(states(&fleet), ["2.0 1"; 3]);
    }
    assert!(fleet.hosts[1].read("/run/shop.conf").unwrap().contains("peers = web1,web3\n"));
}

#[test]
fn a_host_that_fails_its_health_check_is_rolled_back_and_restored_and_the_rollout_ends() {
    let fleet = Fleet::start(3);
    fleet.spoil("web2");
    let output = upgrade(&fleet);
    assert_eq!(output.status.code(), Some(2), "{}", printed(&output));
    assert_eq!(states(&fleet), ["2.0 1", "1.0 2", "1.0 0"]);
    let recap = recap::read(&printed(&output));
    assert_eq!(
        (recap["web2"]["rescued"], recap["web2"]["failed"], recap.contains_key("web3")),
        (1, 1, false)
    );
}
