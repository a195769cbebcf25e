//! Filters, tests and methods, which take their arguments as Python functions do: by position or by name.

use std::borrow::Cow;

use crate::value::Entries;
use crate::{Dependencies, Fault, Result, Value, python, unsupported};

pub struct Builtin<T> {
    pub names: &'static [&'static str],
    /// Those that follow the value. A `*` stands for any number more by position, and a `**` for any by name.
    pub parameters: &'static [&'static str],
    /// It is called with undefined values too. Any other then gives the first of them.
    takes_undefined: bool,
    run: fn(&Call<'_>) -> Result<T>,
}

/// Arguments as they were written.
#[derive(Clone, Default)]
pub(super) struct Given {
    pub(super) positional: Vec<Value>,
    pub(super) named: Entries,
}

pub(super) struct Call<'a> {
    pub(super) name: &'static str,
    /// What the filter, test or method is applied to.
    pub(super) subject: Value,
    bound: Vec<(&'static str, Value)>,
    pub(super) rest: Given,
    pub(super) outside: &'a dyn Dependencies,
}

pub(super) const fn builtin<T>(
    names: &'static [&'static str],
    parameters: &'static [&'static str],
    run: fn(&Call<'_>) -> Result<T>,
) -> Builtin<T> {
    Builtin { names, parameters, takes_undefined: false, run }
}

/// By its short or its full name.
pub(super) fn find<T>(all: &[&'static [Builtin<T>]], kind: &str, name: &str) -> Result<&'static Builtin<T>> {
    let short = name.strip_prefix("ansible.builtin.").unwrap_or(name);
    let found = all.iter().copied().flatten().find(|builtin| builtin.names.contains(&short));
    found.map_or_else(|| unsupported(format!("the {kind} `{name}`")), Ok)
}

impl<T: Into<Value>> Builtin<T> {
    pub(super) const fn taking_undefined(self) -> Self {
        Self { takes_undefined: true, ..self }
    }

    pub(super) fn call(&self, subject: Value, given: Given, outside: &dyn Dependencies) -> Result<Value> {
        let undefined = [&subject]
            .into_iter()
            .chain(&given.positional)
            .chain(given.named.values())
            .find(|value| value.is_undefined());
        let is_blank = |value: &&Value| matches!(value, Value::Blank) && !outside.is_legacy();
        let result = match undefined.filter(|value| !self.takes_undefined || is_blank(value)) {
            Some(undefined) => undefined.unfit(&format!("`{}`", self.names[0])),
            None => self.bind(subject, given, outside).and_then(|call| (self.run)(&call)).map(Into::into),
        };
        match result {
            Err(Fault::Undefined(cause)) if !outside.is_legacy() => Ok(Value::Undefined(cause)),
            // Before 2.19 it depends on the filter whether `default` can make up for it.
            Err(Fault::Undefined(_)) => unsupported("a filter of an undefined value"),
            Ok(Value::Text(text)) => outside.spend(text.len() / 64).map(|()| Value::Text(text)),
            other => other,
        }
    }

    fn bind<'a>(
        &self,
        subject: Value,
        Given { positional, mut named }: Given,
        outside: &'a dyn Dependencies,
    ) -> Result<Call<'a>> {
        let (name, mut positional) = (self.names[0], positional.into_iter());
        let mut bound = Vec::from_iter(
            self.parameters
                .iter()
                .copied()
                .take_while(|name| !name.starts_with('*'))
                .zip(positional.by_ref()),
        );
        let unbound = self.parameters[bound.len()..].iter();
        bound.extend(unbound.filter_map(|&parameter| Some((parameter, named.shift_remove(parameter)?))));
        let rest = Given { positional: positional.collect(), named };
        if !rest.positional.is_empty() && !self.parameters.contains(&"*")
            || !rest.named.is_empty() && !self.parameters.contains(&"**")
        {
            return unsupported(format!("`{name}` with these arguments"));
        }
        Ok(Call { name, subject, bound, rest, outside })
    }
}

impl Call<'_> {
    pub(super) fn unfit<T>(&self, value: &Value) -> Result<T> {
        value.unfit(&format!("`{}`", self.name))
    }

    /// The subject, which must be text.
    pub(super) fn text(&self) -> Result<&str> {
        let Value::Text(text) = &self.subject else { return self.unfit(&self.subject) };
        self.outside.spend(text.len() / 64).map(|()| &**text)
    }

    /// The subject as text, whatever it is.
    pub(super) fn printed(&self) -> Result<Cow<'_, str>> {
        python::text(&self.subject).and_then(|text| self.outside.spend(text.len() / 64).map(|()| text))
    }

    pub(super) fn items(&self) -> Result<Vec<Value>> {
        self.subject.iterate().and_then(|items| self.outside.spend(items.len() / 4).map(|()| items))
    }

    /// The items of a value that must be a list.
    pub(super) fn list<'v>(&self, value: &'v Value) -> Result<&'v [Value]> {
        let items = value.as_list().map_or_else(|| self.unfit(value), Ok)?;
        self.outside.spend(items.len() / 4).map(|()| items)
    }

    pub(super) fn argument(&self, name: &str) -> Option<&Value> {
        self.bound.iter().find(|(bound, _)| *bound == name).map(|(_, value)| value)
    }

    /// Null counts as not given.
    pub(super) fn optional(&self, name: &str) -> Option<&Value> {
        self.argument(name).filter(|value| !matches!(value, Value::Null))
    }

    pub(super) fn required(&self, name: &str) -> Result<&Value> {
        self.argument(name).map_or_else(|| unsupported(format!("`{}` without `{name}`", self.name)), Ok)
    }

    pub(super) fn text_or<'t>(&'t self, name: &str, default: &'t str) -> Result<&'t str> {
        self.argument(name).map_or(Ok(default), |value| value.as_text(&format!("`{name}`")))
    }

    pub(super) fn flag_or(&self, name: &str, default: bool) -> Result<bool> {
        match self.argument(name) {
            None => Ok(default),
            Some(flag @ (Value::Bool(_) | Value::Int(0 | 1))) => flag.is_true(),
            Some(other) => other.unfit(&format!("`{name}`")),
        }
    }

    /// A whole number from 0 to a million.
    pub(super) fn count(&self, name: &str) -> Result<Option<usize>> {
        let read = |value: &Value| {
            if let Value::Int(count @ 0..=1_000_000) = value {
                Ok(*count as usize)
            } else {
                value.unfit(&format!("this `{name}`"))
            }
        };
        self.argument(name).map(read).transpose()
    }
}
