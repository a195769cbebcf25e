//! YAML as Ansible's users know it (version 1.1, as PyYAML reads it), with the place of every key and value.

mod parse;
mod scalar;

use std::sync::Arc;

pub(crate) use parse::MAX_NESTING;
pub use parse::{Lenient, parse, parse_leniently};
use serde_json::{Number, Value, json};

use crate::{Position, SourceError, tagged};

/// A value, and where it starts. Aliases share what they refer to, so a clone is cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub at: Position,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Null,
    Bool(bool),
    Number(Number),
    Text(Arc<str>),
    /// Text with one of the [`tagged`] meanings.
    Tagged(&'static str, Arc<str>),
    /// Text that has come from Vault, and its ciphertext.
    Opened(Arc<str>, Arc<str>),
    List(Arc<[Node]>),
    /// In written order, with merge keys applied. Keys are unique.
    Map(Arc<[Entry]>),
}

impl Kind {
    /// Text that is never a template.
    pub fn harmless(text: &str) -> Self {
        if tagged::is_template(text) {
            Self::Tagged(tagged::UNSAFE, text.into())
        } else {
            Self::Text(text.into())
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// As written: `007` and `no` stay text here.
    pub key: Arc<str>,
    /// It had no quotes, so it may stand for a number, a boolean or null.
    pub is_plain: bool,
    /// Where the key starts.
    pub at: Position,
    pub value: Node,
}

impl Entry {
    pub fn new(key: &str, at: Position, value: Node) -> Self {
        Self { key: key.into(), is_plain: false, at, value }
    }

    fn typed_key(&self) -> String {
        match self.is_plain.then(|| scalar::resolve(&self.key)) {
            Some(kind @ (Kind::Null | Kind::Bool(_) | Kind::Number(_))) => {
                format!("{}{}", tagged::KEY_MARK, Node { at: self.at, kind }.to_json())
            }
            _ => self.key.to_string(),
        }
    }
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Kind::Text(text) | Kind::Tagged(_, text) | Kind::Opened(text, _) = &self.kind {
            Some(text)
        } else {
            None
        }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        if let Kind::List(items) = &self.kind { Some(items) } else { None }
    }

    pub fn as_map(&self) -> Option<&[Entry]> {
        if let Kind::Map(entries) = &self.kind { Some(entries) } else { None }
    }

    /// The entries of what must be a mapping, described as `what`. Null counts as an empty one.
    pub fn entries(&self, what: &str) -> Result<&[Entry], SourceError> {
        self.as_map().or(self.is_null().then_some(&[])).ok_or_else(|| self.expected(what))
    }

    /// The items of a list, or else the value by itself.
    pub fn one_or_more(&self) -> &[Node] {
        self.as_list().unwrap_or(std::slice::from_ref(self))
    }

    /// The value under `key`, if this is a mapping that has one.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.iter().find(|entry| &*entry.key == key).map(|entry| &entry.value)
    }

    /// What this is, for a message: `a list`.
    pub fn describe(&self) -> &'static str {
        match self.kind {
            Kind::Null => "nothing",
            Kind::Bool(_) => "a boolean",
            Kind::Number(_) => "a number",
            Kind::Text(_) | Kind::Tagged(..) | Kind::Opened(..) => "text",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a mapping",
        }
    }

    /// The error for finding this value in place of `what`.
    pub fn expected(&self, what: &str) -> SourceError {
        SourceError::at(self.at, format!("expected {what}, found {}", self.describe()))
    }

    /// As the value of one of Ansible's variables, with all that is [`tagged`].
    pub fn to_variable(&self) -> Value {
        match &self.kind {
            Kind::Tagged(tagged::DATE, text) => json!({tagged::DATE: scalar::date(text)}),
            Kind::Tagged(tagged::FLOAT, text) => {
                json!({tagged::FLOAT: text.to_lowercase().replace(['.', '+'], "")})
            }
            Kind::Tagged(tag, text) => json!({*tag: text}),
            Kind::Opened(text, ciphertext) => tagged::opened(text, ciphertext),
            Kind::List(items) => items.iter().map(Self::to_variable).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (entry.typed_key(), entry.value.to_variable())).collect()
            }
            _ => self.to_json(),
        }
    }

    /// The reverse of [`to_variable`](Self::to_variable), with all its parts at one place.
    pub fn of_variable(value: &Value, at: Position) -> Self {
        let kind = match (value, tagged::tag_of(value)) {
            (_, Some((tagged::OPENED, text))) => {
                Kind::Opened(text.into(), value[tagged::CIPHERTEXT].as_str().unwrap_or_default().into())
            }
            (_, Some((tag, text))) => Kind::Tagged(tag, text.into()),
            (Value::Null, _) => Kind::Null,
            (Value::Bool(holds), _) => Kind::Bool(*holds),
            (Value::Number(number), _) => Kind::Number(number.clone()),
            (Value::String(text), _) => Kind::Text(text.as_str().into()),
            (Value::Array(items), _) => {
                Kind::List(items.iter().map(|item| Self::of_variable(item, at)).collect())
            }
            (Value::Object(entries), _) => Kind::Map(
                entries.iter().map(|(key, item)| Entry::new(key, at, Self::of_variable(item, at))).collect(),
            ),
        };
        Self { at, kind }
    }

    /// A copy in which each text is what `change` makes of it.
    #[must_use]
    pub fn with_texts(&self, change: &mut dyn FnMut(&Kind) -> Kind) -> Self {
        let kind = match &self.kind {
            Kind::List(items) => Kind::List(items.iter().map(|item| item.with_texts(change)).collect()),
            Kind::Map(entries) => Kind::Map(
                entries
                    .iter()
                    .map(|entry| Entry { value: entry.value.with_texts(change), ..entry.clone() })
                    .collect(),
            ),
            text @ (Kind::Text(_) | Kind::Tagged(..)) => change(text),
            other => other.clone(),
        };
        Self { at: self.at, kind }
    }

    /// Dates and keys are text, as they were written.
    pub fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Null => Value::Null,
            Kind::Bool(truth) => Value::Bool(*truth),
            Kind::Number(number) => Value::Number(number.clone()),
            Kind::Text(text) | Kind::Tagged(_, text) | Kind::Opened(text, _) => Value::from(&**text),
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Map(entries) => entries.iter().map(|entry| (&*entry.key, entry.value.to_json())).collect(),
        }
    }

    /// JSON with every value on the line that it has in the YAML, so that a JSON reader's errors point to the
    /// right line of the user's file. What an alias stands for is on the alias's line.
    pub fn to_json_text(&self) -> String {
        let mut writer = LineKeeper { json: String::new(), line: 1 };
        writer.write(self);
        writer.json
    }
}

struct LineKeeper {
    json: String,
    line: u32,
}

impl LineKeeper {
    fn write(&mut self, node: &Node) {
        self.advance(node.at);
        match &node.kind {
            Kind::List(items) => self.enclose(['[', ']'], items, Self::write),
            Kind::Map(entries) => self.enclose(['{', '}'], entries, |this, entry| {
                this.advance(entry.at);
                this.json += &Value::from(&*entry.key).to_string();
                this.json.push(':');
                this.write(&entry.value);
            }),
            _ => self.json += &node.to_json().to_string(),
        }
    }

    fn enclose<T>(&mut self, [open, close]: [char; 2], items: &[T], write: impl Fn(&mut Self, &T)) {
        self.json.push(open);
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.json.push(',');
            }
            write(self, item);
        }
        self.json.push(close);
    }

    fn advance(&mut self, to: Position) {
        self.json.extend((self.line..to.line).map(|_| '\n'));
        self.line = self.line.max(to.line);
    }
}
