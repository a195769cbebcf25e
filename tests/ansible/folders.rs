//! How long a daemon keeps its copy of a project, and what may be written there.

use std::path::PathBuf;

use drover_testkit::{Host, Marks, Signal, Site, stays, wait_for};

use crate::{DROVER, expect, serve, submit};

fn folders(site: &Site) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(site.home.join(".local/state/drover/projects")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".tenants")).collect()
}

#[test]
fn a_project_outlasts_a_restart_and_what_tasks_wrote_expires_with_the_deployment() {
    let site = Site::new(DROVER).on_sqlite();
    let (home, mut daemon) = (&site.home, serve(&site, &[("DROVER_RETENTION_SECONDS", "8")]));
    site.list_local(["h1"]);
    ["version", "removed", "payload"]
        .iter()
        .for_each(|name| _ = home.write(format!("project/{name}"), "old\n"));
    let (seen, held) = (home.join("seen"), home.held("gate"));
    let tasks = format!(
        "- shell: cd {{{{ playbook_dir }}}}; echo new > version; rm removed; touch fetched
- shell: {held}; cat {{{{ playbook_dir }}}}/payload > {0}; echo >> {0}.done
- shell: cd {{{{ playbook_dir }}}}; cat version >> {0}; test ! -e removed",
        seen.display()
    );
    let id = submit(&site, &daemon, &tasks, &[]);
    home.await_mark("gate");
    daemon.signal(Signal::TERM);
    daemon.await_exit();
    home.release("gate");
    home.await_mark("seen.done");
    daemon.restart();
    site.await_status(&daemon, &id, "ready");
    assert_eq!(home.read("seen"), "old\nnew\n");
    let folder = folders(&site).pop().unwrap();
    wait_for("the snapshot to go", || !folder.join("site.yml").exists());
    assert!(folder.join("fetched").exists());
    // A host's last good deployment stays.
    submit(&site, &daemon, "- command: 'true'", &[]);
    wait_for("the rest to expire", || !folder.exists());
}

#[test]
fn a_key_in_the_project_stays_until_the_last_stray_is_dead() {
    let (site, host) = (Site::new(DROVER), Host::start());
    let daemon = serve(&site, &[("DROVER_NODES__RECONNECT_SECONDS", "1")]);
    let line = host.inventory_line("h1");
    let key = line.split(' ').find_map(|word| word.strip_prefix("ansible_ssh_private_key_file=")).unwrap();
    std::fs::copy(key, site.home.write("project/deploy.key", "")).unwrap();
    site.list([line.replace(key, "'{{ playbook_dir }}/deploy.key'")]);
    let id = submit(&site, &daemon, &format!("- shell: {}", host.held("gate")), &[]);
    host.await_mark("gate");
    host.cut_link();
    site.ask(&daemon, &["stop", "--kill", &id]);
    site.await_status(&daemon, &id, "error");
    assert_eq!(site.database.query("SELECT uid FROM strays"), ["h1"]);
    (0..3).for_each(|_| stays("the key is there", || folders(&site)[0].join("deploy.key").exists()));
    host.restore_link();
    wait_for("the node to be free", || site.database.query("SELECT uid FROM claims").is_empty());
    wait_for("the project to go", || folders(&site).is_empty());
}

#[test]
fn a_deployment_that_waits_has_no_python_and_no_copy_of_its_project() {
    let site = Site::new(DROVER).on_sqlite();
    let mut daemon = serve(&site, &[]);
    site.list_local(["h1"]);
    let later = [(); 3].map(|()| submit(&site, &daemon, "- ping:", &["--at", "5h"]));
    wait_for("all three to wait", || daemon.log().matches("it is scheduled for").count() == 3);
    daemon.signal(Signal::TERM);
    daemon.await_exit();
    daemon.restart();
    wait_for("all three to be taken up", || daemon.log().matches("it is scheduled for").count() == 6);
    assert_eq!(folders(&site), [""; 0].map(PathBuf::from));
    expect(
        1,
        site.home.command("pgrep").args(["--full", "drover-helper", "--parent", &daemon.id().to_string()]),
    );
    site.ask(&daemon, &["stop", &later[0]]);
    site.await_status(&daemon, &later[0], "error");
    let soon = submit(&site, &daemon, "- ping:", &["--at", "5s"]);
    site.await_status(&daemon, &soon, "ready");
}

#[test]
fn a_password_is_not_made_where_the_next_submission_would_lack_it() {
    let site = Site::new(DROVER).on_sqlite();
    let (home, daemon) = (&site.home, serve(&site, &[]));
    site.list_local(["h1"]);
    let task = |term: &str| {
        format!("- shell: echo '{{{{ lookup('password', '{term}') }}}}' >> {}/used\n", home.folder())
    };
    home.write("project/credentials/sent", "old\n");
    for term in ["credentials/new", "credentials/sent encrypt=sha256_crypt", "../beside"] {
        let id = submit(&site, &daemon, &task(term), &[]);
        site.await_status(&daemon, &id, "error");
        let status = site.ask(&daemon, &["status", &id]);
        assert!(status.contains("the `password` lookup would write"), "{status}");
    }
    let outside = format!("{}/kept", home.folder());
    let tasks = ["credentials/sent", &outside, "credentials/seeded seed=a", "/dev/null"].map(task).concat();
    site.await_status(&daemon, &submit(&site, &daemon, &tasks, &[]), "ready");
    assert!(home.read("used").starts_with(&format!("old\n{}", home.read("kept"))));
    assert_eq!(home.read("used").lines().count(), 4);
}

#[test]
fn many_files_are_stored_whole_and_only_once() {
    for site in [Site::new(DROVER), Site::new(DROVER).on_sqlite()] {
        let (home, daemon) = (
            &site.home,
            serve(&site, &[("DROVER_ANSIBLE__ENABLED", "false"), ("DROVER_LEASE_SECONDS", "30")]),
        );
        site.list_local(["h1"]);
        home.write(
            "project/files/large",
            String::from_iter((0..1_000_000).map(|number| format!("{number}\n"))),
        );
        for count in [600, 900] {
            (0..count).for_each(|number| {
                _ = home.write(format!("project/files/{number}"), (number % 700).to_string())
            });
            let tasks =
                format!("- command: diff -r {{{{ playbook_dir }}}}/files {}/project/files", home.folder());
            site.await_status(&daemon, &submit(&site, &daemon, &tasks, &[]), "ready");
        }
    }
}
