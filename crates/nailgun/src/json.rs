//! JSON that is read in place, a level at a time.
//!
//! A request can be hundreds of megabytes, so no tree is built. Every value stays a slice of the body, which also
//! tells where a mistake is. Scalars are read as people write them: a number may be quoted, and an id need not be.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::limits;

/// One valid JSON value. As an `Option`, null reads as absent.
#[derive(Clone, Copy, Deserialize)]
#[serde(transparent)]
pub(crate) struct Json<'a>(#[serde(borrow)] &'a RawValue);

/// A mistake in a request. Its message never quotes a parameter.
pub(crate) struct Fault<'a> {
    /// Starts where the mistake does.
    at: &'a str,
    pub(crate) message: String,
}

pub(crate) type Checked<'a, T = ()> = Result<T, Fault<'a>>;

impl Fault<'_> {
    /// Puts the name of the enclosing field, task or node in front.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    pub(crate) fn line_in(&self, body: &str) -> usize {
        let offset = self.at.as_ptr().addr().saturating_sub(body.as_ptr().addr());
        body.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }
}

/// Reads a field that may be absent, and names it in a fault.
pub(crate) fn optional<'a, T>(
    name: &str,
    value: Option<Json<'a>>,
    read: impl FnOnce(Json<'a>) -> Checked<'a, T>,
) -> Checked<'a, Option<T>> {
    value.map(read).transpose().map_err(|fault| fault.within(name))
}

impl<'a> Json<'a> {
    pub(crate) fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    pub(crate) fn raw(self) -> &'a RawValue {
        self.0
    }

    pub(crate) fn source(self) -> &'a str {
        self.0.get()
    }

    pub(crate) fn is_list(self) -> bool {
        self.source().starts_with('[')
    }

    pub(crate) fn is_object(self) -> bool {
        self.source().starts_with('{')
    }

    pub(crate) fn fault(self, message: impl Into<String>) -> Fault<'a> {
        Fault { at: self.source(), message: message.into() }
    }

    /// Like [`optional`], for a field that must be in this object.
    pub(crate) fn required<T>(
        self,
        name: &str,
        value: Option<Self>,
        read: impl FnOnce(Self) -> Checked<'a, T>,
    ) -> Checked<'a, T> {
        optional(name, value, read)?.ok_or_else(|| self.fault("is required").within(name))
    }

    pub(crate) fn within_limit(self, count: usize, limit: usize, what: &str) -> Checked<'a> {
        if count > limit { Err(self.fault(format!("there are more than {limit} {what}"))) } else { Ok(()) }
    }

    /// A string, or a number as it is written.
    pub(crate) fn text(self) -> Checked<'a, Cow<'a, str>> {
        let source = self.source();
        match source.as_bytes() {
            [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => Ok(source[1..source.len() - 1].into()),
            [b'"', ..] => serde_json::from_str(source).map(Cow::Owned).map_err(|error| self.misread(&error)),
            [b'-' | b'0'..=b'9', ..] => Ok(source.into()),
            _ => Err(self.fault("must be text")),
        }
    }

    /// Text that is fit to be a key in a database and a name in a message.
    pub(crate) fn id(self) -> Checked<'a, Cow<'a, str>> {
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

    pub(crate) fn flag(self) -> Checked<'a, bool> {
        let word = self.source().trim_matches('"').trim();
        let is_among = |words: [&str; 5]| words.iter().any(|known| known.eq_ignore_ascii_case(word));
        if is_among(["true", "yes", "on", "y", "1"]) {
            Ok(true)
        } else if is_among(["false", "no", "off", "n", "0"]) {
            Ok(false)
        } else {
            Err(self.fault("must be true or false"))
        }
    }

    pub(crate) fn number(self) -> Checked<'a, f64> {
        let number = self.text().ok().and_then(|text| text.trim().parse::<f64>().ok());
        number.filter(|number| number.is_finite()).ok_or_else(|| self.fault("must be a number"))
    }

    /// A limit on nodes. One too large to hold is as good as the largest.
    pub(crate) fn count(self) -> Checked<'a, u32> {
        let count = self.number().ok().filter(|&number| number >= 0.0 && number.fract() == 0.0);
        count.map(|count| count as u32).ok_or_else(|| self.fault("must be a whole number, and not negative"))
    }

    pub(crate) fn object<T: Deserialize<'a>>(self) -> Checked<'a, T> {
        serde_json::from_str(self.source()).map(|Object(fields)| fields).map_err(|error| self.misread(&error))
    }

    /// Visits the items of a list, without collecting them.
    pub(crate) fn each<T: Deserialize<'a>>(self, visit: impl FnMut(T) -> Checked<'a>) -> Checked<'a> {
        if !self.is_list() {
            return Err(self.fault("must be a list"));
        }
        let mut walk = Walk { visit, fault: None, item: PhantomData };
        let walked = serde_json::Deserializer::from_str(self.source()).deserialize_seq(Items(&mut walk));
        walk.fault.map_or_else(|| walked.map_err(|error| self.misread(&error).within("an item")), Err)
    }

    /// Visits the keys and values of an object, without collecting them.
    pub(crate) fn each_entry(self, visit: impl FnMut((Self, Option<Self>)) -> Checked<'a>) -> Checked<'a> {
        let mut walk = Walk { visit, fault: None, item: PhantomData };
        let walked = serde_json::Deserializer::from_str(self.source()).deserialize_map(Entries(&mut walk));
        walk.fault.map_or_else(|| walked.map_err(|error| self.misread(&error)), Err)
    }

    /// Refuses a value that would be too deep or too large as a tree.
    pub(crate) fn fit_for_a_tree(self) -> Checked<'a> {
        let (mut depth, mut values, mut bytes) = (0, 1, self.source().bytes());
        while let Some(byte) = bytes.next() {
            match byte {
                b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
                b']' | b'}' => depth -= 1,
                b',' => values += 1,
                b'"' => {
                    while bytes.find(|&byte| byte == b'"' || byte == b'\\') == Some(b'\\') {
                        bytes.next();
                    }
                }
                _ => {}
            }
            self.within_limit(depth, limits::NESTING, "levels of nesting")?;
        }
        self.within_limit(values, limits::VALUES, "values")
    }

    /// Words serde's error for a user. Its own words may quote the value, and count lines from this one's start.
    fn misread(self, error: &serde_json::Error) -> Fault<'a> {
        let (source, reason) = (self.source(), error.to_string());
        let lines_before = source.split_inclusive('\n').take(error.line().saturating_sub(1));
        let message = match reason.rsplit_once(" at line ") {
            Some((reason, _)) if !reason.starts_with("invalid type") => reason,
            _ => "must be an object",
        };
        Fault { at: &source[lines_before.map(str::len).sum()..], message: message.to_owned() }
    }
}

/// A struct that is read only from an object. A derived one would take a list of its fields' values too.
pub(crate) struct Object<T>(pub(crate) T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_map(Fields(PhantomData)).map(Self)
    }
}

/// Carries a fault past serde, whose errors cannot hold one.
struct Walk<'a, Item, Visit> {
    visit: Visit,
    fault: Option<Fault<'a>>,
    item: PhantomData<Item>,
}

impl<'a, Item, Visit: FnMut(Item) -> Checked<'a>> Walk<'a, Item, Visit> {
    fn through<E: de::Error>(&mut self, mut next: impl FnMut() -> Result<Option<Item>, E>) -> Result<(), E> {
        while let Some(item) = next()? {
            if let Err(fault) = (self.visit)(item) {
                self.fault = Some(fault);
                return Err(E::custom("refused"));
            }
        }
        Ok(())
    }
}

struct Items<W>(W);
struct Entries<W>(W);

impl<'a, T: Deserialize<'a>, Visit: FnMut(T) -> Checked<'a>> Visitor<'a> for Items<&mut Walk<'a, T, Visit>> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.through(|| items.next_element())
    }
}

type Entry<'a> = (Json<'a>, Option<Json<'a>>);

impl<'a, Visit: FnMut(Entry<'a>) -> Checked<'a>> Visitor<'a> for Entries<&mut Walk<'a, Entry<'a>, Visit>> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<(), A::Error> {
        self.0.through(|| entries.next_entry())
    }
}
