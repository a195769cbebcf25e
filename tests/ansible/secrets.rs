//! Vault, masking, and the keys of the database.

use drover_testkit::{Ansible, Daemon, Host, Marks, Scratch, Site, wait_for};

use crate::{DROVER, expect, local_checkout, run, serve, write_play};

const SECRET: &str = "s3cret-t0ken";
pub(crate) const PASSWORD: &str = "vault-passw0rd";

pub(crate) fn vault(home: &Scratch, arguments: &[&str]) -> String {
    home.write("password", format!("{PASSWORD}\n"));
    let mut command = home.command(Ansible::NEWEST.program("ansible-vault"));
    let output =
        Ansible::NEWEST.lend(&mut command).args(arguments).args(["--vault-id", "prod@password"]).output();
    let output = output.expect("it starts");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A site whose playbook prints a value from Vault, and is held at `gate`.
fn site() -> Site {
    let site = Site::new(DROVER);
    site.list_local(["h1"]);
    let (home, folder) = (&site.home, site.home.folder());
    home.write("project/group_vars/all.yml", format!("token: {SECRET}"));
    vault(home, &["encrypt", "project/group_vars/all.yml"]);
    let command = format!(
        "echo {{{{ token }}}} | tee {folder}/seen; {}; echo {{{{ token }}}} >&2; false",
        home.held("gate")
    );
    home.write(
        "project/site.yml",
        format!("- {{hosts: all, gather_facts: false, tasks: [shell: \"{command}\"]}}"),
    );
    site
}

const SUBMIT: [&str; 4] = ["submit", "project/site.yml", "--vault-id", "prod@password"];

#[test]
fn files_and_values_open_as_ansible_sealed_them_and_are_masked() {
    let home = local_checkout();
    home.write("files/key", format!("{SECRET}-file"));
    vault(&home, &["encrypt", "files/key"]);
    let value = vault(&home, &["encrypt_string", SECRET, "--name", "token"]);
    home.write("group_vars/all.yml", format!("\u{feff}{}", value.replace('\n', "\r\n")));
    write_play(
        &home,
        "    - copy: {src: key, dest: key}\n    - debug: msg='{{ token }} {{ lookup(\"file\", \"files/key\") }}'\n    - shell: echo {{ token }} > seen",
    );
    let printed = expect(0, &mut run(&home, "play.yml --vault-password-file password -v"));
    assert!(!printed.contains(SECRET), "{printed}");
    assert_eq!([home.read("key"), home.read("seen")], [format!("{SECRET}-file"), format!("{SECRET}\n")]);
    let printed = expect(2, &mut run(&home, "play.yml"));
    assert!(printed.contains("A vault password or secret must be specified"), "{printed}");
}

#[test]
fn logs_show_a_plugins_result_and_diff_and_none_of_its_steps() {
    let site = Site::new(DROVER);
    site.list_local(["h1"]);
    let (home, daemon) = (&site.home, serve(&site, &[]));
    home.write("settings", "pool=1\n");
    home.write("project/settings.j2", "pool=2\n");
    let task = format!("template: {{src: settings.j2, dest: {}/settings}}", home.folder());
    home.write("project/site.yml", format!("- {{hosts: all, gather_facts: false, tasks: [{task}]}}"));
    let id = site.ask(&daemon, &["submit", "project/site.yml", "--diff"]);
    for flags in [&["--follow"][..], &[]] {
        let logs = site.ask(&daemon, &[&["logs", &id, "h1"], flags].concat());
        assert!(logs.contains(r#""changed": true"#) && logs.contains("-pool=1\n+pool=2"), "{logs}");
        assert!(!logs.contains("base64") && !logs.contains("checksum"), "{logs}");
        assert_eq!((logs.matches("==> ").count(), logs.matches("<== ").count()), (1, 1), "{logs}");
    }
}

#[test]
fn a_plugins_folder_leaves_a_node_that_was_out_of_reach_when_its_task_ended() {
    let (site, host) = (Site::new(DROVER), Host::start());
    site.list_host("web1", &host);
    let daemon = serve(&site, &[("DROVER_NODES__RECONNECT_SECONDS", "1")]);
    let validate = format!("sh -c \"{}\" %s", host.held("gate"));
    let task =
        serde_json::json!({"copy": {"content": "a", "dest": "/a", "validate": validate}, "diff": true});
    site.home.write("project/site.yml", format!("- {{hosts: all, gather_facts: false, tasks: [{task}]}}"));
    let id = site.ask(&daemon, &["submit", "project/site.yml"]);
    host.await_mark("gate");
    let folders = || host.run("ls /root/.ansible/tmp").lines().count();
    assert_eq!(folders(), 1);
    host.stop_sshd();
    host.run("pkill -KILL -f '^sshd(-session)?: root'");
    site.await_status(&daemon, &id, "error");
    host.reboot();
    wait_for("the folder to go", || folders() == 0);
}

#[test]
fn a_module_a_plugin_and_an_own_action_that_are_killed_leave_no_temporary_file() {
    let home = local_checkout();
    home.write("target/file", "a line\n");
    let dies =
        "validate: \"sh -c 'find target .ansible -type f >> found; kill -KILL 0' %s\"}, ignore_errors: true}";
    let module = format!("    - {{lineinfile: {{path: target/file, line: more, {dies}");
    let copy = format!("    - {{copy: {{dest: '{}/target/file', content: more, {dies}", home.folder());
    // A host's second module runs in a fork of its launcher.
    write_play(&home, &[&*module, &module, &copy].join("\n"));
    expect(0, &mut run(&home, "play.yml -l h1"));
    write_play(&home, &copy);
    expect(0, run(&home, "play.yml -l h1").env("DROVER_ANSIBLE__ENABLED", "false"));
    let found = home.read("found");
    let temporary =
        std::collections::BTreeSet::from_iter(found.lines().filter(|path| *path != "target/file"));
    assert_eq!(temporary.len(), 4, "{found}");
    assert!(temporary.iter().all(|path| !home.join(path).exists()), "{found}");
}

#[test]
fn sqlite_keeps_its_deployments_when_a_key_file_is_set_and_loses_only_them_with_its_own() {
    let site = Site::new(DROVER).on_sqlite();
    site.list_local(["h1"]);
    site.home.write("project/site.yml", "- {hosts: all, gather_facts: false, tasks: [shell: echo said so]}");
    let deploy = |daemon: &Daemon| {
        let id = site.ask(daemon, &["submit", "project/site.yml"]);
        site.await_status(daemon, &id, "ready");
        id
    };
    let is_readable = |daemon: &Daemon, id: &str| site.try_ask(daemon, &["logs", id, "h1"]).status.success();
    let own_file = site.home.join(".local/state/drover/secrets.key");
    let lost = deploy(&site.serve(&[]));
    std::fs::remove_file(&own_file).expect("drover has made it");
    let kept = deploy(&site.serve(&[]));

    let key = [("DROVER_SECRETS_KEY_FILE", "keys")];
    expect(0, &mut site.drover(&["key", "new", "keys"]));
    assert!(is_readable(&serve(&site, &key), &kept));
    let rotated = expect(0, site.drover(&["key", "rotate"]).envs(key));
    assert!(rotated.contains(&lost) && !rotated.contains(&kept), "{rotated}");
    std::fs::remove_file(&own_file).expect("drover has made it anew");
    let daemon = serve(&site, &key);
    assert_eq!([&lost, &kept, &deploy(&daemon)].map(|id| is_readable(&daemon, id)), [false, true, true]);
}

#[test]
fn postgresql_without_a_key_refuses_secrets_and_names_the_command() {
    let site = site();
    let refusal = expect(4, site.drover(&SUBMIT).env("DROVER_SERVER", serve(&site, &[]).url()));
    assert!(refusal.contains("drover key new"), "{refusal}");
}

#[test]
fn a_deployment_outlives_a_rotation_and_a_lost_key_and_nothing_is_stored_or_shown_in_clear() {
    let site = site();
    let key = [("DROVER_SECRETS_KEY_FILE", "keys")];
    expect(0, &mut site.drover(&["key", "new", "keys"]));
    let mut daemon = serve(&site, &key);
    let id = site.ask(&daemon, &SUBMIT);
    site.home.await_mark("gate");
    let first_key = site.home.read("keys");
    expect(0, site.drover(&["key", "rotate"]).envs(key));
    daemon.crash();

    let rotated = site.home.read("keys");
    site.home.write("keys", &first_key);
    daemon.restart();
    let cause = wait_for("it to be set aside", || {
        site.read(&daemon, &["status", &id])["set_aside"].as_str().map(str::to_owned)
    });
    assert!(cause.contains("lacks that key"), "{cause}");
    daemon.crash();
    site.home.write("keys", rotated.lines().last().expect("the new key"));
    daemon.restart();
    site.home.release("gate");
    site.await_status(&daemon, &id, "error");

    let shown = [&["status", &id][..], &["logs", &id, "h1"], &["tasks", &id, "h1", "--json"]]
        .map(|asked| site.ask(&daemon, asked));
    let everything = [shown.concat(), daemon.log(), site.database.dump()].concat();
    let hexadecimal = |text: &str| String::from_iter(text.bytes().map(|byte| format!("{byte:02x}")));
    for secret in [SECRET, PASSWORD] {
        assert!(!everything.contains(secret) && !everything.contains(&hexadecimal(secret)), "{secret}");
    }
    assert_eq!((site.home.read("seen").trim(), site.home.runs("gate")), (SECRET, (1, 1)));
}

#[test]
fn a_secret_that_a_run_has_come_upon_stays_hidden_after_a_takeover_and_in_a_retry() {
    let site = Site::new(DROVER);
    site.list_local(["h1"]);
    let home = &site.home;
    expect(0, &mut site.drover(&["key", "new", "keys"]));
    home.write("project/sealed.yml", format!("token: {SECRET}"));
    vault(home, &["encrypt", "project/sealed.yml"]);
    home.write("project/gone.yml", "left: behind");
    home.write(
        "project/use.yml",
        "- {name: 'use {{ item }}', tags: '{{ left }}', fail: {msg: '{{ item }}'}}",
    );
    let (gone, held) = ("{{ playbook_dir }}/gone.yml", home.held("gate"));
    home.write(
        "project/site.yml",
        format!(
            "- {{hosts: all, gather_facts: false, tasks: [include_vars: sealed.yml]}}
- hosts: all
  gather_facts: false
  vars_files: [gone.yml]
  tasks:
    - shell: \"rm -f {gone}; {held}\"
    - {{include_tasks: use.yml, loop: ['{{{{ token }}}}']}}"
        ),
    );
    let mut daemon = serve(&site, &[("DROVER_SECRETS_KEY_FILE", "keys")]);
    let id = site.ask(&daemon, &SUBMIT);
    home.await_mark("gate");
    daemon.crash();
    daemon.restart();
    home.release("gate");
    let watch = |arguments: &[&str]| expect(2, site.drover(arguments).env("DROVER_SERVER", daemon.url()));
    let (watched, retried) = (watch(&["watch", &id]), watch(&["retry", &id, "--from-failure", "--watch"]));
    for printed in [watched, retried] {
        assert!(printed.contains("use ********") && !printed.contains(SECRET), "{printed}");
    }
}
