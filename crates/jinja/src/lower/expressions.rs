//! Lowers expressions.

use std::cmp::Ordering;

use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind};

use super::Lowering;
use super::spelling::{revealed, unescaped};
use crate::syntax::{Arguments, Comparison, Expression, Operator};
use crate::{Form, Result, Value, filters, is_template, methods, predicates, unsupported};

impl Lowering<'_> {
    pub(super) fn optional(&mut self, expression: Option<&Expr<'_>>) -> Result<Option<Expression>> {
        expression.map(|expression| self.expression(expression)).transpose()
    }

    fn several(&mut self, all: &[Expr<'_>]) -> Result<Vec<Expression>> {
        all.iter().map(|expression| self.expression(expression)).collect()
    }

    fn pair(&mut self, first: &Expr<'_>, second: &Expr<'_>) -> Result<Box<[Expression; 2]>> {
        Ok(Box::new([self.expression(first)?, self.expression(second)?]))
    }

    pub(super) fn expression(&mut self, expression: &Expr<'_>) -> Result<Expression> {
        self.deeper(|this| {
            Ok(match expression {
                Expr::Const(it) => Expression::Constant(this.constant(&it.value)?),
                Expr::Var(it) if matches!(it.id, "varargs" | "kwargs" | "self") => {
                    return unsupported(format!("`{}`", it.id));
                }
                Expr::Var(it) => {
                    this.names.push(it.id.into());
                    Expression::Name(it.id.into())
                }
                Expr::List(it) => Expression::List(this.several(&it.items)?),
                Expr::Tuple(it) => Expression::Tuple(this.several(&it.items)?),
                Expr::Map(it) => Expression::Map(
                    this.several(&it.keys)?.into_iter().zip(this.several(&it.values)?).collect(),
                ),
                Expr::GetAttr(it) => Expression::Attribute(this.expression(&it.expr)?.into(), it.name.into()),
                Expr::GetItem(it) => Expression::Item(this.pair(&it.expr, &it.subscript_expr)?),
                Expr::Slice(it) => {
                    let bounds = [
                        this.optional(it.start.as_ref())?,
                        this.optional(it.stop.as_ref())?,
                        this.optional(it.step.as_ref())?,
                    ];
                    Expression::Slice(this.expression(&it.expr)?.into(), bounds.into())
                }
                Expr::UnaryOp(it) if matches!(it.op, UnaryOpKind::Not) => {
                    Expression::Not(this.expression(&it.expr)?.into())
                }
                Expr::UnaryOp(it) => Expression::Negative(this.expression(&it.expr)?.into()),
                Expr::BinOp(it) => this.binary(it)?,
                Expr::Compare(it) => {
                    let chain = it
                        .ops
                        .iter()
                        .map(|link| Ok((comparison(&link.op), this.expression(&link.expr)?)))
                        .collect::<Result<_>>()?;
                    Expression::Compare(this.expression(&it.expr)?.into(), chain)
                }
                Expr::IfExpr(it) => Expression::Choice(
                    this.pair(&it.test_expr, &it.true_expr)?,
                    this.optional(it.false_expr.as_ref())?.map(Box::new),
                ),
                Expr::Filter(it) => {
                    let subject = this
                        .optional(it.expr.as_ref())?
                        .map_or_else(|| unsupported("a filter of nothing"), Ok)?;
                    let (filter, arguments) = (filters::find(it.name)?, this.arguments(&it.args)?);
                    filters::check_applied(filter, &arguments)?;
                    Expression::Filter(filter, subject.into(), arguments)
                }
                Expr::Test(it) => Expression::Test(
                    predicates::find(it.name)?,
                    this.expression(&it.expr)?.into(),
                    this.arguments(&it.args)?,
                ),
                Expr::Call(it) => this.call(it)?,
            })
        })
    }

    fn binary(&mut self, it: &ast::BinOp<'_>) -> Result<Expression> {
        let sides = self.pair(&it.left, &it.right)?;
        let compare = |kind, sides: Box<[Expression; 2]>| {
            let [left, right] = *sides;
            Expression::Compare(left.into(), vec![(comparison(&kind), right)])
        };
        Ok(match it.op {
            BinOpKind::ScAnd => Expression::And(sides),
            BinOpKind::ScOr => Expression::Or(sides),
            BinOpKind::Eq => compare(CompareOpKind::Eq, sides),
            BinOpKind::Ne => compare(CompareOpKind::Ne, sides),
            BinOpKind::Lt => compare(CompareOpKind::Lt, sides),
            BinOpKind::Lte => compare(CompareOpKind::Lte, sides),
            BinOpKind::Gt => compare(CompareOpKind::Gt, sides),
            BinOpKind::Gte => compare(CompareOpKind::Gte, sides),
            BinOpKind::In => compare(CompareOpKind::In, sides),
            BinOpKind::Add => Expression::Binary(Operator::Add, sides),
            BinOpKind::Sub => Expression::Binary(Operator::Subtract, sides),
            BinOpKind::Mul => Expression::Binary(Operator::Multiply, sides),
            BinOpKind::Div => Expression::Binary(Operator::Divide, sides),
            BinOpKind::FloorDiv => Expression::Binary(Operator::FloorDivide, sides),
            BinOpKind::Rem => Expression::Binary(Operator::Remainder, sides),
            BinOpKind::Pow => Expression::Binary(Operator::Power, sides),
            BinOpKind::Concat => Expression::Binary(Operator::Join, sides),
        })
    }

    pub(super) fn call(&mut self, call: &ast::Call<'_>) -> Result<Expression> {
        let arguments = self.arguments(&call.args)?;
        match &call.expr {
            Expr::Var(function) => {
                self.called.push(function.id.into());
                Ok(Expression::Call(function.id.into(), arguments))
            }
            Expr::GetAttr(method) => {
                let is_bound = |id| self.bound.iter().any(|name| &**name == id);
                let is_imported = self.form == Form::File
                    && matches!(&method.expr, Expr::Var(module) if is_bound(module.id));
                if !is_imported && method.name != "cycle" {
                    methods::find(method.name)?;
                }
                Ok(Expression::Method(self.expression(&method.expr)?.into(), method.name.into(), arguments))
            }
            _ => unsupported("this kind of call"),
        }
    }

    pub(super) fn arguments(&mut self, written: &[CallArg<'_>]) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for argument in written {
            match argument {
                CallArg::Pos(value) => arguments.positional.push(self.expression(value)?),
                CallArg::Kwarg(name, value) => {
                    arguments.named.push(((*name).into(), self.expression(value)?))
                }
                CallArg::PosSplat(_) | CallArg::KwargSplat(_) => return unsupported("an argument with `*`"),
            }
        }
        Ok(arguments)
    }

    fn constant(&mut self, value: &minijinja::Value) -> Result<Value> {
        use minijinja::value::ValueKind;
        Ok(match value.kind() {
            ValueKind::None => Value::Null,
            ValueKind::Bool => value.is_true().into(),
            ValueKind::String => {
                let literal = revealed(value.as_str().unwrap_or_default());
                // Before 2.19, a literal could itself be a template, and its backslashes were read otherwise.
                self.is_modern_only |= is_template(&literal)
                    || literal.contains('\\')
                        && (self.form == Form::Expression || literal.contains(['\'', '"']));
                if self.form == Form::Expression && is_template(&literal) {
                    return unsupported("a template within a condition");
                }
                if self.form == Form::Inline && self.is_in_braces { literal } else { unescaped(&literal)? }
                    .into()
            }
            _ if value.is_integer() => value.as_i64().map_or_else(
                || unsupported("a number of more than 63 bits"),
                |number| Ok(Value::Int(number)),
            )?,
            _ => f64::try_from(value.clone())
                .map_or_else(|_| unsupported("this constant"), |number| Ok(Value::Float(number)))?,
        })
    }
}

fn comparison(kind: &CompareOpKind) -> Comparison {
    match kind {
        CompareOpKind::Eq => Comparison::Equal,
        CompareOpKind::Ne => Comparison::Unequal,
        CompareOpKind::Lt => Comparison::Order(Ordering::is_lt),
        CompareOpKind::Lte => Comparison::Order(Ordering::is_le),
        CompareOpKind::Gt => Comparison::Order(Ordering::is_gt),
        CompareOpKind::Gte => Comparison::Order(Ordering::is_ge),
        CompareOpKind::In => Comparison::In,
        CompareOpKind::NotIn => Comparison::NotIn,
    }
}
