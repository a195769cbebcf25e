//! Deployments from end to end.

use drover_testkit::request::{after, chain, deploy, shell, tolerating};
use drover_testkit::{Host, Marks, Site};
use serde_json::json;

use crate::{DROVER, site};

#[test]
fn a_shell_deployment_runs_over_ssh_and_sql_shows_each_node() {
    let (mut site, hosts) = (Site::new(DROVER), Host::fleet(2));
    let (db, web) = (&hosts[0], &hosts[1]);
    site.list_host("db", db);
    site.list_host("web", web);
    let _daemon = site.serve(&[]);
    let request = deploy(json!({
        "db": [shell("schema", db.held("schema"))],
        "web": [after("db", "schema", shell("serve", web.mark("serve")))],
    }));

    site.controller.send(&request);
    db.await_mark("schema");
    let states = "SELECT uid, state, task FROM node_states ORDER BY uid";
    assert_eq!(site.database.query(states), ["db|running|schema", "web|pending|"]);

    db.release("schema");
    let transcript = site.controller.await_end(&request);
    assert_eq!(transcript.outcome(), "ready: db=ready web=ready");
    assert_eq!((transcript.method.as_str(), transcript.repeats), ("deploy_resp", 0));
    assert_eq!(transcript.reports[0]["status"], "running");
    assert_eq!(site.database.query(states), ["db|ready|", "web|ready|"]);
    assert_eq!((db.runs("schema"), web.count("serve"), db.count("serve")), ((1, 1), 1, 0));
    assert_eq!((db.logins(), web.logins()), (1, 1));
}

#[test]
fn an_exceeded_tolerance_awaits_running_tasks_and_starts_no_more() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let marks = &site.home;
    let graph = json!({
        "1": [shell("install", "exit 1")],
        "2": [shell("install", marks.held("failing") + "; exit 1")],
        "3": chain("3", [shell("install", marks.held("slow")), shell("next", marks.mark("next"))]),
    });
    let request = tolerating(deploy(graph), "computes", &["1", "2", "3"], 1);

    site.controller.send(&request);
    site.controller.await_task(&request, "1", "install", "error");
    marks.await_mark("slow");
    assert_eq!(site.stored(&request, "state").unwrap(), "running");
    marks.release("failing");
    site.await_state(&request, "stopping");
    marks.release("slow");

    let transcript = site.controller.await_end(&request);
    assert_eq!(transcript.outcome(), "error: 1=error 2=error 3=stopped");
    assert!(transcript.error().contains("computes"), "{}", transcript.error());
    assert_eq!(transcript.task("3", "install"), Some("ready"));
    assert_eq!(marks.count("next"), 0);
    assert_eq!(
        site.database.query("SELECT state FROM node_states ORDER BY uid"),
        ["error", "error", "stopped"]
    );
}

#[test]
fn deployments_on_different_nodes_run_side_by_side() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let slow = deploy(json!({"1": [shell("a", site.home.held("slow"))]}));
    site.controller.send(&slow);
    site.home.await_mark("slow");

    assert_eq!(
        site.controller.deploy(&deploy(json!({"2": [shell("a", "true")]}))).outcome(),
        "ready: 2=ready"
    );
    site.home.release("slow");
    assert_eq!(site.controller.await_end(&slow).outcome(), "ready: 1=ready");
}

#[test]
fn a_task_is_retried_as_often_as_it_says_and_ended_at_its_timeout() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let mut flaky = shell("flaky", site.home.mark("try") + "; exit 1");
    flaky["parameters"]["retries"] = 2.into();
    flaky["parameters"]["interval"] = 0.into();
    let mut endless = shell("endless", site.home.held("endless"));
    endless["parameters"]["timeout"] = 1.into();
    let request = tolerating(deploy(json!({"1": [flaky], "2": [endless]})), "all", &["1", "2"], 2);

    let transcript = site.controller.deploy(&request);
    assert_eq!(transcript.outcome(), "ready: 1=error 2=error");
    assert_eq!(site.home.count("try"), 3);
    assert!(transcript.cause("2").contains("time"), "{}", transcript.cause("2"));
}

#[test]
fn awkward_names_and_output_reach_the_controller_and_the_database() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let id = "größe '; DROP TABLE nodes; -- $(false)";
    let request = deploy(json!({"1": [shell(id, r"printf 'a\0b \376 tail'; exit 7")]}));

    let transcript = site.controller.deploy(&request);
    assert_eq!(transcript.task("1", id), Some("error"));
    assert!(transcript.error().is_ascii());
    let reports = json!(transcript.reports).to_string();
    assert!(reports.contains("tail") && !reports.contains(r"\u0000"), "{reports}");
    assert_eq!(site.database.query("SELECT task FROM task_states"), [id]);
}
