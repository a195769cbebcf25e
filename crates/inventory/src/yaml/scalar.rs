//! What an unquoted word means in YAML 1.1. Playbooks rely on it: `yes` is true, and `0644` is octal.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Number;

use super::Kind;
use crate::tagged;

/// Whole numbers that JSON cannot hold stay text.
pub(super) fn resolve(word: &str) -> Kind {
    match word {
        "" | "~" | "null" | "Null" | "NULL" => Kind::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Kind::Bool(true),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Kind::Bool(false),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf" | "-.INF" | ".nan"
        | ".NaN" | ".NAN" => Kind::Tagged(tagged::FLOAT, word.into()),
        _ if date(word).is_some() => Kind::Tagged(tagged::DATE, word.into()),
        _ => number(word).map_or_else(|| Kind::Text(word.into()), Kind::Number),
    }
}

/// A date, or a date with a time, as Python's `isoformat` writes it.
pub(super) fn date(word: &str) -> Option<String> {
    static MOMENT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^(\d{4})-(\d\d?)-(\d\d?)(?:(?:[Tt]|[ \t]+)(\d\d?):(\d\d):(\d\d)(?:\.(\d*))?(?:[ \t]*(Z|([-+])(\d\d?)(?::(\d\d))?))?)?$";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let found = MOMENT
        .captures(Some(word).filter(|word| word.as_bytes().get(4) == Some(&b'-') && word.len() >= 10)?)?;
    let part = |group| found.get(group).map_or("", |part| part.as_str());
    let day =
        jiff::civil::Date::new(part(1).parse().ok()?, part(2).parse().ok()?, part(3).parse().ok()?).ok()?;
    if part(4).is_empty() {
        return Some(day.to_string());
    }
    let micros = Some(format!(".{:0<6.6}", part(7))).filter(|micros| micros != ".000000").unwrap_or_default();
    let sign = if part(9).is_empty() { "+" } else { part(9) };
    let zone =
        if part(8).is_empty() { String::new() } else { format!("{sign}{:0>2}:{:0>2}", part(10), part(11)) };
    Some(format!("{day}T{:0>2}:{}:{}{micros}{zone}", part(4), part(5), part(6)))
}

fn number(word: &str) -> Option<Number> {
    let unsigned = word.strip_prefix(['-', '+']).unwrap_or(word);
    let sign: i8 = if word.starts_with('-') { -1 } else { 1 };
    match unsigned.as_bytes() {
        [b'0'..=b'9', ..] if !unsigned.contains('.') => {
            Number::from_i128(i128::from(sign) * i128::from(integer(unsigned)?))
        }
        [b'0'..=b'9', ..] => Number::from_f64(f64::from(sign) * float(unsigned)?),
        [b'.', b'0'..=b'9', ..] if unsigned == word => Number::from_f64(float(word)?),
        _ => None,
    }
}

fn integer(word: &str) -> Option<u64> {
    match word.as_bytes() {
        [b'0', b'b', ..] => digits(&word[2..], 2),
        [b'0', b'x', ..] => digits(&word[2..], 16),
        [b'0', ..] => digits(word, 8),
        _ => base_sixty(word),
    }
}

/// A decimal number, or one such as `1:30`, which is 90.
fn base_sixty(word: &str) -> Option<u64> {
    let mut places = word.split(':');
    let first = digits(places.next()?, 10)?;
    places.try_fold(first, |sum, place| {
        let place = digits(place, 10).filter(|&n| n < 60 && place.len() <= 2 && !place.contains('_'))?;
        sum.checked_mul(60)?.checked_add(place)
    })
}

fn digits(word: &str, radix: u32) -> Option<u64> {
    let mut digits = word.chars().filter(|&c| c != '_').peekable();
    digits.peek()?;
    digits.try_fold(0_u64, |sum, c| sum.checked_mul(radix.into())?.checked_add(c.to_digit(radix)?.into()))
}

/// A float needs its point, and an exponent needs its sign: `1e3` and `1.0e3` are text.
fn float(word: &str) -> Option<f64> {
    let (whole, rest) = word.split_once('.')?;
    let (fraction, exponent) = rest.split_at(rest.find(['e', 'E']).unwrap_or(rest.len()));
    let is_decimal = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let exponent_fits = matches!(exponent.as_bytes(), [] | [_, b'+' | b'-', ..]) && !exponent.contains('_');
    if !is_decimal(fraction) || !exponent_fits {
        None
    } else if is_decimal(whole) {
        word.replace('_', "").parse().ok()
    } else if exponent.is_empty() {
        format!("{}.{}", base_sixty(whole)?, fraction.replace('_', "")).parse().ok()
    } else {
        None
    }
}
