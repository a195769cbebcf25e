//! Projects that are broken, slow or need more than their own files.

use std::net::TcpListener;

use drover_testkit::{Marks, Port, wait_for};

use super::{JOBS, Shop, assert_says, commit, noting, on_the_settings};
use crate::desk::{OPERATOR, printed};

#[test]
fn a_project_that_is_wrong_or_silent_is_named_and_leaves_the_others_working() {
    let port = Port::reserve();
    let _silent = TcpListener::bind(port.address()).unwrap();
    let settings = format!(
        "projects.wrong.git = 'wrong'\nprojects.silent = {{ git = 'git://{}/x', timeout_seconds = 2 }}",
        port.address()
    );
    let wrong = "jobs:\n  patch:\n    playbok: patch.yml\n";
    let shop =
        Shop::prepared(&settings, &[], |home| _ = commit(home, "wrong", &[("drover-jobs.yml", wrong)]));
    shop.run("launch shop/patch");
    assert_says(&shop.ask(4, "launch wrong/patch"), &["drover-jobs.yml:3", "playbok"]);
    assert_says(&shop.ask(4, "launch silent/patch"), &["2 s"]);
    assert_says(
        &shop.ask(0, "jobs"),
        &["project wrong: drover-jobs.yml:3", "project silent: ", "Job shop/patch"],
    );
    assert_says(
        &shop.daemon.get("/metrics", OPERATOR),
        &[r#"up{project="wrong"} 0"#, r#"up{project="shop"} 1"#],
    );
    let doctor = printed(1, &mut on_the_settings(&shop.home, &shop.database, "doctor"));
    assert_says(&doctor, &["ok jobs project shop", "problem jobs project wrong"]);

    commit(&shop.home, "wrong", &[("drover-jobs.yml", JOBS), ("patch.yml", &noting("mended"))]);
    wait_for("the mended jobs to be listed", || shop.ask(0, "jobs").contains("wrong/patch"));
    shop.run("launch wrong/patch");
}

#[test]
fn requirements_are_installed_once_and_a_deployment_keeps_what_it_got() {
    let shop = Shop::with("", &[("patch.yml", "- {hosts: web1, gather_facts: false, roles: [vendor]}")]);
    let publish = |word| {
        let task = format!("- shell: echo {word} >> {{{{ home }}}}/notes");
        commit(&shop.home, "vendor", &[("tasks/main.yml", &task), ("meta/main.yml", "dependencies: []")])
    };
    let require = |version: &str| {
        let role = format!(
            "- {{name: vendor, scm: git, src: 'file://{}/vendor', version: '{version}'}}",
            shop.home.folder()
        );
        shop.commit(&[("roles/requirements.yml", &role)]);
    };
    require(&publish("old"));
    let old = shop.run("launch shop/patch");
    require(&publish("new"));
    shop.run("launch shop/patch");
    std::fs::remove_dir_all(shop.home.join("vendor")).unwrap();
    shop.run("launch shop/patch");
    shop.run(&format!("redeploy {old}"));
    assert_eq!(shop.take_notes(), "old, new, new, old");

    require("gone");
    assert_says(&shop.ask(4, "launch shop/patch"), &["ansible-galaxy, for roles/requirements.yml"]);
    let mut check = shop.command(&["check", "patch.yml", "-i", "../inventory"]);
    assert_says(&printed(4, check.current_dir(shop.home.join("git"))), &["roles/requirements.yml"]);
}

#[test]
fn several_projects_with_credentials_need_an_account_each() {
    let shop = Shop::new();
    let more = "projects.other.git = 'git'\ncredentials.shop.vault_password_file = 'password'\n";
    shop.home.write("daemon.toml", more.to_owned() + &shop.home.read("daemon.toml"));
    let refusal = printed(1, &mut on_the_settings(&shop.home, &shop.database, "serve"));
    assert_says(&refusal, &["projects.other.user", "an account of its own"]);
}
