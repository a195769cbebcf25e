//! Snapshots of a project, inventories that need plugins, and `ansible.cfg`.

use std::os::unix::fs::PermissionsExt;

use drover_testkit::{Marks, Site};
use serde_json::json;

use crate::{DROVER, expect, local_checkout, recap, run, serve, write_play};

#[test]
fn a_daemon_runs_what_was_submitted_and_stores_only_what_has_changed() {
    let site = Site::new(DROVER);
    let (home, mut daemon) = (&site.home, serve(&site, &[]));
    site.list_local(["h1"]);
    let tasks = format!("[shell: \"{}\", include_tasks: late.yml]", home.held("gate"));
    home.write("project/site.yml", format!("- {{hosts: all, gather_facts: false, tasks: {tasks}}}"));
    home.write(
        "project/late.yml",
        format!("- shell: echo {{{{ lookup('file', 'word') }}}} >> {}/words", home.folder()),
    );
    home.write("project/.droverignore", "*.iso\r\n");
    home.write("project/large.iso", "ignored");
    let submit = |daemon: &_, word: &str| {
        home.write("project/word", word);
        let id = site.ask(daemon, &["submit", "project/site.yml"]);
        (id, site.database.query("SELECT count(DISTINCT digest) FROM blobs").concat())
    };
    let (first, files) = submit(&daemon, "first");
    let (second, more_files) = submit(&daemon, "second");
    home.await_mark("gate");
    daemon.crash();
    std::fs::remove_dir_all(home.join("project")).unwrap();
    daemon.restart();
    home.release("gate");
    [first, second].iter().for_each(|id| _ = site.await_status(&daemon, id, "ready"));
    assert_eq!([home.read("words"), files, more_files], ["first\nsecond\n", "4", "5"]);
}

#[test]
fn a_daemon_without_ansible_core_leaves_the_deployment_to_one_that_has_it() {
    let site = Site::new(DROVER);
    site.list_local(["h1"]);
    let tasks = format!("[shell: \"{}\", ping: ]", site.home.held("gate"));
    site.home.write("project/site.yml", format!("- {{hosts: all, gather_facts: false, tasks: {tasks}}}"));
    let mut able = serve(&site, &[]);
    let id = site.ask(&able, &["submit", "project/site.yml"]);
    site.home.await_mark("gate");
    let mut unable = serve(&site, &[("DROVER_ANSIBLE__ENABLED", "false")]);
    able.crash();
    unable.await_log("set aside");
    site.home.release("gate");
    able.restart();
    site.await_status(&able, &id, "ready");
}

#[test]
fn scripts_plugins_and_subfolders_make_one_inventory() {
    let home = local_checkout();
    let listing = json!({"web": ["scripted"], "_meta": {"hostvars": {"scripted": {"zone": "b"}}}});
    let script = home.write("hosts/1-script", format!("#!/bin/sh\necho '{listing}'"));
    std::fs::set_permissions(script, std::fs::Permissions::from_mode(0o755)).unwrap();
    home.write("hosts/2-below/more.ini", "\u{feff}[web]\r\n\r\nnested zone=a\r\n");
    home.write("hosts/3-groups.yml", "plugin: constructed\nkeyed_groups: [{key: zone, prefix: zone}]");
    write_play(&home, "    - assert: {that: \"'zone_' ~ zone in group_names\"}");
    home.write("chosen", "scripted\r\n# h1\r\nnested\r\n");
    let printed = expect(0, &mut run(&home, "play.yml -i hosts --limit @chosen"));
    assert_eq!(json!(recap::read(&printed)), json!({"nested": {"ok": 1}, "scripted": {"ok": 1}}));
}

#[test]
fn a_setting_that_drover_does_not_follow_is_an_error_that_names_it() {
    let home = local_checkout();
    write_play(&home, "    - ping:");
    home.write("ansible.cfg", "[defaults]\r\nnull_representation = none\r\n");
    let printed = expect(4, &mut run(&home, "play.yml"));
    assert!(printed.contains("`null_representation` in [defaults] would change results"), "{printed}");
}

#[test]
fn private_files_and_variables_stay_at_home_and_what_the_run_needs_goes_along() {
    let site = Site::new(DROVER).on_sqlite();
    let (home, daemon) = (&site.home, serve(&site, &[]));
    site.list(["[web]\nh1 ansible_connection=local".to_owned()]);
    home.write("project/.gitignore", ".env\n.galaxy\ndist\nlocal.yml\n");
    home.write(
        "project/ansible.cfg",
        "[defaults]\nroles_path = .galaxy/roles\ncollections_path = .galaxy/collections\n",
    );
    home.write("project/.galaxy/roles/vendor/tasks/main.yml", "- set_fact: {of_role: here}");
    home.write("project/.galaxy/collections/ansible_collections/acme/shop/roles/web/tasks/main.yml", "[]");
    home.write("project/vars/local.yml", "a: b");
    home.write("project/group_vars/web/local.yml", "role: vendor");
    [".env", ".galaxy/token", "dist/page"]
        .iter()
        .for_each(|file| _ = home.write(format!("project/{file}"), "a"));
    let variables = ["GALAXY_SERVER_HUB_TOKEN", "VAULT_PASSWORD", "SHOP_TOKEN", "SHOP_ZONE"];
    let lookups = variables.map(|name| format!("{name}={{{{ lookup('env', 'ANSIBLE_{name}') }}}}")).join(" ");
    write_play(
        home,
        &format!(
            "    - include_role: name={{{{ role }}}}
    - include_vars: local.yml
    - include_role: name=acme.shop.web
    - copy: {{src: dist/, dest: {0}/copied}}
    - shell: ls -A {{{{ playbook_dir }}}} {{{{ playbook_dir }}}}/.galaxy > {0}/seen; echo {lookups} | tee -a {0}/seen",
            home.folder()
        ),
    );
    home.write("project/site.yml", home.read("play.yml"));
    let mut submit = site.drover(&["submit", "site.yml", "--watch", "-v"]);
    submit.current_dir(home.join("project")).env("DROVER_SERVER", daemon.url());
    let printed =
        expect(0, submit.envs(variables.map(|name| (format!("ANSIBLE_{name}"), name.to_lowercase()))));
    assert!(
        printed.contains(": .env, the rest of .galaxy/. A `!` line") && !printed.contains("shop_token"),
        "{printed}"
    );
    let seen = home.read("seen");
    assert!(!seen.contains(".env") && !seen.contains("\ntoken") && home.read("copied/page") == "a", "{seen}");
    assert!(
        seen.ends_with("HUB_TOKEN= VAULT_PASSWORD= SHOP_TOKEN=shop_token SHOP_ZONE=shop_zone\n"),
        "{seen}"
    );
}
