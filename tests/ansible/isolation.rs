//! One playbook takes neither its daemon nor other deployments with it.

use drover_testkit::{Daemon, Host, Marks, Site, wait_for};

use crate::{DROVER, serve, submit};

/// A condition that ends the daemon each time that it is evaluated, as a lack of memory would.
fn submit_killer(site: &Site, daemon: &Daemon) -> String {
    let home = site.home.folder();
    let script = format!(
        "until [ -s {home}/victim ]; do sleep 0.05; done; pid=$(cat {home}/victim); rm {home}/victim; kill -9 $pid; sleep 60"
    );
    site.home.write("project/kill.sh", script);
    submit(site, daemon, "- {ping: , when: \"lookup('pipe', 'sh kill.sh') == ''\"}", &["--limit", "h1"])
}

fn await_death(site: &Site, daemon: &mut Daemon) {
    site.home.write("victim", daemon.id().to_string());
    daemon.await_exit();
}

#[test]
fn a_deployment_is_set_aside_at_its_third_dead_daemon_and_a_bystander_goes_on() {
    let site = Site::new(DROVER);
    let mut daemon = serve(&site, &[]);
    site.list_local(["h1", "h2"]);
    let bystander =
        submit(&site, &daemon, &format!("- shell: {}", site.home.held("gate")), &["--limit", "h2"]);
    site.home.await_mark("gate");
    let killer = submit_killer(&site, &daemon);
    let column = |name: &str, id: &str| {
        site.database.query(&format!("SELECT {name} FROM deployments WHERE id::text LIKE '{id}%'")).concat()
    };
    wait_for("it to have its node", || column("state", &killer) == "running");
    for _ in 0..3 {
        await_death(&site, &mut daemon);
        daemon.restart();
    }
    wait_for("it to be set aside", || column("set_aside", &killer).contains("3 daemons in a row"));
    site.home.release("gate");
    site.await_status(&daemon, &bystander, "ready");
    site.ask(&daemon, &["stop", "--kill", &killer]);
    site.await_status(&daemon, &killer, "error");
}

#[test]
fn a_kill_or_the_daemons_death_ends_a_lookup_that_hangs() {
    let site = Site::new(DROVER).on_sqlite();
    let (home, mut daemon) = (&site.home, serve(&site, &[]));
    site.list_local(["h1"]);
    home.write("project/hang.sh", format!("echo $$ >> {}/pids; exec sleep 300", home.folder()));
    let id = submit(&site, &daemon, "- debug: msg={{ lookup('pipe', 'sh hang.sh') }}", &[]);
    let await_lookup =
        |number| wait_for("the lookup", || home.read("pids").lines().nth(number).map(str::to_owned));
    let await_end = |pid: &str| {
        wait_for("the lookup to end", || {
            std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty()
        });
    };
    let first = await_lookup(0);
    daemon.restart();
    await_end(&first);
    let second = await_lookup(1);
    site.ask(&daemon, &["stop", "--kill", &id]);
    await_end(&second);
}

#[test]
fn results_past_the_limit_fail_their_tasks_and_one_that_is_replaced_counts_once() {
    let site = Site::new(DROVER).on_sqlite();
    let daemon = serve(&site, &[("DROVER_MAX_KEPT_BYTES", "3500000")]);
    site.list_local(["h1", "h2", "h3"]);
    let large = "shell: \"head -c 1000000 /dev/zero | tr '\\\\0' a\"";
    let again = format!("- {{{large}, register: same}}\n").repeat(3)
        + "- assert: {that: same.stdout | length == 1000000}\n";
    site.await_status(&daemon, &submit(&site, &daemon, &again, &[]), "ready");
    let more = [
        format!("{again}- {{{large}, register: other}}"),
        format!("{again}- set_fact: {{copy: '{{{{ same.stdout }}}}'}}"),
        format!("- {{{large}, register: all, loop: [1, 2, 3, 4]}}"),
    ];
    for tasks in more {
        let id = submit(&site, &daemon, &tasks, &[]);
        site.await_status(&daemon, &id, "error");
        let status = site.ask(&daemon, &["status", &id]);
        assert!(status.contains("3500000 bytes (max_kept_bytes)"), "{status}");
    }
}

#[test]
fn a_result_that_a_full_disk_has_cut_fails_its_task() {
    let (site, host) = (Site::new(DROVER).on_sqlite(), Host::start());
    let daemon = serve(&site, &[]);
    site.list_host("h1", &host);
    let tasks = "- {shell: 'touch /run/begun; until [ -e /run/gate ]; do sleep 0.05; done; seq 20000', register: lines}
- debug: msg={{ lines.stdout_lines | length }}";
    let id = submit(&site, &daemon, tasks, &[]);
    wait_for("the command", || host.read("/run/begun"));
    host.fill_disk();
    host.write("/run/gate", "");
    site.await_status(&daemon, &id, "error");
    let status = site.ask(&daemon, &["status", &id]);
    assert!(status.contains("could not store all that it printed"), "{status}");
}

#[test]
fn a_template_with_a_random_part_goes_on_after_a_restart() {
    let site = Site::new(DROVER).on_sqlite();
    let (home, mut daemon) = (&site.home, serve(&site, &[]));
    site.list_local(["h1"]);
    home.write("project/text.j2", "{{ 999999999999 | random }} {{ template_run_date }}");
    let (gate, folder) = (home.write("gate.sh", home.held("gate")), home.folder());
    let tasks = format!(
        "- {{template: {{src: text.j2, dest: {folder}/text, validate: 'sh {} %s'}}, register: made}}
- assert: {{that: \"made is changed and made.checksum == lookup('file', '{folder}/text', rstrip=false) | hash('sha1')\"}}",
        gate.display()
    );
    let id = submit(&site, &daemon, &tasks, &[]);
    home.await_mark("gate");
    daemon.restart();
    home.release("gate");
    site.await_status(&daemon, &id, "ready");
    assert_eq!(home.runs("gate"), (1, 1));
}
