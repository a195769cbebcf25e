//! Secrets that the daemon holds, and that deployments use by name.

use drover_testkit::{Ansible, Host, Quirk};

use super::{Shop, assert_says, noting, play};
use crate::desk::printed;

const JOB: &str = "jobs: {patch: {playbook: patch.yml, credentials: [shop]}}";

#[test]
fn a_redeployment_has_the_value_of_its_own_time_and_nobody_is_shown_any() {
    let tasks = r#"{shell: 'echo {{ lookup("env", "API_KEY") }} | tee -a {{ home }}/notes', run_once: true, when: inventory_hostname == 'web1'}"#;
    let settings = "projects.shop.credentials = ['shop']\ncredentials.shop.env_command = 'cat store'";
    let shop = Shop::with(settings, &[("drover-jobs.yml", JOB), ("patch.yml", &play(tasks))]);
    assert_says(&shop.ask(4, "launch shop/patch"), &["credentials.shop.env_command", "No such file"]);
    shop.home.write("store", "API_KEY=before-rotation\n");
    let first = shop.run("launch shop/patch");
    shop.home.write("store", "API_KEY=after-rotation\n");
    let second = shop.run(&format!("redeploy {first}"));
    assert_eq!(shop.take_notes(), "before-rotation, after-rotation");

    assert_says(&shop.ask(0, &format!("show {second}")), &["Credentials shop"]);
    let logs = [first, second].map(|id| shop.ask(0, &format!("logs {id} web1"))).concat();
    assert!(!(logs + &shop.daemon.log() + &shop.database.dump()).contains("-rotation"));
    shop.home.write("store", "x".repeat(1 << 20));
    assert_says(&shop.ask(4, "launch shop/patch"), &["credentials.shop.env_command", "more than"]);
}

#[test]
fn a_job_gets_only_the_credentials_of_its_project_and_an_operator_any() {
    let shop = Shop::with("credentials.shop.vault_password_file = 'password'", &[("drover-jobs.yml", JOB)]);
    assert_says(&shop.ask(4, "launch shop/patch"), &["do not give this project the credential shop"]);

    shop.home.write("password", "opens-the-vault\n");
    shop.home.write("own/site.yml", noting("{{ sealed }}"));
    shop.home.write("own/group_vars/all.yml", "sealed: from-the-vault");
    let mut vault = shop.home.command(Ansible::NEWEST.program("ansible-vault"));
    let arguments = ["encrypt", "--vault-password-file", "password", "own/group_vars/all.yml"];
    printed(0, Ansible::NEWEST.lend(&mut vault).args(arguments));
    shop.ask(0, "submit own/site.yml --limit web1 --credential shop --watch");
    assert_eq!(shop.take_notes(), "from-the-vault web1");
    assert_says(&shop.ask(4, "submit own/site.yml --credential other"), &["no credential other"]);
}

#[test]
fn a_key_logs_in_and_a_password_becomes_root() {
    let host = Host::with(&[Quirk::Unprivileged]);
    host.run("echo deploy:sudo-password | chpasswd -c SHA512; sed -i s/NOPASSWD:// /etc/sudoers");
    let key = host.ssh().private_key_file.unwrap();
    let settings = format!(
        "projects.shop.credentials = ['shop']\n\
         credentials.shop = {{ ssh_key_file = '{key}', become_password_command = 'echo sudo-password' }}"
    );
    let line = host.inventory_line("web1").replace(&format!("ansible_ssh_private_key_file={key}"), "");
    let files = [
        ("drover-jobs.yml", JOB),
        ("ansible.cfg", "[defaults]\ninventory = hosts.ini\n"),
        ("hosts.ini", &format!("[web]\n{line}\n")),
        ("patch.yml", &play("{shell: 'id -un > /root/who', become: true}")),
    ];
    Shop::with(&settings, &files).run("launch shop/patch");
    assert_eq!(host.read("/root/who").as_deref(), Some("root\n"));
}
