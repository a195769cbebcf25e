//! What is where, and one command everywhere.

use crate::office::{Office, assert_says, each, expect};

#[test]
fn the_fleet_shows_the_release_that_last_ended_well_and_ignores_rehearsals() {
    let office = Office::new("");
    office.deploy("bounce.yml -l web1,web2,web3 --label release=1.0", "ready");
    office.set("broken-web2");
    let failed = office.deploy("bounce.yml -l web1,web2,web3 --label release=2.0", "error");
    office.deploy("bounce.yml --check --label release=3.0", "ready");

    let hosts = office.read("fleet web[0:3]");
    assert_eq!(each(&hosts, "state"), ["ready", "error", "stopped", "null"]);
    let table = office.ask("fleet web[0:2] --label release");
    let ends = table.lines().skip(1).map(|line| (&line[..4], line.rsplit(' ').next().unwrap()));
    assert_eq!(Vec::from_iter(ends), [("web1", "2.0"), ("web2", "1.0"), ("web3", "1.0")]);
    assert_eq!(each(&office.read("list --label release=2.0"), "id"), [&failed]);
    assert_says(&office.ask("history web2 --since 1d"), &["ci", "release=1.0", "release=2.0"]);

    office.database.query("DELETE FROM deployments");
    assert_eq!(office.read("fleet web[0:3]"), hosts, "it outlives retention");
}

#[test]
fn a_submission_from_git_is_labelled_and_shown_without_its_secrets() {
    let office = Office::new("");
    office.home.write(".gitignore", "*\n!bounce.yml\n");
    let git = |line: &str| expect(0, office.home.command("git").args(line.split(' ')));
    git("init --quiet");
    git("add bounce.yml");
    git("-c user.name=ci -c user.email=ci@example.org commit --quiet --message first");
    let id = office.deploy("bounce.yml -l web1 -e release=7 -e db_password=hunter2 --reason launch", "ready");
    let labels = &office.read(&format!("status {id}"))["labels"];
    assert_eq!([&labels["git.commit"], &labels["git.clean"]], [&git("rev-parse HEAD"), "true"]);
    let shown = office.ask(&format!("show {id}"));
    assert_says(&shown, &["bounce.yml", "web1", "release", "launch", "ci"]);
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_delegate_has_the_deployment_in_its_history() {
    let office = Office::new("");
    office.home.write(
        "drain.yml",
        "[{hosts: web1, gather_facts: no, tasks: [{shell: 'true', delegate_to: localhost}]}]",
    );
    let id = office.deploy("drain.yml", "ready");
    assert_says(&office.ask("history localhost"), &[&id[..8], "delegate"]);
}

#[test]
fn exec_shows_equal_answers_once_here_and_on_a_daemon_and_obeys_the_guards() {
    let office = Office::guarded("max_down = 2");
    let events = office.home.join("events");
    let note = |word: &str| format!("echo {word} {{{{inventory_hostname}}}} >>{}", events.display());
    let on_the_daemon = format!("exec web --server {}", office.daemon.url());
    for mut exec in [office.local_command("exec web"), office.command("ci", &on_the_daemon)] {
        let printed = expect(0, exec.args(["--", "echo", "'{{ 6 * 7 }}'", "|", "tr", "6", "9"]));
        assert_says(&printed, &["web[1-6] (6)", "{{ 9 * 7 }}"]);
        assert_eq!(printed.matches("* 7").count(), 1, "{printed}");
    }
    let script = format!("{}; {}; test {{{{rack}}}} != c", note("down"), note("up"));
    let printed = expect(2, office.command("ci", &on_the_daemon).args(["-m", "shell", "-a", &script]));
    assert_says(&printed, &["web[1-4] (4)", "web[5-6] (2)"]);
    assert!(office.most_down() <= 2 && office.events().len() == 12);
    assert_says(&expect(4, &mut office.local_command("exec wbe -- true")), &["wbe"]);
    assert_eq!(office.read("list").as_array().unwrap().len(), 3);
}

#[test]
fn a_project_that_holds_drovers_own_state_does_not_take_it_along() {
    let office = Office::new("");
    office.home.write(".local/state/drover/private", "");
    let look =
        "[{hosts: web1, gather_facts: no, tasks: [shell: 'test -e look.yml -a ! -e .local/state/drover']}]";
    office.home.write("look.yml", look);
    office.deploy("look.yml", "ready");
}
