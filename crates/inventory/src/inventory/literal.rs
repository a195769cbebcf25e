//! The type of a value in an INI inventory. Ansible reads what is a Python literal as one, and all else as text:
//! `5` and `True` are typed, `true` and `0644` are not.

use serde_json::{Map, Number, Value};

use crate::tagged::KEY_MARK;
use crate::yaml::MAX_NESTING;

pub(super) fn parse(text: &str) -> Value {
    Reader { rest: text }.whole().unwrap_or_else(|| text.into())
}

struct Reader<'a> {
    rest: &'a str,
}

impl Reader<'_> {
    /// A bare `1, 2` is a tuple too.
    fn whole(mut self) -> Option<Value> {
        let (mut items, mut is_tuple) = (vec![self.value(0)?], false);
        while self.eat(',') {
            is_tuple = true;
            if !self.is_done() {
                items.push(self.value(0)?);
            } else {
                break;
            }
        }
        self.is_done().then(|| if is_tuple { items.into() } else { items.swap_remove(0) })
    }

    fn is_done(&self) -> bool {
        self.rest.trim_start().chars().next().is_none_or(|next| next == '#')
    }

    fn eat(&mut self, expected: char) -> bool {
        self.rest.trim_start().strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_NESTING {
            None
        } else if self.eat('[') {
            self.items(']', |this| this.value(depth + 1)).map(|(items, _)| items.into())
        } else if self.eat('(') {
            let (mut items, has_comma) = self.items(')', |this| this.value(depth + 1))?;
            if has_comma || items.is_empty() { Some(items.into()) } else { items.pop() }
        } else if self.eat('{') {
            let (entries, _) = self.items('}', |this| this.entry(depth + 1))?;
            Some(Map::from_iter(entries).into())
        } else if let Some(mut text) = self.string() {
            text.extend(std::iter::from_fn(|| self.string()));
            Some(text.into())
        } else {
            self.word()
        }
    }

    /// The items up to `close`, and whether there was a comma.
    fn items<T>(&mut self, close: char, item: impl Fn(&mut Self) -> Option<T>) -> Option<(Vec<T>, bool)> {
        let (mut items, mut has_comma) = (Vec::new(), false);
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(',') {
                return self.eat(close).then_some((items, has_comma));
            }
            has_comma = true;
        }
        Some((items, has_comma))
    }

    fn entry(&mut self, depth: usize) -> Option<(String, Value)> {
        let key = match self.value(depth)? {
            Value::String(text) => text,
            Value::Array(_) | Value::Object(_) => return None,
            other => format!("{KEY_MARK}{other}"),
        };
        self.eat(':').then_some(())?;
        Some((key, self.value(depth)?))
    }

    /// It reads nothing unless a whole string comes next.
    fn string(&mut self) -> Option<String> {
        let start = self.rest.trim_start();
        let is_raw = start.starts_with(['r', 'R']);
        let start = start.strip_prefix(['r', 'R', 'u', 'U', 'b', 'B']).unwrap_or(start);
        let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|quote| start.starts_with(quote))?;
        let (mut text, mut chars) = (String::new(), start[quote.len()..].chars());
        while !chars.as_str().starts_with(quote) {
            match chars.next()? {
                '\\' if is_raw => text.extend(['\\', chars.next()?]),
                '\\' => {
                    let (meant, length) = escape(chars.as_str())?;
                    text.push(meant);
                    chars = chars.as_str()[length..].chars();
                }
                c => text.push(c),
            }
        }
        self.rest = &chars.as_str()[quote.len()..];
        Some(text)
    }

    fn word(&mut self) -> Option<Value> {
        let rest = self.rest.trim_start();
        let is_part = |c: char| c.is_ascii_alphanumeric() || "_.+-".contains(c);
        let (word, rest) = rest.split_at(rest.find(|c| !is_part(c)).unwrap_or(rest.len()));
        self.rest = rest;
        match word {
            "True" => Some(true.into()),
            "False" => Some(false.into()),
            "None" => Some(Value::Null),
            _ => number(word).map(Value::Number),
        }
    }
}

/// What a backslash before `rest` stands for, and how many bytes of `rest` that takes.
fn escape(rest: &str) -> Option<(char, usize)> {
    let code = |start, end, radix| {
        Some((char::from_u32(u32::from_str_radix(rest.get(start..end)?, radix).ok()?)?, end))
    };
    match rest.chars().next()? {
        own @ ('\\' | '\'' | '"') => Some((own, 1)),
        'x' => code(1, 3, 16),
        'u' => code(1, 5, 16),
        'U' => code(1, 9, 16),
        '0'..='7' => code(0, rest.chars().take(3).take_while(|c| c.is_digit(8)).count(), 8),
        name if let Some(at) = "abfnrtv".find(name) => Some((b"\x07\x08\x0c\n\r\t\x0b"[at].into(), 1)),
        _ => Some(('\\', 0)),
    }
}

fn number(word: &str) -> Option<Number> {
    let unsigned = word.strip_prefix(['-', '+']).unwrap_or(word);
    let is_numeric = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    if !is_numeric || unsigned.ends_with('_') || unsigned.contains("__") {
        return None;
    }
    let plain = unsigned.replace('_', "").to_ascii_lowercase();
    let (digits, radix) = match plain.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0o", digits)) => (digits, 8),
        Some(("0b", digits)) => (digits, 2),
        _ if plain.contains(['.', 'e']) => return Number::from_f64(word.replace('_', "").parse().ok()?),
        _ if plain.starts_with('0') && plain.contains(|c| c != '0') => return None,
        _ => (plain.as_str(), 10),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Number::from_i128(if word.starts_with('-') { -size } else { size })
}
