//! What templates come to. `make parity` holds the same table to Ansible.

use drover_inventory::yaml;
use drover_model::Event;
use drover_model::playbook::PlaybookEvent;
use serde_json::{Value, json};

use crate::rig::{play, playbook};

const TABLE: &str = include_str!("../../../../tests/playbooks/expressions.yml");

fn evaluate(template: &Value, vars: &Value) -> Result<Value, String> {
    let tasks = json!([{"set_fact": {"found": template}}]);
    let run =
        playbook(&json!([{"hosts": "h1", "gather_facts": false, "vars": vars, "tasks": tasks}]).to_string());
    run.compile().map_err(|problems| format!("refused: {problems}"))?;
    let run = run.run();
    let found = run.journal.iter().find_map(|(_, event)| match event {
        Event::Playbook(PlaybookEvent::Finished { result, .. }) => result.variables.get("found").cloned(),
        _ => None,
    });
    found.ok_or_else(|| run.messages().join("\n"))
}

#[test]
fn each_template_of_the_table_has_its_value_or_fails() {
    let table = yaml::parse(TABLE).unwrap().to_json();
    let rows = table["rows"].as_array().unwrap();
    let wrong = rows.iter().filter_map(|row| match (evaluate(&row[0], &table["vars"]), row.get(1)) {
        (Ok(found), Some(expected)) if found == *expected => None,
        (Err(problem), None) if !problem.starts_with("refused") => None,
        (found, _) => Some(format!("{row} gave {found:?}")),
    });
    assert_eq!(wrong.collect::<Vec<_>>().join("\n"), "");
    assert!(rows.len() > 100);
}

#[test]
fn an_error_names_the_variable_that_is_missing_at_the_end_of_a_chain() {
    let vars = json!({"a": "{{ b }}/x", "b": "{{ nowhere }}"});
    let problem = evaluate(&json!("{{ a }}"), &vars).unwrap_err();
    assert!(problem.contains("nowhere"), "{problem}");
}

#[test]
fn a_runaway_template_fails_its_host_and_nothing_else() {
    let doubling = (0..22).map(|n| (format!("v{n}"), json!(format!("{{{{ v{0} }}}}{{{{ v{0} }}}}", n + 1))));
    let doubling: Value = doubling.chain([("v22".to_owned(), json!("x".repeat(1 << 20)))]).collect();
    for (template, vars, expected) in [
        ("{{ a }}", json!({"a": "{{ b }}", "b": "{{ a }}"}), "cycle"),
        ("{{ a }}", json!({"a": {"self": "{{ a }}"}}), "cycle"),
        ("x{{ a | string }}", json!({"a": ["{{ a }}"]}), "cycle"),
        ("{{ v0 }}", doubling, "too much work"),
        (
            "{% for a in range(99999) %}{% for b in range(99999) %}{{ 'x' * 9999 }}{% endfor %}{% endfor %}",
            json!({}),
            "too much work",
        ),
        ("{{ range(9999) | product(range(9999)) }}", json!({}), "too much work"),
    ] {
        let problem = evaluate(&json!(template), &vars).unwrap_err();
        assert!(problem.contains(expected), "{template}: {problem}");
    }
}

#[test]
fn what_a_node_prints_is_never_evaluated() {
    let run = play(
        r#"vars: {secret: leaked, indirect: "{{ said.stdout }}"}, tasks: [
            {shell: "{{ '{' }}{ secret }}", register: said},
            {set_fact: {kept: "{{ said.stdout }}"}},
            {shell: "{{ kept }} {{ indirect }} {{ hostvars.h1.kept }}"},
            {shell: "{{ item }}", loop: "{{ said.stdout_lines }}"},
            {template: {src: t.j2, dest: /t}},
            {debug: {var: "{{ said.stdout[2:-2] }} | upper"}}]"#,
    );
    let run = run.file("templates/t.j2", "{{ kept }}").alone().run();
    assert_eq!(run.ran().replace("{{ secret }}", "S"), "h1: S, S S S, S, S");
    assert_eq!(
        run.messages().last().unwrap(),
        &"a `var` with a template in it must come to the name of a variable"
    );
}

#[test]
fn a_template_file_has_escapes_and_may_use_others() {
    let run = play("vars: {ports: [80, 443]}, tasks: [{template: {src: site.yml.j2, dest: /t}}]")
        .file("templates/site.yml.j2", "{% from 'parts/line.j2' import line %}\n{% for port in ports %}\n{{ line(port) }}\n{% endfor %}\n{{ 'a,b\\tc' }} {{ none }}{% include 'parts/end.j2' %}\n")
        .file("templates/parts/line.j2", "{% macro line(port) %}listen {{ port }};{% endmacro %}")
        .file("templates/parts/end.j2", "# {{ ansible_managed }}\n");
    assert_eq!(run.alone().run().ran(), "h1: listen 80;\nlisten 443;\na,b\tc # Ansible managed\n");
}

#[test]
fn an_error_in_a_template_file_names_its_line() {
    let run = play("tasks: [{template: {src: t.j2, dest: /t}}]")
        .file("t.j2", "fine\n{{ nowhere }}\n")
        .alone()
        .run();
    assert!(
        run.messages()[0].starts_with("t.j2:2: ") && run.messages()[0].contains("nowhere"),
        "{:?}",
        run.messages()
    );
}
