//! The bound on connections.

use std::io::Read;
use std::net::TcpStream;
use std::num::NonZeroUsize;

use drover_exec::{Executor, Settings};
use drover_model::{Connection, NodeIx, Secret, Target};
use drover_testkit::{Host, Quirk, wait_for, wait_for_async};
use futures_util::future::join_all;
use serde_json::json;

use crate::rig::*;

fn at_most(connections: usize) -> Settings {
    Settings { max_connections: NonZeroUsize::new(connections).expect("not zero"), ..settings() }
}

#[tokio::test]
async fn more_tasks_than_connections_run_at_the_same_time() {
    let host = Host::start();
    let rig = Rig::new(vec![host.target(); 6], host.target(), at_most(2));
    let meet =
        json!({"cmd": "mkdir -p /in; touch /in/$$; until [ $(ls /in | wc -l) = 6 ]; do sleep 0.05; done"});
    let run = async |node| {
        rig.start(&rig.probed(rig.unprobed(node, rig.action("shell", meet.clone(), PLAIN))).await).await
    };
    let too_many = wait_for_async("ever", async || rig.shells.connections() > 2);
    tokio::select! {
        outcomes = join_all((0..6).map(run)) => outcomes.iter().for_each(assert_passed),
        () = too_many => panic!("the bound was passed"),
    }
}

#[tokio::test]
async fn a_copy_from_a_remote_master_goes_through_with_a_single_connection_allowed() {
    let host = Host::start();
    host.write("/source", "content");
    let rig = Rig::new(vec![host.target()], host.target(), at_most(1));
    assert_passed(&rig.run("copy_files", json!({"files": [{"src": "/source", "dst": "/copy"}]})).await);
    assert_eq!(host.read("/copy").unwrap(), "content");
}

#[tokio::test]
async fn logins_that_a_busy_server_drops_are_tried_again() {
    let host = Host::start();
    host.run("echo 'MaxStartups 1' >>/etc/ssh/sshd_config");
    host.reboot();
    let rig = Rig::on(&host);
    let dawdler = wait_for("the only place", || {
        let mut connection = TcpStream::connect(host.address()).ok()?;
        let mut greeting = [0; 4];
        connection.read_exact(&mut greeting).ok()?;
        (&greeting == b"SSH-").then_some(connection)
    });
    let (probe, ()) = tokio::join!(rig.shells.probe(rig.login(NodeIx(0))), async {
        wait_for_async("a drop", async || host.run("cat /run/sshd.log").contains("drop connection")).await;
        drop(dawdler);
    });
    probe.unwrap();
}

#[tokio::test]
async fn one_connection_serves_all_attempts_and_closes_when_idle() {
    let host = Host::start();
    let rig = Rig::with(&host, Settings { idle_seconds: 2, ..settings() });
    for cmd in ["true", "sleep 2.5", "true"] {
        assert_passed(&rig.run_shell(cmd).await);
    }
    assert_eq!((host.logins(), rig.shells.connections()), (1, 1));
    wait_for_async("the connection to close", async || rig.shells.connections() == 0).await;
    assert_passed(&rig.run_shell("true").await);
}

/// The host itself is the jump host, since a test host can open no connection outwards.
fn through_a_jump(host: &Host, jump_options: &str, flags: &[&str]) -> Target {
    let (mut ssh, port) = (host.ssh(), host.address().port());
    let (config, key) = (ssh.arguments.join(" "), ssh.private_key_file.as_deref().unwrap_or_default());
    let jump = format!(
        "-oProxyCommand=ssh {jump_options} {config} -i {key} -p {port} -W 127.0.0.1:{port} -oUser=root %h"
    );
    ssh.arguments.extend(flags.iter().map(|&flag| flag.to_owned()).chain([jump]));
    Target { connection: Connection::Ssh(ssh), ..Target::LOCAL }
}

#[tokio::test]
async fn a_busy_jump_host_makes_no_node_unreachable_even_with_quiet_ssh() {
    let host = Host::start();
    host.run("echo 'MaxStartups 4' >>/etc/ssh/sshd_config");
    host.reboot();
    let rig = Rig::new(vec![through_a_jump(&host, "", &["-q"]); 8], host.target(), settings());
    for probe in join_all((0..8).map(|node| rig.shells.probe(rig.login(NodeIx(node))))).await {
        probe.unwrap();
    }
    assert!(host.run("cat /run/sshd.log").contains("drop connection"));
}

#[tokio::test]
async fn a_jump_hosts_own_refusal_is_the_cause() {
    let host = Host::start();
    let rig =
        Rig::new(vec![through_a_jump(&host, "-oPubkeyAuthentication=no", &[])], host.target(), settings());
    let cause = rig.shells.probe(rig.login(NodeIx(0))).await.unwrap_err();
    assert!(cause.contains("Permission denied"), "{cause}");
}

#[tokio::test]
async fn what_is_meant_for_interactive_logins_is_overridden() {
    let host = Host::start();
    let options = [
        "RequestTTY=force",
        "RemoteCommand=tmux",
        "StdinNull=yes",
        "PermitLocalCommand=yes",
        "LocalCommand=echo",
    ];
    let mut ssh = host.ssh();
    ssh.arguments.extend(options.map(|option| format!("-o{option}")).into_iter().chain(["-tt".to_owned()]));
    let rig = Rig::new(
        vec![Target { connection: Connection::Ssh(ssh), ..Target::LOCAL }],
        host.target(),
        settings(),
    );
    assert_eq!(rig.run_shell("echo through").await.output, "through\n");
}

/// Its user `app` logs in with a password.
fn with_password(host: &Host, mut target: Target) -> Target {
    host.run("echo app:plain-words | chpasswd -c SHA512");
    if let Connection::Ssh(ssh) = &mut target.connection {
        (ssh.user, ssh.password) = (Some("app".to_owned()), Some(Secret("plain-words".to_owned())));
        ssh.arguments.push("-oPubkeyAuthentication=no".to_owned());
    }
    target
}

#[tokio::test]
async fn only_the_node_is_sent_a_password_and_its_jump_host_not_even_an_empty_one() {
    let host = Host::start();
    let asking = through_a_jump(&host, "-l app -oPubkeyAuthentication=no", &[]);
    let targets = vec![
        asking.clone(),
        with_password(&host, asking),
        with_password(&host, through_a_jump(&host, "", &[])),
    ];
    let rig = Rig::new(targets, host.target(), settings());
    for node in [0, 1] {
        let cause = rig.shells.probe(rig.login(NodeIx(node))).await.unwrap_err();
        assert!(cause.contains("a jump host asks \"app@"), "{cause}");
    }
    let log = host.run("cat /run/sshd.log");
    assert!(!log.contains("password for") && !log.contains("Failed none"), "{log}");
    assert_eq!(rig.shells.probe(rig.login(NodeIx(2))).await.unwrap().home, "/home/app");
}

#[tokio::test]
async fn a_refusal_of_sudo_has_nothing_that_was_printed_on_the_way_in() {
    let host = Host::with(&[Quirk::Unprivileged, Quirk::Banner]);
    host.run("sed -i 's/NOPASSWD: //' /etc/sudoers");
    let target = Target { run_as: Some("app".to_owned()), ..host.target() };
    let cause = Rig::on(&host).shells.examine(&target).await.err().unwrap();
    assert_eq!(cause, "cannot become app: sudo: a password is required");
}
