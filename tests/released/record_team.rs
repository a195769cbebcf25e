//! Records what needs a key, guards, a webhook or ansible-core. `team.rs` goes on from there.

use drover_testkit::{Marks, Port, Site, wait_for};
use serde_json::{Value, json};

use crate::files::{TEAM_NODES, serve_team, story};
use crate::{Stage, await_attempts, check_out, mark};

/// Leaves deployments with every kind of hold behind a daemon that was killed. Nothing has taken a notification.
pub(crate) fn live(site: &Site) -> Value {
    site.list_local(TEAM_NODES);
    check_out(site, "team-project", "project");
    site.home.write("vault-password", "the password of the record");
    site.home.write("token", "a secret token");
    assert!(site.drover(&["key", "new", "master.key"]).status().unwrap().success());
    let receiver = Port::reserve();
    let mut stage = Stage { site, daemon: serve_team(site, &receiver) };
    let submit = |line: &str| {
        let words = Vec::from_iter(line.split(' '));
        site.ask(
            &stage.daemon,
            &[&["submit", "--vault-password-file", "vault-password"], &words[..]].concat(),
        )
    };
    let await_holds = |id: &str, count: usize| {
        wait_for("its holds", || {
            site.read(&stage.daemon, &["status", id])["holds"].as_array().unwrap().len() == count
        });
    };

    let grown = submit("project/growing.yml --secret token=@token --label release=1.0");
    stage.await_state(&grown, "paused");
    site.ask(&stage.daemon, &["pause", &grown, "--reason", "lunch"]);
    await_holds(&grown, 2);

    let broken = submit("project/fragile.yml -l w1 -e fragile=w1");
    stage.await_state(&broken, "error");
    let crowded_out = submit("project/fragile.yml -l w2");
    let scheduled = submit("project/fragile.yml -l s1 --at 2999-01-01T00:00Z");
    stage.graph("unapproved", json!({"v1": [mark("approved")]}));
    let undoable =
        submit("project/fragile.yml -l u1 -e fragile=u1 -e gated=true --on-failure project/undo.yml");
    let failed = submit("project/fragile.yml -l r1 -e fragile=r1");
    stage.await_state(&failed, "error");
    site.ask(&stage.daemon, &["freeze", "ice", "--reason", "winter"]);
    let retry = site.ask(&stage.daemon, &["retry", &failed, "--from-failure"]);
    let held = [&crowded_out, &scheduled, "unapproved", &undoable, &retry];
    held.into_iter().for_each(|deployment| await_holds(deployment, 1));

    let at_rest = held.into_iter().chain([&*grown, &broken, &failed]);
    let told = Value::from_iter(at_rest.map(|name| (name, story(site, &stage.daemon, name))));
    let (guards, fleet) = (site.read(&stage.daemon, &["guards"]), site.read(&stage.daemon, &["fleet", "w1"]));

    let talking = submit("project/talking.yml");
    site.home.await_mark("step-two");
    stage.daemon.crash();
    site.home.release("step-two");
    await_attempts(site);
    json!({
        "told": told, "guards": guards, "fleet": fleet, "grown": grown, "broken": broken, "crowded_out": crowded_out,
        "scheduled": scheduled, "undoable": undoable, "retry": retry, "talking": talking,
    })
}
