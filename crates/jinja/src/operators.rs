//! Python's operators.

use std::cmp::Ordering;

use crate::json::Walk;
use crate::python::{self, MAX_TEXT_BYTES};
use crate::syntax::Operator;
use crate::value::SeqKind;
use crate::{Dependencies, Result, Value, unsupported, wrong};

/// The attributes of Python's own types. Jinja finds them where there is no entry, or even before one.
const OF_MAPPINGS: &str = "clear copy fromkeys get items keys pop popitem setdefault update values";
const OF_OTHERS: &str = "append as_integer_ratio bit_count bit_length capitalize casefold center clear \
    conjugate copy count denominator encode endswith expandtabs extend find format format_map from_bytes \
    fromhex hex imag index insert is_integer isalnum isalpha isascii isdecimal isdigit isidentifier islower \
    isnumeric isprintable isspace istitle isupper join ljust lower lstrip maketrans numerator partition pop \
    real remove removeprefix removesuffix replace reverse rfind rindex rjust rpartition rsplit rstrip sort \
    split splitlines startswith strip swapcase title to_bytes translate upper zfill";
/// Floats have every whole number up to this one.
const EXACT: u64 = 1 << 53;

#[derive(Clone, Copy)]
enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    fn of(value: &Value) -> Option<Self> {
        match *value {
            Value::Bool(truth) => Some(Self::Int(truth.into())),
            Value::Int(number) => Some(Self::Int(number)),
            Value::Float(number) => Some(Self::Float(number)),
            _ => None,
        }
    }

    fn float(self) -> Result<f64> {
        match self {
            Self::Int(number) if number.unsigned_abs() > EXACT => {
                unsupported("so large a number beside a float")
            }
            Self::Int(number) => Ok(number as f64),
            Self::Float(number) => Ok(number),
        }
    }

    fn order(self, other: Self) -> Result<Ordering> {
        match (self, other) {
            (Self::Int(own), Self::Int(other)) => Ok(own.cmp(&other)),
            _ => self
                .float()?
                .partial_cmp(&other.float()?)
                .map_or_else(|| unsupported("a float that is no number"), Ok),
        }
    }
}

fn is_builtin(subject: &Value, name: &str) -> bool {
    if subject.is_mapping() { OF_MAPPINGS } else { OF_OTHERS }.split(' ').any(|own| own == name)
}

fn missing(subject: &Value, name: &str) -> Result<Value> {
    match is_builtin(subject, name) || name.starts_with('_') {
        true => unsupported(format!("Python's attribute `{name}`")),
        false => Ok(Value::Undefined(format!("the attribute `{name}` is undefined").into())),
    }
}

/// `subject.name`.
pub(super) fn attribute(subject: &Value, name: &str) -> Result<Value> {
    match subject {
        Value::Undefined(_) => Ok(subject.clone()),
        Value::Namespace(entries) => {
            Ok(entries.lock().get(name).cloned().unwrap_or_else(|| Value::undefined(name)))
        }
        Value::Map(_) | Value::Lazy(_) if !is_builtin(subject, name) => {
            subject.entry(name)?.map_or_else(|| missing(subject, name), Ok)
        }
        _ => missing(subject.ordinary("an attribute")?, name),
    }
}

/// `subject[key]`.
pub(super) fn item(subject: &Value, key: &Value) -> Result<Value> {
    let absent = || Value::Undefined("an item that was asked for is undefined".into());
    match (subject, key.ordinary("a key")?) {
        (Value::Undefined(_), _) => Ok(subject.clone()),
        // The key may be a secret, unless it is one of Python's names.
        (Value::Map(_) | Value::Lazy(_), Value::Text(name)) => {
            subject.entry(name)?.map_or_else(|| missing(subject, name), Ok)
        }
        (Value::Map(_) | Value::Lazy(_), _) => Ok(subject.entry(&key.to_key()?)?.unwrap_or_else(absent)),
        (_, Value::Text(name)) => attribute(subject, name),
        (Value::Seq(_) | Value::Text(_), &Value::Int(index)) => {
            let from_start =
                if index < 0 { index + subject.ordinary("an item")?.len()? as i64 } else { index };
            let found = usize::try_from(from_start).ok().and_then(|index| match subject {
                Value::Text(text) => {
                    text.chars().nth(index).map(|character| Ok(character.to_string().into()))
                }
                _ => subject.as_items().map_or_else(
                    || Some(subject.unfit("an item")),
                    |items| items.get(index).cloned().map(Ok),
                ),
            });
            found.unwrap_or_else(|| Ok(absent()))
        }
        (Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_), Value::Int(_)) => Ok(absent()),
        _ => key.unfit("an index"),
    }
}

pub(super) fn slice(
    subject: &Value,
    [start, stop, step]: [Option<i64>; 3],
    outside: &dyn Dependencies,
) -> Result<Value> {
    let step = step.unwrap_or(1);
    if step == 0 || !matches!(subject.ordinary("a slice")?, Value::Text(_) | Value::Seq(_)) {
        return subject.unfit("this slice");
    }
    let items = subject.iterate()?;
    outside.spend(items.len())?;
    let length = items.len() as i64;
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let bound = |given: Option<i64>, default| {
        given.map_or(default, |given| if given < 0 { given + length } else { given }.clamp(low, high))
    };
    let (start, stop) = if step > 0 {
        (bound(start, low), bound(stop, high))
    } else {
        (bound(start, high), bound(stop, low))
    };
    let places = std::iter::successors(Some(start), |at| at.checked_add(step))
        .take_while(|&at| if step > 0 { at < stop } else { at > stop });
    let picked = places.map(|at| items[at as usize].clone());
    match subject {
        Value::Seq(seq) => Ok(Value::seq(seq.kind, picked.collect())),
        _ => picked
            .map(|character| character.as_text("a slice").map(str::to_owned))
            .collect::<Result<String>>()
            .map(Value::from),
    }
}

pub(super) fn equal(left: &Value, right: &Value) -> Result<bool> {
    equal_within(left, right, &mut Walk::default(), 0)
}

fn equal_within(left: &Value, right: &Value, walk: &mut Walk, depth: usize) -> Result<bool> {
    walk.visit(left, depth)?;
    if let (Value::Omit, other) | (other, Value::Omit) = (left, right) {
        return if let Value::Omit = other {
            Ok(true)
        } else {
            other.ordinary("a comparison").map(|_| false)
        };
    }
    if let (Value::Opaque(markup), Value::Text(text)) | (Value::Text(text), Value::Opaque(markup)) =
        (left, right)
        && markup.1.is_string()
    {
        return Ok(markup.0 == **text);
    }
    let pairs = match (left.ordinary("a comparison")?, right.ordinary("a comparison")?) {
        (Value::Text(left), Value::Text(right)) => return Ok(left == right),
        (Value::Null, Value::Null) => return Ok(true),
        (Value::Seq(own), Value::Seq(other)) if own.kind != other.kind => {
            return unsupported("comparing a tuple with a list");
        }
        (Value::Seq(own), Value::Seq(other)) => {
            Some(own.items().iter().cloned().zip(other.items().iter().cloned()).collect())
                .filter(|_| own.items().len() == other.items().len())
        }
        _ if left.is_mapping() && right.is_mapping() => {
            let pair =
                |(key, own): (std::sync::Arc<str>, Value)| Ok(right.entry(&key)?.map(|other| (own, other)));
            left.entries()?
                .into_iter()
                .map(pair)
                .collect::<Result<Option<Vec<_>>>>()?
                .filter(|pairs| Ok(pairs.len()) == right.len())
        }
        _ => {
            return Number::of(left)
                .zip(Number::of(right))
                .map_or_else(|| unequal(left, right), |(left, right)| Ok(left.order(right)?.is_eq()));
        }
    };
    // Whether an undefined item matters can depend on where it stands, so it always does.
    match pairs {
        Some(pairs) => pairs
            .iter()
            .try_fold(true, |all, (left, right)| Ok(equal_within(left, right, walk, depth + 1)? && all)),
        None => unequal(left, right),
    }
}

/// Fails if either has an undefined part.
fn unequal(left: &Value, right: &Value) -> Result<bool> {
    for side in [left, right].into_iter().filter(|side| side.is_mapping() || side.as_items().is_some()) {
        side.to_json()?;
    }
    Ok(false)
}

pub(super) fn order(left: &Value, right: &Value) -> Result<Ordering> {
    match (left.ordinary("an order")?, right.ordinary("an order")?, Number::of(left).zip(Number::of(right))) {
        (_, _, Some((left, right))) => left.order(right),
        (Value::Text(left), Value::Text(right), _) => Ok(left.cmp(right)),
        (Value::Seq(own), Value::Seq(other), _) if own.kind == other.kind => {
            for (left, right) in own.items().iter().zip(other.items()) {
                if !equal(left, right)? {
                    return order(left, right);
                }
            }
            unequal(left, right).map(|_| own.items().len().cmp(&other.items().len()))
        }
        _ => wrong(format!("{} and {} cannot be put in order", left.kind(), right.kind())),
    }
}

/// `wanted in all`.
pub(super) fn contains(all: &Value, wanted: &Value, outside: &dyn Dependencies) -> Result<bool> {
    match (all, wanted.ordinary("`in`")?) {
        (Value::Text(text), Value::Text(part)) => {
            outside.spend(text.len() / 64).map(|()| text.contains(&**part))
        }
        (Value::Text(_), other) => wrong(format!("only text can be in text, and this is {}", other.kind())),
        (Value::Map(_) | Value::Lazy(_), _) => Ok(all.entry(&wanted.to_key()?)?.is_some()),
        (Value::Seq(seq), Value::Seq(_) | Value::Map(_) | Value::Lazy(_))
            if matches!(seq.kind, SeqKind::View | SeqKind::Range) =>
        {
            all.unfit("`in`")
        }
        (Value::Seq(seq), _) => {
            outside.spend(seq.items().len() / 16)?;
            position(seq.items(), wanted).map(|found| found.is_some())
        }
        _ => all.iterate().map(|_| false),
    }
}

pub(super) fn position(items: &[Value], wanted: &Value) -> Result<Option<usize>> {
    let found = items.iter().enumerate().find_map(|(position, item)| match (item, wanted) {
        (Value::Text(own), Value::Text(wanted)) => (own == wanted).then_some(Ok(position)),
        _ => equal(item, wanted).map(|is_equal| is_equal.then_some(position)).transpose(),
    });
    found.transpose()
}

pub(super) fn negative(operand: &Value) -> Result<Value> {
    match Number::of(operand) {
        Some(Number::Float(number)) => Ok(Value::Float(-number)),
        Some(Number::Int(number)) => whole(number.checked_neg()),
        None => wrong(format!("{} cannot be negative", operand.ordinary("`-`")?.kind())),
    }
}

fn whole(number: Option<i64>) -> Result<Value> {
    number.map_or_else(|| unsupported("a number of more than 63 bits"), |number| Ok(Value::Int(number)))
}

pub(super) fn apply(
    operator: Operator,
    left: &Value,
    right: &Value,
    outside: &dyn Dependencies,
) -> Result<Value> {
    let text = |text: String| outside.spend(text.len() / 64).map(|()| text.into());
    let printed = |value: &Value| {
        if let Value::Blank = value { Ok(String::new()) } else { python::text(value).map(Into::into) }
    };
    if operator == Operator::Join {
        return text(printed(left)? + &printed(right)?);
    }
    match (
        operator,
        left.ordinary("arithmetic")?,
        right.ordinary("arithmetic")?,
        Number::of(left).zip(Number::of(right)),
    ) {
        (.., Some((left, right))) => arithmetic(operator, left, right),
        (Operator::Add, Value::Text(left), Value::Text(right), _) => text([&**left, right].concat()),
        (Operator::Add, Value::Seq(own), Value::Seq(other), _) if own.kind == other.kind => {
            outside.spend((own.items().len() + other.items().len()) / 4)?;
            Ok(Value::seq(own.kind, [own.items(), other.items()].concat()))
        }
        (Operator::Multiply, repeated @ (Value::Text(_) | Value::Seq(_)), &Value::Int(count), _)
        | (Operator::Multiply, &Value::Int(count), repeated @ (Value::Text(_) | Value::Seq(_)), _) => {
            repeat(repeated, count.max(0) as usize, outside)
        }
        (Operator::Remainder, Value::Text(format), Value::Seq(values), _)
            if values.kind == SeqKind::Tuple =>
        {
            text(python::percent(format, values.items())?)
        }
        (Operator::Remainder, Value::Text(format), single, _)
            if !single.is_mapping() && single.as_items().is_none() =>
        {
            text(python::percent(format, std::slice::from_ref(single))?)
        }
        (Operator::Add | Operator::Divide | Operator::FloorDivide | Operator::Power, ..)
            if left.as_items().is_none() || right.as_items().is_none() =>
        {
            wrong(format!("this operator does not apply to {} and {}", left.kind(), right.kind()))
        }
        _ => unsupported(format!("this operator with {} and {}", left.kind(), right.kind())),
    }
}

fn repeat(value: &Value, count: usize, outside: &dyn Dependencies) -> Result<Value> {
    match value {
        Value::Text(text) if text.len().saturating_mul(count) > MAX_TEXT_BYTES => python::too_large(),
        Value::Text(text) => outside.spend(text.len() * count / 64).map(|()| text.repeat(count).into()),
        Value::Seq(seq) => {
            let length = seq.items().len().saturating_mul(count);
            outside
                .spend(length)
                .map(|()| Value::seq(seq.kind, seq.items().iter().cycle().take(length).cloned().collect()))
        }
        other => other.unfit("`*`"),
    }
}

fn arithmetic(operator: Operator, left: Number, right: Number) -> Result<Value> {
    if matches!(operator, Operator::Divide | Operator::FloorDivide | Operator::Remainder)
        && right.order(Number::Int(0))?.is_eq()
    {
        return wrong("division by zero");
    }
    if let (Number::Int(left), Number::Int(right), false) = (left, right, operator == Operator::Divide) {
        // Python rounds a quotient down, and gives a remainder the sign of the divisor.
        let is_rounded_up =
            || left.checked_rem(right).is_some_and(|rest| rest != 0 && (rest < 0) != (right < 0));
        return whole(match operator {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            Operator::FloorDivide => {
                left.checked_div(right).map(|quotient| quotient - i64::from(is_rounded_up()))
            }
            Operator::Remainder => {
                left.checked_rem(right).map(|rest| if is_rounded_up() { rest + right } else { rest })
            }
            _ => u32::try_from(right).ok().and_then(|exponent| left.checked_pow(exponent)),
        });
    }
    let (left, right) = (left.float()?, right.float()?);
    let number = match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide => left / right,
        Operator::Remainder if left >= 0.0 && right > 0.0 => (left % right).abs(),
        Operator::FloorDivide if left > 0.0 && right > 0.0 => ((left - left % right) / right).round(),
        Operator::Power if left > 0.0 => left.powf(right),
        _ => f64::NAN,
    };
    if number.is_finite() { Ok(Value::Float(number)) } else { unsupported("this arithmetic with floats") }
}
