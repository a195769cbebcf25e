//! The types that run a program: Puppet, rsync, reboot and a site's own.

use drover_exec::{Approach, Settings, SiteType};
use drover_model::{Circumstances, Outcome, Place, Verdict};
use drover_testkit::Host;
use serde_json::{Value, json};

use crate::rig::*;

const MANIFEST: &str = "file { '/managed': content => 'by Puppet' }";

fn counter(outcome: &Outcome, name: &str) -> Value {
    outcome.data.as_ref().expect("counters")["resources"][name].clone()
}

async fn apply(host: &Host, rig: &Rig, manifest: &str) -> Outcome {
    host.write("/site.pp", manifest);
    rig.run("puppet", json!({"puppet_manifest": "/site.pp"})).await
}

#[tokio::test]
async fn puppet_passes_whether_or_not_it_changes_something_and_a_noop_run_changes_nothing() {
    let host = Host::start();
    let rig = Rig::on(&host);
    host.write("/site.pp", MANIFEST);
    let noop =
        rig.action("puppet", json!({"puppet_manifest": "site.pp"}), Circumstances { noop: true, ..PLAIN });
    let outcome = rig.start(&rig.probed(rig.unprobed(0, noop)).await).await;
    assert_passed(&outcome);
    assert_eq!((counter(&outcome, "out_of_sync"), host.read("/managed")), (json!(1), None));
    assert_eq!(outcome.data.unwrap()["raw_report"][0]["source"], "/Stage[main]/Main/File[/managed]/ensure");
    for changed in [1, 0] {
        let outcome = apply(&host, &rig, MANIFEST).await;
        assert_passed(&outcome);
        assert_eq!(counter(&outcome, "changed"), changed);
        assert!(outcome.data.unwrap()["time"]["total"].is_number());
    }
    assert_eq!(host.read("/managed").unwrap(), "by Puppet");
}

#[tokio::test]
async fn puppet_logs_where_nailgun_looks_on_a_node_of_fuel_only() {
    let host = Host::start();
    let rig = Rig::on(&host);
    assert_passed(&apply(&host, &rig, "notify { 'elsewhere': }").await);
    assert_eq!(host.read("/var/log/puppet.log"), None);
    host.write("/etc/nailgun_uid", "1");
    let outcome = apply(&host, &rig, "notify { 'under Fuel': }").await;
    assert!(outcome.output.contains("under Fuel"), "{outcome:?}");
    assert!(host.read("/var/log/puppet.log").unwrap().contains("under Fuel"));
}

#[tokio::test]
async fn puppet_fails_on_a_failed_resource_and_on_a_manifest_that_does_not_compile() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let outcome = apply(&host, &rig, "exec { '/bin/false': }").await;
    assert_ended(&outcome, Verdict::Failed, "1 of Puppet's resources failed");
    let outcome = apply(&host, &rig, "file { oops").await;
    assert_ended(&outcome, Verdict::Failed, "could not compile");
    assert!(outcome.data.is_none() && outcome.output.contains("Syntax error"), "{outcome:?}");
}

#[tokio::test]
async fn puppet_gets_its_modules_and_its_prefix() {
    let host = Host::start();
    host.write("/my modules/mine/manifests/init.pp", "class mine { notify { \"hello ${facts['who']}\": } }");
    host.write("/site.pp", "include mine");
    let task = json!({"puppet_manifest": "/site.pp", "puppet_modules": "/my modules", "command_prefix": "FACTER_who=you"});
    let outcome = Rig::on(&host).run("puppet", task).await;
    assert!(outcome.passed() && outcome.output.contains("hello you"), "{outcome:?}");
}

#[tokio::test]
async fn a_missing_program_or_manifest_is_named() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let puppet = json!({"puppet_manifest": "/none.pp"});
    assert_ended(
        &rig.run("puppet", puppet.clone()).await,
        Verdict::Failed,
        "cannot read the manifest /none.pp",
    );
    host.run("rm /usr/bin/puppet /usr/bin/rsync");
    assert_ended(&rig.run("puppet", puppet).await, Verdict::Failed, "puppet is not installed");
    assert_ended(
        &rig.run("sync", json!({"src": "/a", "dst": "/b"})).await,
        Verdict::Failed,
        "rsync is not installed",
    );
}

#[tokio::test]
async fn sync_makes_its_destination_and_mirrors_the_source() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let task = json!({"src": "/from here/", "dst": "/to/it's there"});
    assert_ended(&rig.run("sync", task.clone()).await, Verdict::Failed, "rsync ended with status 23");
    host.run("mkdir -p '/from here/sub'; cd '/from here'; echo new >sub/file; ln -s sub/file link; cd /to/it*; touch stale");
    assert_passed(&rig.run("sync", task).await);
    assert_eq!(host.run("cd /to/it*; ls; readlink link; cat link"), "link\nsub\nsub/file\nnew\n");
}

#[tokio::test]
async fn a_reboot_passes_on_a_new_boot_and_is_not_repeated_by_a_new_owner() {
    let host = Host::start();
    let rig = Rig::on(&host);
    let attempt = rig.attempt("reboot", json!({})).await;
    for outcome in [rig.start(&attempt).await, rig.resume(&attempt, Approach::Resume).await] {
        assert_passed(&outcome);
        assert!(outcome.boot.unwrap().boot_id.starts_with(&host.boot_id()));
    }
    assert_eq!(host.read("/var/log/boots").unwrap().lines().count(), 2);
}

#[tokio::test]
async fn a_reboot_that_does_not_happen_fails() {
    let host = Host::start();
    for (command, seconds, verdict, cause) in
        [("false", 99, Verdict::Failed, "status 1"), ("true", 3, Verdict::TimedOut, "timed out")]
    {
        let rig = Rig::with(&host, Settings { reboot_command: command.to_owned(), ..settings() });
        assert_ended(
            &rig.start(&due_in(seconds, rig.attempt("reboot", json!({})).await)).await,
            verdict,
            cause,
        );
    }
}

#[tokio::test]
async fn a_site_type_gets_its_task_on_its_input() {
    let host = Host::start();
    let site_type = SiteType { command: "cat >/task; exit 4".to_owned(), runs_on: Place::Node };
    let rig =
        Rig::with(&host, Settings { site_types: [("label".to_owned(), site_type)].into(), ..settings() });
    assert_eq!(rig.run("label", json!({"rack": [4, "b"]})).await.exit_status, Some(4));
    let task: Value = serde_json::from_str(&host.read("/task").unwrap()).unwrap();
    assert_eq!(
        task,
        json!({"id": "task", "type": "label", "node_id": "1", "parameters": {"rack": [4, "b"]}})
    );
}
