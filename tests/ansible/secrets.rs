//! Vault, masking, and the keys of the database.

use drover_testkit::{Ansible, Marks, Scratch, Site, wait_for};

use crate::{DROVER, expect, local_checkout, run, serve, write_play};

const SECRET: &str = "s3cret-t0ken";
const PASSWORD: &str = "vault-passw0rd";

fn vault(home: &Scratch, arguments: &[&str]) -> String {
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
    assert!(printed.contains("--vault-password-file"), "{printed}");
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
