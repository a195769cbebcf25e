//! Reads parameters as controllers and people write them: null is absent, and a number or a flag may be a string.
//! A fault names the field, and never quotes its value.

use std::time::Duration;

use drover_model::{TaskFault, read_flag};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) type Checked<T> = Result<T, TaskFault>;

/// An object, and the path that leads to it.
pub(crate) struct Fields<'a> {
    path: String,
    values: &'a Map<String, Value>,
}

/// Permission bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mode(pub(crate) u32);

impl<'a> Fields<'a> {
    pub(crate) fn new(path: impl Into<String>, values: &'a Map<String, Value>) -> Self {
        Self { path: path.into(), values }
    }

    pub(crate) fn values(&self) -> &'a Map<String, Value> {
        self.values
    }

    pub(crate) fn fault(&self, key: &str, problem: &str) -> TaskFault {
        TaskFault { field: format!("{}.{key}", self.path), problem: problem.to_owned() }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'a Value> {
        self.values.get(key).filter(|value| !value.is_null())
    }

    /// Any scalar as text, which may be empty or hold a NUL.
    pub(crate) fn content(&self, key: &str) -> Checked<Option<String>> {
        match self.get(key) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(scalar @ (Value::Number(_) | Value::Bool(_))) => Ok(Some(scalar.to_string())),
            Some(_) => Err(self.fault(key, "must be text")),
        }
    }

    /// Text that can be handed to a shell. Blank text counts as absent.
    pub(crate) fn text(&self, key: &str) -> Checked<Option<String>> {
        match self.content(key)? {
            Some(text) if text.contains('\0') => Err(self.fault(key, "must not hold a NUL")),
            text => Ok(text.filter(|text| !text.trim().is_empty())),
        }
    }

    pub(crate) fn text_or(&self, key: &str, default: &str) -> Checked<String> {
        Ok(self.text(key)?.unwrap_or_else(|| default.to_owned()))
    }

    pub(crate) fn required(&self, key: &str) -> Checked<String> {
        self.text(key)?.ok_or_else(|| self.fault(key, "is required, and must not be empty"))
    }

    pub(crate) fn flag(&self, key: &str) -> Checked<Option<bool>> {
        self.parsed(key, "must be true or false", read_flag)
    }

    pub(crate) fn count(&self, key: &str) -> Checked<Option<u32>> {
        self.parsed(key, "must be a whole number, 0 or more", |text| {
            text.strip_suffix(".0").unwrap_or(text).parse().ok()
        })
    }

    pub(crate) fn seconds(&self, key: &str) -> Checked<Option<Duration>> {
        self.parsed(key, "must be a number of seconds, 0 or more", |text| {
            let seconds = text.parse().ok().filter(|&seconds| seconds <= f64::from(u32::MAX))?;
            Duration::try_from_secs_f64(seconds).ok()
        })
    }

    pub(crate) fn mode(&self, key: &str) -> Checked<Option<Mode>> {
        // YAML turns a bare 0644 into 420, which would pass for the mode 0420.
        if self.get(key).is_some_and(Value::is_number) {
            return Err(
                self.fault(key, "needs quotes, as in \"0644\": a bare number may be octal or decimal")
            );
        }
        self.parsed(key, "must be an octal mode, such as \"0644\"", |text| {
            u32::from_str_radix(text, 8).ok().filter(|&bits| bits <= 0o7777).map(Mode)
        })
    }

    pub(crate) fn object(&self, key: &str) -> Checked<Fields<'a>> {
        let value = self.get(key).ok_or_else(|| self.fault(key, "is required"))?;
        let values = value.as_object().ok_or_else(|| self.fault(key, "must be an object"))?;
        Ok(Fields::new(format!("{}.{key}", self.path), values))
    }

    /// Reads each object of a required list, which may be empty.
    pub(crate) fn each<T>(&self, key: &str, read: impl Fn(&Fields<'_>) -> Checked<T>) -> Checked<Vec<T>> {
        let list = self.get(key).ok_or_else(|| self.fault(key, "is required"))?;
        let list = list.as_array().ok_or_else(|| self.fault(key, "must be a list"))?;
        let read_item = |(index, item): (usize, &Value)| {
            let key = format!("{key}[{index}]");
            let values = item.as_object().ok_or_else(|| self.fault(&key, "must be an object"))?;
            read(&Fields::new(format!("{}.{key}", self.path), values))
        };
        list.iter().enumerate().map(read_item).collect()
    }

    fn parsed<T>(&self, key: &str, rule: &str, parse: impl Fn(&str) -> Option<T>) -> Checked<Option<T>> {
        let text = self.text(key).map_err(|_| self.fault(key, rule))?;
        text.map(|text| parse(text.trim()).ok_or_else(|| self.fault(key, rule))).transpose()
    }
}
