//! `copy` and `template` reach their node once for many small files, with Ansible's results.

use std::os::unix::fs::symlink;

use drover_testkit::{Ansible, Host, Marks, Scratch, Site, wait_for};
use serde_json::Value;

use crate::{DROVER, check_out, expect, run, serve, submit, write_play, write_program};

/// These name temporary files, are Python's own, or warn of a template for a task's arguments.
const INCIDENTAL: [&str; 4] = ["src", "invocation", "exception", "warnings"];

/// The results, and the files that are left.
fn copied_by(ansible: Ansible, program: &[&str]) -> (Vec<Value>, String) {
    let home = Scratch::new();
    home.write("play.yml", include_str!("copies.yml"));
    home.write("templates/c.j2", "{{ inventory_hostname }}\n");
    home.write("files/a.txt", "one\n");
    write_program(&home, "files/b.sh", "true");
    for large in ["files/large", "files/tree/sub/large"] {
        home.write(large, "0123456789".repeat(10_000));
    }
    for name in ["1", "2.conf", "sub/3", "sub/deep/4"] {
        home.write(format!("files/tree/{name}"), name);
    }
    std::fs::create_dir(home.join("files/tree/hollow")).unwrap();
    symlink("1", home.join("files/tree/link")).unwrap();

    let mut command = home.command(program[0]);
    ansible.lend(&mut command).args(&program[1..]).args(["play.yml", "-i", "h1,", "-c", "local", "-e"]);
    expect(0, command.arg(format!("ansible_python_interpreter={}", ansible.program("python").display())));
    let results = home.read("results.json").replace(home.path().to_str().unwrap(), "");
    let mut results: Vec<Value> = serde_json::from_str(&results).unwrap();
    for result in results.iter_mut().map(|result| result.as_object_mut().unwrap()) {
        let of_a_folder = result.get("item").is_some_and(|item| item["src"] == "tree/");
        // The order of a folder's files is the file system's.
        result.retain(|key, _| !(INCIDENTAL.contains(&key.as_str()) || of_a_folder && key == "checksum"));
    }
    let list = "cd out; find . -printf '%p %y %m %l\\n' | sort; find . -type f | sort | xargs -d '\\n' cksum";
    (results, expect(0, home.command("sh").args(["-c", list])))
}

#[test]
fn copies_give_ansibles_results_and_files_with_each_ansible_core() {
    Ansible::each(|ansible| {
        let ours = copied_by(ansible, &[DROVER, "run"]);
        let theirs = copied_by(ansible, &[ansible.program("ansible-playbook").to_str().unwrap()]);
        assert_eq!((&ours.1, ours.0.len()), (&theirs.1, theirs.0.len()));
        let different = Vec::from_iter(ours.0.iter().zip(&theirs.0).filter(|(ours, theirs)| ours != theirs));
        let shown = String::from_iter(different.iter().map(|(ours, theirs)| format!("{ours}\n{theirs}\n\n")));
        assert!(different.is_empty(), "{shown}");
    });
}

#[test]
fn a_folder_of_small_files_takes_one_attempt() {
    let site = Site::new(DROVER);
    site.list_local(["h1"]);
    let (daemon, out) = (serve(&site, &[]), site.home.join("out"));
    (0..300).for_each(|number| {
        _ = site.home.write(format!("project/files/many/{}/{number}", number % 7), "text")
    });
    // With plugins of its own, drover asks Ansible what each full name means, which loads that plugin.
    site.home.write("project/action_plugins/own.py", "");
    let task = format!("- ansible.builtin.copy: {{src: many/, dest: '{}/'}}", out.display());
    for _ in ["new", "unchanged"] {
        let id = submit(&site, &daemon, &task, &["-e", "ansible_python_interpreter=python3"]);
        site.await_status(&daemon, &id, "ready");
        let tasks = site.read(&daemon, &["tasks", &id, "h1"]);
        let attempts = tasks.as_array().unwrap().iter().filter_map(|task| task["attempts"].as_array());
        assert_eq!(attempts.flatten().count(), 1, "{tasks}");
    }
    assert_eq!(site.home.read("out/5/299"), "text");
}

#[test]
fn a_random_text_is_written_once_though_the_daemon_dies_meanwhile() {
    let (site, host) = (Site::new(DROVER), Host::start());
    check_out(&site.home, &[&host]);
    let mut daemon = serve(&site, &[]);
    site.home.write("templates/token.j2", "{{ 1000000000 | random }} {{ now() }}");
    let task = format!(
        "    - {{template: {{src: token.j2, dest: /tmp/token, validate: \"sh -c '{}' %s\"}}, register: made}}
    - {{stat: {{path: /tmp/token}}, register: found, failed_when: found.stat.checksum != made.checksum}}",
        host.held("check")
    );
    write_play(&site.home, &task);
    let id = site.ask(&daemon, &["submit", "play.yml"]);
    wait_for("the check", || host.count("check") > 0);
    daemon.crash();
    host.finish("check");
    daemon.restart();
    site.await_status(&daemon, &id, "ready");
    assert_eq!(host.runs("check"), (1, 1));
}

#[test]
fn a_file_of_more_than_half_the_free_disk_fits() {
    let (home, host) = (Scratch::new(), Host::start());
    check_out(&home, &[&host]);
    host.run("fallocate -l $(($(df --output=avail -B1 /root | tail -1) - 60000000)) /root/filler");
    home.write("files/image", "0123456789".repeat(4_000_000));
    write_play(&home, "    - copy: {src: image, dest: /root/image}");
    expect(0, &mut run(&home, "play.yml"));
    assert_eq!(host.run("stat -c '%s %h %a' /root/image"), "40000000 1 644\n");
}
