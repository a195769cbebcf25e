//! A helper that is missing or misbehaves costs one task, or one playbook, and says why.

use drover_testkit::Ansible;
use serde_json::json;

use crate::{DROVER, expect, local_checkout, recap, run, write_play};

#[test]
fn one_that_dies_hangs_or_garbles_fails_one_task_of_one_host() {
    for (failure_text, cause) in
        [("die", "died"), ("hang", "gave no answer within 15 s"), ("scribble", "answered with rubbish")]
    {
        let home = local_checkout();
        let first = format!(
            "    - debug: msg={{{{ ('{failure_text}' if inventory_hostname == 'h1' else 'print') | misbehave }}}}"
        );
        write_play(&home, &format!("{first}\n    - debug: msg={{{{ 'later' | shout }}}}"));
        let printed = expect(2, run(&home, "play.yml").env("DROVER_ANSIBLE__ANSWER_SECONDS", "15"));
        assert!(printed.contains(&format!("the helper for ansible-core {cause}")), "{printed}");
        assert_eq!(json!(recap::read(&printed)), json!({"h1": {"failed": 1}, "h2": {"ok": 2}}));
    }
}

#[test]
fn without_ansible_core_a_playbook_that_needs_it_is_refused_with_the_remedy() {
    let home = local_checkout();
    write_play(&home, "    - shell: touch made\n    - lineinfile: {path: made, line: a}");
    let printed = expect(4, run(&home, "play.yml").env("DROVER_ANSIBLE__ENABLED", "false"));
    assert!(printed.contains("`lineinfile` is not supported without ansible-core; install it"), "{printed}");
    assert!(!home.join("made").exists());
}

#[test]
fn the_doctor_shows_the_version_the_interpreter_and_the_collections() {
    let home = local_checkout();
    let printed = expect(0, Ansible::NEWEST.lend(&mut home.command(DROVER)).arg("doctor"));
    for fact in [Ansible::NEWEST.0, "bin/python", "collections"] {
        assert!(printed.contains(fact), "{printed}");
    }
}

#[test]
fn a_run_that_needs_no_plugin_starts_no_helper_until_the_installation_has_changed() {
    let home = drover_testkit::Scratch::new();
    home.write("inventory.ini", "here ansible_connection=local");
    write_play(&home, "  - command: 'true'");
    let (python, starts) = (drover_testkit::Ansible::NEWEST.program("python"), home.join("starts"));
    let counting = home.write("python", format!("#!/bin/sh\necho >> {starts:?}\nexec {python:?} \"$@\"\n"));
    expect(0, home.command("chmod").arg("+x").arg(&counting));
    let starts_after_a_run = || {
        expect(0, run(&home, "play.yml").env("DROVER_ANSIBLE__PYTHON", &counting));
        home.read("starts").len()
    };
    assert_eq!([starts_after_a_run(), starts_after_a_run()], [1, 1]);
    let manifest = ".ansible/collections/ansible_collections/shop/tools/MANIFEST.json";
    home.write(manifest, r#"{"collection_info": {"version": "1.0.0"}}"#);
    assert_eq!([starts_after_a_run(), starts_after_a_run()], [2, 2]);
    home.write("ansible.cfg", "[defaults]\ninterpreter_python = /usr/bin/python3");
    assert_eq!(starts_after_a_run(), 3);
}
