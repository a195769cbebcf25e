//! What a template comes to: the values that it prints, put together as each version of ansible-core does it.

use std::sync::Arc;

use drover_inventory::tagged::{OPENED, tag_of};

use crate::render::Renderer;
use crate::syntax::{Expression, Statement, Template};
use crate::value::SeqKind;
use crate::{Dependencies, Fault, Form, Result, Value, python, unsupported};

/// What has been printed. One value alone keeps its type.
#[derive(Default)]
pub(super) struct Output {
    first: Option<Value>,
    text: Option<String>,
}

impl Template {
    /// What depends on an undefined value is undefined.
    pub fn evaluate(&self, outside: &dyn Dependencies) -> Result<Value> {
        let (mut renderer, mut output) = (Renderer::new(outside), Output::default());
        let value = match &self.body[..] {
            _ if self.is_modern_only && outside.is_legacy() => return unsupported("this text"),
            [Statement::Print(lone)] if self.form == Form::Expression => renderer.evaluate(lone),
            _ => renderer.whole(self, &mut output).and_then(|()| match output.first {
                Some(Value::Blank) if !outside.is_legacy() => {
                    unsupported("a lone `if` that has no `else` and does not hold")
                }
                _ => Ok(output.finish()),
            }),
        };
        match value {
            Err(Fault::Undefined(cause)) => Ok(Value::Undefined(cause)),
            value if outside.is_legacy() => self.as_in_legacy(value?),
            value => value.map(|value| self.with_final_newlines(value)),
        }
    }

    fn with_final_newlines(&self, value: Value) -> Value {
        let text = match &value {
            Value::Text(text) => &**text,
            Value::Opaque(markup) if markup.1.is_string() => &markup.0,
            Value::Opaque(marked) if matches!(tag_of(&marked.1), Some((OPENED, _))) => &marked.0,
            _ => return value,
        };
        match self.final_newlines.saturating_sub(text.len() - text.trim_end_matches('\n').len()) {
            0 => value,
            missing => format!("{text}{}", "\n".repeat(missing)).into(),
        }
    }

    /// Before 2.19 a template gives text, which is read back if it looks like a list, a mapping or a boolean.
    fn as_in_legacy(&self, value: Value) -> Result<Value> {
        let is_bare =
            matches!(self.body[..], [Statement::Print(Expression::Name(_))]) && self.final_newlines == 0;
        match &value {
            Value::Undefined(_) => Ok(value),
            _ if self.form == Form::Expression => {
                if matches!(value, Value::Bool(_)) {
                    Ok(value)
                } else {
                    unsupported("this expression")
                }
            }
            Value::Text(text)
                if self.form == Form::File
                    || !(text.starts_with(['[', '{']) || matches!(&**text, "True" | "False")) =>
            {
                Ok(self.with_final_newlines(value))
            }
            Value::Int(_) | Value::Float(_) | Value::Null if is_bare && self.form == Form::Inline => {
                Ok(value)
            }
            Value::Bool(_) | Value::Omit if self.final_newlines == 0 && self.form == Form::Inline => {
                Ok(value)
            }
            Value::Seq(_) | Value::Map(_) | Value::Lazy(_)
                if self.final_newlines == 0 && self.form == Form::Inline =>
            {
                python::text(&value).map(drop).map(|()| value)
            }
            _ => unsupported("this template"),
        }
    }
}

impl Output {
    pub(super) fn push(&mut self, value: Value, outside: &dyn Dependencies) -> Result<()> {
        match (&value, self.first.take(), &mut self.text) {
            (Value::Undefined(cause), ..) => return Err(Fault::Undefined(Arc::clone(cause))),
            (Value::Null, first, _) if !outside.is_legacy() => self.first = first,
            (_, None, None) => self.first = Some(value),
            (_, first, text) => {
                for value in first.iter().chain([&value]) {
                    let printed = printed(value, outside)?;
                    outside.spend(printed.len() / 64)?;
                    text.get_or_insert_default().push_str(&printed);
                }
            }
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Value {
        match (self.text, self.first) {
            (Some(text), _) => text.into(),
            (_, Some(Value::Blank)) => "".into(),
            (_, first) => first.unwrap_or(Value::Null),
        }
    }
}

/// A value among others. Tuples become lists first, and what is omitted is left out.
fn printed<'v>(value: &'v Value, outside: &dyn Dependencies) -> Result<std::borrow::Cow<'v, str>> {
    match value {
        Value::Blank | Value::Null => Ok("".into()),
        Value::Seq(_) | Value::Map(_) | Value::Lazy(_) | Value::Omit if !outside.is_legacy() => {
            if value.as_items().is_some_and(|items| items.iter().any(|item| matches!(item, Value::Opaque(_))))
            {
                return value.unfit("the text");
            }
            let plain = value.to_json()?.as_ref().map_or_else(|| "".into(), Value::from);
            if may_hold_a_group(value) {
                return value.unfit("the text");
            }
            python::text(&plain).map(|text| text.into_owned().into())
        }
        _ => python::text(value),
    }
}

/// The pairs of `groupby` are the only tuples that stay tuples.
fn may_hold_a_group(value: &Value) -> bool {
    match value {
        Value::Seq(seq) => {
            seq.kind == SeqKind::Tuple && matches!(seq.items(), [_, Value::Seq(_)])
                || seq.items().iter().any(may_hold_a_group)
        }
        Value::Map(map) => map.entries.values().any(may_hold_a_group),
        _ => false,
    }
}
