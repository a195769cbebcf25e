//! Fifty deployments contend for one guard on three daemons, which are killed and frozen meanwhile.

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Signal, wait_for};

use crate::office::Office;

const DEPLOYMENTS: usize = 50;
const MAX_DOWN: usize = 2;

#[test]
fn no_more_hosts_are_ever_down_than_the_guard_allows_and_every_deployment_ends() {
    let office = Office::guarded(&format!("max_down = {MAX_DOWN}"));
    let mut others = [office.another_daemon(), office.another_daemon()];
    let (mut random, events) = (fastrand::Rng::with_seed(14), office.home.join("events"));
    let node = |uid: String| {
        let note = |word: &str| shell(word, format!("echo {word} {uid} >> '{}'", events.display()));
        (uid.clone(), chain(&uid, [note("down"), note("up")]))
    };

    office.ask("freeze shop --reason contention");
    let mut visits = 0;
    let mut submit = |number: usize| {
        let size = random.usize(1..=2);
        let hosts = random.choose_multiple((1..=6).map(|host| format!("web{host}")), size);
        visits += size;
        office.home.write("graph.json", deploy(hosts.iter().cloned().map(node).collect()).to_string());
        let what = match random.bool() {
            true => "graph.json".to_owned(),
            false => format!("bounce.yml -l {} -e step={}", hosts.join(","), random.usize(1..=MAX_DOWN)),
        };
        let server = [&office.daemon, &others[0], &others[1]][number % 3].url();
        office.ask(&format!("submit {what} --server {server}"))
    };
    let ids = Vec::from_iter((0..DEPLOYMENTS).map(&mut submit));
    office.ask("thaw shop");

    for fault in 0..6 {
        wait_for("progress", || office.events().len() >= (fault + 1) * visits / 4);
        let victim = &mut others[fault % 2];
        if fault % 3 == 2 {
            let owners =
                || office.database.query("SELECT DISTINCT owner FROM deployments WHERE ended_at IS NULL");
            let before = owners();
            victim.signal(Signal::STOP);
            wait_for("a takeover, or more work", || {
                owners() != before || office.events().len() >= (fault + 2) * visits / 4
            });
            victim.signal(Signal::CONT);
        } else {
            victim.restart();
        }
    }

    for id in &ids {
        office.await_state(id, "ready");
    }
    assert_eq!(office.most_down(), MAX_DOWN);
    assert_eq!(office.events().len(), 2 * visits, "each task ran once");
}
