//! The table of keywords, against what each ansible-core declares and what the generator uses.

use std::collections::BTreeSet;

use drover_playbook::keywords::{Inheritance, KEYWORDS, Place};
use drover_testkit::{Ansible, Scratch};
use serde_json::Value;

use crate::generator;

/// Ansible's own, which no playbook writes. `role` and `import_playbook` say what their entry is.
const INTERNAL: [&str; 5] = ["async_val", "vars_val", "loop_with", "role", "import_playbook"];
const METAS: &str = "clear_facts clear_host_errors end_batch end_host end_play end_role flush_handlers noop refresh_inventory reset_connection";

#[test]
fn the_table_has_the_attributes_of_each_class_with_each_ansible_core() {
    Ansible::each(|ansible| {
        let declared = crate::loader::ask(ansible, Scratch::new().path(), &["attributes"]);
        let places = [
            ("ImportPlaybook", Place::ImportPlaybook),
            ("Play", Place::Play),
            ("Role", Place::Role),
            ("Block", Place::Block),
            ("Task", Place::Task),
            ("Handler", Place::Handler),
            ("Include", Place::Include),
        ];
        for (class, place) in places {
            let theirs = declared[class].as_object().unwrap();
            let ours = KEYWORDS
                .iter()
                .filter(|it| it.may_stand_at(place) && it.first_version() <= Some(ansible.minor()));
            let names = theirs.keys().map(String::as_str).filter(|name| !INTERNAL.contains(name));
            assert_eq!(
                BTreeSet::from_iter(ours.clone().map(|it| it.name)),
                names.collect(),
                "{class} in {}",
                ansible.0
            );
            // A name and `vars` are declared as inherited, and Ansible has other code for both.
            for keyword in ours.filter(|it| place == Place::Task && !["name", "vars"].contains(&it.name)) {
                let inheritance = match keyword.inheritance {
                    Inheritance::Own => "own",
                    Inheritance::Nearest => "nearest",
                    Inheritance::All => "all",
                };
                assert_eq!(theirs[keyword.name], inheritance, "{} in {}", keyword.name, ansible.0);
            }
        }
    });
}

fn gather_words(json: &Value, words: &mut BTreeSet<String>) {
    match json {
        Value::Array(items) => items.iter().for_each(|item| gather_words(item, words)),
        Value::Object(entries) => {
            words.extend(entries.keys().cloned().chain(json["meta"].as_str().map(str::to_owned)));
            entries.values().for_each(|item| gather_words(item, words));
        }
        _ => {}
    }
}

#[test]
fn the_generator_uses_every_keyword_and_every_meta() {
    let mut words = BTreeSet::new();
    for seed in 0..1000 {
        generator::project(seed, Ansible::NEWEST)
            .files
            .values()
            .for_each(|file| gather_words(file, &mut words));
    }
    let wanted = KEYWORDS.iter().map(|keyword| keyword.name).chain(METAS.split(' '));
    assert_eq!(Vec::from_iter(wanted.filter(|name| !words.contains(*name))), [""; 0]);
}
