//! From a job's name and inputs to a deployment.

use drover_testkit::request::envelope;
use drover_testkit::{Marks, Site};
use serde_json::json;

use super::{JOBS, Shop, assert_says, commit, git, noting, play};
use crate::desk::{BINARY, printed};

#[test]
fn a_launch_runs_the_newest_commit_and_a_takeover_a_retry_and_a_redeployment_need_no_git() {
    let mut shop = Shop::new();
    let first = shop.run("launch shop/release version=1 where=web1");
    let held =
        format!("{{shell: \"{}\"}}, {{shell: 'test -e {{{{ home }}}}/mended'}}", shop.home.held("gate"));
    let newest = shop.commit(&[("site.yml", &play(&held))]);
    let id = shop.start("launch shop/release version=2 where=web2");
    shop.home.await_mark("gate");
    std::fs::remove_dir_all(shop.home.join("git")).unwrap();
    std::fs::remove_dir_all(shop.home.join(".local/state/drover/git")).unwrap();
    shop.desk.daemon.restart();
    shop.home.release("gate");
    shop.await_state(&id, "error");
    assert_eq!(shop.home.runs("gate"), (1, 1));

    shop.home.write("mended", "");
    let retry = shop.read(&format!("status {}", shop.run(&format!("retry {id}"))));
    assert_eq!(retry["labels"], json!({"job": "shop/release", "git.commit": newest, "version": "2"}));
    shop.run(&format!("redeploy {first}"));
    assert_eq!(shop.take_notes(), "first 1 web1, first 1 web1");
    assert_says(
        &shop.ask(4, "launch shop/release version=3"),
        &["git", "does not appear to be a git repository"],
    );
}

#[test]
fn a_wrong_input_is_named_and_starts_nothing() {
    let shop = Shop::new();
    for (inputs, complaint) in [
        ("size=2", "input version: it is required"),
        ("version=", "input version: it is empty"),
        ("version=1 size=10", "input size: it must be at most 9"),
        ("version=1 size=two", "input size: it must be a whole number"),
        ("version=1 where=web", "input where: it must lie within `web1,web2`, and has web3"),
        ("version=1 where=web1,wbe2", "input where: `wbe2` matches no host"),
        ("version=1 version=2", "input version: it is given twice"),
        ("version=1 ansible_host=x", "no input \"ansible_host\""),
        ("version=1 hunter2", "input number 2 has no `=`"),
        ("version=1 --ref other", "allow no other ref"),
    ] {
        assert_says(&shop.ask(4, &format!("launch shop/release {inputs}")), &[complaint]);
    }
    assert_says(&shop.ask(3, "launch shop/relaese"), &["there is no job shop/relaese"]);
    assert_eq!(shop.read("list"), json!([]));
}

#[test]
fn an_input_is_never_a_template_wherever_it_is_passed() {
    let tasks = "{set_fact: {kept: '{{ version }}'}}, {include_tasks: write.yml, loop: ['{{ kept }}'], vars: {passed: '{{ item }}'}}";
    let write = "[{template: {src: note.j2, dest: '{{ home }}/templated'}}, \
        {copy: {content: '{{ hostvars.web1.kept | to_json | from_json }}', dest: '{{ home }}/copied'}}]";
    let shop =
        Shop::with("", &[("site.yml", &play(tasks)), ("write.yml", write), ("note.j2", "{{ passed }}")]);
    shop.run("launch shop/release where=web1 version={{6*7}}{%raw%}");
    assert_eq!(["templated", "copied"].map(|name| shop.home.read(name)), ["{{6*7}}{%raw%}"; 2]);
}

#[test]
fn a_preview_has_what_is_new_with_batches_and_guards_and_binds_the_launch_to_its_commit() {
    let shop = Shop::with("guards.shop = { hosts = 'web', max_down = 2 }", &[]);
    let good = shop.run("launch shop/release version=1");
    let seen = shop.commit(&[("site.yml", &noting("second"))]);
    shop.ask(0, "freeze shop --reason sale");
    let preview = shop.ask(0, "launch shop/release version=2 where=web1,web2 --preview");
    let news = format!("1 commit since deployment {}", &good[..8]);
    assert_says(
        &preview,
        &[&seen, &news, "Tester Change-site.yml", "batch 1 web1 batch 2 web2 task", "shop 2 2 0", "sale"],
    );
    assert_eq!(shop.read("list").as_array().unwrap().len(), 1);

    shop.commit(&[("site.yml", &noting("third"))]);
    assert_says(&shop.ask(4, &format!("launch shop/release version=2 --commit {seen}")), &["has moved on"]);
}

#[test]
fn only_an_allowed_ref_runs_and_it_brings_its_submodules() {
    let shop = Shop::with("projects.shop.refs = ['v*']", &[]);
    commit(&shop.home, "shared", &[("patch.yml", &noting("shared"))]);
    git(&shop.home, "git", "checkout --quiet -b unreviewed");
    git(&shop.home, "git", &format!("submodule --quiet add {}/shared", shop.home.folder()));
    shop.commit(&[("patch.yml", "- import_playbook: shared/patch.yml")]);
    git(&shop.home, "git", "tag v1");
    git(&shop.home, "git", "checkout --quiet main");
    shop.run("launch shop/patch --ref v1");
    shop.run("launch shop/patch");
    assert_says(&shop.take_notes(), &["shared web3, patched web1"]);
    assert_says(&shop.ask(4, "launch shop/patch --ref unreviewed"), &["only these other refs: v*"]);
    assert_says(&shop.ask(4, "launch shop/patch --ref v1:refs/heads/x"), &["is not the name of a branch"]);
}

#[test]
fn no_host_beyond_the_projects_is_a_target_a_delegate_or_added() {
    let shop = Shop::with("projects.shop.hosts = 'web1'", &[]);
    assert_says(&shop.ask(4, "launch shop/patch"), &["web2"]);
    for tasks in [
        "{set_fact: {far: web3}}, {shell: 'echo far >> {{ home }}/notes', delegate_to: '{{ far }}'}",
        "{add_host: {name: new, groups: web}}, {shell: 'echo new >> {{ home }}/notes', delegate_to: new}",
    ] {
        shop.commit(&[("site.yml", &play(tasks))]);
        assert_says(
            &shop.ask(2, "launch shop/release version=1 where=web1 --watch"),
            &["the daemon's settings give this project"],
        );
    }
    assert_eq!(shop.take_notes(), "");
}

#[test]
fn no_submission_passes_as_a_job() {
    let shop = Shop::new();
    for label in ["job=shop/patch", "schedule.due=now"] {
        assert_says(&shop.ask(4, &format!("submit git/patch.yml --label {label}")), &["only the daemon"]);
    }
    let args = json!({"playbook": "p.yml", "files": {"p.yml": noting("own")}, "job": {"project": "shop", "name": "patch", "repairs": false, "host_choices": []}});
    shop.post("/deployments", &envelope("playbook_deploy", "deploy_resp", args)).expect_error(422, "job");
}

#[test]
fn a_launch_that_is_sent_again_under_its_key_runs_once() {
    let shop = Shop::new();
    let launch = || shop.post("/jobs/shop/patch/launch", &json!({"key": "one"}));
    assert_eq!(launch().expect(201)["id"], launch().expect(200)["id"]);
}

#[test]
fn a_controller_launches_over_the_queue_and_hears_of_a_wrong_input() {
    let mut site = Site::new(BINARY);
    site.list([format!("[web]\nweb[1:2] ansible_connection=local home={}", site.home.folder())]);
    commit(&site.home, "git", &[("drover-jobs.yml", JOBS), ("site.yml", &noting("{{ version }}"))]);
    let _daemon = site.serve_with("projects.shop.git = 'git'");
    let mut launch = |inputs| {
        site.controller.deploy(&envelope(
            "job_launch",
            "deploy_resp",
            json!({"job": "shop/release", "inputs": inputs}),
        ))
    };
    assert_eq!(launch(json!({"version": "7"})).outcome(), "ready: web1=ready web2=ready");
    assert_says(launch(json!({"version": "8", "size": 0})).error(), &["input size: it must be at least 1"]);
    assert_eq!(site.home.read("notes"), "7 web1\n7 web2\n");
}

#[test]
fn check_names_the_line_of_a_wrong_file_and_the_job_of_a_wrong_playbook() {
    let shop = Shop::new();
    let check = |status| {
        printed(status, shop.home.command(BINARY).args(["check", "git/drover-jobs.yml", "-i", "inventory"]))
    };
    assert_says(&check(0), &["job release is valid, with 3 hosts", "job patch is valid"]);
    shop.home.write("git/patch.yml", "- hosts: web\n  taks: []\n");
    assert_says(&check(4), &["job release is valid", "job patch is refused", "patch.yml:2"]);
    shop.home.write("git/drover-jobs.yml", JOBS.replace("within", "withn"));
    assert_says(&check(4), &["drover-jobs.yml:8", "withn"]);
}

#[test]
fn check_goes_as_far_as_it_can_without_the_password_of_a_jobs_vault() {
    let shop = Shop::new();
    shop.home.write("git/drover-jobs.yml", "jobs: {release: {playbook: site.yml, credentials: [vault]}}");
    shop.home.write("git/site.yml", "- {hosts: web, vars_files: [sealed.yml]}");
    let sealed = "../../examples/bookstore/inventories/production/group_vars/all/vault.yml";
    shop.home
        .write("git/sealed.yml", std::fs::read(format!("{}/{sealed}", env!("CARGO_MANIFEST_DIR"))).unwrap());
    shop.home.write("wrong.txt", "not the password");
    let check = |status, more: &[&str]| {
        printed(
            status,
            shop.home.command(BINARY).args(["check", "git/drover-jobs.yml", "-i", "inventory"]).args(more),
        )
    };
    assert_says(&check(0, &[]), &["job release is checked only as far as it goes without Vault's password"]);
    assert_says(&check(4, &["--vault-password-file", "wrong.txt"]), &["job release is refused"]);
}

#[test]
fn a_job_that_fails_goes_back_to_its_own_last_good_deployment_and_is_listed_as_failed() {
    let jobs = "jobs:
  release: {playbook: site.yml, limit: web1, on_failure: redeploy, inputs: {version: {}}}
  other: {playbook: site.yml, limit: web1, variables: {version: other}}";
    let site = play("{shell: 'echo {{ version }} >> {{ home }}/notes; test {{ version }} != bad'}");
    let shop = Shop::with("", &[("drover-jobs.yml", jobs), ("site.yml", &site)]);
    shop.run("launch shop/release version=1");
    shop.tell("launcher", 2, "launch shop/release version=bad --watch");
    assert_says(&shop.tell("launcher", 0, "jobs"), &["error"]);
    shop.run("launch shop/other");
    let watched = shop.tell("launcher", 2, "launch shop/release version=bad --watch");
    assert_says(&watched, &["another job has run this playbook there last: web1"]);
    assert_eq!(shop.take_notes(), "1, bad, 1, other, bad");
}

#[test]
fn a_tag_does_not_stand_in_for_the_projects_branch() {
    let shop = Shop::with("projects.shop.ref = 'main'", &[]);
    shop.run("launch shop/patch");
    git(&shop.home, "git", "tag main");
    assert_says(&shop.ask(4, "launch shop/patch"), &["main is both a branch and a tag"]);
}

#[test]
fn neither_a_retry_nor_a_jobs_own_groups_reach_a_host_that_the_daemons_inventory_has_elsewhere() {
    let jobs = "jobs: {patch: {playbook: patch.yml}, own: {playbook: patch.yml, inventory: own.ini}}";
    let files = [("drover-jobs.yml", jobs), ("own.ini", "[web]\nweb3"), ("patch.yml", &play("fail: {}"))];
    let shop = Shop::with("projects.shop.hosts = 'web'", &files);
    let failed = shop.start("launch shop/patch");
    shop.ask(2, &format!("watch {failed}"));
    shop.home.write("inventory", "[web]\nweb[1:2]\n[pay]\nweb3\n[all:vars]\nansible_connection=local");
    for line in [&format!("retry {failed}"), "launch shop/own"] {
        assert_says(&shop.ask(4, line), &["do not give this project web3"]);
    }
}
