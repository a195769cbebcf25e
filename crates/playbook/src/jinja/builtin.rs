//! Filters and tests that take their arguments as Python functions do: by position or by name.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Error, ErrorKind, State, Value};

use super::fault;
use super::value::{is_list, require_defined, require_whole, to_json, usable};

pub(super) struct Builtin<T> {
    pub(super) names: &'static [&'static str],
    /// Those that follow the value. A `*` stands for any number more.
    pub(super) parameters: &'static [&'static str],
    pub(super) run: fn(&Arguments) -> Result<T, Error>,
}

pub(super) struct Arguments {
    /// What the filter or test is applied to. It may be undefined.
    pub(super) subject: Value,
    named: Vec<(&'static str, Value)>,
    pub(super) rest: Vec<Value>,
}

impl<T> Builtin<T> {
    pub(super) fn call(&self, state: &State, given: Rest<ValueOrKwargs>) -> Result<T, Error> {
        let mut given = given.into_values();
        let keywords = given.pop_if(|last| last.is_kwargs()).map(Kwargs::try_from).transpose()?;
        let mut given = given.into_iter();
        let subject = given.next().unwrap_or_default();
        let positional = self.parameters.iter().copied().take_while(|&name| name != "*");
        let mut named: Vec<_> = positional.zip(given.by_ref()).collect();
        let rest: Vec<_> = given.map(usable).collect::<Result<_, _>>()?;
        if !rest.is_empty() && !self.parameters.contains(&"*") {
            return Err(fault(format!("`{}` was given too many arguments", self.names[0])));
        }
        for (keywords, keyword) in keywords.iter().flat_map(|all| all.args().map(move |one| (all, one))) {
            let name = self.parameters.iter().find(|&&name| name == keyword);
            let name =
                name.ok_or_else(|| fault(format!("`{}` takes no argument `{keyword}`", self.names[0])))?;
            named.push((name, keywords.get(keyword)?));
        }
        let given = Arguments { subject, named, rest };
        (self.run)(&given).map_err(|error| match error.kind() {
            ErrorKind::UndefinedError => require_defined(state, &given.subject).err().unwrap_or(error),
            _ => error,
        })
    }
}

impl Arguments {
    pub(super) fn value(&self) -> Result<Value, Error> {
        usable(self.subject.clone())
    }

    pub(super) fn text(&self) -> Result<String, Error> {
        require_whole(&self.subject)?;
        Ok(self.value()?.to_string())
    }

    pub(super) fn json(&self) -> Result<serde_json::Value, Error> {
        to_json(&self.subject)
    }

    pub(super) fn items(&self) -> Result<Vec<Value>, Error> {
        items(&self.subject)
    }

    /// As it was given, so it may be undefined.
    pub(super) fn raw(&self, name: &str) -> Option<&Value> {
        self.named.iter().find(|(named, _)| *named == name).map(|(_, value)| value)
    }

    pub(super) fn optional(&self, name: &str) -> Result<Option<Value>, Error> {
        Ok(self.raw(name).cloned().map(usable).transpose()?.filter(|value| !value.is_none()))
    }

    pub(super) fn required(&self, name: &str) -> Result<Value, Error> {
        usable(self.raw(name).cloned().ok_or_else(|| fault(format!("the argument `{name}` is missing")))?)
    }

    pub(super) fn text_or(&self, name: &str, default: &str) -> Result<String, Error> {
        Ok(self.optional(name)?.map_or_else(|| default.to_owned(), |value| value.to_string()))
    }

    pub(super) fn flag_or(&self, name: &str, default: bool) -> Result<bool, Error> {
        Ok(self.optional(name)?.map_or(default, |value| value.is_true()))
    }

    pub(super) fn count(&self, name: &str) -> Result<Option<usize>, Error> {
        self.optional(name)?.map(usize::try_from).transpose()
    }
}

pub(super) fn items(list: &Value) -> Result<Vec<Value>, Error> {
    let list = usable(list.clone())?;
    if !is_list(&list) && list.as_object().is_none() {
        return Err(fault(format!("expected a list, found {}", list.kind())));
    }
    list.try_iter()?.map(usable).collect()
}
