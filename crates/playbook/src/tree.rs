//! Values that a playbook's author wrote, whose strings may be templates.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::jinja::{is_template, value};

/// Only a `Tree` is ever evaluated. What comes from a node, or from an evaluation, is a plain [`Value`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Json", into = "Json")]
pub(crate) enum Tree {
    /// It holds no template, at any depth, and so is shared by all hosts.
    Fixed(Value),
    Template(Arc<str>),
    List(Arc<[Tree]>),
    Map(Arc<Layer>),
}

/// Variables, or arguments, by name.
pub(crate) type Layer = IndexMap<String, Tree>;

pub(crate) fn layer(vars: &serde_json::Map<String, Json>) -> Layer {
    vars.iter().map(|(name, json)| (name.clone(), Tree::from(json))).collect()
}

/// Text that is not meant as a template, such as a path, even if it looks like one.
pub(crate) fn fixed(text: &str) -> Tree {
    Tree::from(Json::from(if is_template(text) {
        format!("{{% raw %}}{text}{{% endraw %}}")
    } else {
        text.to_owned()
    }))
}

impl Tree {
    fn as_fixed(&self) -> Option<&Value> {
        if let Self::Fixed(value) = self { Some(value) } else { None }
    }

    /// Its value, if that needs no evaluation.
    pub(crate) fn literal(&self) -> Option<Json> {
        value::to_json(self.as_fixed()?).ok()
    }
}

impl From<&Json> for Tree {
    fn from(json: &Json) -> Self {
        match json {
            Json::String(text) if is_template(text) => Self::Template(text.as_str().into()),
            Json::Array(items) => {
                let items: Arc<[_]> = items.iter().map(Self::from).collect();
                let fixed: Option<Value> = items.iter().map(|item| item.as_fixed().cloned()).collect();
                fixed.map_or(Self::List(items), Self::Fixed)
            }
            Json::Object(entries) => {
                let entries = layer(entries);
                let fixed = entries.iter().map(|(key, item)| Some((key.clone(), item.as_fixed()?.clone())));
                let fixed = fixed.collect::<Option<Vec<_>>>().map(Value::from_pairs);
                fixed.map_or_else(|| Self::Map(Arc::new(entries)), Self::Fixed)
            }
            single => Self::Fixed(value::from_json(single)),
        }
    }
}

impl From<Json> for Tree {
    fn from(json: Json) -> Self {
        Self::from(&json)
    }
}

impl From<Tree> for Json {
    fn from(tree: Tree) -> Self {
        match tree {
            Tree::Fixed(value) => serde_json::to_value(value).unwrap_or_default(),
            Tree::Template(text) => Self::from(&*text),
            Tree::List(items) => items.iter().cloned().map(Self::from).collect(),
            Tree::Map(entries) => {
                entries.iter().map(|(key, item)| (key.clone(), Self::from(item.clone()))).collect()
            }
        }
    }
}
