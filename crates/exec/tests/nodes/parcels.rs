//! Large files, which are sent from where they are, and only if the node lacks them.

use std::path::Path;

use drover_model::{Blob, Original, Outcome, Parcel, Verdict};
use drover_testkit::{Host, Quirk};
use serde_json::json;

use crate::actions::prepare;
use crate::rig::*;

fn parcel(rig: &Rig, path: &Path) -> Parcel {
    let sum = rig.scratch.command("sha1sum").arg(path).output().unwrap().stdout;
    Parcel {
        blob: Blob::new(std::fs::read(path).unwrap()),
        sha1: Some(String::from_utf8_lossy(&sum[..40]).into_owned()),
        original: Some(Original::new(path.to_owned(), &path.metadata().unwrap())),
    }
}

async fn copy(rig: &Rig, parcel: &Parcel, dest: &str) -> Outcome {
    let call = json!({"args": {"src": "image", "dest": dest, "mode": "0640"}, "file": parcel});
    rig.start(&prepare(rig, "copy", call).await).await
}

fn is_changed(outcome: &Outcome) -> bool {
    assert_passed(outcome);
    outcome.data.as_ref().unwrap()["changed"] == true
}

#[tokio::test]
async fn a_file_arrives_whole_and_is_not_even_read_when_it_is_there() {
    for host in [Host::start(), Host::with(&[Quirk::BusyBox])] {
        let rig = Rig::on(&host);
        let path = rig.scratch.write("image", Vec::from_iter((0..9_500_000_u32).map(|at| (at % 251) as u8)));
        let parcel = parcel(&rig, &path);
        let sum = || host.run("sha1sum </srv/image")[..40].to_owned();
        host.run("mkdir -p /srv");
        assert!(is_changed(&copy(&rig, &parcel, "/srv/image").await));
        assert_eq!(Some(sum()), parcel.sha1);

        host.run("printf x | dd of=/srv/image bs=1 seek=5000000 conv=notrunc");
        assert!(is_changed(&copy(&rig, &parcel, "/srv").await), "the size alone proves nothing");
        assert_eq!(Some(sum()), parcel.sha1);

        std::fs::remove_file(path).unwrap();
        assert!(!is_changed(&copy(&rig, &parcel, "/srv").await));
        host.run("chmod 600 /srv/image");
        assert!(is_changed(&copy(&rig, &parcel, "/srv/image").await));
        assert_eq!(host.run("stat -c %a /srv/image"), "640\n");
    }
}

#[tokio::test]
async fn a_file_that_changes_meanwhile_fails_the_task_and_leaves_the_node_and_the_connection_as_they_were() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let parcel = parcel(&rig, &rig.scratch.write("image", "touch /ran\n".repeat(300_000)));
    rig.scratch.write("image", "another release");
    assert_ended(&copy(&rig, &parcel, "/image").await, Verdict::Failed, "has changed since the task began");
    assert_eq!((rig.run_shell("ls /image /ran").await.exit_status, host.logins()), (Some(2), 1));
}

#[tokio::test]
async fn a_disk_that_fills_up_during_a_transfer_fails_the_task_and_none_of_the_file_reaches_the_shell() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let parcel = parcel(&rig, &rig.scratch.write("image", "touch /run/ran\n".repeat(2_000_000)));
    host.run("head -c 5000000 /dev/zero >/ballast");
    host.fill_disk();
    host.run("rm /ballast");
    assert_ended(&copy(&rig, &parcel, "/image").await, Verdict::Failed, "cannot write to the record folder");
    host.free_disk();
    assert_eq!(
        (rig.run_shell("ls /image /run/ran").await.exit_status, host.read("/run/ran"), host.logins()),
        (Some(2), None, 1)
    );
}
