//! Input that is legal but heavy.

use std::io::Read;
use std::net::TcpStream;

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Daemon, Marks, PATIENCE, Site, stays, wait_for};
use serde_json::json;

use crate::{DROVER, site, two_steps};

fn fleet(hosts: usize) -> (Site, Daemon) {
    let site = Site::new(DROVER);
    site.list_local([format!("app[1:{hosts}]"), "other".to_owned()]);
    let daemon = site.serve(&[]);
    (site, daemon)
}

fn submit(site: &Site, daemon: &Daemon, hosts: &str, tasks: &str) -> String {
    site.home.write("site.yml", format!("- {{hosts: {hosts}, gather_facts: false, tasks: [{tasks}]}}"));
    site.ask(daemon, &["submit", "site.yml"])
}

#[test]
fn a_file_for_fifty_hosts_is_stored_once_and_takes_little_memory() {
    let (site, daemon) = fleet(50);
    let mut content = vec![0; 16 << 20];
    fastrand::Rng::with_seed(1).fill(&mut content);
    site.home.write("files/app.tgz", &content);
    let copy =
        submit(&site, &daemon, "app*", "{copy: {src: app.tgz, dest: '~/{{ inventory_hostname }}.tgz'}}");
    site.await_status(&daemon, &copy, "ready");
    assert!((1..=50).all(|host| std::fs::read(site.home.join(format!("app{host}.tgz"))).unwrap() == content));
    assert_eq!(site.database.query("SELECT pg_database_size(current_database()) < 40 << 20"), ["t"]);
    assert!(daemon.peak_mib() < 256, "{} MiB", daemon.peak_mib());
}

#[test]
fn registered_output_is_whole_and_takes_a_few_times_its_size() {
    let (site, daemon) = fleet(100);
    let tasks =
        "{command: seq 60000, register: counted}, {assert: {that: 'counted.stdout | length == 348893'}}";
    let before = daemon.peak_mib();
    site.await_status(&daemon, &submit(&site, &daemon, "app*", tasks), "ready");
    assert!(daemon.peak_mib() < before + 6 * 33, "{before} MiB grew to {}", daemon.peak_mib());
}

#[test]
fn a_list_that_is_built_in_a_loop_takes_memory_for_one_list() {
    let (site, daemon) = fleet(1);
    let tasks = "{set_fact: {all: '{{ all | default([]) + [item] }}'}, loop: '{{ range(2000) | list }}'},
        {assert: {that: all | length == 2000}}";
    let before = daemon.peak_mib();
    site.await_status(&daemon, &submit(&site, &daemon, "app1", tasks), "ready");
    assert!(daemon.peak_mib() < before + 64, "{before} MiB grew to {}", daemon.peak_mib());
}

#[test]
fn heavy_templates_hold_up_neither_another_deployment_nor_their_own_stop() {
    let (site, daemon) = fleet(2000);
    let busy =
        "{set_fact: {sum: '{% for a in range(400) %}{% for b in range(400) %}{% endfor %}{% endfor %}'}},"
            .repeat(50);
    let cores = std::thread::available_parallelism().unwrap().get().min(8);
    let heavy =
        Vec::from_iter((1..=cores).map(|digit| submit(&site, &daemon, &format!("app*{digit}"), &busy)));
    heavy.iter().for_each(|deployment| _ = site.await_status(&daemon, deployment, "running"));
    site.await_status(&daemon, &submit(&site, &daemon, "other", "{command: 'true'}"), "ready");
    for deployment in &heavy {
        assert!(site.read(&daemon, &["stop", deployment])["progress"].as_u64().unwrap() < 50);
        assert!(site.await_status(&daemon, deployment, "error")["nodes"]["stopped"].as_u64().unwrap() > 100);
    }
}

#[test]
fn deployments_that_wait_for_a_node_ask_nothing_until_it_is_their_turn() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    site.controller.send(&two_steps(&site.home));
    let waiting = Vec::from_iter(
        (0..20).map(|turn| deploy(json!({"1": [shell("a", format!("echo {turn} >> ~/turns"))]}))),
    );
    waiting.iter().for_each(|request| site.controller.send(request));
    wait_for("all to wait", || {
        site.database.query("SELECT count(waiting_for) FROM deployments WHERE position > 0") == ["20"]
    });
    let last_question = || {
        site.database.query("SELECT max(query_start) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'SELECT id, uid%'")
    };
    let before = last_question();
    stays("nobody asks for its nodes", || last_question() <= before || last_question() == [""]);

    site.home.release("first");
    site.controller.await_end(&waiting[19]);
    assert_eq!(site.home.read("turns"), String::from_iter((0..20).map(|turn| format!("{turn}\n"))));
}

#[test]
fn idle_connections_take_little_memory_leave_files_for_deployments_and_are_closed() {
    let mut site = site();
    let unlimited = site.serve_command();
    let mut limited = site.home.command("prlimit");
    limited.args(["--nofile=256", DROVER]).args(unlimited.get_args());
    limited.envs(unlimited.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let daemon = Daemon::start(limited, &site.home);
    let before = daemon.peak_mib();
    let mut idle = Vec::from_iter(
        (0..150).map(|_| TcpStream::connect(daemon.url().trim_start_matches("http://")).unwrap()),
    );
    assert_eq!(
        site.controller.deploy(&deploy(json!({"1": [shell("a", "true")]}))).outcome(),
        "ready: 1=ready"
    );
    assert!(daemon.peak_mib() < before + 30, "{before} MiB grew to {}", daemon.peak_mib());
    idle[0].set_read_timeout(Some(PATIENCE)).unwrap();
    idle[0].read_to_end(&mut Vec::new()).expect("the daemon to close it");
}
