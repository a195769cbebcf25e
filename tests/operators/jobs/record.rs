//! What is known afterwards: changes, drift, written files, the audit trail and the inventory's last reading.

use std::os::unix::fs::PermissionsExt;

use drover_testkit::{Marks, stays, wait_for};
use serde_json::json;

use super::{Shop, assert_says, noting, on_the_settings, play};
use crate::desk::{each, printed};

/// Has the jobs `apply` and `drift`. `web1` and `web2` have drifted alike, and `web3` otherwise.
pub(super) fn drifted() -> Shop {
    let jobs = "jobs: {apply: {playbook: site.yml}, drift: {playbook: site.yml, check: true, diff: true}, patch: {playbook: patch.yml}}";
    let site = play(
        "{name: Configure, copy: {content: \"right\\n\", dest: '{{ home }}/{{ inventory_hostname }}.conf'}}",
    );
    let shop = Shop::with("", &[("drover-jobs.yml", jobs), ("site.yml", &site)]);
    assert_says(&shop.ask(2, "launch shop/apply --watch --fail-on-change"), &["changes on 3 hosts"]);
    shop.ask(0, "launch shop/drift --watch --fail-on-change");
    for (host, content) in [("web1", "wrong\n"), ("web2", "wrong\n"), ("web3", "other\n")] {
        shop.home.write(format!("{host}.conf"), content);
    }
    shop.ask(2, "launch shop/drift --watch --fail-on-change");
    shop
}

#[test]
fn drift_is_grouped_by_equal_diffs_and_only_a_real_run_of_its_playbook_clears_it() {
    let shop = drifted();
    let groups = shop.get("/drift").expect(200);
    assert_eq!([&groups[0]["hosts"], &groups[1]["hosts"]], [&json!(["web1", "web2"]), &json!(["web3"])]);
    assert_says(groups[0]["changes"][0]["diff"].as_str().unwrap(), &["-wrong +right"]);
    assert_eq!(shop.read("list")[0]["changed_hosts"], 3);

    shop.run("launch shop/patch");
    assert_eq!(each(&shop.read("fleet --drifted"), "uid"), ["web1", "web2", "web3"]);
    shop.run("launch shop/apply");
    assert_eq!(shop.read("fleet --drifted"), json!([]));
}

#[test]
fn a_run_fails_on_a_change_only_if_it_is_asked_to() {
    let shop = Shop::new();
    shop.home.write("same.yml", play("{debug: {}}"));
    shop.ask(0, "run -i inventory git/patch.yml");
    shop.ask(0, "run -i inventory same.yml --fail-on-change");
    assert_says(&shop.ask(2, "run -i inventory git/patch.yml --fail-on-change"), &["changes on 3 hosts"]);
}

#[test]
fn what_tasks_have_fetched_is_handed_out_and_no_link_leads_further() {
    let tasks = "{fetch: {src: '{{ home }}/report', dest: reports}}, \
        {file: {src: '{{ home }}/keys', dest: '{{ playbook_dir }}/link', state: link}}";
    let shop = Shop::with("", &[("site.yml", &play(tasks))]);
    let report = shop.home.write("report", "all well");
    let id = shop.run("launch shop/release version=1 where=web1");
    let path = format!("reports/web1{}", report.display());
    assert_eq!(each(&shop.read(&format!("files {id} --list")), "path"), [&path]);
    shop.ask(0, &format!("files {id}"));
    shop.home.write(format!("mine/{path}"), "mine");
    assert_says(&shop.ask(1, &format!("files {id} --into mine")), &["is not replaced"]);
    assert_eq!(shop.home.read(format!("{}/{path}", &id[..8])), "all well");
    for other in ["link", "site.yml", "../../../../../keys", &format!("{}/keys", shop.home.folder())] {
        shop.get(&format!("/deployments/{id}/file?path={other}")).expect_error(404, "has written no file");
    }
}

#[test]
fn the_trail_outlasts_the_deployments_and_a_hosts_last_good_one_stays() {
    let shop = Shop::with("retention_seconds = 1\nguards.shop.hosts = 'web'", &[]);
    shop.ask(0, "freeze shop --reason sale");
    let old = shop.run("launch shop/patch --override shop --reason hotfix");
    shop.ask(0, "thaw shop");
    shop.tell("nobody", 5, "list");
    let good = shop.run("launch shop/patch");
    wait_for("the older to expire", || shop.get(&format!("/deployments/{old}")).status == 404);
    stays("the newer is kept", || shop.get(&format!("/deployments/{good}")).status == 200);

    let override_row = format!("on-call launch {} shop/patch", &old[..8]);
    assert_says(
        &shop.ask(0, "audit --since 1h"),
        &["freeze shop sale", &override_row, "hotfix", "override", "somebody refuse_sign_in"],
    );
    let first = shop.get("/audit?limit=2").expect(200);
    let second = shop.get(&format!("/audit?limit=1000&cursor={}", first["next"])).expect(200);
    let paged = [first, second].map(|page| page["items"].as_array().unwrap().clone()).concat();
    assert_eq!(json!(paged), shop.read("audit"));
}

#[test]
fn guards_follow_a_script_and_go_by_its_last_good_reading_after_a_restart() {
    let cloud_has = |home: &drover_testkit::Scratch, hosts: &[&str]| {
        let vars = json!({"ansible_connection": "local", "home": home.folder()});
        home.write(
            "cloud",
            json!({"web": {"hosts": hosts, "vars": vars}, "_meta": {"hostvars": {}}}).to_string(),
        );
    };
    let mut shop = Shop::prepared("inventory_refresh_seconds = 1\nguards.shop.hosts = 'web'", &[], |home| {
        let script = home.write("inventory", format!("#!/bin/sh\ncat {}/cloud\n", home.folder()));
        std::fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
        cloud_has(home, &[]);
    });
    cloud_has(&shop.home, &["old", "new"]);
    shop.await_value("/guards", "/0/size", 2);
    assert_says(&shop.ask(0, "fleet web"), &["new", "the inventory was read"]);
    wait_for("the reading to be stored", || shop.database.dump().contains("new"));

    std::fs::remove_file(shop.home.join("cloud")).unwrap();
    shop.desk.daemon.restart();
    shop.await_value("/guards", "/0/size", 2);
    assert_says(&shop.ask(0, "fleet web"), &["old", "groups are as they were"]);
    assert_says(
        &printed(1, &mut on_the_settings(&shop.home, &shop.database, "doctor")),
        &["which has 2 hosts"],
    );
    shop.ask(4, "launch shop/patch");
}

#[test]
fn a_guard_covers_the_hosts_that_it_matches_in_a_projects_own_inventory() {
    let shop = Shop::with("guards.shop.hosts = 'web'", &[]);
    let hosts = format!("[web]\nown ansible_connection=local home={}\n", shop.home.folder());
    let job = "jobs: {patch: {playbook: patch.yml, inventory: hosts.ini}}";
    shop.commit(&[("drover-jobs.yml", job), ("hosts.ini", &hosts), ("patch.yml", &noting("patched"))]);
    shop.ask(0, "freeze shop");
    let id = shop.start("launch shop/patch");
    shop.await_value(&format!("/deployments/{id}"), "/holds/0/kind", "freeze");
    assert_eq!(shop.take_notes(), "");
    shop.ask(0, "thaw shop");
    shop.await_state(&id, "ready");
}
