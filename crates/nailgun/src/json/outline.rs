//! Where each object and list of a JSON text ends.
//!
//! A request is read a level at a time. With serde alone every level would scan all that lies below it again, which
//! for a large graph took most of the time.

use serde::de::IgnoredAny;

use crate::{Unanswerable, limits};

pub(crate) struct Outline<'a> {
    /// Valid JSON, which all the scanning here relies on.
    pub(super) text: &'a str,
    /// In the order in which they open.
    containers: Vec<Container>,
}

#[derive(Clone, Copy, Default)]
struct Container {
    end: u32,
    /// The first container that opens after this one has closed.
    next: u32,
}

/// Where a value is. The limit on a body's size keeps all three small.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(super) start: u32,
    end: u32,
    /// The first container that opens at or after `start`.
    container: u32,
}

impl<'a> Outline<'a> {
    pub(crate) fn new(text: &'a str) -> Result<Self, Unanswerable> {
        serde_json::from_str::<IgnoredAny>(text).map_err(|error| Unanswerable {
            message: format!("invalid JSON: {error}"),
            line: Some(error.line()),
        })?;
        let (bytes, mut at) = (text.as_bytes(), 0);
        let (mut containers, mut open) = (Vec::new(), Vec::new());
        while let Some(&byte) = bytes.get(at) {
            at = if byte == b'"' { end_of_string(bytes, at) } else { at + 1 };
            if byte == b'[' || byte == b'{' {
                open.push(containers.len());
                containers.push(Container::default());
                if containers.len() > limits::CONTAINERS || open.len() > limits::BODY_NESTING {
                    return Err(too_complex(open.len()));
                }
            } else if (byte == b']' || byte == b'}')
                && let Some(closed) = open.pop()
            {
                containers[closed] = Container { end: at as u32, next: containers.len() as u32 };
            }
        }
        Ok(Self { text, containers })
    }

    pub(crate) fn source(&self, span: Span) -> &'a str {
        &self.text[span.start as usize..span.end as usize]
    }

    pub(super) fn root(&self) -> Span {
        let (start, end) = (self.text.len() - self.text.trim_start().len(), self.text.trim_end().len());
        Span { start: start as u32, end: end as u32, container: 0 }
    }

    /// The items of a list, or an object's keys and values in turn.
    pub(super) fn children(&self, parent: Span) -> impl Iterator<Item = Span> {
        let inside = &self.text.as_bytes()[..parent.end as usize - 1];
        let (mut at, mut container) = (parent.start as usize + 1, parent.container + 1);
        let is_separator = |byte: &u8| matches!(byte, b',' | b':' | ..=b' ');
        std::iter::from_fn(move || {
            let start = at + inside[at..].iter().position(|byte| !is_separator(byte))?;
            let first_container = container;
            at = match inside[start] {
                b'"' => end_of_string(inside, start),
                b'[' | b'{' => {
                    let Container { end, next } = self.containers[container as usize];
                    container = next;
                    end as usize
                }
                _ => inside[start..]
                    .iter()
                    .position(is_separator)
                    .map_or(inside.len(), |length| start + length),
            };
            Some(Span { start: start as u32, end: at as u32, container: first_container })
        })
    }
}

fn too_complex(depth: usize) -> Unanswerable {
    Unanswerable::new(match depth > limits::BODY_NESTING {
        true => format!("the body has more than {} levels of nesting", limits::BODY_NESTING),
        false => format!("the body has more than {} objects and lists", limits::CONTAINERS),
    })
}

/// The offset after the string that opens at `start`.
fn end_of_string(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(length) = memchr::memchr(b'"', &bytes[at..]) {
        let backslashes = bytes[at..at + length].iter().rev().take_while(|&&byte| byte == b'\\').count();
        at += length + 1;
        if backslashes % 2 == 0 {
            break;
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    fn rebuilt(outline: &Outline<'_>, span: Span) -> Value {
        let source = outline.source(span);
        let children = || outline.children(span).map(|child| rebuilt(outline, child)).collect::<Vec<_>>();
        match source.as_bytes()[0] {
            b'[' => children().into(),
            b'{' => children().chunks(2).map(|pair| (pair[0].as_str().unwrap(), pair[1].clone())).collect(),
            _ => serde_json::from_str(source).unwrap(),
        }
    }

    fn json() -> impl Strategy<Value = Value> {
        const TEXT: &str = r#"[\\"\[\]{},: é\n]{0,6}"#;
        let leaf =
            prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), TEXT.prop_map(Value::from)];
        leaf.prop_recursive(4, 32, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map(TEXT, inner, 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_outline_finds_the_values_that_serde_finds(value in json()) {
            for text in [value.to_string(), format!("\t{value:#}\r\n")] {
                let outline = Outline::new(&text)?;
                prop_assert_eq!(&rebuilt(&outline, outline.root()), &value);
            }
        }
    }
}
