//! The types that write files.

use drover_exec::{Approach, Executor};
use drover_model::{Target, Verdict};
use drover_testkit::{Host, Quirk, wait_for_async};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn a_file_gets_its_mode_and_owner_and_only_new_folders_get_theirs() {
    for host in [Host::start(), Host::with(&[Quirk::BusyBox])] {
        host.run("mkdir -m 711 /old");
        let file = json!({"path": "/old/a/b/file", "data": "", "permissions": "0640", "dir_permissions": "750",
                          "user_owner": "app", "group_owner": "deploy"});
        assert_passed(&Rig::on(&host).run("upload_file", file).await);
        let listing = host.run("cd /old; stat -c %a . a a/b; stat -c '%a %U %G %s' a/b/file; ls -A a/b");
        assert_eq!(listing, "711\n750\n750\n640 app deploy 0\nfile\n");
    }
}

#[tokio::test]
async fn any_name_is_only_a_name() {
    let host = Host::start();
    let rig = Rig::on(&host);
    for name in
        ["a b", "it's \"x\"", "line\nbreak\n", "-rf", "$(touch ran)`touch ran`", "*", "é\\n%s", "x\n/-y"]
    {
        assert_passed(&rig.run("upload_file", json!({"path": name, "data": name})).await);
        let copy = format!("/copies/{name}");
        assert_passed(&rig.run("copy_files", json!({"files": [{"src": name, "dst": copy}]})).await);
        assert_eq!(host.read(&copy).unwrap(), name);
    }
    assert_eq!(host.read("/root/ran"), None);
}

#[tokio::test]
async fn a_reader_of_the_old_file_never_sees_it_change() {
    let host = Host::start();
    let rig = Rig::on(&host);
    host.run("echo old >/file; ln /file /held");
    assert_passed(&rig.run("upload_file", json!({"path": "/file", "data": "new", "overwrite": false})).await);
    assert_eq!(host.read("/file").unwrap(), "old\n");
    assert_passed(&rig.run("upload_file", json!({"path": "/file", "data": "new"})).await);
    assert_eq!(host.run("cat /held /file"), "old\nnew");
}

#[tokio::test]
async fn a_file_that_cannot_be_written_or_read_is_named() {
    let host = Host::with(&[Quirk::Unprivileged]);
    let rig = Rig::on(&host);
    for (file, cause) in [
        (json!({"path": "/etc/denied", "data": "x"}), "cannot write /etc/denied: Permission denied"),
        (json!({"path": "/etc/a/b", "data": "x"}), "cannot create the folder /etc/a: Permission denied"),
        (json!({"path": "/tmp/a/b", "data": "x", "parents": false}), "the folder /tmp/a does not exist"),
        (json!({"path": "/tmp", "data": "x"}), "/tmp: it is a folder"),
        (json!({"path": "/tmp/f", "data": "x", "user_owner": "nonesuch"}), "to the user nonesuch"),
    ] {
        assert_ended(&rig.run("upload_file", file).await, Verdict::Failed, cause);
    }
    host.run("touch /secret; chmod 600 /secret");
    for (src, why) in
        [("/none", "no such file"), ("/etc", "not a regular file"), ("/secret", "permission denied")]
    {
        let outcome = rig.run("copy_files", json!({"files": [{"src": src, "dst": "/tmp/f"}]})).await;
        assert_ended(&outcome, Verdict::Failed, &format!("cannot read {src} on master: {why}"));
    }
    assert_eq!(host.run("ls -A /tmp"), "");
}

#[tokio::test]
async fn uploads_go_to_the_listed_nodes_and_any_failure_fails_the_task() {
    let hosts = Host::fleet(2);
    let rig = Rig::new(hosts.iter().map(Host::target).collect(), hosts[1].target(), settings());
    let nodes = json!([
        {"uid": 2, "files": [{"dst": "/one", "data": "1"}, {"dst": "/two", "data": "2", "permissions": "0600"}]},
        {"uid": "master", "files": [{"dst": "/three", "data": "3"}]},
    ]);
    let attempt = rig.attempt("upload_files", json!({"nodes": nodes, "permissions": "0444"})).await;
    assert_passed(&rig.start(&attempt).await);
    assert_eq!(hosts[1].run("stat -c %a /one /two; cat /one /two /three; rm /one"), "444\n600\n123");
    assert_passed(&rig.resume(&attempt, Approach::Resume).await);
    assert_eq!((hosts[0].read("/two"), hosts[1].read("/one")), (None, None));
    rig.shells.forget(&attempt);
    wait_for_async("the parts to go", async || {
        hosts[1].run("find /root/.local/state/drover/records/work ! -type d").is_empty()
    })
    .await;

    assert_passed(&rig.run("upload_files", json!({"nodes": []})).await);
    let nodes = json!([{"uid": 1, "files": [{"dst": "/fine", "data": ""}]}, {"uid": 2, "files": [{"dst": "/etc", "data": ""}]}]);
    assert_ended(
        &rig.run("upload_files", json!({"nodes": nodes})).await,
        Verdict::Failed,
        "on node 2: cannot write /etc",
    );
}

#[tokio::test]
async fn binary_files_of_any_length_arrive_whole_from_a_remote_master() {
    let (master, node) = (Host::start(), Host::with(&[Quirk::BusyBox]));
    let sizes = [0, 1, 1 << 20, (3 << 20) + 1];
    sizes
        .iter()
        .for_each(|size| drop(master.run(&format!("mkdir -p /f; head -c {size} /dev/urandom >/f/{size}"))));
    let files = sizes.map(|size| json!({"src": format!("/f/{size}"), "dst": format!("/f/{size}")}));
    let rig = Rig::new(vec![node.target()], master.target(), settings());
    assert_passed(&rig.run("copy_files", json!({"files": files})).await);
    assert_eq!(node.run("sha256sum /f/*"), master.run("sha256sum /f/*"));
    assert_passed(&rig.run("copy_files", json!({"files": []})).await);
}

#[tokio::test]
async fn a_local_node_gets_files_too() {
    let rig = Rig::new(vec![Target::LOCAL], Target::LOCAL, settings());
    let file = json!({"src": rig.scratch.write("source", "content"), "dst": rig.scratch.join("new/copy")});
    assert_passed(&rig.run("copy_files", json!({"files": [file]})).await);
    assert_eq!(rig.scratch.read("new/copy"), "content");
}
