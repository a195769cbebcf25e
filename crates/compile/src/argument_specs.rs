//! The task that holds the variables of a role or of a play to a specification.

use std::path::{Path, PathBuf};

use drover_inventory::Position;
use drover_inventory::yaml::{Kind, Node};
use drover_model::playbook::Effect;
use drover_project::releases::Change;
use drover_variables::parents::Inherited;
use drover_variables::source::Route;
use drover_variables::tree::{self, Layer, Tree};
use serde_json::{Map, Value as Json, json};

use crate::Compiler;
use crate::layout::Item;
use crate::task::TaskBuilder;
use crate::values::Reading;

const ENDINGS: [&str; 4] = [".yml", ".yaml", ".json", ""];
const NAME_OR_TRUTH: Reading<Json> = (
    |json| (json.is_string() || json.is_boolean() || json.is_null()).then(|| json.clone()),
    "true, false or the name of a specification",
);

pub(super) struct ArgumentCheck<'a> {
    pub(super) at: Position,
    /// What the task's name calls the specification.
    pub(super) title: String,
    pub(super) options: Option<&'a Node>,
    /// The arguments that are no variables.
    pub(super) given: Layer,
    /// The kind of thing that is checked, its name, and the specification's.
    pub(super) context: [&'a str; 3],
    pub(super) path: &'a Path,
}

impl Compiler {
    pub(super) fn draft_argument_check(
        &mut self,
        check: ArgumentCheck<'_>,
        outer: &Inherited,
    ) -> Option<Item> {
        let place = Node { at: check.at, kind: Kind::Null };
        let mut builder = TaskBuilder::new(&place, outer);
        let definition = &mut builder.definition;
        (definition.action, definition.route) = ("validate_argument_spec".to_owned(), Route::Plugin);
        // The variables that it checks may look files up.
        definition.search_path = outer.search_path(Some(self.play.folder.clone()));
        definition.name = format!("Validating arguments against arg spec {}", check.title);
        let context = ["type", "name", "argument_spec_name"].into_iter().zip(check.context.map(tree::fixed));
        let context = context.chain([("path", Tree::Path(check.path.into()))]);
        let options = check.options.map_or(json!({}), |options| without_prose(options.to_variable()));
        definition.arguments = Layer::from([
            ("argument_spec".to_owned(), options.into()),
            (
                "validate_args_context".to_owned(),
                Tree::Map(Layer::from_iter(context.map(|(name, tree)| (name.to_owned(), tree))).into()),
            ),
        ]);
        if !check.given.is_empty() {
            definition.arguments.insert("provided_arguments".to_owned(), Tree::Map(check.given.into()));
        }
        self.draft(builder, Effect::Action)
    }

    /// The task that `validate_argspec` stands for. Its specification is in a file beside the playbook.
    pub(super) fn check_of_play(&mut self, play: &Node, outer: &Inherited, name: &str) -> Option<Item> {
        let entry = play.as_map()?.iter().find(|entry| &*entry.key == "validate_argspec")?;
        self.require_release(entry.at, "`validate_argspec`", Change::ValidateArgspec);
        let name = match self.settled(entry, &self.of_play(), NAME_OR_TRUTH)? {
            Json::String(own) if !own.is_empty() => own,
            Json::Bool(true) if play.get("name").is_some_and(|name| !name.is_null()) => name.to_owned(),
            Json::Bool(true) => {
                self.refuse(entry.at, "`validate_argspec: true` needs a play that has a `name`");
                return None;
            }
            _ => return None,
        };
        self.require_ansible(entry.at, "`validate_argspec`");
        let playbook = self.open_files.last()?.to_string_lossy().into_owned();
        let stem = ENDINGS.iter().find_map(|ending| playbook.strip_suffix(ending))?;
        let candidates = ENDINGS.map(|ending| PathBuf::from(format!("{stem}.meta{ending}")));
        let Some(path) = self.project().first_file(candidates) else {
            self.refuse(entry.at, format!("`validate_argspec` needs the file {stem}.meta.yml"));
            return None;
        };
        let read =
            |_: &mut Self, root: &Node| root.get("argument_specs")?.get(&name)?.get("options").cloned();
        let Some(options) = self.within(&path, entry.at, read)?.filter(|options| options.as_map().is_some())
        else {
            self.refuse(
                entry.at,
                format!("{} has no `options` for `{name}` in `argument_specs`", path.display()),
            );
            return None;
        };
        let check = ArgumentCheck {
            at: entry.at,
            title: name.clone(),
            options: Some(&options),
            given: Layer::new(),
            context: ["play", &name, &name],
            path: &path,
        };
        let mut outer = outer.clone();
        if outer.tags.is_empty() {
            outer.tags.push("always".to_owned());
        }
        // As the gathering of facts does, it runs before the task of `--start-at-task`.
        let awaited_task = self.awaited_task.take();
        let item = self.draft_argument_check(check, &outer);
        self.awaited_task = awaited_task;
        item
    }
}

/// Descriptions often quote templates, which nobody means to evaluate.
fn without_prose(mut options: Json) -> Json {
    for option in
        options.as_object_mut().into_iter().flat_map(Map::values_mut).filter_map(Json::as_object_mut)
    {
        option.shift_remove("description");
        option.get_mut("options").into_iter().for_each(|inner| *inner = without_prose(inner.take()));
    }
    options
}
