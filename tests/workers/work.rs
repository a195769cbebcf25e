//! All that works without workers works through them.

use std::collections::BTreeSet;

use drover_testkit::request::{deploy, shell, uuid_of};
use drover_testkit::{Ansible, Daemon, Host, Marks, Quirk, stays, wait_for};
use serde_json::{Map, json};

use crate::{list_local_in_eu, printed, serve, site};

#[test]
fn each_zone_shares_its_own_nodes_and_the_daemon_keeps_the_rest() {
    let mut site = site();
    site.home.write("drover.toml", site.home.read("drover.toml") + &site.zone("us"));
    site.list(
        ["eu[1:40] drover_zone=eu", "us1 drover_zone=us", "here", "[all:vars]", "ansible_connection=local"]
            .map(String::from),
    );
    let daemon = serve(&site);
    let workers =
        [("eu", "one"), ("eu", "two"), ("us", "three")].map(|(zone, name)| site.worker(zone, name, &[]));
    site.await_workers(&daemon, 3);
    let uids =
        Vec::from_iter((1..=40).map(|number| format!("eu{number}")).chain(["us1".into(), "here".into()]));
    let task = |uid: &String| (uid.clone(), json!([shell("a", format!("printf %s $WORKER >> ~/{uid}"))]));
    let transcript = site.controller.deploy(&deploy(Map::from_iter(uids.iter().map(task)).into()));

    assert_eq!(transcript.status(), Some("ready"), "{}", transcript.error());
    let in_eu = BTreeSet::from_iter(uids[..40].iter().map(|uid| site.home.read(uid)));
    assert_eq!(Vec::from_iter(in_eu), ["one", "two"]);
    assert_eq!(["us1", "here"].map(|uid| site.home.read(uid)), ["three", ""]);
    let table = site.ask(&daemon, &["workers"]);
    assert!(table.contains("three") && table.contains(env!("CARGO_PKG_VERSION")), "{table}");
    assert!(daemon.get("/metrics", &site.token()).contains("drover_zone_workers{zone=\"eu\"} 2"));
    assert!(workers[2].get("/metrics", "").contains("drover_worker_attempts_total 1\n"));
}

#[test]
fn max_busy_holds_for_each_zone() {
    let mut site = site();
    list_local_in_eu(&site, ["1", "2"]);
    site.list_local(["3", "4"]);
    let (_daemon, _worker) =
        (site.serve(&["--config", "drover.toml", "--max-busy", "1"]), site.worker("eu", "one", &[]));
    let [there, here] = ["there", "here"].map(|name| json!([shell("a", site.home.held(name))]));
    let request = deploy(json!({"1": there, "2": there, "3": here, "4": here}));
    site.controller.send(&request);
    ["there", "here"].iter().for_each(|name| site.home.await_mark(name));
    site.home.release("here");
    wait_for("the other zone to be through", || site.home.runs("here") == (2, 2));
    assert_eq!(site.home.runs("there"), (1, 0));
    site.home.release("there");
    assert_eq!(site.controller.await_end(&request).status(), Some("ready"));
}

#[test]
fn output_a_timeout_and_a_kill_reach_through_a_worker() {
    let (mut site, host) = (site(), Host::start());
    site.list([host.inventory_line("1") + " drover_zone=eu"]);
    let (daemon, _worker) = (serve(&site), site.worker("eu", "one", &[]));
    let mut slow = shell("slow", "sleep 600");
    slow["parameters"]["timeout"] = 1.into();
    let timed_out = deploy(json!({"1": [slow]}));
    assert_eq!(site.controller.deploy(&timed_out).task("1", "slow"), Some("error"));
    assert!(site.ask(&daemon, &["why", uuid_of(&timed_out), "1"]).contains("timed out"));

    let request = deploy(json!({"1": [shell("a", format!("echo so-far; {}", host.held("gate")))]}));
    site.controller.send(&request);
    host.await_mark("gate");
    wait_for("its live output", || site.ask(&daemon, &["logs", uuid_of(&request), "1"]).contains("so-far"));
    site.ask(&daemon, &["stop", "--kill", uuid_of(&request)]);
    assert_eq!(site.controller.await_end(&request).outcome(), "error: 1=error");
    host.release("gate");
    stays("the command is dead", || host.runs("gate") == (1, 0));
    wait_for("its output to leave the node", || {
        !host.try_run("grep -rq so-far /root/.local").status.success()
    });
}

#[test]
fn a_graph_writes_long_texts_to_several_nodes_of_a_zone() {
    let mut site = site();
    list_local_in_eu(&site, ["1", "2"]);
    let (_daemon, _worker) = (serve(&site), site.worker("eu", "one", &[]));
    let data = "0123456789".repeat(250_000);
    let nodes =
        ["1", "2"].map(|uid| json!({"uid": uid, "files": [{"dst": site.home.join(uid), "data": data}]}));
    let task = json!({"id": "a", "type": "upload_files", "parameters": {"nodes": nodes}});
    let transcript = site.controller.deploy(&deploy(json!({"2": [task]})));
    assert_eq!(transcript.status(), Some("ready"), "{}", transcript.error());
    assert!(site.home.read("1") == data && site.home.read("2") == data);
}

#[test]
fn a_playbook_has_modules_plugins_become_credentials_and_files_of_any_size() {
    let (site, host) = (site(), Host::with(&[Quirk::Unprivileged]));
    let line = host.inventory_line("h1");
    let key = line.split(' ').find(|word| word.starts_with("ansible_ssh_private_key_file=")).unwrap();
    site.list([line.replace(key, ""), "[all:vars]\ndrover_zone=eu".to_owned()]);
    let key_file = host.ssh().private_key_file.unwrap();
    site.home.write(
        "drover.toml",
        format!("{}credentials.shop.ssh_key_file = '{key_file}'", site.home.read("drover.toml")),
    );
    let large = site.home.write("project/large", "0123456789abcdef".repeat(2_200_000));
    site.home.write("project/page.j2", "{{ inventory_hostname }}\n");
    site.home.write(
        "project/site.yml",
        "- hosts: all
  become: true
  tasks:
    - copy: {src: large, dest: /srv/large}
    - template: {src: page.j2, dest: /srv/page}
    - lineinfile: {path: /srv/page, line: '{{ ansible_facts.user_id }}'}
    - {slurp: {src: /srv/page}, register: page, become: false}
    - {command: head -c 3000000 /srv/large, register: long, become_user: app}
    - {shell: 'echo \"[$WORKER]\"', delegate_to: localhost, become: false, register: own}
    - assert: {that: [\"page.content | b64decode | split == ['h1', 'root']\", long.stdout | length == 3000000, own.stdout | length == 2]}",
    );
    let mut serve = site.serve_command();
    Ansible::NEWEST
        .lend(serve.args(["--config", "drover.toml"]).env("DROVER_SECRETS_KEY_FILE", "secrets.key"));
    printed(0, site.drover(&["key", "new", "secrets.key"]).output().unwrap());
    let (daemon, _worker) = (Daemon::start(serve, &site.home), site.worker("eu", "one", &[]));

    let mut submit = site.drover(&["submit", "project/site.yml", "--credential", "shop", "--watch"]);
    printed(0, Ansible::NEWEST.lend(submit.env("DROVER_SERVER", daemon.url())).output().unwrap());
    let own = printed(0, site.home.command("sha1sum").arg(large).output().unwrap());
    assert_eq!(host.run("sha1sum /srv/large")[..40], own[..40]);
    assert!(
        daemon.get("/metrics", &site.token()).contains("drover_node_connections 1\n"),
        "only localhost is its own"
    );
}

#[test]
fn a_run_and_the_doctor_go_through_workers_too() {
    let site = site();
    list_local_in_eu(&site, ["h1"]);
    site.home
        .write("site.yml", "- {hosts: all, gather_facts: false, tasks: [shell: printf %s $WORKER > ~/who]}");
    let attempt = |words: &[&str]| {
        let mut command = site.drover(words);
        command
            .args(["--config", "drover.toml", "-i", "inventory.ini"])
            .env("DROVER_AMQP_URL", &site.amqp_url);
        command.output().unwrap()
    };
    assert!(printed(1, attempt(&["doctor"])).contains("eu has no worker"));
    let _worker = site.worker("eu", "one", &[]);
    let findings = printed(0, attempt(&["doctor"]));
    assert!(
        findings.contains("eu has workers: 1") && findings.contains("h1, master: can run tasks"),
        "{findings}"
    );
    printed(0, attempt(&["run", "site.yml"]));
    assert_eq!(site.home.read("who"), "one");
}
