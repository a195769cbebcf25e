//! Other tests trust the hosts to have the faults that they ask for, and to keep away from the machine.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use drover_testkit::{Host, Quirk, Scratch};

/// What the script printed over SSH, or else what ssh complained of.
fn ssh(host: &Host, script: &str) -> Result<String, String> {
    let ssh = host.ssh();
    let output = Command::new("ssh")
        .args(&ssh.arguments)
        .args(["-o", "BatchMode=yes", "-o", "ConnectTimeout=5", "-p", &host.address().port().to_string()])
        .args(["-i", &ssh.private_key_file.unwrap_or_default(), "-l", &ssh.user.unwrap_or_default()])
        .args([&ssh.host, script])
        .output()
        .expect("ssh is installed");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

#[test]
fn a_host_shares_no_files_services_or_identity_with_the_machine() {
    let (host, outside) = (Host::start(), Scratch::new());
    let name = format!("/etc/written-on-{}", host.address().port());
    ssh(&host, &format!("echo inside > {name}")).unwrap();
    assert_eq!(host.read(&name).as_deref(), Some("inside\n"));
    assert!(!Path::new(&name).exists());
    assert_eq!(host.read(outside.write("file", "outside").to_str().unwrap()), None);
    assert_ne!(host.read("/etc/machine-id"), fs::read_to_string("/etc/machine-id").ok());
    assert_ne!(host.boot_id(), fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap().trim());

    let peer = ssh(&host, "echo ${SSH_CLIENT%% *}").unwrap();
    let service = TcpListener::bind((peer.as_str(), 0)).unwrap();
    let connect = format!("bash -c ': < /dev/tcp/{peer}/{}'", service.local_addr().unwrap().port());
    assert!(ssh(&host, &connect).unwrap_err().contains("refused"));
}

#[test]
fn a_dropped_host_leaves_no_interface() {
    let host = Host::start();
    let interface = format!("/sys/class/net/drover{}", host.address().port());
    assert!(Path::new(&interface).exists());
    drop(host);
    assert!(!Path::new(&interface).exists());
}

#[test]
fn a_cut_link_is_silent_until_it_is_restored() {
    let host = Host::start();
    host.cut_link();
    assert!(ssh(&host, "true").unwrap_err().contains("timed out"));
    host.restore_link();
    ssh(&host, "true").unwrap();
    assert_eq!(host.logins(), 1);
    host.stop_sshd();
    assert!(ssh(&host, "true").unwrap_err().contains("refused"));
}

#[test]
fn a_new_boot_keeps_the_disk_and_nothing_else() {
    let host = Host::start();
    let power_cycle = |host: &Host| {
        host.power_cut();
        host.power_on();
    };
    for restart in [Host::reboot, power_cycle] {
        let (boot, machine) = (host.boot_id(), host.read("/etc/machine-id"));
        ssh(&host, "touch /var/lib/mark /run/mark /tmp/mark; sleep 4242 > /dev/null 2>&1 &").unwrap();
        restart(&host);
        assert_ne!(host.boot_id(), boot);
        assert_eq!(host.read("/etc/machine-id"), machine);
        assert_eq!(ssh(&host, "find /var/lib /run /tmp -name mark").unwrap(), "/var/lib/mark");
        assert!(!host.run("cat /proc/[0-9]*/cmdline || true").contains("sleep\x004242"));
    }
}

#[test]
fn services_really_start_and_stop() {
    let host = Host::start();
    host.write("/etc/systemd/system/web.service", "[Service]\nExecStart=sleep 600\n");
    assert_eq!(ssh(&host, "service web start; systemctl is-active web").unwrap(), "active");
    assert_eq!(
        ssh(&host, "systemctl stop web.service; systemctl is-active web || true").unwrap(),
        "inactive"
    );
    assert_eq!(host.read("/var/log/systemctl").unwrap(), "start web\nstop web\n");
    assert!(ssh(&host, "systemctl start other").unwrap_err().contains("not found"));
}

#[test]
fn each_quirk_shows_over_ssh() {
    let cases = [
        (Quirk::Unprivileged, "id -un; sudo -n id -un; sudo -nu app id -un", Ok("deploy\nroot\napp")),
        (Quirk::BusyBox, "which bash perl; readlink /bin/sh", Ok("/run/busybox")),
        (Quirk::Tcsh, "echo $?tcsh", Ok("1")),
        (Quirk::NoexecTmp, "cp /bin/true /tmp && /tmp/true", Err("Permission denied")),
        (Quirk::Banner, "echo hello", Ok("Welcome!\nYou have mailhello")),
        (Quirk::FullDisk, "cp /etc/hosts /var/tmp", Err("No space left")),
        (Quirk::WrongHostKey, "true", Err("Host key verification failed")),
        (Quirk::RefusedLogin, "true", Err("Permission denied")),
    ];
    for (quirk, script, expected) in cases {
        match (ssh(&Host::with(&[quirk]), script), expected) {
            (Ok(printed), Ok(text)) if printed == text => {}
            (Err(complaint), Err(text)) if complaint.contains(text) => {}
            (result, _) => panic!("{quirk:?} gave {result:?}"),
        }
    }
}
