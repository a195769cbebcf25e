//! Holds drover's own templates to ansible-core's, on generated expressions.
//!
//! Wherever drover gives a value, ansible-core must give the same. All else is put to ansible-core in any case. `SEEDS=100000` tries
//! more expressions, and `SEED=7` only that one.

mod generator;

use std::sync::Arc;

use drover_helper::Settings;
use drover_jinja::Form;
use drover_project::{Home, PlaybookRuntime, Project, Setup};
use drover_testkit::{Ansible, Scratch};
use serde_json::{Value as Json, json};

use self::generator::{Generator, VARIABLES, builtins};
use crate::context::{Context, Io, View};
use crate::source::Variables;
use crate::tree::{self, Tree};
use crate::world::World;

const USUAL_SEEDS: u64 = 10_000;
/// Each filter, method and test is also tried by itself, until it has given so many values.
const VALUES_OF_EACH: usize = 10;
const MOST_TRIES: u64 = 2000;
const MOST_SHOWN: usize = 60;

fn world(ansible: Ansible, folder: &Scratch) -> Arc<World> {
    let settings = Settings { python: Some(ansible.program("python")), ..Settings::default() };
    let runtime =
        PlaybookRuntime::new(Vec::new(), drover_helper::Ansible::find(&settings), folder.join("projects"));
    let home = Home::Folder(folder.path().to_owned());
    let mut project = Project::open(&home, None, (&[], None), &runtime, &|_| Err(String::new())).unwrap();
    let environment = [("HOME".to_owned(), folder.path().display().to_string())].into();
    let mut setup = Setup { environment, ..Setup::default() };
    project.start_helper(&setup, &runtime, false);
    setup.ansible = Some(project.helper.as_ref().unwrap().about().unwrap().clone());
    let written = drover_inventory::yaml::parse_leniently(VARIABLES).unwrap().root.to_variable();
    let overriding = Arc::new(tree::layer(written.as_object().unwrap()).into());
    Arc::new(World::new(Arc::new(project), Arc::new(setup), Variables { overriding, ..Variables::default() }))
}

/// What drover makes of it by itself, unless it leaves it to ansible-core.
fn native(world: &Arc<World>, form: Form, text: &str) -> Option<Json> {
    let context = Context::new(world, View::default(), Io::Native);
    let found = match form {
        Form::Expression => match context.expression(text) {
            Ok(json) if !json.is_boolean() => return None,
            found => found.map(Some),
        },
        _ => context.value(&Tree::Template(text.into())),
    };
    found.ok().map(|value| json!({"value": value, "omitted": value.is_none()}))
}

/// None if drover gives no value by itself. Otherwise, how ansible-core differs, if it does.
fn compare(world: &Arc<World>, (form, text): (Form, String)) -> Option<Result<(), String>> {
    let ours = native(world, form, &text)?;
    let form = if form == Form::Expression { "condition" } else { "template" };
    let question = drover_helper::Question::Evaluate { form, source: text.as_str().into() };
    let theirs = Context::new(world, View::default(), Io::Allowed).answer(&question);
    let same =
        theirs.as_ref().map_or(Json::Null, |value| json!({"value": value, "omitted": value.is_none()}));
    // As text, in which the order of keys counts, and 1 is not 1.0.
    let [ours, same] = [ours, same].map(|json| json.to_string());
    Some(if ours == same {
        Ok(())
    } else {
        Err(format!("{text:?}\n    drover {ours}\n    Ansible {theirs:?}"))
    })
}

fn prove(ansible: Ansible) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let seeds = number("SEED").map_or(0..number("SEEDS").unwrap_or(USUAL_SEEDS), |seed| seed..seed + 1);
    let folder = Scratch::new();
    let world = world(ansible, &folder);
    let differ =
        |seed| Some(format!("seed {seed}: {}", compare(&world, Generator::new(seed).case())?.err()?));
    let mut differences = Vec::from_iter(seeds.filter_map(differ));
    for (number, name) in builtins().enumerate() {
        let aimed =
            (0..MOST_TRIES).filter_map(|seed| compare(&world, Generator::new(seed).aimed_case(number)));
        let verdicts = Vec::from_iter(aimed.take(VALUES_OF_EACH));
        differences
            .extend(verdicts.is_empty().then(|| format!("no expression has given a value through `{name}`")));
        differences.extend(verdicts.into_iter().filter_map(Result::err));
    }
    let count = differences.len();
    differences.sort_by_key(String::len);
    differences.truncate(MOST_SHOWN);
    assert!(count == 0, "{count} differ from ansible-core {}:\n{}", ansible.0, differences.join("\n"));
}

#[test]
fn templates_agree_with_each_ansible_core() {
    Ansible::each(prove);
}
