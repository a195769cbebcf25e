//! Reads the mappings of `drover-jobs.yml`. Every error has its line and its key.

use drover_inventory::yaml::{Kind, Node};
use drover_inventory::{SourceError, truth};

pub(crate) struct Fields<'a>(&'a Node);

impl<'a> Fields<'a> {
    /// `what` has no other keys than these.
    pub(crate) fn of(node: &'a Node, what: &str, keys: &[&str]) -> Result<Self, SourceError> {
        let entries = node.entries(&format!("{what}, which is a mapping"))?;
        match entries.iter().find(|entry| !keys.contains(&&*entry.key)) {
            Some(unknown) => {
                let problem = format!(
                    "{what} has no key `{}`{}",
                    unknown.key,
                    hint(&unknown.key, keys.iter().copied())
                );
                Err(SourceError::at(unknown.at, problem))
            }
            None => Ok(Self(node)),
        }
    }

    /// A key without a value counts as missing.
    pub(crate) fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Result<T, SourceError>,
    ) -> Result<Option<T>, SourceError> {
        let within =
            |error: SourceError| SourceError { message: format!("in `{key}`: {}", error.message), ..error };
        self.0.get(key).filter(|node| !node.is_null()).map(read).transpose().map_err(within)
    }

    pub(crate) fn text(&self, key: &str) -> Result<Option<String>, SourceError> {
        self.read(key, text)
    }

    /// One, or a list.
    pub(crate) fn texts(&self, key: &str) -> Result<Vec<String>, SourceError> {
        Ok(self.read(key, |node| node.one_or_more().iter().map(text).collect())?.unwrap_or_default())
    }

    pub(crate) fn flag(&self, key: &str) -> Result<bool, SourceError> {
        let flag = |node: &Node| match node.kind {
            Kind::Bool(holds) => Ok(holds),
            _ => node.as_str().and_then(truth).ok_or_else(|| node.expected("true or false")),
        };
        Ok(self.read(key, flag)? == Some(true))
    }

    pub(crate) fn number(&self, key: &str) -> Result<Option<i64>, SourceError> {
        self.read(key, |node| node.to_json().as_i64().ok_or_else(|| node.expected("a whole number")))
    }

    /// At the key's value, or else at the mapping.
    pub(crate) fn wrong(&self, key: &str, problem: impl std::fmt::Display) -> SourceError {
        SourceError::at(self.0.get(key).unwrap_or(self.0).at, format!("`{key}` {problem}"))
    }
}

/// YAML reads `1.10` as the number 1.1 and `no` as false, so neither is turned back into text.
pub(crate) fn text(node: &Node) -> Result<String, SourceError> {
    match (node.as_str(), &node.kind) {
        (_, Kind::Tagged(drover_inventory::tagged::VAULT, _)) => {
            Err(SourceError::at(node.at, "Vault is not opened here"))
        }
        (Some(text), _) => Ok(text.to_owned()),
        (None, Kind::Number(_) | Kind::Bool(_)) => Err(node.expected("text, in quotes")),
        (None, _) => Err(node.expected("text")),
    }
}

/// The end of a message about a name that is not among those known.
pub(crate) fn hint<'k>(name: &str, known: impl Iterator<Item = &'k str> + Clone) -> String {
    match drover_model::text::nearest(name, known.clone()) {
        Some(nearest) => format!("; did you mean `{nearest}`?"),
        None if known.clone().next().is_none() => "; it has none".to_owned(),
        None => format!("; it has {}", drover_model::text::some_of(known, 20)),
    }
}
