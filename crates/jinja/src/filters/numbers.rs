//! Filters of numbers.

use super::Filter;
use crate::builtin::{Call, builtin};
use crate::python::is_space;
use crate::{Result, Value, operators, unsupported};

pub(super) const FILTERS: &[Filter] = &[
    builtin(&["int"], &["default", "base"], int),
    builtin(&["float"], &["default"], |call| {
        Ok(float(&call.subject)?
            .map(Value::Float)
            .or_else(|| call.argument("default").cloned())
            .unwrap_or(Value::Float(0.0)))
    }),
    builtin(&["abs"], &[], |call| match call.subject {
        Value::Float(number) => Ok(Value::Float(number.abs())),
        Value::Int(0..) => Ok(call.subject.clone()),
        Value::Int(_) => operators::negative(&call.subject),
        _ => call.unfit(&call.subject),
    }),
    builtin(&["round"], &["precision", "method"], round),
];

/// Python lets one underscore stand between two digits.
fn without_underscores(text: &str, is_digit: impl Fn(char) -> bool) -> Option<String> {
    let is_between =
        |(at, _): (usize, _)| text[..at].ends_with(&is_digit) && text[at + 1..].starts_with(&is_digit);
    text.match_indices('_').all(is_between).then(|| text.replace('_', ""))
}

/// None for what is no number.
fn float(value: &Value) -> Result<Option<f64>> {
    let number = match value.ordinary("`float`")? {
        Value::Bool(truth) => Some(f64::from(*truth)),
        Value::Int(number) => Some(*number as f64),
        Value::Float(number) => Some(*number),
        Value::Text(text) if text.contains(|c: char| !c.is_ascii() && c.is_numeric()) => {
            return unsupported("digits outside ASCII");
        }
        Value::Text(text) => without_underscores(text.trim_matches(is_space), |c| c.is_ascii_digit())
            .and_then(|text| text.parse().ok()),
        _ => None,
    };
    if number.is_some_and(|number| !number.is_finite()) {
        unsupported("a float that is not finite")
    } else {
        Ok(number)
    }
}

fn int(call: &Call<'_>) -> Result<Value> {
    let base = call.count("base")?.unwrap_or(10) as u32;
    let prefix = match base {
        2 => "0b",
        8 => "0o",
        16 => "0x",
        10 => "",
        _ => return unsupported("`int` in this base"),
    };
    let exact = match &call.subject {
        Value::Int(number) => Some(*number),
        Value::Text(text) => {
            let text = text.trim_matches(is_space).to_ascii_lowercase();
            let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['-', '+'])));
            let digits = unsigned
                .strip_prefix(prefix)
                .filter(|_| base != 10)
                .map_or(unsigned, |digits| digits.strip_prefix('_').unwrap_or(digits));
            let digits = without_underscores(digits, |c| c.is_digit(base))
                .filter(|digits| !digits.is_empty() && digits.chars().all(|c| c.is_digit(base)));
            digits
                .map(|digits| {
                    i64::from_str_radix(&format!("{sign}{digits}"), base)
                        .or_else(|_| unsupported("a number of more than 63 bits"))
                })
                .transpose()?
        }
        _ => None,
    };
    match exact.map_or_else(|| float(&call.subject), |_| Ok(None))? {
        Some(number) if number.abs() >= 2_f64.powi(63) => unsupported("a number of more than 63 bits"),
        number => Ok(exact
            .or(number.map(|number| number as i64))
            .map(Value::Int)
            .or_else(|| call.argument("default").cloned())
            .unwrap_or(Value::Int(0))),
    }
}

fn round(call: &Call<'_>) -> Result<Value> {
    let precision = Some(call.count("precision")?.unwrap_or(0)).filter(|&digits| digits <= 12);
    let (Some(precision), Value::Int(-1_000_000..=1_000_000) | Value::Float(_), Some(number)) =
        (precision, &call.subject, float(&call.subject)?)
    else {
        return if let (Value::Int(_), "common") = (&call.subject, call.text_or("method", "common")?) {
            Ok(call.subject.clone())
        } else {
            call.unfit(&call.subject)
        };
    };
    let scale = 10_f64.powi(precision as i32);
    Ok(match call.text_or("method", "common")? {
        "common" if matches!(call.subject, Value::Int(_)) => call.subject.clone(),
        "common" => Value::Float(format!("{number:.precision$}").parse().unwrap_or(number)),
        // Python goes by way of a whole number, which has no negative zero.
        "ceil" if (number * scale).abs() < 1e15 => Value::Float((number * scale).ceil() / scale + 0.0),
        "floor" if (number * scale).abs() < 1e15 => Value::Float((number * scale).floor() / scale + 0.0),
        _ => return unsupported("this kind of `round`"),
    })
}
