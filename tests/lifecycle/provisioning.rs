//! `image_provision`, the task types of the stock graphs, and the host keys that they change.

use drover_testkit::request::{chain, deploy, envelope, shell};
use drover_testkit::{Cobbler, Host, Marks, Site, wait_for};
use serde_json::{Value, json};

use crate::DROVER;
use crate::cluster::{Cluster, give_a_disk, install, is_intact, mac, public_key};

pub(crate) fn description(uid: usize) -> Value {
    json!({
        "uid": uid.to_string(), "slave_name": format!("node-{uid}"), "hostname": format!("node-{uid}.example.com"),
        "profile": "ubuntu_target", "netboot_enabled": "1", "name_servers": "\"127.0.0.1\"",
        "power_type": "ssh", "power_user": "root", "power_address": format!("127.0.9.{uid}"),
        "kernel_options": {"netcfg/choose_interface": mac(uid)},
        "ks_meta": {"mco_identity": uid, "auth_key": "\"\"", "pm_data": {"kernel_params": "console=tty0 quiet"}},
        "interfaces": {"eth0": {
            "mac_address": mac(uid), "ip_address": format!("127.0.9.{uid}"), "netmask": "255.255.255.0",
            "dns_name": format!("node-{uid}.example.com"), "static": "0",
        }},
        "interfaces_extra": {"eth0": {"onboot": "yes"}},
    })
}

pub(crate) fn provisioning(engine: &Value, uids: &[usize]) -> Value {
    let nodes = Value::from_iter(uids.iter().copied().map(description));
    envelope(
        "image_provision",
        "provision_resp",
        json!({"provisioning_info": {"engine": engine, "nodes": nodes}}),
    )
}

fn task(task_type: &str, parameters: &Value) -> Value {
    json!({"id": task_type, "type": task_type, "parameters": parameters})
}

fn move_to_bootstrap(engine: &Value, uid: usize) -> Value {
    let mut info = description(uid);
    info["engine"] = engine.clone();
    task("move_to_bootstrap", &json!({"provisioning_info": info, "timeout": 180}))
}

#[test]
fn provisioning_registers_writes_and_boots_each_node_through_a_crash_and_within_its_tolerance() {
    let cobbler = Cobbler::start();
    let mut cluster = Cluster::new(&cobbler.host, 3);
    cobbler.add_system("node-1", &mac(1));
    cobbler.add_system("node-20", &mac(2));
    for (uid, command) in [(1, cluster.node(1).held("provision")), (2, cluster.node(2).mark("provision"))] {
        install(
            cluster.node(uid),
            "provision",
            &format!("#!/bin/sh\ncp /tmp/provision.json /srv && {command}\n"),
        );
        cluster.node(uid).write("/etc/nailgun_systemtype", "bootstrap\n");
    }
    install(cluster.node(3), "provision", "#!/bin/sh\nexit 9\n");
    let mut daemon = cluster.serve();
    let mut request = provisioning(&cobbler.engine(), &[1, 2, 3]);
    let build =
        json!({"type": "shell", "uids": ["master"], "parameters": {"cmd": cobbler.host.mark("built")}});
    request["args"]["provisioning_info"]["pre_provision"] = json!([build]);
    request["args"]["provisioning_info"]["fault_tolerance"] = json!([{"uids": ["2", "3"], "percentage": 50}]);

    cluster.site.controller.send(&request);
    // It reboots first, and has no marks to count while it is down.
    wait_for("node 1 to be written", || cluster.node(1).read("/var/tmp/provision"));
    daemon.restart();
    cluster.node(1).release("provision");

    let transcript = cluster.site.controller.await_end(&request);
    assert_eq!(transcript.outcome(), "ready: 1=provisioned 2=provisioned 3=error", "{transcript:#?}");
    assert!(transcript.entries().all(|entry| entry["status"].is_string() && entry["progress"].is_u64()));
    assert!(transcript.cause("3").contains("status 9"), "{}", transcript.cause("3"));
    assert_eq!((cobbler.host.count("built"), cluster.node(1).runs("provision")), (1, (1, 1)));
    let left = |uid| cluster.node(uid).read("/var/log/systems-left").unwrap();
    assert_eq!([1, 2].map(left), ["reprovisioned\nbootstrap\n", "bootstrap\n"]);
    for uid in [1, 2] {
        let uploaded = cluster.node(uid).read("/srv/provision.json").unwrap();
        assert_eq!(serde_json::from_str::<Value>(&uploaded).unwrap(), description(uid));
        assert_eq!(cluster.known_key(uid), Some(public_key(cluster.node(uid))));
    }

    assert_eq!(cobbler.systems(), json!(["node-1", "node-2", "node-3"]));
    let system = cobbler.system("node-2");
    assert_eq!([&system["netboot_enabled"], &cobbler.system("node-3")["netboot_enabled"]], [false, true]);
    assert_eq!(system["interfaces"]["eth0"]["dns_name"], "node-2.example.com");
    assert_eq!(system["name_servers"], json!(["127.0.0.1"]));
    let meta = json!({
        "mco_identity": "2", "auth_key": "", "pm_data": r#"{"kernel_params":"console=tty0 quiet"}"#,
        "interface_extra_eth0_onboot": "yes",
    });
    assert_eq!(system["autoinstall_meta"], meta);
}

#[test]
fn the_types_of_the_stock_graphs_run_and_erase_node_erases_nothing() {
    let cobbler = Cobbler::start();
    let mut cluster = Cluster::provisioned(&cobbler, 2);
    cluster.node(2).write("/etc/nailgun_uid", "17");
    let (_daemon, engine) = (cluster.serve(), cobbler.engine());

    let transcript = cluster.site.controller.deploy(&deploy(json!({"1": [move_to_bootstrap(&engine, 1)]})));
    assert_eq!(transcript.outcome(), "ready: 1=ready", "{}", transcript.error());
    assert_eq!(cluster.node(1).read("/etc/nailgun_systemtype").unwrap(), "bootstrap\n");
    assert_eq!(cobbler.system("node-1")["hostname"], "node-1.example.com");

    give_a_disk(cluster.node(1));
    let transcript = cluster.site.controller.deploy(&deploy(json!({"1": [task("erase_node", &json!({}))]})));
    assert_eq!(transcript.outcome(), "ready: 1=ready", "{}", transcript.error());
    assert!(is_intact(cluster.node(1)) && cluster.node(1).read("/etc/nailgun-agent/nodiscover").is_some());

    let before = cobbler.syncs();
    let hook = json!({"type": "cobbler_sync", "uids": ["master"], "parameters": {"provisioning_info": {"engine": engine}}});
    let transcript =
        cluster.site.controller.deploy(&envelope("execute_tasks", "base_resp", json!({"tasks": [hook]})));
    assert_eq!((transcript.status(), cobbler.syncs()), (Some("ready"), before + 1));

    let transcript = cluster.site.controller.deploy(&deploy(json!({"2": [move_to_bootstrap(&engine, 2)]})));
    assert!(transcript.cause("2").contains("this machine is node 17"), "{transcript:?}");
    assert_eq!(cluster.node(2).read("/var/log/systems-left"), None);
}

#[test]
fn a_cobbler_of_another_version_is_asked_nothing_else() {
    let server = "import xmlrpc.server
cobbler = xmlrpc.server.SimpleXMLRPCServer(('', 8080), logRequests=False)
cobbler.register_function(lambda: 4.0, 'version')
open('/listens', 'w')
cobbler.serve_forever()";
    let master = Host::start();
    master.write("/cobbler.py", server);
    master.run("setsid python3 /cobbler.py > /dev/null 2>&1 &");
    wait_for("the server", || master.read("/listens").is_some());
    let mut cluster = Cluster::new(&master, 0);
    let _daemon = cluster.serve();
    let url = format!("http://{}:8080/", master.address().ip());
    let engine = json!({"url": url, "username": "cobbler", "password": "unused"});
    let sync = task("cobbler_sync", &json!({"provisioning_info": {"engine": engine}}));

    let transcript = cluster.site.controller.deploy(&deploy(json!({"master": [sync]})));
    assert!(transcript.cause("master").contains("it is version 4"), "{transcript:?}");
}

#[test]
fn a_key_that_changes_in_any_other_reboot_is_not_trusted() {
    let master = Host::start();
    let mut cluster = Cluster::new(&master, 1);
    cluster.node(1).write("/etc/nailgun_systemtype", "target\n");
    let (_daemon, key) = (cluster.serve(), cluster.known_key(1));

    let tasks = chain("1", [task("reboot", &json!({})), shell("after", cluster.node(1).mark("after"))]);
    let transcript = cluster.site.controller.deploy(&deploy(json!({"1": tasks})));
    assert!(transcript.cause("1").contains("Host key verification failed"), "{transcript:?}");
    assert_eq!((cluster.known_key(1), cluster.node(1).count("after")), (key, 0));
}

#[test]
fn a_sites_own_mapping_wins_and_needs_no_setting() {
    let (mut site, node) = (Site::new(DROVER), Host::start());
    site.list_host("1", &node);
    let mapping = format!("erase_node = {{ command = \"{}\", runs_on = \"node\" }}", node.mark("own"));
    for (runs, lifecycle) in [(1, true), (2, false)] {
        let _daemon =
            site.serve_with(&format!("[fuel]\nlifecycle = {lifecycle}\n[nodes.site_types]\n{mapping}"));
        let transcript = site.controller.deploy(&deploy(json!({"1": [task("erase_node", &json!({}))]})));
        assert_eq!((transcript.outcome().as_str(), node.count("own")), ("ready: 1=ready", runs));
    }
    assert_eq!(node.read("/etc/nailgun-agent/nodiscover"), None);
}
