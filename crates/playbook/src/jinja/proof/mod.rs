//! Holds drover's own templates to ansible-core's, on generated expressions.
//!
//! Wherever drover gives a value, ansible-core must give the same. All else is put to ansible-core in any case. `SEEDS=100000` tries
//! more expressions, and `SEED=7` only that one.

mod generator;

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_helper::Settings;
use drover_testkit::{Ansible, Scratch};
use serde_json::{Value as Json, json};

use self::generator::{Generator, VARIABLES};
use super::{Form, filters, methods, predicates};
use crate::context::{Context, Leave, View};
use crate::project::Project;
use crate::source::{Setup, Variables};
use crate::tree::{self, Tree};
use crate::world::World;
use crate::{Equipment, Home};

const USUAL_SEEDS: u64 = 20_000;
const MOST_SHOWN: usize = 60;

fn world(ansible: Ansible, folder: &Scratch) -> Arc<World> {
    let settings = Settings { python: Some(ansible.program("python")), ..Settings::default() };
    let equipment =
        Equipment::new(Vec::new(), drover_helper::Ansible::find(&settings), folder.join("projects"));
    let home = Home::Folder(folder.path().to_owned());
    let mut project = Project::open(&home, &[], &equipment, &|_| Err(String::new())).unwrap();
    let environment = [("HOME".to_owned(), folder.path().display().to_string())].into();
    let mut setup = Setup { environment, ..Setup::default() };
    project.hire_helper(&setup, &equipment, false);
    setup.ansible = Some(project.helper.as_ref().unwrap().about().unwrap().clone());
    let written = drover_inventory::yaml::parse_leniently(VARIABLES).unwrap().root.to_variable();
    let overriding = Arc::new(tree::layer(written.as_object().unwrap()).into());
    Arc::new(World::new(Arc::new(project), Arc::new(setup), Variables { overriding, ..Variables::default() }))
}

/// What drover makes of it by itself, unless it leaves it to ansible-core.
fn native(world: &Arc<World>, form: Form, text: &str) -> Option<Json> {
    let context = Context::new(world, View::default(), Leave::Native);
    let found = match form {
        Form::Expression => match context.expression(text) {
            Ok(json) if !json.is_boolean() => return None,
            found => found.map(Some),
        },
        _ => context.value(&Tree::Template(text.into())),
    };
    found.ok().map(|value| json!({"value": value, "omitted": value.is_none()}))
}

fn prove(ansible: Ansible) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let seeds = number("SEED").map_or(0..number("SEEDS").unwrap_or(USUAL_SEEDS), |seed| seed..seed + 1);
    let folder = Scratch::new();
    let (world, mut differences, mut proven) = (world(ansible, &folder), Vec::new(), BTreeSet::new());
    for seed in seeds.clone() {
        let mut generator = Generator::new(seed);
        let (form, text) = generator.case();
        let Some(ours) = native(&world, form, &text) else { continue };
        let form = if form == Form::Expression { "condition" } else { "template" };
        let question = json!({"ask": "evaluate", "form": form, "source": text});
        let theirs = Context::new(&world, View::default(), Leave::Block).answer(question);
        let same =
            theirs.as_ref().map_or(Json::Null, |value| json!({"value": value, "omitted": value.is_none()}));
        // As text, in which the order of keys counts, and 1 is not 1.0.
        if [&ours, &same].map(Json::to_string).windows(2).any(|both| both[0] != both[1]) {
            differences.push(format!("seed {seed}: {text:?}\n    drover {ours}\n    Ansible {theirs:?}"));
        } else {
            proven.extend(generator.used);
        }
    }
    let count = differences.len();
    differences.sort_by_key(String::len);
    differences.truncate(MOST_SHOWN);
    assert!(count == 0, "{count} differ from ansible-core {}:\n{}", ansible.0, differences.join("\n"));

    let filters = filters::ALL.into_iter().flatten().chain(methods::METHODS).map(|builtin| builtin.names[0]);
    let all = filters.chain(predicates::TESTS.iter().map(|test| test.names[0]));
    let unproven = Vec::from_iter(all.filter(|name| !proven.contains(name)));
    assert!(
        unproven.is_empty() || seeds.end - seeds.start < USUAL_SEEDS,
        "no expression has given a value through {unproven:?}"
    );
}

#[test]
fn the_oldest_ansible_core_agrees() {
    prove(Ansible::OLDEST);
}

#[test]
fn a_middle_ansible_core_agrees() {
    prove(Ansible::MIDDLE);
}

#[test]
fn the_newest_ansible_core_agrees() {
    prove(Ansible::NEWEST);
}
