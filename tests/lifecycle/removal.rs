//! `remove_nodes` and `reset_environment`.

use drover_testkit::request::uuid_of;
use drover_testkit::{Cobbler, Host, Marks, wait_for};
use serde_json::json;

use crate::cluster::{Cluster, give_a_disk, install, is_erased, is_intact, mac, removal};
use crate::{assert_fails, lists, state};

fn await_reset(host: &Host) {
    wait_for("the node to be reset", || {
        host.read("/var/log/boots").is_some_and(|boots| boots.lines().count() == 2)
    });
}

/// Makes each write to the disk wait for the release of `write`.
fn hold_writes(host: &Host) {
    let held = host.held("write");
    install(
        host,
        "dd",
        &format!("#!/bin/sh\ncase $* in *of=/dev/sda*) {held} ;; esac\nexec /usr/bin/dd \"$@\"\n"),
    );
}

#[test]
fn a_removal_erases_the_nodes_that_it_should_and_lists_them_only_at_the_end() {
    let cobbler = Cobbler::start();
    let mut cluster = Cluster::provisioned(&cobbler, 3);
    cobbler.add_system("node-9", &mac(9));
    install(&cobbler.host, "rsyslogd", include_str!("tools/rsyslogd.sh"));
    cobbler.host.run("setsid rsyslogd < /dev/null > /dev/null 2>&1 &");
    cobbler.host.await_mark("logging");
    cluster.node(3).stop_sshd();
    let (daemon, syncs) = (cluster.serve(), cobbler.syncs());
    let mut request = removal(&cobbler.engine(), &[1, 2, 3]);
    request["args"]["nodes"][1]["mclient_remove"] = false.into();

    let transcript = cluster.site.controller.deploy(&request);
    assert_eq!((transcript.status(), transcript.error()), (Some("ready"), ""));
    assert_eq!(lists(&transcript), "removed: 1 2; inaccessible: 3; failed:");
    assert_eq!(state(&cluster.site, &request), "ready");
    assert!(transcript.reports.iter().rev().skip(1).all(|report| report.get("nodes").is_none()));
    assert_eq!((cobbler.systems(), cobbler.syncs()), (json!(["node-9"]), syncs + 1));
    cobbler.host.await_mark("logs-reopened");

    await_reset(cluster.node(1));
    assert!(is_erased(cluster.node(1)) && cluster.node(1).read("/etc/nailgun-agent/nodiscover").is_some());
    assert!(is_intact(cluster.node(2)) && is_intact(cluster.node(3)) && cluster.node(2).logins() == 0);
    assert_eq!([1, 2, 3].map(|uid| cluster.known_key(uid).is_some()), [false, true, true]);
    assert!(!format!("{}{transcript:?}", daemon.log()).contains(Cobbler::PASSWORD));

    for command in ["retry", "redeploy"] {
        let refused = cluster.site.try_ask(&daemon, &[command, uuid_of(&request)]);
        assert!(String::from_utf8_lossy(&refused.stderr).contains("is never repeated"), "{refused:?}");
    }
}

#[test]
fn an_erase_reaches_neither_master_nor_a_machine_that_is_not_the_one_named() {
    let cobbler = Cobbler::start();
    let mut cluster = Cluster::provisioned(&cobbler, 2);
    cluster.node(1).write("/etc/nailgun_uid", "17");
    cluster.node(2).run("rm /etc/nailgun_uid");
    give_a_disk(&cobbler.host);
    cobbler.host.write("/etc/nailgun_uid", "3");
    cluster.list(3, &cobbler.host);
    let _daemon = cluster.serve();

    for (uid, host, cause) in [
        (1, None, "this machine is node 17, not node 1"),
        (2, None, "this machine has no uid"),
        (3, Some(&cobbler.host), "this machine is master"),
    ] {
        let request = removal(&cobbler.engine(), &[uid]);
        let transcript = cluster.site.controller.deploy(&request);
        assert_fails(&transcript, cause);
        assert_eq!(state(&cluster.site, &request), "error");
        assert_eq!(lists(&transcript), format!("removed:; inaccessible:; failed: {uid}"));
        assert!(is_intact(host.unwrap_or_else(|| cluster.node(uid))) && cluster.known_key(uid).is_some());
    }
}

#[test]
fn a_failed_erase_fails_the_deployment_and_changes_no_other_nodes_list() {
    let cobbler = Cobbler::start();
    let mut cluster = Cluster::provisioned(&cobbler, 4);
    cluster.node(1).write("/etc/nailgun_uid", "17");
    cluster.node(3).stop_sshd();
    let _daemon = cluster.serve();
    let mut request = removal(&cobbler.engine(), &[1, 2, 3, 4]);
    request["args"]["nodes"][3]["mclient_remove"] = false.into();

    let transcript = cluster.site.controller.deploy(&request);
    assert!(transcript.error().starts_with("node 1: "), "{}", transcript.error());
    assert_eq!(lists(&transcript), "removed: 2 4; inaccessible: 3; failed: 1");
    assert_eq!(state(&cluster.site, &request), "error");
    assert_eq!(cluster.site.stored(&request, "reason").unwrap(), "failed nodes: 1");
}

#[test]
fn nothing_is_erased_while_cobbler_refuses() {
    let cobbler = Cobbler::start();
    let mut cluster = Cluster::provisioned(&cobbler, 1);
    let daemon = cluster.serve();
    let mut request = removal(&cobbler.engine(), &[1]);
    request["args"]["engine"]["password"] = "a-wrong-password".into();

    let transcript = cluster.site.controller.deploy(&request);
    assert_fails(&transcript, "login failed");
    assert_eq!(lists(&transcript), "removed:; inaccessible:; failed: 1");
    assert!(is_intact(cluster.node(1)) && cobbler.systems() == json!(["node-1"]));
    assert!(!format!("{}{transcript:?}", daemon.log()).contains("a-wrong-password"));
    let tries = cobbler.host.run("grep -c 'authenticate.*False' /var/log/cobbler/cobbler.log");
    assert_eq!(tries.trim(), "3");
}

#[test]
fn an_erase_is_not_repeated_after_a_crash_of_the_daemon_or_of_the_node() {
    let cobbler = Cobbler::start();
    let mut cluster = Cluster::provisioned(&cobbler, 2);
    let mut daemon = cluster.serve();
    [1, 2].iter().for_each(|&uid| hold_writes(cluster.node(uid)));
    let request = removal(&cobbler.engine(), &[1, 2]);
    cluster.site.controller.send(&request);
    [1, 2].iter().for_each(|&uid| cluster.node(uid).await_mark("write"));

    daemon.crash();
    cluster.node(1).release("write");
    cluster.node(2).power_cut();
    cluster.node(2).power_on();
    cluster.node(2).release("write");
    give_a_disk(cluster.node(2));
    await_reset(cluster.node(1));
    daemon.restart();

    let transcript = cluster.site.controller.await_end(&request);
    assert_eq!(lists(&transcript), "removed: 1; inaccessible: 2; failed:");
    assert_eq!((cluster.node(1).runs("write"), cluster.node(1).count("reset")), ((2, 2), 1));
    assert!(cluster.node(2).runs("write") == (1, 0) && is_intact(cluster.node(2)));
}

#[test]
fn a_stop_before_the_erase_spares_the_nodes_and_takes_back_their_deletion() {
    let cobbler = Cobbler::start();
    let mut cluster = Cluster::provisioned(&cobbler, 1);
    let trigger = "/var/lib/cobbler/triggers/sync/pre/wait";
    cobbler.host.write(trigger, format!("#!/bin/sh\n{}\n", cobbler.host.held("sync")));
    cobbler.host.run(&format!("chmod +x {trigger}"));
    let _daemon = cluster.serve();
    let request = removal(&cobbler.engine(), &[1]);
    cluster.site.controller.send(&request);
    cobbler.host.await_mark("sync");

    cluster.site.controller.stop(&request);
    cluster.site.await_state(&request, "stopping");
    cobbler.host.release("sync");

    let transcript = cluster.site.controller.await_end(&request);
    assert_fails(&transcript, "stopped");
    assert_eq!(lists(&transcript), "removed:; inaccessible:; failed: 1");
    assert!(is_intact(cluster.node(1)));
}

#[test]
fn a_reset_erases_the_nodes_and_has_cobbler_boot_them_into_the_bootstrap() {
    let cobbler = Cobbler::start();
    let mut cluster = Cluster::provisioned(&cobbler, 2);
    let _daemon = cluster.serve();
    let mut request = removal(&cobbler.engine(), &[1]);
    request["method"] = "reset_environment".into();

    let transcript = cluster.site.controller.deploy(&request);
    assert_eq!((transcript.status(), transcript.error()), (Some("ready"), ""));
    assert_eq!(lists(&transcript), "removed: 1; inaccessible:; failed:");
    let boots =
        |name| ["profile", "netboot_enabled"].map(|key| cobbler.system(name)[key].to_string()).join(" ");
    assert_eq!(["node-1", "node-2"].map(boots), [r#""ubuntu_bootstrap" true"#, r#""ubuntu_target" false"#]);
    await_reset(cluster.node(1));
    assert!(is_erased(cluster.node(1)) && is_intact(cluster.node(2)));
    assert_eq!(cluster.known_key(1), None);
}
