//! Evaluates expressions.

use std::sync::Arc;

use crate::builtin::Given;
use crate::render::Renderer;
use crate::syntax::{Arguments, Comparison, Expression};
use crate::value::{Entries, SeqKind};
use crate::{Result, Value, methods, operators, unsupported, wrong};

/// Ansible's own limit.
const MAX_RANGE: i64 = 100_000;

impl Renderer<'_> {
    pub(super) fn evaluate(&mut self, expression: &Expression) -> Result<Value> {
        self.outside.spend(1)?;
        match expression {
            Expression::Constant(value) => Ok(value.clone()),
            Expression::Name(name) => self.find(name),
            Expression::List(items) => self.all(items).map(Value::from),
            Expression::Tuple(items) => self.all(items).map(Value::tuple),
            Expression::Map(entries) => {
                let pairs =
                    entries.iter().map(|(key, value)| Ok((self.evaluate(key)?, self.evaluate(value)?)));
                Value::from_pairs(pairs.collect::<Result<Vec<_>>>()?)
            }
            Expression::Attribute(subject, name) => operators::attribute(&self.evaluate(subject)?, name),
            Expression::Item(sides) => {
                operators::item(&self.evaluate(&sides[0])?, &self.evaluate(&sides[1])?)
            }
            Expression::Slice(subject, bounds) => self.slice(subject, bounds),
            Expression::Not(operand) => Ok((!self.evaluate(operand)?.is_true()?).into()),
            Expression::Negative(operand) => operators::negative(&self.evaluate(operand)?),
            Expression::And(sides) | Expression::Or(sides) => {
                let left = self.evaluate(&sides[0])?;
                if left.is_true()? == matches!(expression, Expression::And(_)) {
                    self.evaluate(&sides[1])
                } else {
                    Ok(left)
                }
            }
            Expression::Binary(operator, sides) => operators::apply(
                *operator,
                &self.evaluate(&sides[0])?,
                &self.evaluate(&sides[1])?,
                self.outside,
            ),
            Expression::Compare(first, chain) => self.compare(first, chain),
            Expression::Choice(sides, otherwise) => match (self.evaluate(&sides[0])?.is_true()?, otherwise) {
                (true, _) => self.evaluate(&sides[1]),
                (false, Some(otherwise)) => self.evaluate(otherwise),
                (false, None) => Ok(Value::Blank),
            },
            Expression::Filter(filter, subject, arguments) => {
                filter.call(self.evaluate(subject)?, self.given(arguments)?, self.outside)
            }
            Expression::Test(test, subject, arguments) => {
                test.call(self.evaluate(subject)?, self.given(arguments)?, self.outside)
            }
            Expression::Call(name, arguments) => {
                self.given(arguments).and_then(|given| self.function(name, given))
            }
            Expression::Method(subject, name, arguments) => self.method(subject, name, arguments),
            Expression::Capture(statements) => self.capture(statements),
        }
    }

    fn all(&mut self, expressions: &[Expression]) -> Result<Vec<Value>> {
        expressions.iter().map(|expression| self.evaluate(expression)).collect()
    }

    pub(super) fn given(&mut self, arguments: &Arguments) -> Result<Given> {
        let positional = self.all(&arguments.positional)?;
        let named = arguments.named.iter().map(|(name, value)| Ok((Arc::clone(name), self.evaluate(value)?)));
        Ok(Given { positional, named: named.collect::<Result<_>>()? })
    }

    fn slice(&mut self, subject: &Expression, bounds: &[Option<Expression>; 3]) -> Result<Value> {
        let (subject, mut numbers) = (self.evaluate(subject)?, [None; 3]);
        for (bound, number) in bounds.iter().zip(&mut numbers) {
            *number = bound.as_ref().map(|bound| self.evaluate(bound)?.as_int("a slice")).transpose()?;
        }
        operators::slice(&subject, numbers, self.outside)
    }

    fn compare(&mut self, first: &Expression, chain: &[(Comparison, Expression)]) -> Result<Value> {
        let mut left = self.evaluate(first)?;
        for (comparison, next) in chain {
            let right = self.evaluate(next)?;
            let holds = match comparison {
                Comparison::Equal => operators::equal(&left, &right)?,
                Comparison::Unequal => !operators::equal(&left, &right)?,
                Comparison::Order(holds) => holds(operators::order(&left, &right)?),
                Comparison::In => operators::contains(&right, &left, self.outside)?,
                Comparison::NotIn => !operators::contains(&right, &left, self.outside)?,
            };
            if !holds {
                return Ok(false.into());
            }
            left = right;
        }
        Ok(true.into())
    }

    fn method(&mut self, subject: &Expression, name: &str, arguments: &Arguments) -> Result<Value> {
        let is_loop = matches!(subject, Expression::Name(name) if &**name == "loop");
        let (subject, given) = (self.evaluate(subject)?, self.given(arguments)?);
        match &subject {
            Value::Namespace(_) => self.call_macro(&operators::attribute(&subject, name)?, given, None),
            Value::Lazy(_) if is_loop && name == "cycle" && !given.positional.is_empty() => {
                let index = operators::attribute(&subject, "index0")?.as_int("`cycle`")? as usize;
                Ok(given.positional[index % given.positional.len()].clone())
            }
            _ => {
                given
                    .positional
                    .iter()
                    .chain([&subject])
                    .find(|value| value.is_undefined())
                    .map_or(Ok(()), |value| value.unfit("a method"))?;
                methods::find(name)?.call(subject, given, self.outside)
            }
        }
    }

    fn function(&mut self, name: &str, given: Given) -> Result<Value> {
        let entries = |given: Given| {
            let pair = |pair: Value| match pair.as_items() {
                Some([key, value]) => Ok((key.clone(), value.clone())),
                _ => pair.unfit("a pair"),
            };
            let mut entries = match &given.positional[..] {
                [] => Entries::new(),
                [mapping] if mapping.is_mapping() => mapping.entries()?,
                [pairs] => {
                    Value::from_pairs(pairs.iterate()?.into_iter().map(pair).collect::<Result<Vec<_>>>()?)?
                        .entries()?
                }
                _ => return wrong("`dict` takes one mapping"),
            };
            entries.extend(given.named);
            entries
                .values()
                .find(|value| value.is_undefined())
                .map_or(Ok(()), |value| value.unfit("an entry"))
                .map(|()| entries)
        };
        match (name, &given.positional[..]) {
            ("dict", _) => entries(given).map(Value::map),
            ("namespace", _) => Ok(Value::Namespace(Arc::new(entries(given)?.into()))),
            ("undef", []) => Ok(Value::Undefined(
                given
                    .named
                    .get("hint")
                    .map_or(Ok("a mandatory variable has not been overridden"), |hint| {
                        hint.as_text("a hint")
                    })?
                    .into(),
            )),
            ("undef", [hint]) => Ok(Value::Undefined(hint.as_text("a hint")?.into())),
            ("range", bounds) if given.named.is_empty() => {
                self.range(&bounds.iter().map(|bound| bound.as_int("`range`")).collect::<Result<Vec<_>>>()?)
            }
            _ => self.find(name).and_then(|called| self.call_macro(&called, given, None)),
        }
    }

    fn range(&self, bounds: &[i64]) -> Result<Value> {
        let (start, stop, step) = match *bounds {
            [stop] => (0, stop, 1),
            [start, stop] => (start, stop, 1),
            [start, stop, step] if step != 0 => (start, stop, step),
            _ => return unsupported("this `range`"),
        };
        let count = ((i128::from(stop) - i128::from(start) + i128::from(step) - i128::from(step.signum()))
            / i128::from(step))
        .max(0);
        if count > MAX_RANGE.into() {
            return wrong(format!("a range may have {MAX_RANGE} numbers at most"));
        }
        self.outside.spend(count as usize)?;
        Ok(Value::seq(
            SeqKind::Range,
            (0..count)
                .map(|index| Value::Int((i128::from(start) + index * i128::from(step)) as i64))
                .collect(),
        ))
    }
}
