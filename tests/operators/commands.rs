//! The command line, against a real daemon.

use drover_testkit::request::uuid_of;
use drover_testkit::{Marks, Port, Process, stays, wait_for};
use serde_json::{Value, json};

use crate::desk::{Desk, MARKUP, VIEWER, each, fleet, printed};

/// Checks for lines, however their columns are padded.
#[track_caller]
pub(crate) fn assert_shows(printed: &str, lines: &[&str]) {
    let squeezed: Vec<_> =
        printed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in lines {
        assert!(squeezed.iter().any(|shown| shown.contains(line)), "no `{line}` in:\n{printed}");
    }
}

#[test]
fn an_exceeded_budget_is_explained_and_a_retry_runs_only_what_is_left() {
    let desk = Desk::new(&[]);
    let request = desk.rollout();
    desk.home.write("rollout.json", request.to_string());
    let id = desk.drover(0, &["submit", "rollout.json", "--reason", "release 4.2"]);
    let (id, prefix) = (id.trim(), &id[..6]);
    desk.await_installs();
    assert_shows(
        &desk.drover(0, &["status", prefix]),
        &["3 running, 1 pending", "web 3 0 1", "LONGEST RUNNING"],
    );
    assert_shows(&desk.drover(4, &["retry", prefix]), &["it has not ended"]);
    desk.fail_rollout(id);

    let status = desk.drover(0, &["status", uuid_of(&request)]);
    let cause = "task \"install\" failed: exit status 7";
    assert_shows(&status, &["web 3 2 1 exceeded", "web-1 error", cause, "on-call release 4.2"]);
    let why = desk.drover(0, &["why", prefix, "lb"]);
    assert_shows(&why, &[&format!("blocked by node web-1: {cause}"), "needs install on node web-1 error"]);
    assert_shows(&desk.drover(0, &["why", prefix, "web-3"]), &["cut short: group \"web\" exceeded"]);
    assert_shows(
        &desk.drover(0, &["tasks", prefix, "web-1"]),
        &["prepare shell ready 1", "start shell blocked"],
    );
    assert_shows(&desk.drover(0, &["tasks", prefix, "web-3"]), &["start shell cancelled"]);
    let stopped = desk.drover(0, &["nodes", prefix, "--state", "stopped,ready", "--group", "web", "--json"]);
    assert_eq!(each(&serde_json::from_str(&stopped).unwrap(), "uid"), ["web-3"]);
    assert_shows(&desk.drover(2, &["watch", prefix]), &[&format!("node web-2 error: {cause}")]);

    desk.home.release("fixed");
    assert_shows(&desk.drover(0, &["retry", prefix, "--watch"]), &["node lb ready", "4 ready"]);
    let runs = ["prepare", "breaking", "slow", "start", "register"].map(|mark| desk.home.count(mark));
    assert_eq!(runs, [3, 4, 1, 3, 1]);
    assert_shows(&desk.drover(4, &["retry", prefix]), &["it has been already"]);
    assert_shows(
        &desk.drover(0, &["history", "web-1"]),
        &["rollout.json on-call ready 2/2", "rollout.json on-call error 2/3"],
    );
    assert_shows(&desk.drover(0, &["list", "--state", "error"]), &["0/4 2 0 rollout.json"]);
}

#[test]
fn a_pause_a_resume_and_a_stop_take_effect_and_are_recorded() {
    let desk = Desk::new(&[]);
    let id = desk.start_rollout();
    desk.drover(0, &["pause", &id, "--reason", "checking the graphs"]);
    desk.home.finish("slow");
    wait_for("web-3 to be idle", || {
        desk.drover(0, &["why", &id, "web-3"])
            .contains("no task may start: paused by on-call: checking the graphs")
    });
    stays("nothing starts in a pause", || desk.home.count("start") == 0);
    desk.drover(0, &["resume", &id]);
    desk.home.await_mark("start");

    desk.drover(0, &["stop", &id, "--reason", "wrong release"]);
    desk.await_state(&id, "stopping");
    desk.drover(0, &["stop", &id, "--kill"]);
    assert_shows(&desk.drover(2, &["watch", &id]), &["stopped by on-call: wrong release"]);
    assert_eq!(desk.home.runs("breaking"), (2, 0));
    let status: Value = serde_json::from_str(&desk.drover(0, &["status", &id, "--json"])).unwrap();
    assert_eq!(each(&status["actions"], "kind"), ["submit", "pause", "resume", "stop", "kill"]);
    assert_eq!(each(&status["actions"], "actor"), ["on-call"; 5]);
}

#[test]
fn following_logs_prints_each_line_once_and_ends_with_the_node() {
    let desk = Desk::new(&[]);
    let id = desk.start_rollout();
    let mut logs = Process::spawn(desk.command(&["logs", "-f", &id, "web-3"]), desk.home.join("logs"));
    wait_for("the output so far", || logs.log().contains("unpacking"));
    desk.home.release("slow");
    assert!(logs.await_exit().success());
    let printed = logs.log();
    let lines: Vec<_> =
        printed.lines().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect();
    let passed = "<== passed";
    assert_eq!(
        lines,
        ["==> prepare", passed, "==> install", "unpacking", "unpacked", passed, "==> start", passed]
    );
    let entry: Value =
        serde_json::from_str(&desk.drover(0, &["logs", &id, "web-3", "install", "--json"])).unwrap();
    assert_eq!(entry["output"], "unpacking\nunpacked\n");
}

#[test]
fn a_watch_outlasts_a_restart_of_the_daemon() {
    let mut desk = Desk::new(&["--lease-seconds", "2"]);
    let id = desk.start_rollout();
    let mut watch = Process::spawn(desk.command(&["watch", &id]), desk.home.join("watch"));
    wait_for("the first update", || watch.log().contains("running"));
    desk.daemon.restart();
    ["fixed", "breaking", "slow"].iter().for_each(|gate| desk.home.release(gate));
    assert!(watch.await_exit().success(), "{}", watch.log());
    assert_shows(&watch.log(), &["Trying again", "4 ready"]);
}

#[test]
fn nothing_from_a_request_or_a_node_can_control_the_terminal() {
    let desk = Desk::new(&[]);
    desk.home.write("request.json", desk.rollout().to_string().replace("install", "in\\u009b2Jstall"));
    let id =
        desk.drover(0, &["submit", "request.json", "--name", "\x1b[2Jname", "--reason", "\x1b]0;owned\x07"]);
    let id = id.trim();
    desk.await_installs();
    desk.fail_rollout(id);
    let asks: [&[&str]; 8] = [
        &["list"],
        &["status", id],
        &["watch", id],
        &["nodes", id],
        &["tasks", id, "web-1"],
        &["why", id, "lb"],
        &["history", "web-1"],
        &["logs", id, "web-1"],
    ];
    for ask in asks {
        for format in [&[][..], &["--json"]] {
            let shown = desk.drover(if ask[0] == "watch" { 2 } else { 0 }, &[ask, format].concat());
            assert!(!shown.replace('\n', "").contains(char::is_control), "{ask:?} printed {shown:?}");
        }
    }
    assert!(desk.drover(0, &["logs", id, "web-1"]).contains(MARKUP));
}

#[test]
fn a_terminal_gets_colour_unless_it_asks_for_none() {
    let desk = Desk::new(&["--simulate"]);
    let id = desk.submit(&fleet(1));
    let on_a_terminal = |variables: &str| {
        let mut script = desk.home.command("script");
        let watch = desk.command(&[]);
        script.envs(watch.get_envs().filter_map(|(name, value)| Some((name, value?)))).env_remove("NO_COLOR");
        let line = format!("env TERM=xterm {variables} '{}' watch {id}", watch.get_program().display());
        printed(0, script.args(["--quiet", "--return", "--command", &line, "/dev/null"]))
    };
    let green = "\x1b[32m";
    assert!(on_a_terminal("").contains(&format!("{green}ready")));
    let plain = on_a_terminal("NO_COLOR=1");
    assert!(plain.contains("1 ready") && !plain.contains(green), "{plain:?}");
}

#[test]
fn long_lists_are_read_to_their_end() {
    let desk = Desk::new(&["--simulate"]);
    desk.home.write("fleet.yml", format!("\u{feff}# A fleet\r\n{}\r\n", fleet(2500)));
    let updates = desk.drover(0, &["submit", "fleet.yml", "--watch", "--json"]);
    let last: Value = serde_json::from_str(updates.lines().last().unwrap()).unwrap();
    assert_eq!(
        desk.drover(0, &["nodes", last["deployment"]["id"].as_str().unwrap()]).lines().count(),
        1 + 2500
    );
}

#[test]
fn each_kind_of_trouble_has_its_exit_status() {
    let desk = Desk::new(&["--simulate"]);
    desk.home.write("good.json", fleet(1).to_string());
    desk.home.write("bad.json", json!({"method": "task_deploy", "args": {"task_uuid": "u"}}).to_string());
    let id = desk.drover(0, &["submit", "good.json"]);
    assert_shows(&desk.drover(3, &["status", "nothing"]), &["there is no deployment nothing"]);
    assert_shows(&desk.drover(3, &["why", id.trim(), "9"]), &["has no node 9"]);
    assert_shows(&desk.drover(4, &["submit", "bad.json"]), &["tasks_graph"]);
    assert_shows(&desk.drover(4, &["submit", "missing.json"]), &["missing.json"]);
    assert_shows(&desk.drover(4, &["submit", "good.json"]), &["nothing was started"]);
    desk.drover(0, &["submit", "good.json", "--again", "--watch"]);
    assert_shows(
        &printed(5, desk.command(&["stop", id.trim()]).env("DROVER_TOKEN", VIEWER)),
        &["is a viewer"],
    );
    desk.drover(5, &["stop", id.trim(), "--token-file", "viewer.token"]);
    let unused = Port::reserve();
    assert_shows(
        &desk.drover(1, &["list", "--server", &unused.address().to_string()]),
        &["no answer from a daemon"],
    );
}

#[test]
fn completions_and_the_manual_know_the_commands() {
    let desk = Desk::new(&[]);
    for arguments in
        [&["completions", "bash"][..], &["completions", "zsh"], &["completions", "fish"], &["man"]]
    {
        assert_shows(&desk.drover(0, arguments), &["retry"]);
    }
    desk.drover(0, &["man", "pages"]);
    assert_shows(&desk.home.read("pages/drover-stop.1"), &["kill"]);
}

#[test]
fn a_deployment_that_waits_names_the_one_in_its_way_and_can_be_stopped() {
    let desk = Desk::new(&[]);
    let (first, second) = (desk.start_rollout(), desk.submit(&desk.rollout()));
    desk.await_value(&format!("/deployments/{second}"), "/waiting_for", &*first);
    assert_shows(
        &desk.drover(0, &["why", &second, "lb"]),
        &[&format!("deployment {} has first", &first[..8])],
    );
    assert_shows(&desk.drover(0, &["history", "lb"]), &[&format!("in use by deployment {}", &first[..8])]);
    desk.drover(0, &["stop", &second]);
    assert_shows(&desk.drover(2, &["watch", &second]), &["4 stopped"]);
}

#[test]
fn a_run_counts_one_node_in_the_singular() {
    let desk = Desk::new(&[]);
    desk.home.write("one.json", fleet(1).to_string());
    assert!(desk.drover(0, &["run", "one.json", "--simulate"]).contains("with 1 node\n"));
}

#[test]
fn a_daemon_explains_and_retries_a_run_that_shares_its_state() {
    let desk = Desk::new(&[]);
    let request = desk.rollout();
    desk.home.write("rollout.json", request.to_string());
    ["breaking", "slow"].iter().for_each(|gate| desk.home.release(gate));
    desk.drover(2, &["run", "rollout.json", "-i", "inventory.ini"]);
    assert_shows(&desk.drover(0, &["why", uuid_of(&request), "lb"]), &["blocked by node web-1"]);
    desk.home.release("fixed");
    desk.drover(0, &["retry", uuid_of(&request), "--watch"]);
    assert_eq!([desk.home.count("prepare"), desk.home.count("register")], [3, 1]);
}
