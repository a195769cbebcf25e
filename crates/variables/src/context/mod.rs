//! The variables as one host sees them at one task. A variable is evaluated when it is used, and not before.
//!
//! drover evaluates what it can by itself. Whatever fails that way is put to the helper, whose word then holds.

mod magic;
mod precedence;
mod variable_source;
mod vars_files;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use drover_helper::Question;
use drover_inventory::{HashBehaviour, tagged};
use drover_jinja::value::Lazy;
use drover_jinja::{self as jinja, Dependencies, Fault, Form, Template, Value, WouldBlock, json};
use drover_project::{vault, words};
use serde::Deserialize;
use serde_json::Value as Json;

pub use self::variable_source::VariableExport;
use crate::source::{Condition, Definition, Scope};
use crate::tree::{Layer, SharedLayer, Tree};
use crate::world::{HostVars, World};

/// How long a chain of variables that refer to each other may be. It ends a cycle, within a small stack.
const MAX_DEPTH: u32 = 24;
/// It is enough for a few lines for each of 20,000 hosts.
const FUEL: usize = 4_000_000;
const FUEL_TO_START: usize = 20;

#[derive(Clone)]
pub struct Context {
    pub world: Arc<World>,
    pub view: Arc<View>,
    pub effort: Arc<Effort>,
    depth: u32,
}

/// Whose variables, and where. A play's keywords have no host.
#[derive(Clone, Default)]
pub struct View {
    pub host: Option<Arc<str>>,
    /// The host on which the task runs instead.
    pub delegate: Option<Arc<str>>,
    pub play: Option<usize>,
    pub batch: Option<usize>,
    pub scope: Option<Arc<Scope>>,
    pub task: Option<Arc<Definition>>,
    /// It is an entry of `hostvars`, which has nothing of the play.
    pub is_bare: bool,
    /// It is for the name of the file that fills this layer, which sees no later layer and nothing that tasks have set.
    pub naming: Option<usize>,
    /// What the task itself has set so far. It outranks all but the `locals`, and is not in `hostvars`.
    pub fresh: Option<Arc<HostVars>>,
    /// Such as a loop's item. A later one wins.
    pub locals: Vec<(String, Value)>,
    /// The loop variables of the enclosing includes, each with the layer that they fill.
    pub loops: Vec<(usize, Vec<(String, Value)>)>,
    /// The `vars_files` that the host has chosen, each with the layer that it fills.
    pub files: Vec<(usize, SharedLayer)>,
    pub files_of_delegate: Vec<(usize, SharedLayer)>,
    /// Tasks will set these, so what depends on them cannot be worked out now.
    pub unknowable: Option<Arc<HashSet<String>>>,
    /// Its values become variables, so text from Vault keeps that mark.
    pub keeps_marks: bool,
    /// Finds the files that a template uses.
    pub templates: Option<Arc<TemplateFinder>>,
}

type TemplateFinder = dyn Fn(&str) -> jinja::Result<Option<Arc<Template>>> + Send + Sync;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Io {
    /// To evaluate natively, and no more.
    #[default]
    Native,
    /// To give up on whatever would take time, so that it is done again with [`Io::Allowed`].
    Deferred,
    Allowed,
}

#[derive(Default)]
pub struct Effort {
    io: Io,
    fuel_spent: AtomicUsize,
    /// In the template file that was rendered last.
    line: AtomicU32,
    has_read_hostvars: AtomicBool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Evaluation {
    Value(Json),
    Omitted(()),
    Undefined(String),
}

impl Effort {
    /// Fails unless the evaluation may block.
    pub fn require_io(&self) -> Result<(), WouldBlock> {
        (self.io == Io::Allowed).then_some(()).ok_or(WouldBlock::Io)
    }

    /// If so, a value that was worked out before the run may be another once tasks have run.
    pub fn has_read_hostvars(&self) -> bool {
        self.has_read_hostvars.load(Relaxed)
    }

    pub fn line(&self) -> u32 {
        self.line.load(Relaxed).max(1)
    }
}

impl Context {
    pub fn new(world: &Arc<World>, view: View, io: Io) -> Self {
        Self {
            world: Arc::clone(world),
            view: Arc::new(view),
            effort: Arc::new(Effort { io, ..Effort::default() }),
            depth: 0,
        }
    }

    pub fn with(&self, change: impl FnOnce(&mut View)) -> Self {
        let mut changed = self.clone();
        change(Arc::make_mut(&mut changed.view));
        changed
    }

    /// The task's variables as they are for the host to which it is delegated.
    pub fn of_delegate(&self, delegate: Arc<str>) -> Self {
        self.with(|view| {
            (view.host, view.delegate, view.fresh) = (Some(delegate), None, None);
            view.files = std::mem::take(&mut view.files_of_delegate);
        })
    }

    /// Without what the task itself has set.
    pub fn of_play_and_host(&self) -> Self {
        self.with(|view| view.fresh = None)
    }

    pub fn keeping_marks(&self) -> Self {
        self.with(|view| view.keeps_marks = true)
    }

    pub fn with_local(&self, name: &str, value: Value) -> Self {
        self.with(|view| view.locals.push((name.to_owned(), value)))
    }

    /// Fails unless the project's files may be read now.
    pub fn require_read(&self) -> Result<(), WouldBlock> {
        if self.world.project.is_inline { Ok(()) } else { self.effort.require_io() }
    }

    /// Where files are looked for, in order.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let own = self.view.task.iter().flat_map(|task| &task.search_path);
        own.cloned()
            .chain([self
                .view
                .play
                .map(|play| self.world.variables.plays[play].folder.clone())
                .unwrap_or_default()])
            .collect()
    }

    /// None for `omit`.
    pub fn value(&self, tree: &Tree) -> jinja::Result<Option<Json>> {
        let own = self.resolve(tree).and_then(|value| value.to_json());
        let mut found = self.or_from_helper(own, "template", || self.written(tree))?;
        found.iter_mut().filter(|_| !self.view.keeps_marks).for_each(tagged::remove_marks);
        Ok(found)
    }

    /// `omit` comes out as null.
    pub fn json(&self, tree: &Tree) -> jinja::Result<Json> {
        self.value(tree).map(Option::unwrap_or_default)
    }

    /// The last of them that is not omitted.
    pub fn innermost(&self, trees: &[Tree]) -> jinja::Result<Option<Json>> {
        trees.iter().rev().find_map(|tree| self.value(tree).transpose()).transpose()
    }

    pub fn expression(&self, text: &str) -> jinja::Result<Json> {
        let own = self.evaluate(Form::Expression, text).and_then(|value| value.to_json());
        self.or_from_helper(own, "expression", || text.into()).map(Option::unwrap_or_default)
    }

    /// The keys of a mapping, with those whose values are omitted.
    pub fn written_keys(&self, mapping: &Tree) -> jinja::Result<Vec<String>> {
        const NAME: &str = "drover_mapping";
        let named = Layer::from([(NAME.to_owned(), mapping.clone())]);
        let context = self.with(|view| {
            Arc::make_mut(view.fresh.get_or_insert_default()).include(&named, HashBehaviour::Replace)
        });
        let keys = context.expression(&format!("{NAME}.keys() | list"))?;
        Ok(json::names(&keys).unwrap_or_default())
    }

    /// Text that may have a template in it.
    pub fn text(&self, tree: &Tree) -> jinja::Result<String> {
        json::text(&self.json(tree)?).ok_or_else(|| "expected text".into())
    }

    /// None if it is not set.
    pub fn variable(&self, name: &str) -> jinja::Result<Option<Json>> {
        self.find(name)?.map_or(Ok(None), |tree| self.value(&tree))
    }

    /// Only what drover can render by itself.
    pub fn render(&self, template: &Template) -> jinja::Result<String> {
        let rendered =
            template.evaluate(self).and_then(|value| Ok(value.to_json()?.as_ref().map(Value::from)));
        self.effort.fuel_spent.store(0, Relaxed);
        match rendered? {
            Some(Value::Null) => Ok(String::new()),
            Some(value @ (Value::Text(_) | Value::Int(_) | Value::Float(_) | Value::Bool(_))) => {
                jinja::python::text(&value).map(Into::into)
            }
            _ => jinja::unsupported("a template file that gives no text"),
        }
    }

    /// The first of the conditions that does not hold.
    pub fn first_false<'a>(&self, conditions: &'a [Condition]) -> jinja::Result<Option<&'a Condition>> {
        for condition in conditions {
            let text = match condition {
                Condition::Written(true) => continue,
                Condition::Written(false) => return Ok(Some(condition)),
                Condition::Expression(text) => text,
            };
            let own =
                self.evaluate(Form::Expression, words::without_braces(text)).and_then(|value| match value {
                    Value::Bool(holds) => Ok(Some(holds.into())),
                    Value::Text(_) if words::without_braces(text).len() < text.len() => {
                        jinja::unsupported("a condition whose template gives text")
                    }
                    other => other
                        .to_json()
                        .and(jinja::wrong(format!("expected true or false, found {}", other.kind()))),
                });
            match self.or_from_helper(own, "condition", || text.as_str().into()) {
                Ok(Some(Json::Bool(true))) => {}
                Ok(_) => return Ok(Some(condition)),
                Err(fault) => return Err(fault.within(format_args!("in the condition `{condition}`"))),
            }
        }
        Ok(None)
    }

    pub fn written(&self, tree: &Tree) -> Json {
        tree.written(&|path| tagged::harmless(self.world.project.absolute(path).into()))
    }

    /// Whether the helper has the last word on what has failed this way.
    pub fn can_fall_back(&self, fault: &Fault) -> bool {
        self.world.project.helper.is_some()
            && self.effort.io != Io::Native
            && !matches!(fault, Fault::Final(_) | Fault::WouldBlock(_))
    }

    fn or_from_helper(
        &self,
        own: jinja::Result<Option<Json>>,
        form: &str,
        source: impl FnOnce() -> Json,
    ) -> jinja::Result<Option<Json>> {
        self.effort.fuel_spent.store(0, Relaxed);
        if !own.as_ref().is_err_and(|fault| self.can_fall_back(fault)) {
            return own;
        }
        self.effort.require_io()?;
        self.answer(&Question::Evaluate { form, source: source() })
    }

    /// Puts a question about these variables to the helper, whose answer is a value.
    pub fn answer(&self, question: &Question<'_>) -> jinja::Result<Option<Json>> {
        let (project, helper) = (&self.world.project, self.world.project.helper_for("this template")?);
        self.effort.require_io()?;
        match helper.ask(question, &project.absolute_plugin_folders(), &mut VariableExport::new(self))? {
            Evaluation::Value(json) => Ok(Some(json)),
            Evaluation::Omitted(()) => Ok(None),
            Evaluation::Undefined(cause) => Err(Fault::Undefined(cause.into())),
        }
    }

    fn evaluate(&self, form: Form, text: &str) -> jinja::Result<Value> {
        if self.depth == MAX_DEPTH {
            return jinja::wrong(format!(
                "variables refer to each other in a cycle, or more than {MAX_DEPTH} deep"
            ));
        } else if self.is_legacy() && self.world.setup.configuration.flag("JINJA2_NATIVE") == Some(true) {
            return jinja::unsupported("`jinja2_native`");
        }
        self.spend(FUEL_TO_START)?;
        self.world.project.parse(form, text)?.evaluate(&Self { depth: self.depth + 1, ..self.clone() })
    }

    fn resolve(&self, tree: &Tree) -> jinja::Result<Value> {
        let value = match tree {
            Tree::Fixed(value) | Tree::Data(value) => return Ok(value.clone()),
            Tree::Template(text) => return self.evaluate(Form::Inline, text),
            Tree::Path(path) => return Ok(self.world.project.absolute(path).into()),
            Tree::Sealed(_) => return Err(Fault::Final(format!("a value {}", vault::NO_PASSWORD))),
            Tree::Opened(marked) if self.view.keeps_marks => return Ok(Value::from(&**marked)),
            Tree::Opened(_) => return Ok(Value::from(&tree.literal().unwrap_or_default())),
            Tree::List(items) => {
                items.iter().map(|item| self.resolve(item)).collect::<jinja::Result<Value>>()?
            }
            Tree::Map(entries) => {
                Value::Lazy(Arc::new(Mapping { context: self.clone(), entries: Arc::clone(entries) }))
            }
        };
        // Before 2.19 a variable is evaluated whole.
        if self.is_legacy() {
            value
                .to_json()
                .map_or_else(|_| jinja::unsupported("a variable with an undefined part"), |_| Ok(value))
        } else {
            Ok(value)
        }
    }
}

impl Dependencies for Context {
    fn variable(&self, name: &str) -> jinja::Result<Option<Value>> {
        self.find(name)?.or_else(|| self.implied(name)).map(|tree| self.resolve(&tree)).transpose()
    }

    fn template(&self, name: &str) -> jinja::Result<Option<Arc<Template>>> {
        self.view.templates.as_ref().map_or(Ok(None), |find| find(name))
    }

    fn spend(&self, fuel: usize) -> jinja::Result<()> {
        match self.effort.fuel_spent.fetch_add(fuel.min(FUEL + 1), Relaxed) + fuel.min(FUEL + 1) > FUEL {
            true => Err(Fault::Final("the template does too much work".to_owned())),
            false => Ok(()),
        }
    }

    fn note_line(&self, line: u32) {
        self.effort.line.store(line, Relaxed);
    }

    fn is_legacy(&self) -> bool {
        self.world.setup.ansible.as_ref().is_some_and(|about| about.is_legacy)
    }
}

/// A mapping whose entries are evaluated one by one, so that one may refer to another.
struct Mapping {
    context: Context,
    entries: Arc<Layer>,
}

impl Lazy for Mapping {
    fn get(&self, key: &str) -> jinja::Result<Option<Value>> {
        self.entries.get(key).map(|tree| self.context.resolve(tree)).transpose()
    }

    fn keys(&self) -> jinja::Result<Vec<Arc<str>>> {
        Ok(self.entries.keys().map(|key| key.as_str().into()).collect())
    }
}
