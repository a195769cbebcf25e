//! Runs a template's statements.

use std::sync::Arc;

use crate::builtin::Given;
use crate::output::Output;
use crate::syntax::{Definition, Expression, Statement, Target, Template};
use crate::value::{Entries, Lazy};
use crate::{Dependencies, Fault, Result, Value, unsupported, wrong};

/// Macros and files that call each other.
const MAX_CALLS: usize = 12;

pub struct Macro {
    definition: Arc<Definition>,
    /// What it sees beside its arguments. None for the top of the template that is running.
    closure: Option<Entries>,
    has_context: bool,
}

pub(super) struct Renderer<'a> {
    pub(super) outside: &'a dyn Dependencies,
    /// The innermost last.
    frames: Vec<Entries>,
    /// An imported template sees none of the host's variables, unless it is `with context`.
    has_context: bool,
    calls: usize,
    /// Those of the templates that extend this one, the outermost first.
    blocks: Vec<Arc<Definition>>,
}

impl<'a> Renderer<'a> {
    pub(super) fn new(outside: &'a dyn Dependencies) -> Self {
        Self { outside, frames: vec![Entries::new()], has_context: true, calls: 0, blocks: Vec::new() }
    }

    pub(super) fn find(&self, name: &str) -> Result<Value> {
        match self.frames.iter().rev().find_map(|frame| frame.get(name)) {
            Some(local) => Ok(local.clone()),
            None if self.has_context => {
                Ok(self.outside.variable(name)?.unwrap_or_else(|| Value::undefined(name)))
            }
            None => unsupported("a variable in a template that is imported without context"),
        }
    }

    /// What all the frames hold, as one.
    fn locals(&self) -> Entries {
        self.frames.iter().flatten().map(|(name, value)| (Arc::clone(name), value.clone())).collect()
    }

    pub(super) fn whole(&mut self, template: &Template, output: &mut Output) -> Result<()> {
        let Some(at) = template.body.iter().position(|statement| matches!(statement, Statement::Extends(_)))
        else {
            return self.run(&template.body, output);
        };
        let [Statement::Extends(name), rest @ ..] = &template.body[at..] else { return Ok(()) };
        self.run(&template.body[..at], output)?;
        let parent = self.load(name)??;
        for statement in rest {
            match statement {
                Statement::Block(block)
                    if !block.body.iter().any(|inner| matches!(inner, Statement::Block(_))) =>
                {
                    self.blocks.push(Arc::clone(block))
                }
                Statement::Text(_) | Statement::Line(_) => {}
                Statement::Set(..) | Statement::Macro(_) | Statement::Import { .. } => {
                    self.step(statement, output)?
                }
                _ => return unsupported("this kind of template that extends another"),
            }
        }
        self.inner(self.frames.clone())?.whole(&parent, output)
    }

    /// The inner fault is that there is no such file, which an `include` may ignore.
    fn load(&mut self, name: &Expression) -> Result<Result<Arc<Template>>> {
        let name = self.evaluate(name)?;
        let name = name.as_text("the name of a template")?;
        Ok(self.outside.template(name)?.ok_or_else(|| Fault::Wrong(format!("there is no template `{name}`"))))
    }

    fn inner(&self, frames: Vec<Entries>) -> Result<Self> {
        if self.calls == MAX_CALLS {
            return unsupported(format!(
                "macros or templates that use each other more than {MAX_CALLS} deep"
            ));
        }
        Ok(Self { frames, calls: self.calls + 1, blocks: self.blocks.clone(), ..*self })
    }

    fn run(&mut self, statements: &[Statement], output: &mut Output) -> Result<()> {
        statements.iter().try_for_each(|statement| self.step(statement, output))
    }

    fn within(&mut self, frame: Entries, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.frames.push(frame);
        work(self).inspect(|()| _ = self.frames.pop())
    }

    /// What the statements print. Whether that keeps its type depends on ansible-core's version.
    pub(super) fn capture(&mut self, statements: &[Statement]) -> Result<Value> {
        let mut output = Output::default();
        self.within(Entries::new(), |this| this.run(statements, &mut output))?;
        match output.finish() {
            value
                if !self.outside.is_legacy()
                    || matches!(&value, Value::Text(text) if !text.starts_with(['[', '{'])) =>
            {
                Ok(value)
            }
            _ => unsupported("a block that prints no text"),
        }
    }

    fn step(&mut self, statement: &Statement, output: &mut Output) -> Result<()> {
        self.outside.spend(1)?;
        match statement {
            Statement::Line(line) if self.calls == 0 => {
                self.outside.note_line(*line);
                Ok(())
            }
            Statement::Line(_) => Ok(()),
            Statement::Text(text) => output.push(Value::Text(Arc::clone(text)), self.outside),
            Statement::Print(expression) => output.push(self.evaluate(expression)?, self.outside),
            Statement::If(condition, then, otherwise) => {
                let holds = self.evaluate(condition)?.is_true()?;
                self.run(if holds { then } else { otherwise }, output)
            }
            Statement::For { target, items, filter, body, otherwise } => {
                let items = self.admitted(target, items, filter.as_ref())?;
                if items.is_empty() {
                    return self.within(Entries::new(), |this| this.run(otherwise, output));
                }
                items.iter().enumerate().try_for_each(|(index, item)| {
                    let frame = Entries::from([(
                        "loop".into(),
                        Value::Lazy(Arc::new(Loop { items: Arc::clone(&items), index })),
                    )]);
                    self.within(frame, |this| {
                        this.assign(target, item.clone()).and_then(|()| this.run(body, output))
                    })
                })
            }
            Statement::Set(target, expression) => {
                self.evaluate(expression).and_then(|value| self.assign(target, value))
            }
            Statement::With(assignments, body) => {
                let values =
                    assignments.iter().map(|(_, value)| self.evaluate(value)).collect::<Result<Vec<_>>>()?;
                self.within(Entries::new(), |this| {
                    assignments
                        .iter()
                        .zip(values)
                        .try_for_each(|((target, _), value)| this.assign(target, value))?;
                    this.run(body, output)
                })
            }
            Statement::Macro(definition) => {
                let defined = Macro {
                    definition: Arc::clone(definition),
                    closure: None,
                    has_context: self.has_context,
                };
                self.assign(&Target::Name(Arc::clone(&definition.name)), Value::Macro(defined.into()))
            }
            Statement::Call(name, arguments, body) => {
                let closure = Some(self.locals());
                let caller = Value::Macro(
                    Macro { definition: Arc::clone(body), closure, has_context: self.has_context }.into(),
                );
                let (called, given) = (self.find(name)?, self.given(arguments)?);
                output.push(self.call_macro(&called, given, Some(caller))?, self.outside)
            }
            Statement::Include { name, may_be_missing } => match self.load(name)? {
                Ok(template) => {
                    let mut visible = self.locals();
                    visible.shift_remove("loop");
                    Self { blocks: Vec::new(), ..self.inner(vec![visible])? }.whole(&template, output)
                }
                Err(_) if *may_be_missing => Ok(()),
                Err(missing) => Err(missing),
            },
            Statement::Import { name, names, has_context } => self.import(name, names, *has_context),
            Statement::Block(own) => output.push(self.innermost_block(own)?, self.outside),
            Statement::Extends(_) => unsupported("a second `extends`"),
        }
    }

    /// Calls the last override of a block, with the one before it as `super`.
    fn innermost_block(&mut self, own: &Arc<Definition>) -> Result<Value> {
        let overrides = self.blocks.iter().filter(|block| block.name == own.name);
        let chain = overrides.chain([own]).rev().fold(None, |inherited: Option<Value>, definition| {
            let closure = self.frames[0].clone().into_iter().chain(inherited.map(|it| ("super".into(), it)));
            let (definition, closure) = (Arc::clone(definition), Some(closure.collect()));
            Some(Value::Macro(Macro { definition, closure, has_context: self.has_context }.into()))
        });
        self.call_macro(&chain.unwrap_or(Value::Null), Given::default(), None)
    }

    fn admitted(
        &mut self,
        target: &Target,
        items: &Expression,
        filter: Option<&Expression>,
    ) -> Result<Arc<[Value]>> {
        let mut admitted = Vec::new();
        for item in self.evaluate(items)?.iterate()? {
            self.outside.spend(1)?;
            let Some(filter) = filter else {
                admitted.push(item);
                continue;
            };
            self.within(Entries::new(), |this| {
                this.assign(target, item.clone())?;
                admitted.extend(this.evaluate(filter)?.is_true()?.then_some(item));
                Ok(())
            })?;
        }
        Ok(admitted.into())
    }

    fn assign(&mut self, target: &Target, value: Value) -> Result<()> {
        match target {
            Target::Name(name) => {
                if let Some(frame) = self.frames.last_mut() {
                    frame.insert(Arc::clone(name), value);
                }
            }
            Target::Several(targets) => {
                let items = Some(value.iterate()?).filter(|items| items.len() == targets.len());
                let items = items
                    .map_or_else(|| wrong(format!("expected {} values to unpack", targets.len())), Ok)?;
                targets.iter().zip(items).try_for_each(|(target, item)| self.assign(target, item))?;
            }
            Target::Attribute(name, attribute) => match self.find(name)? {
                // One that held itself could never be freed.
                Value::Namespace(entries) if value.to_json().is_ok() => {
                    _ = entries.lock().insert(Arc::clone(attribute), value)
                }
                other => return other.unfit("setting an attribute"),
            },
        }
        Ok(())
    }

    fn import(
        &mut self,
        name: &Expression,
        names: &[(Option<Arc<str>>, Arc<str>)],
        has_context: bool,
    ) -> Result<()> {
        let template = self.load(name)??;
        let outer = if has_context { self.frames.clone() } else { Vec::new() };
        let mut module = Self {
            has_context: has_context && self.has_context,
            ..self.inner([outer, vec![Entries::new()]].concat())?
        };
        module.run(&template.body, &mut Output::default())?;
        let seen = module.locals();
        let export = |(name, value): (Arc<str>, Value)| match &value {
            Value::Macro(own) if own.closure.is_none() => (
                name,
                Value::Macro(
                    Macro { definition: Arc::clone(&own.definition), closure: Some(seen.clone()), ..**own }
                        .into(),
                ),
            ),
            _ => (name, value),
        };
        let exports = Entries::from_iter(
            module.frames.pop().into_iter().flatten().filter(|(name, _)| !name.starts_with('_')).map(export),
        );
        names.iter().try_for_each(|(name, alias)| {
            let whole = || Value::Namespace(Arc::new(exports.clone().into()));
            let value = name.as_ref().map_or_else(whole, |name| {
                exports.get(name).cloned().unwrap_or_else(|| Value::undefined(name))
            });
            self.assign(&Target::Name(Arc::clone(alias)), value)
        })
    }

    pub(super) fn call_macro(
        &mut self,
        called: &Value,
        mut given: Given,
        caller: Option<Value>,
    ) -> Result<Value> {
        let Value::Macro(called) = called else { return called.unfit("a call") };
        let top = called.closure.clone().unwrap_or_else(|| self.frames[0].clone());
        let own = Entries::from_iter(caller.map(|caller| ("caller".into(), caller)));
        let mut inner = Self { has_context: called.has_context, ..self.inner(vec![top, own])? };
        let mut positional = given.positional.into_iter();
        for (name, default) in &called.definition.parameters {
            let value = match (positional.next().or_else(|| given.named.shift_remove(name)), default) {
                (Some(value), _) => value,
                (None, Some(default)) => inner.evaluate(default)?,
                (None, None) => Value::undefined(name),
            };
            inner.assign(&Target::Name(Arc::clone(name)), value)?;
        }
        if positional.next().is_some() || !given.named.is_empty() {
            return wrong(format!(
                "the macro `{}` was given an argument that it does not take",
                called.definition.name
            ));
        }
        inner.capture(&called.definition.body)
    }
}

/// The variable `loop`.
struct Loop {
    items: Arc<[Value]>,
    index: usize,
}

impl Lazy for Loop {
    fn get(&self, key: &str) -> Result<Option<Value>> {
        let (index, length) = (self.index, self.items.len());
        Ok(Some(match key {
            "index" => (index + 1).into(),
            "index0" => index.into(),
            "revindex" => (length - index).into(),
            "revindex0" => (length - index - 1).into(),
            "first" => (index == 0).into(),
            "last" => (index + 1 == length).into(),
            "length" => length.into(),
            "previtem" => return Ok(index.checked_sub(1).map(|before| self.items[before].clone())),
            "nextitem" => return Ok(self.items.get(index + 1).cloned()),
            _ => return unsupported(format!("`loop.{key}`")),
        }))
    }

    fn keys(&self) -> Result<Vec<Arc<str>>> {
        unsupported("`loop` as a value")
    }
}
