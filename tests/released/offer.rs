//! The names that a program can rely on: commands, flags, settings, routes, fields, values and SQL views.

use std::collections::BTreeSet;

use drover_testkit::Site;
use serde_json::Value;

/// One line for each. `settings` is the shipped `drover.toml`, which other tests hold to the real keys.
pub(crate) fn of(site: &Site, settings: &str) -> BTreeSet<String> {
    let daemon = site.serve(&[]);
    let document = serde_json::from_str(&daemon.get("/openapi.json", &site.token())).unwrap();
    let columns = site.database.query(
        "SELECT 'view ' || table_name || '.' || column_name FROM information_schema.columns
         WHERE table_name IN ('node_states', 'task_states')",
    );
    [flags(site), keys(settings), routes(&document), columns].into_iter().flatten().collect()
}

fn flags(site: &Site) -> Vec<String> {
    let help =
        |arguments: &[&str]| String::from_utf8(site.drover(arguments).output().unwrap().stdout).unwrap();
    let listing = help(&["--help"]);
    let commands = listing.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut offered = Vec::new();
    for command in commands.filter(|word| word.starts_with(char::is_lowercase) && *word != "help") {
        let usage = help(&[command, "--help"]);
        let lines = usage.lines().map(|line| line.split([' ', ',']).filter(|word| !word.is_empty()));
        let flags = lines.flat_map(|words| words.take_while(|word| word.starts_with('-')));
        offered.extend(flags.map(|flag| format!("flag {command} {}", flag.trim_end_matches('.'))));
    }
    offered
}

fn keys(settings: &str) -> Vec<String> {
    let (mut table, mut keys) = (String::new(), Vec::new());
    for line in settings.lines().map(|line| line.trim_start_matches("# ").trim_start_matches("e.g. ")) {
        if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            table = format!("{name}.");
        } else if let Some((key, _)) = line.split_once(" = ").filter(|(key, _)| !key.contains(' ')) {
            keys.push(format!("setting {table}{key}"));
        }
    }
    keys
}

fn routes(document: &Value) -> Vec<String> {
    let mut offered = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let route = format!("route {method} {path}");
            for parameter in operation["parameters"].as_array().into_iter().flatten() {
                offered.push(format!("{route} takes {}", parameter["name"].as_str().unwrap()));
            }
            for (status, response) in operation["responses"].as_object().unwrap() {
                offered.push(format!("{route} gives {status}"));
                for content in response["content"].as_object().into_iter().flat_map(|all| all.values()) {
                    describe(&format!("{route} gives {status}"), &content["schema"], &mut offered);
                }
            }
        }
    }
    for (name, schema) in document["components"]["schemas"].as_object().unwrap() {
        describe(&format!("schema {name}"), schema, &mut offered);
    }
    offered
}

/// The values of a state are one line, so that a new one counts as a change too: clients match on them.
fn describe(place: &str, schema: &Value, lines: &mut Vec<String>) {
    let values = match schema["enum"].as_array() {
        Some(_) if place.ends_with("State") || place.ends_with("Verdict") => {
            std::slice::from_ref(&schema["enum"])
        }
        values => values.map_or(&[][..], Vec::as_slice),
    };
    let kinds = ["$ref", "type"].into_iter().filter_map(|key| schema.get(key));
    lines.extend(kinds.chain(values).map(|kind| format!("{place} is {kind}")));
    for (field, schema) in schema["properties"].as_object().into_iter().flatten() {
        describe(&format!("{place}.{field}"), schema, lines);
    }
    let parts = ["allOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    parts.for_each(|part| describe(place, part, lines));
    schema.get("items").into_iter().for_each(|items| describe(&format!("{place}[]"), items, lines));
}
