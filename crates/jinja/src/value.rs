//! Python's values, as far as templates have them.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use drover_inventory::tagged::KEY_MARK;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::render::Macro;
use crate::{Fault, Result, python, unsupported, wrong};

/// Copies are cheap, and nothing in one is ever a template.
#[derive(Clone)]
pub enum Value {
    /// With the reason. It can be passed around, and fails whatever looks at it.
    Undefined(Arc<str>),
    /// What an `if` without an `else` gives. It is undefined, but prints as nothing.
    Blank,
    /// An argument, an entry or an item that has it is left out.
    Omit,
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    Seq(Arc<Seq>),
    Map(Arc<Map>),
    /// A mapping whose entries are evaluated when they are used.
    Lazy(Arc<dyn Lazy>),
    /// A date, a very large number, or text that is escaped or marked as from Vault: it can be printed and
    /// stored, and nothing else.
    Opaque(Arc<(String, Json)>),
    Namespace(Arc<Mutex<Entries>>),
    Macro(Arc<Macro>),
}

/// A key that is no text has a mark, and then its JSON.
pub type Entries = IndexMap<Arc<str>, Value>;

pub struct Map {
    pub entries: Entries,
    /// The keys that it would have if it came from Ansible.
    pub lacks: Vec<Cow<'static, str>>,
}

pub struct Seq {
    pub(super) kind: SeqKind,
    items: OnceLock<Vec<Value>>,
    /// A list of short lines takes many times the memory of their text, so it is split when it is used.
    pub(super) lines_of: Option<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SeqKind {
    List,
    Tuple,
    /// A mapping's keys, values or items.
    View,
    Range,
}

pub trait Lazy: Send + Sync {
    fn get(&self, key: &str) -> Result<Option<Value>>;
    fn keys(&self) -> Result<Vec<Arc<str>>>;
}

impl Seq {
    pub fn items(&self) -> &[Value] {
        self.items.get_or_init(|| {
            python::lines(self.lines_of.as_deref().unwrap_or_default()).map(Value::from).collect()
        })
    }
}

impl Value {
    pub fn seq(kind: SeqKind, items: Vec<Self>) -> Self {
        Self::Seq(Arc::new(Seq { kind, items: items.into(), lines_of: None }))
    }

    pub(super) fn tuple(items: impl Into<Vec<Self>>) -> Self {
        Self::seq(SeqKind::Tuple, items.into())
    }

    pub fn lines_of(text: Arc<str>) -> Self {
        Self::Seq(Arc::new(Seq { kind: SeqKind::List, items: OnceLock::new(), lines_of: Some(text) }))
    }

    pub fn map<Key: Into<Arc<str>>>(entries: impl IntoIterator<Item = (Key, Self)>) -> Self {
        Self::Map(Arc::new(Map {
            entries: entries.into_iter().map(|(key, value)| (key.into(), value)).collect(),
            lacks: Vec::new(),
        }))
    }

    pub fn undefined(name: &str) -> Self {
        Self::Undefined(format!("`{name}` is undefined").into())
    }

    pub(super) fn is_undefined(&self) -> bool {
        matches!(self, Self::Undefined(_) | Self::Blank)
    }

    /// Python's name for its type.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Undefined(_) | Self::Blank => "an undefined value",
            Self::Omit => "omit",
            Self::Null => "NoneType",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float",
            Self::Text(_) => "str",
            Self::Seq(seq) if seq.kind == SeqKind::List => "list",
            Self::Seq(seq) if seq.kind == SeqKind::Tuple => "tuple",
            Self::Map(_) | Self::Lazy(_) => "dict",
            Self::Seq(_) | Self::Opaque(_) | Self::Namespace(_) | Self::Macro(_) => "an object",
        }
    }

    /// The fault for a value that `what` was not made for.
    pub(super) fn unfit<T>(&self, what: &str) -> Result<T> {
        match self {
            Self::Undefined(cause) => Err(Fault::Undefined(Arc::clone(cause))),
            _ => unsupported(format!("{what} of {}", self.kind())),
        }
    }

    /// Fails unless it is of a type that JSON has.
    pub(super) fn ordinary(&self, what: &str) -> Result<&Self> {
        match self {
            Self::Seq(seq) if matches!(seq.kind, SeqKind::View | SeqKind::Range) => self.unfit(what),
            Self::Undefined(_)
            | Self::Blank
            | Self::Omit
            | Self::Opaque(_)
            | Self::Namespace(_)
            | Self::Macro(_) => self.unfit(what),
            _ => Ok(self),
        }
    }

    pub(super) fn is_true(&self) -> Result<bool> {
        Ok(match self {
            Self::Null => false,
            Self::Bool(truth) => *truth,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::Seq(_) | Self::Map(_) | Self::Lazy(_) => self.len()? > 0,
            Self::Omit => true,
            other => return other.unfit("the truth"),
        })
    }

    pub(super) fn as_text(&self, what: &str) -> Result<&str> {
        if let Self::Text(text) = self { Ok(text) } else { self.unfit(what) }
    }

    pub(super) fn as_int(&self, what: &str) -> Result<i64> {
        if let Self::Int(number) = self { Ok(*number) } else { self.unfit(what) }
    }

    /// The items of a list or a tuple.
    pub(super) fn as_items(&self) -> Option<&[Self]> {
        if let Self::Seq(seq) = self {
            matches!(seq.kind, SeqKind::List | SeqKind::Tuple).then(|| seq.items())
        } else {
            None
        }
    }

    pub(super) fn as_list(&self) -> Option<&[Self]> {
        if let Self::Seq(seq) = self { (seq.kind == SeqKind::List).then(|| seq.items()) } else { None }
    }

    pub(super) fn is_mapping(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Lazy(_))
    }

    pub(super) fn len(&self) -> Result<usize> {
        match self {
            Self::Text(text) => Ok(text.chars().count()),
            Self::Seq(seq) => Ok(seq.items().len()),
            Self::Map(map) => Ok(map.entries.len()),
            Self::Lazy(lazy) => Ok(lazy.keys()?.len()),
            other => wrong(format!("{} has no length", other.ordinary("the length")?.kind())),
        }
    }

    /// What a loop goes through.
    pub(super) fn iterate(&self) -> Result<Vec<Self>> {
        match self {
            Self::Text(text) => Ok(text.chars().map(|character| character.to_string().into()).collect()),
            Self::Seq(seq) => Ok(seq.items().to_vec()),
            Self::Map(map) => Ok(map.entries.keys().map(Self::from_key).collect()),
            Self::Lazy(lazy) => Ok(lazy.keys()?.iter().map(Self::from_key).collect()),
            other => wrong(format!("expected a list, found {}", other.ordinary("a loop")?.kind())),
        }
    }

    pub(super) fn entries(&self) -> Result<Entries> {
        match self {
            Self::Map(map) => Ok(map.entries.clone()),
            Self::Lazy(lazy) => {
                let entry = |key: Arc<str>| {
                    Ok((Arc::clone(&key), lazy.get(&key)?.unwrap_or_else(|| Self::undefined(&key))))
                };
                lazy.keys()?.into_iter().map(entry).collect()
            }
            other => wrong(format!("expected a mapping, found {}", other.ordinary("the entries")?.kind())),
        }
    }

    /// The entry of a mapping.
    pub(super) fn entry(&self, key: &str) -> Result<Option<Self>> {
        let find = |key: &str| match self {
            Self::Map(map)
                if map.lacks.iter().any(|lacked| lacked == key) && !map.entries.contains_key(key) =>
            {
                unsupported(format!("the field `{key}`"))
            }
            Self::Map(map) => Ok(map.entries.get(key).cloned()),
            Self::Lazy(lazy) => lazy.get(key),
            other => other.unfit("an entry"),
        };
        // To Python, true is 1.
        let alike = [["0", "false"], ["false", "0"], ["1", "true"], ["true", "1"]]
            .into_iter()
            .find(|[own, _]| key.strip_prefix(KEY_MARK) == Some(own));
        match (find(key)?, alike) {
            (None, Some([_, other])) => find(&format!("{KEY_MARK}{other}")),
            (found, _) => Ok(found),
        }
    }

    pub(super) fn to_key(&self) -> Result<Arc<str>> {
        match self {
            Self::Text(text) => Ok(Arc::clone(text)),
            Self::Int(number) => Ok(format!("{KEY_MARK}{number}").into()),
            Self::Bool(truth) => Ok(format!("{KEY_MARK}{truth}").into()),
            Self::Null => Ok(format!("{KEY_MARK}null").into()),
            other => other.unfit("a key"),
        }
    }

    pub(super) fn from_key(key: &Arc<str>) -> Self {
        let typed = key.strip_prefix(KEY_MARK).and_then(|json| json.parse::<Json>().ok());
        typed.map_or_else(|| Self::Text(Arc::clone(key)), |json| Self::from(&json))
    }

    /// Of several with one key the last wins, in the place of the first.
    pub(super) fn from_pairs(pairs: impl IntoIterator<Item = (Self, Self)>) -> Result<Self> {
        let entries =
            pairs.into_iter().map(|(key, value)| Ok((key.to_key()?, value))).collect::<Result<Entries>>()?;
        let has = |json: &str| entries.contains_key(format!("{KEY_MARK}{json}").as_str());
        if entries.keys().any(|key| key.starts_with(KEY_MARK))
            && (has("0") && has("false") || has("1") && has("true"))
        {
            return unsupported("a mapping with both numbers and booleans as keys");
        }
        Ok(Self::map(entries))
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<Vec<Self>> for Value {
    fn from(items: Vec<Self>) -> Self {
        Self::seq(SeqKind::List, items)
    }
}

impl<Item: Into<Self>> FromIterator<Item> for Value {
    fn from_iter<Items: IntoIterator<Item = Item>>(items: Items) -> Self {
        Vec::from_iter(items.into_iter().map(Into::<Self>::into)).into()
    }
}
