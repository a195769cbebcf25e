//! Jinja as Ansible speaks it, on top of minijinja.

mod builtin;
mod check;
mod filters;
mod predicates;
mod rewrite;
pub(crate) mod value;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Output, State, UndefinedBehavior, Value};
use serde::{Deserialize, Serialize};

pub(crate) use self::check::{FAILED_RESULT, Findings, HOSTVARS};
pub(crate) use self::filters::json_text;

/// About one for each instruction, and for each 64 bytes. It is enough for a few lines for each of 20,000 hosts.
const FUEL: u64 = 4_000_000;
/// What it costs to start a rendering, which minijinja does not count.
const FUEL_TO_START: u64 = 20;

/// The ways in which Jinja is written, which differ in small things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// A value in YAML. Within `{{ }}` a backslash is no escape, as YAML has had its turn.
    Inline,
    /// A condition, without braces.
    Expression,
    File,
}

/// minijinja compiles a template once for each name, so a name is the form's mark and then the text itself, or the
/// path of a file.
const MARKS: [(Form, &str); 3] =
    [(Form::Inline, "inline:"), (Form::Expression, "expression:"), (Form::File, "file:")];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TemplateFile {
    pub(crate) text: String,
    /// The paths of the templates that it includes, imports or extends, by the names that it uses.
    pub(crate) references: BTreeMap<String, String>,
}

pub(crate) struct Jinja(Environment<'static>);

/// The value of a template that is one expression and nothing else.
struct Yielded(Value);

/// What a template has printed.
#[derive(Default)]
struct Printed {
    count: usize,
    /// The last value, and the length of its text.
    last: (Value, usize),
}

pub(crate) fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

pub(crate) fn fault(detail: impl Into<Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail)
}

/// The error in words, without the template, whose text may be a secret.
pub(crate) fn explain(error: &Error) -> String {
    let causes =
        std::iter::successors(Some(error), |error| std::error::Error::source(*error)?.downcast_ref());
    let root = causes.last().unwrap_or(error);
    let what = match (root.kind(), root.detail()) {
        (ErrorKind::InvalidOperation | ErrorKind::UndefinedError, Some(detail)) => detail.to_owned(),
        (ErrorKind::OutOfFuel, _) => "the template does too much work".to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    match (root.name().and_then(unmark), root.line()) {
        (Some((Form::File, path)), Some(line)) => format!("{path}:{line}: {what}"),
        _ => what,
    }
}

fn mark(form: Form, text: &str) -> String {
    MARKS.iter().filter(|(marked, _)| *marked == form).flat_map(|&(_, mark)| [mark, text]).collect()
}

fn unmark(name: &str) -> Option<(Form, &str)> {
    MARKS.iter().find_map(|&(form, mark)| Some((form, name.strip_prefix(mark)?)))
}

fn syntax() -> SyntaxConfig {
    SyntaxConfig::builder().trim_blocks(true).build().unwrap_or_default()
}

impl Jinja {
    pub(crate) fn new(files: BTreeMap<String, TemplateFile>) -> Self {
        let mut environment = Environment::new();
        environment.set_syntax(syntax());
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        // Only so does an error name the variable that is undefined.
        environment.set_debug(true);
        environment.set_fuel(Some(FUEL));
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_formatter(print);
        environment.set_unknown_method_callback(call_method);
        environment.remove_global("debug");
        environment.add_filter("truncate", minijinja_contrib::filters::truncate);
        environment
            .add_filter(rewrite::REACH, |value: Value, key: Value| value.get_item(&key).unwrap_or(value));
        environment.add_filter(rewrite::SOFT, soft);
        environment.add_function(rewrite::YIELD, |state: &mut State, value: Value| {
            value::require_defined(state, &value)?;
            state.get_or_insert_extension(Yielded(value));
            Ok::<_, Error>(())
        });
        environment.add_filter(rewrite::WHOLE, |value: Value| value::require_whole(&value).map(|()| value));
        environment.add_function("dict", dict);
        filters::add_to(&mut environment);
        predicates::add_to(&mut environment);

        let files = Arc::new(files);
        let referrers = Arc::clone(&files);
        // Whatever an `include` names is a file. So no variable, and no output of a node, can become a template.
        environment.set_path_join_callback(move |name, parent| {
            let path = unmark(parent).and_then(|(_, parent)| referrers.get(parent)?.references.get(name));
            mark(Form::File, path.map_or(name, String::as_str)).into()
        });
        environment.set_loader(move |name| {
            let source = unmark(name).and_then(|(form, text)| match form {
                Form::File => Some((form, files.get(text)?.text.as_str())),
                Form::Inline | Form::Expression => Some((form, text)),
            });
            source.map(|(form, text)| rewrite::rewrite(form, text)).transpose()
        });
        Self(environment)
    }

    /// A template that prints one value and nothing else yields that value, in its own type.
    ///
    /// Each variable is a rendering with fuel of its own, so `spent` adds up what they all use.
    pub(crate) fn evaluate(
        &self,
        form: Form,
        text: &str,
        variables: Value,
        spent: &AtomicU64,
    ) -> Result<Value, Error> {
        if spent.fetch_add(FUEL_TO_START, Relaxed) > FUEL {
            return Err(ErrorKind::OutOfFuel.into());
        }
        let captured = self.0.get_template(&mark(form, text))?.render_captured(variables)?;
        let (state, output) = (captured.state(), captured.output());
        spent.fetch_add(state.fuel_levels().map_or(0, |(used, _)| used), Relaxed);
        let value = match (state.get_extension::<Yielded>(), state.get_extension::<Printed>()) {
            (Some(Yielded(value)), _) => value.clone(),
            (_, Some(Printed { count: 1, last: (value, length) })) if *length == output.len() => {
                Some(value).filter(|value| !value.is_undefined()).map_or(Value::from(""), Value::clone)
            }
            (_, None) if output.is_empty() => Value::from(()),
            _ => Value::from(output),
        };
        Ok(match value.as_str() {
            Some(output) if form == Form::Inline && text.ends_with('\n') => end_like(text, output).into(),
            _ => value,
        })
    }

    pub(crate) fn render_file(&self, path: &str, variables: Value) -> Result<String, Error> {
        let template = self.0.get_template(&mark(Form::File, path))?;
        Ok(end_like(template.source(), &template.render(variables)?))
    }
}

/// Gives the output at least as many final newlines as its source has.
fn end_like(source: &str, output: &str) -> String {
    let newlines = |text: &str| text.len() - text.trim_end_matches('\n').len();
    format!("{output}{}", "\n".repeat(newlines(source).saturating_sub(newlines(output))))
}

/// Python's methods of text, lists and mappings.
fn call_method(
    state: &mut State,
    subject: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    arguments.iter().try_for_each(value::require_whole)?;
    match (method, arguments) {
        ("index", [wanted]) if value::is_list(subject) => {
            let position = subject.try_iter()?.position(|item| item == *wanted);
            position
                .map(Value::from)
                .ok_or_else(|| fault("`index` was given a value that is not in the list"))
        }
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, subject, method, arguments),
    }
}

fn soft(
    state: &mut State,
    subject: Value,
    filter: String,
    rest: Rest<ValueOrKwargs>,
) -> Result<Value, Error> {
    if subject.is_undefined() {
        return Ok(subject);
    }
    state.apply_filter(&filter, &[vec![subject], rest.into_values()].concat())
}

/// Python's takes a list of pairs too.
fn dict(entries: Option<Value>, more: Kwargs) -> Result<Value, Error> {
    let pair = |pair: Value| Ok((pair.get_item_by_index(0)?, pair.get_item_by_index(1)?));
    let entries = match entries {
        Some(pairs) if value::is_list(&pairs) => {
            Some(Value::from_pairs(pairs.try_iter()?.map(pair).collect::<Result<Vec<_>, Error>>()?))
        }
        other => other,
    };
    minijinja::functions::dict(entries, more)
}

fn print(output: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    value::require_whole(value)?;
    let text = if value.is_none() { String::new() } else { value.to_string() };
    let printed = state.get_or_insert_extension_with(Printed::default);
    *printed = Printed { count: printed.count + 1, last: (value.clone(), text.len()) };
    Ok(output.write_str(&text)?)
}
