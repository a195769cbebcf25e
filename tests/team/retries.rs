//! What a retry remembers, and running a release again.

use drover_testkit::wait_for;

use crate::office::{CHECK, INSTALL, Office, assert_says, each, expect};

const RELEASE: &str = r#"
- hosts: web1,web2
  gather_facts: false
  vars:
    note: ">> {{ office }}/events"
  tasks:
    - shell: echo migrate {{ note }}; echo schema-9
      run_once: true
      register: migration
    - shell: echo {{ inventory_hostname }}-key
      register: key
    - copy: {content: new, dest: "{{ office }}/{{ inventory_hostname }}.conf"}
      notify: restart
    - shell: echo prepare {{ inventory_hostname }} {{ note }}
    - name: check
      shell: test ! -e {{ office }}/broken-{{ inventory_hostname }}
    - shell: echo {{ inventory_hostname }} has {{ migration.stdout }} {{ hostvars.web1.key.stdout }} {{ note }}
  handlers:
    - name: restart
      shell: echo restart {{ inventory_hostname }} {{ note }}
"#;

/// Lets the release fail on `web2`, mends that, and forgets the events so far.
fn half_released() -> (Office, String) {
    let office = Office::new("");
    office.home.write("release.yml", RELEASE);
    office.set("broken-web2");
    let id = office.deploy("release.yml", "error");
    ["broken-web2", "events"].iter().for_each(|flag| office.clear(flag));
    (office, id)
}

#[test]
fn a_retry_keeps_values_and_handlers_and_does_not_migrate_again() {
    let (office, id) = half_released();
    office.ask(&format!("retry {id} --watch"));
    assert_eq!(office.events(), ["prepare web2", "web2 has schema-9 web1-key", "restart web2"]);
}

#[test]
fn a_retry_from_the_failure_repeats_nothing_that_passed_even_if_it_is_retried_itself() {
    let (office, id) = half_released();
    office.set("broken-web2");
    let retry = office.ask(&format!("retry {id} --from-failure"));
    office.await_state(&retry, "error");
    office.clear("broken-web2");
    office.ask(&format!("retry {retry} --from-failure --watch"));
    assert_eq!(office.events(), ["web2 has schema-9 web1-key", "restart web2"]);
}

#[test]
fn a_host_that_has_run_its_always_goes_on_at_the_start_of_the_block() {
    let office = Office::new("");
    let note = |word: &str| format!("{{shell: 'echo {word} >> {{{{ office }}}}/events'}}");
    let block = format!(
        "{{block: [{}, {{shell: 'test ! -e {{{{ office }}}}/broken'}}], always: [{}]}}",
        note("drain"),
        note("enlist")
    );
    office.home.write(
        "block.yml",
        format!("[{{hosts: web1, gather_facts: no, tasks: [{}, {block}]}}]", note("fetch")),
    );
    office.set("broken");
    let id = office.deploy("block.yml", "error");
    office.clear("broken");
    office.ask(&format!("retry {id} --from-failure --watch"));
    assert_eq!(office.events(), ["fetch", "drain", "enlist", "drain", "enlist"]);
}

#[test]
fn a_retry_uses_mended_files_only_when_it_is_given_them() {
    let (office, id) = half_released();
    office.home.write("release.yml", RELEASE.replace("echo prepare", "echo {{ verb }}"));
    office.ask(&format!("retry {id} --playbook release.yml -e verb=mended --watch"));
    assert_eq!(office.events(), ["mended web2", "web2 has schema-9 web1-key", "restart web2"]);
}

#[test]
fn a_retry_that_would_undo_newer_work_needs_force() {
    let (office, id) = half_released();
    let newer = office.deploy("bounce.yml -l web2", "ready");
    assert_says(&office.refusal(&format!("retry {id}")), &["web2", &newer[..8], "force"]);
    office.ask(&format!("retry {id} --force --watch"));
}

#[test]
fn a_redeploy_runs_the_stored_files_and_variables_under_the_same_labels() {
    let office = Office::new("");
    let play =
        "[{hosts: web, gather_facts: no, tasks: [shell: 'echo {{ release }} >> {{ office }}/events']}]";
    office.home.write("release.yml", play);
    let old = office.deploy("release.yml -l web1,web2 -e release=1 --label release=1", "ready");
    office.home.write("release.yml", play.replace("echo", "echo new"));
    office.deploy("release.yml -l web1,web2 -e release=2 --label release=2", "ready");
    office.await_state(&office.ask(&format!("redeploy {old} --limit web2")), "ready");
    assert_eq!(office.events(), ["1", "1", "new 2", "new 2", "1"]);
    let hosts = office.read("fleet web1,web2");
    assert_eq!([&hosts[0]["labels"]["release"], &hosts[1]["labels"]["release"]], ["2", "1"]);
}

#[test]
fn a_retry_waits_at_the_canary_that_was_rejected() {
    let office = Office::new("");
    office.set_vars("drover_pause_after: 1, drover_approvals: 1");
    let id = office.ask("submit bounce.yml -l web1,web2,web3");
    office.await_holds(&id, &["canary-1"]);
    expect(0, &mut office.command("lead", &format!("reject {id}")));
    office.await_state(&id, "error");
    let retry = office.ask(&format!("retry {id}"));
    wait_for("the canary to hold again", || {
        each(&office.read(&format!("status {retry}"))["holds"], "name").concat().starts_with("canary")
    });
    assert_eq!(office.events(), ["down web1", "up web1"]);
    expect(0, &mut office.command("lead", &format!("approve {retry}")));
    office.await_state(&retry, "ready");
}

#[test]
fn a_retry_waits_at_a_pause_that_was_not_passed() {
    for (is_second, flags) in [(false, ""), (false, " --from-failure"), (true, " --from-failure")] {
        let office = Office::new("");
        office.write_play(
            "site.yml",
            "web1",
            "",
            &["{command: 'true'}", "{pause: {prompt: go on}}", INSTALL],
        );
        let await_pause = |id: &str| {
            wait_for("the pause", || {
                each(&office.read(&format!("status {id}"))["holds"], "name").concat().starts_with("task")
            })
        };
        let mut id = office.ask("submit site.yml");
        await_pause(&id);
        office.ask(&format!("stop {id}"));
        office.await_state(&id, "error");
        if is_second {
            // This retry would have met the pause again, had it begun.
            let blocker = office.ask("submit site.yml");
            await_pause(&blocker);
            id = office.ask(&format!("retry {id}"));
            for id in [&id, &blocker] {
                office.ask(&format!("stop {id}"));
                office.await_state(id, "error");
            }
        }
        let retry = office.ask(&format!("retry {id}{flags}"));
        await_pause(&retry);
        assert_eq!(office.events(), [""; 0]);
        office.ask(&format!("resume {retry}"));
        office.await_state(&retry, "ready");
    }
}

#[test]
fn a_retry_starts_no_handler_once_the_limit_is_exceeded() {
    let office = Office::new("");
    let head = format!(
        "max_fail_percentage: 30, handlers: [{}],",
        INSTALL.replace("{shell", "{name: restart, shell")
    );
    office.write_play("site.yml", "web1,web2,web3", &head, &["{command: 'true', notify: restart}", CHECK]);
    office.set("broken-web3");
    let id = office.deploy("site.yml", "error");
    office.await_state(&office.ask(&format!("retry {id} --from-failure")), "error");
    assert_eq!(office.events(), [""; 0]);
}

#[test]
fn a_retry_that_has_waited_does_not_undo_what_ran_meanwhile() {
    let (office, id) = half_released();
    office.set("held-web2");
    office.ask("submit bounce.yml -l web2");
    office.await_event("down web2");
    let retry = office.ask(&format!("retry {id}"));
    office.clear("held-web2");
    assert_says(office.await_state(&retry, "error")["reason"].as_str().unwrap(), &["undo newer work"]);
    assert_eq!(office.events(), ["down web2", "up web2"]);
}

#[test]
fn a_retry_waits_for_the_time_that_its_original_was_planned_for() {
    let office = Office::new("");
    let planned = office.ask("submit bounce.yml --at 1h");
    office.ask(&format!("stop {planned}"));
    office.await_state(&planned, "error");
    office.await_holds(&office.ask(&format!("retry {planned}")), &["schedule"]);
}
