use drover_testkit::Scratch;
use serde_json::Value;

use crate::{INVENTORY, PLAYBOOK, REQUEST, answer, drover};

/// The edges as Graphviz itself reads them, by the text that it draws at their ends.
fn edges(dot: &str) -> Vec<String> {
    let home = Scratch::new();
    let laid_out = answer(home.command("dot").arg("-Tjson").arg(home.write("plan.dot", dot)));
    assert_eq!((laid_out.status, &*laid_out.errors), (0, ""));
    let graph: Value = serde_json::from_str(&laid_out.out).unwrap();
    let text = |end: &Value| {
        let drawing = graph["objects"][end.as_u64().unwrap() as usize]["_ldraw_"].as_array().unwrap();
        drawing.iter().find_map(|step| step["text"].as_str()).unwrap()
    };
    let edges = graph["edges"].as_array().unwrap().iter();
    let mut edges: Vec<_> =
        edges.map(|edge| format!("{} > {}", text(&edge["tail"]), text(&edge["head"]))).collect();
    edges.sort();
    edges
}

#[test]
fn graphviz_draws_every_edge_whatever_the_names() {
    let name = r#"a "b" \N &lt; {c};\"#;
    let drawn = drover(&[("r.yml", &REQUEST.replace("mise à jour", &format!("'{name}'")))], "graph r.yml");
    let to_web = format!("migrated > {name}");
    assert_eq!(edges(&drawn.out), ["migrate > migrated", &to_web, &to_web, &to_web]);
}

#[test]
fn a_playbook_is_drawn_as_its_batches() {
    let drawn = drover(&[("p.yml", PLAYBOOK), ("hosts", INVENTORY)], "graph p.yml -i hosts");
    assert_eq!(edges(&drawn.out), ["web1 > web2, web3"]);
}

#[test]
fn a_drawing_can_keep_to_some_nodes() {
    let draw = |arguments| drover(&[("r.yml", REQUEST)], arguments);
    assert_eq!(edges(&draw("graph r.yml --nodes web2").out), ["migrated > mise à jour"]);
    assert!(draw("graph r.yml --nodes web2,wbe").errors.contains("node wbe is not in r.yml"));
}
