//! Values that a playbook's author wrote, whose strings may be templates.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use drover_inventory::HashBehaviour;
use drover_inventory::tagged::{self, OPENED, UNSAFE, VAULT, harmless};
use drover_jinja::{Value, is_template};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

const PATH: &str = "__drover_path";

/// Only a `Tree` is ever evaluated. What comes from a node, or from an evaluation, is a plain [`Value`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Json", from = "Json")]
pub enum Tree {
    /// It holds no template, at any depth, and so is shared by all hosts.
    Fixed(Value),
    /// The same, but not the author's own.
    Data(Value),
    Template(Arc<str>),
    List(Arc<[Tree]>),
    Map(Arc<Layer>),
    /// Within the project, which each daemon has in a place of its own.
    Path(Arc<Path>),
    /// A value of Vault that no password has opened.
    Sealed(Arc<str>),
    /// One that has been opened, with the mark that it is from Vault.
    Opened(Arc<Json>),
}

/// Variables, or arguments, by name.
pub type Layer = IndexMap<String, Tree>;

/// Tells the helper whether it has seen something before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(pub u64);

impl Default for Stamp {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone, Default)]
pub struct Stamped<T> {
    pub content: T,
    pub(crate) stamp: Stamp,
}

impl<T> From<T> for Stamped<T> {
    fn from(content: T) -> Self {
        Self { content, stamp: Stamp::default() }
    }
}

pub type SharedLayer = Arc<Stamped<Layer>>;

pub fn layer(vars: &serde_json::Map<String, Json>) -> Layer {
    vars.iter().map(|(name, json)| (name.clone(), Tree::from(json))).collect()
}

/// Adds the variables of `higher`, which outrank those that the layer has.
pub fn combine(layer: &mut Layer, higher: Layer, behaviour: HashBehaviour) {
    for (name, tree) in higher {
        let lower = layer.get(&name).filter(|_| behaviour == HashBehaviour::Merge);
        let combined = lower.map_or_else(|| tree.clone(), |lower| tree.merged_over(lower));
        layer.insert(name, combined);
    }
}

/// A value that is not meant as a template, even if it looks like one.
pub fn fixed(json: impl Into<Json>) -> Tree {
    Tree::Fixed(Value::from(&json.into()))
}

impl Tree {
    fn as_fixed(&self) -> Option<&Value> {
        if let Self::Fixed(value) = self { Some(value) } else { None }
    }

    /// A template is none, whatever it comes to.
    pub(crate) fn is_mapping(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Fixed(Value::Map(_)) | Self::Data(Value::Map(_)))
    }

    pub(crate) fn merged_over(&self, lower: &Self) -> Self {
        if !self.is_mapping() || !lower.is_mapping() {
            return self.clone();
        }
        let mut merged = lower.clone().into();
        HashBehaviour::Merge.combine_values(&mut merged, self.clone().into());
        merged.into()
    }

    /// Its value, if that needs no evaluation.
    pub fn literal(&self) -> Option<Json> {
        match self {
            Self::Opened(marked) => Some(tagged::untagged(Json::clone(marked))),
            _ => self.as_fixed()?.to_json().ok()?,
        }
    }

    /// As it is written, with `path` for each of the project's paths.
    pub fn written(&self, path: &dyn Fn(&Path) -> Json) -> Json {
        match self {
            Self::Fixed(value) | Self::Data(value) => {
                harmless(value.to_json().ok().flatten().unwrap_or_default())
            }
            Self::Template(text) => Json::from(&**text),
            Self::List(items) => items.iter().map(|item| item.written(path)).collect(),
            Self::Map(entries) => {
                entries.iter().map(|(key, item)| (key.clone(), item.written(path))).collect()
            }
            Self::Path(relative) => path(relative),
            Self::Sealed(text) => json!({VAULT: text}),
            Self::Opened(marked) => Json::clone(marked),
        }
    }
}

impl From<&Json> for Tree {
    fn from(json: &Json) -> Self {
        match (json, tagged::tag_of(json)) {
            (_, Some((UNSAFE, text))) => Self::Fixed(text.into()),
            (_, Some((VAULT, text))) => Self::Sealed(text.into()),
            (_, Some((OPENED, _))) => Self::Opened(json.clone().into()),
            (Json::String(text), _) if is_template(text) => Self::Template(text.as_str().into()),
            (Json::Array(items), _) => {
                let items: Arc<[_]> = items.iter().map(Self::from).collect();
                let fixed: Option<Value> = items.iter().map(|item| item.as_fixed().cloned()).collect();
                fixed.map_or(Self::List(items), Self::Fixed)
            }
            (Json::Object(entries), None) => {
                if let Some(path) = entries.get(PATH).and_then(Json::as_str) {
                    return Self::Path(Path::new(path).into());
                }
                let entries = layer(entries);
                let fixed = entries.iter().map(|(key, item)| Some((key.as_str(), item.as_fixed()?.clone())));
                fixed
                    .collect::<Option<Vec<_>>>()
                    .map(Value::map)
                    .map_or_else(|| Self::Map(Arc::new(entries)), Self::Fixed)
            }
            (single, _) => Self::Fixed(single.into()),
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
        tree.written(&|path| json!({PATH: path.to_string_lossy()}))
    }
}
