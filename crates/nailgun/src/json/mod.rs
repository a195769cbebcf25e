//! JSON that is read in place.
//!
//! A request can be hundreds of megabytes, so no tree is built. Every value stays a slice of the body, which also
//! tells where a mistake is. Scalars are read as people write them: a number may be quoted, and an id need not be.

mod outline;

use std::borrow::Cow;
use std::fmt;

pub(crate) use outline::{Outline, Span};
use serde::Deserialize;

use crate::limits;

/// One value of a body.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a> {
    outline: &'a Outline<'a>,
    pub(crate) span: Span,
}

/// A key that an object may have. Null counts as absent.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) name: &'static str,
    owner: Json<'a>,
    pub(crate) value: Option<Json<'a>>,
}

/// A mistake in a request. Its message never quotes a parameter.
pub(crate) struct Fault {
    /// In the body, from 1.
    pub(crate) line: usize,
    pub(crate) message: String,
}

pub(crate) type Checked<T = ()> = Result<T, Fault>;

impl Fault {
    /// Puts the name of the enclosing field, task or node in front.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl<'a> Field<'a> {
    pub(crate) fn optional<T>(self, read: impl FnOnce(Json<'a>) -> Checked<T>) -> Checked<Option<T>> {
        self.value.map(read).transpose().map_err(|fault| fault.within(self.name))
    }

    pub(crate) fn required<T>(self, read: impl FnOnce(Json<'a>) -> Checked<T>) -> Checked<T> {
        self.optional(read)?.ok_or_else(|| self.fault("is required"))
    }

    pub(crate) fn flag_or(self, default: bool) -> Checked<bool> {
        Ok(self.optional(Json::flag)?.unwrap_or(default))
    }

    pub(crate) fn fault(self, message: impl Into<String>) -> Fault {
        self.value.unwrap_or(self.owner).fault(message).within(self.name)
    }
}

impl<'a> Json<'a> {
    pub(crate) fn root(outline: &'a Outline<'a>) -> Self {
        Self::at(outline, outline.root())
    }

    pub(crate) fn at(outline: &'a Outline<'a>, span: Span) -> Self {
        Self { outline, span }
    }

    pub(crate) fn source(self) -> &'a str {
        self.outline.source(self.span)
    }

    pub(crate) fn is_list(self) -> bool {
        self.source().starts_with('[')
    }

    pub(crate) fn is_object(self) -> bool {
        self.source().starts_with('{')
    }

    pub(crate) fn non_null(self) -> Option<Self> {
        (self.source() != "null").then_some(self)
    }

    /// Counts lines, so make one only to return it.
    #[cold]
    pub(crate) fn fault(self, message: impl Into<String>) -> Fault {
        let before = &self.outline.text.as_bytes()[..self.span.start as usize];
        Fault { line: memchr::memchr_iter(b'\n', before).count() + 1, message: message.into() }
    }

    pub(crate) fn within_limit(self, count: usize, limit: usize, what: &str) -> Checked {
        if count > limit { Err(self.fault(format!("there are more than {limit} {what}"))) } else { Ok(()) }
    }

    /// A string, or a number as it is written.
    pub(crate) fn text(self) -> Checked<Cow<'a, str>> {
        self.as_text().ok_or_else(|| self.fault("must be text"))
    }

    pub(crate) fn as_text(self) -> Option<Cow<'a, str>> {
        let source = self.source();
        match source.as_bytes() {
            [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => Some(source[1..source.len() - 1].into()),
            [b'"', ..] => serde_json::from_str(source).ok().map(Cow::Owned),
            [b'-' | b'0'..=b'9', ..] => Some(source.into()),
            _ => None,
        }
    }

    /// Text that is fit to be a key in a database and a name in a message.
    pub(crate) fn id(self) -> Checked<Cow<'a, str>> {
        let id = self.text()?;
        if id.is_empty() {
            Err(self.fault("must not be empty"))
        } else if id.len() > limits::ID_BYTES {
            Err(self.fault(format!("must not be longer than {} bytes", limits::ID_BYTES)))
        } else if matches!(&id, Cow::Owned(unescaped) if unescaped.contains('\0')) {
            Err(self.fault("must not hold a NUL"))
        } else {
            Ok(id)
        }
    }

    fn flag(self) -> Checked<bool> {
        drover_model::read_flag(self.source().trim_matches('"'))
            .ok_or_else(|| self.fault("must be true or false"))
    }

    pub(crate) fn as_number(self) -> Option<f64> {
        self.as_text()?.trim().parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// A limit on nodes. One too large to hold is as good as the largest.
    pub(crate) fn as_count(self) -> Option<u32> {
        self.as_number().filter(|&number| number >= 0.0 && number.fract() == 0.0).map(|count| count as u32)
    }

    pub(crate) fn items(self) -> Checked<impl Iterator<Item = Self>> {
        if self.is_list() { Ok(self.children()) } else { Err(self.fault("must be a list")) }
    }

    /// Keys and their values.
    pub(crate) fn entries(self) -> Checked<impl Iterator<Item = (Self, Self)>> {
        if !self.is_object() {
            return Err(self.fault("must be an object"));
        }
        let mut children = self.children();
        Ok(std::iter::from_fn(move || children.next().zip(children.next())))
    }

    /// The named keys of an object. Others are ignored.
    pub(crate) fn fields<const N: usize>(self, names: [&'static str; N]) -> Checked<[Field<'a>; N]> {
        let mut fields = names.map(|name| Field { name, owner: self, value: None });
        for (key, value) in self.entries()? {
            let name = key.as_text().unwrap_or_default();
            if let Some(field) = fields.iter_mut().find(|field| field.name == name)
                && std::mem::replace(&mut field.value, value.non_null()).is_some()
            {
                return Err(key.fault("is given twice").within(name));
            }
        }
        Ok(fields)
    }

    /// Hands a value to serde, if it is fit for that.
    pub(crate) fn parse<T: Deserialize<'a>>(self) -> Checked<T> {
        self.fit_for_a_tree()?;
        serde_json::from_str(self.source())
            .map_err(|_| self.fault("must be an object, with valid text and numbers"))
    }

    /// Refuses a value that would be too deep or too large as a tree.
    pub(crate) fn fit_for_a_tree(self) -> Checked {
        self.count_values(1, &mut 0)
    }

    fn count_values(self, depth: usize, values: &mut usize) -> Checked {
        *values += 1;
        self.within_limit(*values, limits::VALUES, "keys and values")?;
        if self.is_list() || self.is_object() {
            self.within_limit(depth, limits::NESTING, "levels of nesting")?;
            self.children().try_for_each(|child| child.count_values(depth + 1, values))?;
        }
        Ok(())
    }

    fn children(self) -> impl Iterator<Item = Self> {
        self.outline.children(self.span).map(move |span| Self { span, ..self })
    }
}
