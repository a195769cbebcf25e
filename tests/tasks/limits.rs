//! The limits of drover's own machine.

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Host, Marks, Scratch};
use serde_json::{Map, json};

use crate::DROVER;

#[test]
fn a_fleet_larger_than_the_limit_on_open_files_deploys() {
    let (home, host) = (Scratch::new(), Host::start());
    let uids = || (1..=30).map(|number| number.to_string());
    let line = |uid: String| host.inventory_line(&uid) + "\n";
    home.write("inventory.ini", uids().map(line).collect::<String>());
    let graph: Map<_, _> = uids().map(|uid| (uid, json!([shell("mark", host.mark("ran"))]))).collect();
    home.write("request.json", deploy(graph.into()).to_string());

    let limited = r#"ulimit -n 40; exec "$0" run request.json -i inventory.ini"#;
    let run = home.command("sh").args(["-c", limited, DROVER]).output().unwrap();

    assert!(run.status.success(), "{run:?}");
    assert_eq!(host.count("ran"), 30);
}
