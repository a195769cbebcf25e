//! Builds the tree from the parser's events, within limits on nesting and on aliases.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{ErrorKind, Event, Marker, Options, Parser, ScalarStyle, Span, StrInput, Tag};
use indexmap::IndexMap;
use serde::de::IgnoredAny;

use super::{Entry, Kind, Node, scalar};
use crate::{Position, SourceError, tagged};

pub(crate) const MAX_NESTING: usize = 64;
const MAX_VALUES: usize = 10_000_000;
/// How many values all the aliases of a document may stand for.
const MAX_ALIASED_VALUES: usize = 2_000_000;
/// Text counts as one more value for each of these, so that a long one cannot be multiplied freely.
const BYTES_PER_VALUE: usize = 64;

/// A document, with what was read past in it.
pub struct Lenient {
    pub root: Node,
    /// Tags that are unknown, or do not fit their value.
    pub mistakes: Vec<SourceError>,
    /// Keys that are given twice. The later one has won, as in Ansible.
    pub repeats: Vec<SourceError>,
}

impl Lenient {
    pub fn faultless(self) -> Result<Node, SourceError> {
        self.mistakes.into_iter().chain(self.repeats).next().map_or(Ok(self.root), Err)
    }
}

/// Reads one document that is not Ansible's. An empty one is null.
pub fn parse(text: &str) -> Result<Node, SourceError> {
    read(text, false)?.faultless()
}

/// Reads one of Ansible's documents, which may have `!unsafe` and `!vault`.
pub fn parse_leniently(text: &str) -> Result<Lenient, SourceError> {
    read(text, true)
}

fn read(text: &str, is_ansibles: bool) -> Result<Lenient, SourceError> {
    // As in PyYAML, a block that ends a file without a newline gets none.
    let mut options = Options::default();
    options.block_scalar_eof_without_line_feed = true;
    let mut builder = Builder {
        text,
        events: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        size: 0,
        aliased: 0,
        deepest: 0,
        mistakes: Vec::new(),
        repeats: Vec::new(),
        is_ansibles,
        is_json: OnceCell::new(),
    };
    let root = builder.document()?;
    Ok(Lenient { root, mistakes: builder.mistakes, repeats: builder.repeats })
}

struct Builder<'t> {
    text: &'t str,
    events: Parser<'t, StrInput<'t>>,
    anchors: HashMap<usize, Anchored>,
    /// The values read so far, as if every alias were written out, and the aliases' share of them.
    size: usize,
    aliased: usize,
    /// The greatest depth reached within the value being read.
    deepest: usize,
    mistakes: Vec<SourceError>,
    repeats: Vec<SourceError>,
    is_ansibles: bool,
    is_json: OnceCell<bool>,
}

#[derive(Clone)]
struct Anchored {
    kind: Kind,
    size: usize,
    height: usize,
}

fn position(marker: &Marker) -> Position {
    Position::new(marker.line(), marker.col() + 1)
}

fn too_deep(at: Position) -> SourceError {
    SourceError::at(at, format!("nested more than {MAX_NESTING} levels deep"))
}

impl<'t> Builder<'t> {
    fn next(&mut self) -> Result<(Event<'t>, Span), SourceError> {
        match self.events.next_event() {
            Some(Ok(event)) => Ok(event),
            // The parser looks ahead, and so can reach its own limit before we reach ours.
            Some(Err(error)) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
                Err(too_deep(position(error.marker())))
            }
            Some(Err(error)) => Err(self.syntax_error(position(error.marker()), &error.info())),
            None => Err(SourceError::new("the YAML ends too early")),
        }
    }

    fn syntax_error(&self, at: Position, problem: &str) -> SourceError {
        // The parser often notices a mistake only on the line after it.
        let first = (at.line as usize).saturating_sub(2);
        let nearby = || self.text.lines().take(at.line as usize).skip(first);
        let hint = if nearby().any(|line| line.contains(": {{") || line.trim_start().starts_with("- {{")) {
            "; a value that starts with {{ needs quotes around it: \"{{ name }}\""
        } else if nearby().any(|line| line.contains('\u{a0}')) {
            "; this line or the one before has a no-break space (U+00A0), which YAML does not take for a space"
        } else {
            ""
        };
        SourceError::at(at, format!("invalid YAML: {problem}{hint}"))
    }

    fn document(&mut self) -> Result<Node, SourceError> {
        let mut root = Node { at: Position::START, kind: Kind::Null };
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(root),
                (event, span) if event.is_node() => {
                    let document = self.node(event, span, 0)?;
                    if root.is_null() {
                        root = document;
                    } else if !document.is_null() {
                        let message = "a second YAML document starts here; a file may hold only one";
                        return Err(SourceError::at(document.at, message));
                    }
                }
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'t>, span: Span, depth: usize) -> Result<Node, SourceError> {
        let at = position(&span.start);
        let (size_before, deepest_before) = (self.size, std::mem::take(&mut self.deepest));
        self.reach(depth, at)?;
        self.size += 1;
        if self.size > MAX_VALUES {
            return Err(SourceError::at(
                at,
                format!("this file holds more than {MAX_VALUES} keys and values"),
            ));
        }
        let mut kind = match &event {
            Event::Alias { anchor_id, .. } => self.alias(*anchor_id, at, depth)?,
            Event::Scalar { value, style, tag, .. } => {
                self.size += value.len() / BYTES_PER_VALUE;
                let is_typed = match tag.as_deref() {
                    Some(tag) if tag.core_suffix().is_some() => {
                        matches!(tag.core_suffix(), Some("null" | "bool" | "int" | "float"))
                    }
                    _ => matches!(style, ScalarStyle::Plain { .. }),
                };
                if is_typed { self.resolve(value) } else { Kind::Text(value.as_ref().into()) }
            }
            Event::SequenceStart { .. } => self.list(depth + 1)?,
            Event::MappingStart { .. } => self.map(depth + 1)?,
            _ => return Err(self.syntax_error(at, "expected a value")),
        };
        if let Some(tag) = event.tag() {
            self.apply_tag(tag, &mut kind, span.tag_start().as_ref().map_or(at, position));
        }
        if let Some(anchor) = event.anchor_id() {
            let (size, height) = (self.size - size_before, self.deepest - depth);
            self.anchors.insert(anchor, Anchored { kind: kind.clone(), size, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(Node { at, kind })
    }

    /// Ansible tries JSON first, in which `1e5` is a number. In YAML 1.1 it is text.
    fn resolve(&self, word: &str) -> Kind {
        let is_json = || *self.is_json.get_or_init(|| serde_json::from_str::<IgnoredAny>(self.text).is_ok());
        match scalar::resolve(word) {
            Kind::Text(_)
                if self.is_ansibles
                    && word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
                    && is_json()
                    && let Ok(number) = word.parse() =>
            {
                Kind::Number(number)
            }
            other => other,
        }
    }

    fn reach(&mut self, depth: usize, at: Position) -> Result<(), SourceError> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_NESTING { Err(too_deep(at)) } else { Ok(()) }
    }

    fn apply_tag(&mut self, tag: &Tag, kind: &mut Kind, at: Position) {
        let own = Some(tag.original().to_string()).filter(|_| self.is_ansibles).unwrap_or_default();
        match (tag.core_suffix(), &mut *kind) {
            _ if own == "!unsafe" => {
                let harmless = &mut |kind: &Kind| {
                    if let Kind::Text(text) = kind { Kind::harmless(text) } else { kind.clone() }
                };
                *kind = Node { at, kind: kind.clone() }.with_texts(harmless).kind;
            }
            (_, Kind::Text(text)) if own == "!vault" || own == "!vault-encrypted" => {
                *kind = Kind::Tagged(tagged::VAULT, Arc::clone(text))
            }
            (_, Kind::Text(text)) if own == "!!binary" => {
                match BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()) {
                    Ok(bytes) => *kind = Kind::harmless(&drover_model::text::from_bytes(&bytes)),
                    Err(_) => self.mistakes.push(SourceError::at(at, "the value of !!binary is not Base64")),
                }
            }
            (Some("float"), Kind::Number(number)) => {
                *number = number.as_f64().and_then(serde_json::Number::from_f64).unwrap_or(number.clone());
            }
            (Some("int"), Kind::Number(number)) if !number.is_f64() => {}
            (Some("null"), Kind::Null)
            | (Some("bool"), Kind::Bool(_))
            | (Some("str"), Kind::Text(_))
            | (Some("seq"), Kind::List(_))
            | (Some("map"), Kind::Map(_)) => {}
            (known, _) => {
                let problem = if known.is_some() { "does not fit its value" } else { "is not supported" };
                self.mistakes.push(SourceError::at(at, format!("the YAML tag {} {problem}", tag.original())));
            }
        }
    }

    fn alias(&mut self, anchor: usize, at: Position, depth: usize) -> Result<Kind, SourceError> {
        let Some(Anchored { kind, size, height }) = self.anchors.get(&anchor).cloned() else {
            return Err(SourceError::at(at, "this alias refers to a value that contains it"));
        };
        self.size += size;
        self.aliased += size;
        if self.aliased > MAX_ALIASED_VALUES {
            let message = format!("the aliases in this file stand for more than {MAX_ALIASED_VALUES} values");
            return Err(SourceError::at(at, message));
        }
        self.reach(depth + height, at)?;
        Ok(kind)
    }

    fn list(&mut self, depth: usize) -> Result<Kind, SourceError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Kind::List(items.into())),
                (event, span) => items.push(self.node(event, span, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Kind, SourceError> {
        let (mut own, mut merged) = (IndexMap::new(), Vec::new());
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let is_plain =
                matches!(event.scalar(), Some((_, ScalarStyle::Plain { .. }))) && event.tag().is_none();
            let is_merge = is_plain && matches!(event.scalar(), Some(("<<", _)));
            let (key, at) = (self.key(event, span, depth)?, position(&span.start));
            let (event, span) = self.next()?;
            let mut value = self.node(event, span, depth)?;
            if value.is_null() {
                // The parser puts a missing value where the next thing starts.
                value.at = at;
            }
            if is_merge {
                if self.is_ansibles && !merged.is_empty() {
                    let message = "`<<` is given twice, and some versions of PyYAML drop the first; here both are merged";
                    self.repeats.push(SourceError::at(at, message));
                }
                merged.push(value);
            } else if let Some(Entry { key, .. }) =
                own.insert(Arc::clone(&key), Entry { key, is_plain, at, value })
            {
                self.repeats.push(SourceError::at(at, format!("the key {key:?} is given twice")));
            }
        }
        // A mapping's own keys win over merged ones, and the earlier of a list of merges over the later.
        let mut entries = IndexMap::new();
        for source in merged.iter().flat_map(|node| node.one_or_more().iter().rev()) {
            let inherited = source.as_map().ok_or_else(|| source.expected("a mapping to merge"))?;
            entries.extend(inherited.iter().map(|entry| (Arc::clone(&entry.key), entry.clone())));
        }
        entries.extend(own);
        Ok(Kind::Map(entries.into_values().collect()))
    }

    fn key(&mut self, event: Event<'t>, span: Span, depth: usize) -> Result<Arc<str>, SourceError> {
        let written = event.scalar().map(|(text, _)| Arc::from(text));
        let key = self.node(event, span, depth)?;
        match (&key.kind, written) {
            (Kind::List(_) | Kind::Map(_), _) => {
                Err(self.syntax_error(key.at, &format!("a key cannot be {}", key.describe())))
            }
            (Kind::Text(text) | Kind::Tagged(_, text), _) => Ok(Arc::clone(text)),
            (Kind::Bool(_) | Kind::Number(_), Some(written)) => Ok(written),
            _ => Ok(key.to_json().to_string().into()),
        }
    }
}
