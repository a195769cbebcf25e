//! From minijinja's syntax tree to drover's own. What the rest could not run is found here.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, Stmt, UnaryOpKind};
use minijinja::machinery::{self, Span};
use minijinja::syntax::SyntaxConfig;
use regex::{Captures, Regex};

use super::syntax::{Arguments, Comparison, Definition, Expression, Operator, Statement, Target, Template};
use super::{Fault, Form, Result, Value, filters, foreign, methods, predicates};

/// minijinja reads escapes, and the newline after `{% raw %}`, otherwise than Jinja. So these stand in for a backslash,
/// for the two escaped quotes and for nothing while it parses.
const STAND_INS: [(char, &str); 4] =
    [('\u{10ff01}', "\\"), ('\u{10ff02}', "\\'"), ('\u{10ff03}', "\\\""), ('\u{10ff04}', "")];
/// Evaluating recurses.
const MAX_DEPTH: usize = 96;
const FUNCTIONS: [&str; 6] = ["range", "dict", "namespace", "undef", "caller", "super"];

pub(super) fn parse(form: Form, text: &str) -> Result<Template> {
    if text.starts_with("#jinja2:")
        || text.contains(STAND_INS.map(|(stand_in, _)| stand_in))
        || text.contains('\r')
    {
        return foreign("a template with a `#jinja2:` header or a carriage return");
    }
    let source =
        disguised(&if form == Form::Expression { format!("{{{{ {text} }}}}") } else { text.to_owned() });
    let source = if machinery::parse(&source, "", SyntaxConfig::default()).is_ok() {
        source
    } else {
        with_tuples_enclosed(&source)
    };
    let syntax = SyntaxConfig::builder().trim_blocks(true).build().unwrap_or_default();
    let parsed = machinery::parse(&source, "", syntax).map_err(|error| {
        let line = error
            .line()
            .filter(|_| form == Form::File)
            .map(|line| format!(" in line {line}"))
            .unwrap_or_default();
        Fault::Foreign(format!(
            "a template with what looks like a syntax error{line} ({})",
            error.detail().unwrap_or_default()
        ))
    })?;
    let mut lowering = Lowering { source: &source, form, ..Lowering::default() };
    let body = lowering.statements(if let Stmt::Template(whole) = &parsed { &whole.children } else { &[] });
    let body = body.map_err(|fault| match (fault, lowering.line) {
        (Fault::Foreign(what), Some(line)) => Fault::Foreign(format!("{what} in line {line}")),
        (fault, _) => fault,
    })?;
    if form == Form::Expression && !matches!(body[..], [Statement::Print(_)]) {
        return foreign("a condition that is not one expression");
    }
    if let Some(name) =
        lowering.called.iter().find(|name| !FUNCTIONS.contains(&&***name) && !lowering.bound.contains(name))
    {
        return foreign(format!("the function `{name}`"));
    }
    let final_newlines =
        if form == Form::Expression { 0 } else { text.len() - text.trim_end_matches('\n').len() };
    Ok(Template {
        form,
        body,
        final_newlines,
        is_modern_only: lowering.is_modern_only,
        uses_files: lowering.uses_files,
        names: lowering.names,
    })
}

fn line_of(statement: &Stmt<'_>) -> Option<u32> {
    let span = match statement {
        Stmt::EmitExpr(it) => it.span(),
        Stmt::IfCond(it) => it.span(),
        Stmt::ForLoop(it) => it.span(),
        Stmt::Set(it) => it.span(),
        Stmt::Include(it) => it.span(),
        _ => return None,
    };
    Some(span.start_line.into())
}

/// minijinja takes a tuple only in parentheses.
fn with_tuples_enclosed(source: &str) -> String {
    static PRINT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{ ([\w., ]+,[\w., ]*) \}\}").expect("the pattern is valid"));
    if source.contains("raw") {
        source.to_owned()
    } else {
        PRINT.replace_all(source, "{{ ($1) }}").into_owned()
    }
}

fn disguised(text: &str) -> String {
    static SPECIAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\\[\\'"]?|\{%-?\s*raw\s*%\}"#).expect("the pattern is valid"));
    let [backslash, single, double, nothing] = STAND_INS.map(|(stand_in, _)| stand_in);
    let disguise = |found: &Captures<'_>| match &found[0] {
        "\\" => backslash.to_string(),
        "\\\\" => format!("{backslash}{backslash}"),
        "\\'" => single.to_string(),
        "\\\"" => double.to_string(),
        raw => format!("{raw}{nothing}"),
    };
    SPECIAL.replace_all(text, disguise).into_owned()
}

fn revealed(text: &str) -> String {
    STAND_INS.iter().fold(text.to_owned(), |text, (stand_in, meant)| text.replace(*stand_in, meant))
}

/// Python keeps the backslash of an escape that it does not know.
fn unescaped(literal: &str) -> Result<String> {
    let (mut text, mut characters) = (String::new(), literal.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => text.push(character),
            Some(own @ ('\\' | '\'' | '"')) => text.push(own),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some(other) if !other.is_ascii() || "abfvxuUN01234567\n".contains(other) => {
                return foreign(format!("the escape `\\{other}`"));
            }
            Some(other) => text.extend(['\\', other]),
        }
    }
    Ok(text)
}

#[derive(Default)]
struct Lowering<'a> {
    source: &'a str,
    form: Form,
    /// In a file, how far it has come.
    line: Option<u32>,
    is_in_braces: bool,
    depth: usize,
    /// How many loops, macros and the like enclose the place.
    scopes: usize,
    is_modern_only: bool,
    uses_files: bool,
    names: Vec<Arc<str>>,
    called: Vec<Arc<str>>,
    bound: Vec<Arc<str>>,
}

impl Lowering<'_> {
    fn statements(&mut self, all: &[Stmt<'_>]) -> Result<Vec<Statement>> {
        let is_empty =
            |statement: &&Stmt<'_>| matches!(statement, Stmt::EmitRaw(text) if revealed(text.raw).is_empty());
        self.deeper(|this| {
            let mut lowered = Vec::new();
            for statement in all.iter().filter(|statement| !is_empty(statement)) {
                let line = line_of(statement).filter(|_| this.form == Form::File);
                this.line = line.or(this.line);
                lowered.extend(line.map(Statement::Line).into_iter().chain([this.statement(statement)?]));
            }
            Ok(lowered)
        })
    }

    fn scoped(&mut self, all: &[Stmt<'_>]) -> Result<Vec<Statement>> {
        self.scopes += 1;
        self.statements(all).inspect(|_| self.scopes -= 1)
    }

    fn deeper<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            foreign("a template that is nested so deeply")
        } else {
            lower(self).inspect(|_| self.depth -= 1)
        }
    }

    fn statement(&mut self, statement: &Stmt<'_>) -> Result<Statement> {
        self.is_in_braces = matches!(statement, Stmt::EmitExpr(_));
        Ok(match statement {
            Stmt::EmitRaw(text) => Statement::Text(revealed(text.raw).into()),
            Stmt::EmitExpr(print) => Statement::Print(self.expression(&print.expr)?),
            Stmt::IfCond(it) => Statement::If(
                self.expression(&it.expr)?,
                self.statements(&it.true_body)?,
                self.statements(&it.false_body)?,
            ),
            Stmt::ForLoop(it) if !it.recursive => Statement::For {
                target: self.target(&it.target)?,
                items: self.expression(&it.iter)?,
                filter: self.optional(it.filter_expr.as_ref())?,
                body: self.scoped(&it.body)?,
                otherwise: self.scoped(&it.else_body)?,
            },
            Stmt::Set(it) => Statement::Set(self.target(&it.target)?, self.expression(&it.expr)?),
            Stmt::SetBlock(it) => {
                Statement::Set(self.target(&it.target)?, self.capture(it.filter.as_ref(), &it.body)?)
            }
            Stmt::FilterBlock(it) => Statement::Print(self.capture(Some(&it.filter), &it.body)?),
            Stmt::WithBlock(it) => {
                let assignments = it
                    .assignments
                    .iter()
                    .map(|(target, value)| Ok((self.target(target)?, self.expression(value)?)));
                Statement::With(assignments.collect::<Result<_>>()?, self.scoped(&it.body)?)
            }
            Stmt::Macro(it) if self.scopes == 0 => Statement::Macro(self.definition(it)?),
            Stmt::CallBlock(it) => match self.call(&it.call)? {
                Expression::Call(name, arguments) => {
                    Statement::Call(name, arguments, self.definition(&it.macro_decl)?)
                }
                _ => return foreign("this kind of `call`"),
            },
            Stmt::Block(it) if self.scopes == 0 && !it.required => Statement::Block(Arc::new(Definition {
                name: it.name.into(),
                parameters: Vec::new(),
                body: self.statements(&it.body)?,
            })),
            _ if self.form == Form::File => self.reference(statement)?,
            _ => return foreign("this kind of tag"),
        })
    }

    /// A statement that names another file.
    fn reference(&mut self, statement: &Stmt<'_>) -> Result<Statement> {
        self.uses_files = true;
        let source = self.source;
        let says = |span: Span, words: &str| {
            source[span.start_offset as usize..].split("%}").next().is_some_and(|tag| tag.contains(words))
        };
        Ok(match statement {
            Stmt::Include(it) if !says(it.span(), "without context") => {
                Statement::Include { name: self.expression(&it.name)?, may_be_missing: it.ignore_missing }
            }
            Stmt::Extends(it) if self.depth == 1 => Statement::Extends(self.expression(&it.name)?),
            Stmt::Import(it) => {
                let has_context = says(it.span(), "with context");
                Statement::Import {
                    name: self.expression(&it.expr)?,
                    names: vec![(None, self.bind(&it.name)?)],
                    has_context,
                }
            }
            Stmt::FromImport(it) => {
                let has_context = says(it.span(), "with context");
                let names = it.names.iter().map(|(name, alias)| {
                    Ok((Some(self.bind(name)?), self.bind(alias.as_ref().unwrap_or(name))?))
                });
                Statement::Import {
                    names: names.collect::<Result<_>>()?,
                    name: self.expression(&it.expr)?,
                    has_context,
                }
            }
            _ => return foreign("this kind of tag"),
        })
    }

    fn definition(&mut self, written: &ast::Macro<'_>) -> Result<Arc<Definition>> {
        self.bound.push(written.name.into());
        let defaults = std::iter::repeat_n(None, written.args.len() - written.defaults.len())
            .chain(written.defaults.iter().map(Some));
        let parameters = written
            .args
            .iter()
            .zip(defaults)
            .map(|(name, default)| Ok((self.bind(name)?, self.optional(default)?)));
        Ok(Arc::new(Definition {
            name: written.name.into(),
            parameters: parameters.collect::<Result<_>>()?,
            body: self.scoped(&written.body)?,
        }))
    }

    /// The first of a chain of filters has no subject.
    fn capture(&mut self, filter: Option<&Expr<'_>>, body: &[Stmt<'_>]) -> Result<Expression> {
        let Some(Expr::Filter(it)) = filter else { return self.scoped(body).map(Expression::Capture) };
        let arguments = self.arguments(&it.args)?;
        Ok(Expression::Filter(
            filters::find(it.name)?,
            self.capture(it.expr.as_ref(), body)?.into(),
            arguments,
        ))
    }

    fn bind(&mut self, name: &Expr<'_>) -> Result<Arc<str>> {
        let Expr::Var(name) = name else { return foreign("this kind of assignment") };
        self.bound.push(name.id.into());
        Ok(name.id.into())
    }

    fn target(&mut self, target: &Expr<'_>) -> Result<Target> {
        let mut several = |items: &[Expr<'_>]| {
            items.iter().map(|item| self.target(item)).collect::<Result<_>>().map(Target::Several)
        };
        match target {
            Expr::List(it) => several(&it.items),
            Expr::Tuple(it) => several(&it.items),
            Expr::GetAttr(it) => Ok(Target::Attribute(self.bind(&it.expr)?, it.name.into())),
            name => self.bind(name).map(Target::Name),
        }
    }

    fn optional(&mut self, expression: Option<&Expr<'_>>) -> Result<Option<Expression>> {
        expression.map(|expression| self.expression(expression)).transpose()
    }

    fn several(&mut self, all: &[Expr<'_>]) -> Result<Vec<Expression>> {
        all.iter().map(|expression| self.expression(expression)).collect()
    }

    fn pair(&mut self, first: &Expr<'_>, second: &Expr<'_>) -> Result<Box<[Expression; 2]>> {
        Ok(Box::new([self.expression(first)?, self.expression(second)?]))
    }

    fn expression(&mut self, expression: &Expr<'_>) -> Result<Expression> {
        self.deeper(|this| {
            Ok(match expression {
                Expr::Const(it) => Expression::Constant(this.constant(&it.value)?),
                Expr::Var(it) if matches!(it.id, "varargs" | "kwargs" | "self") => {
                    return foreign(format!("`{}`", it.id));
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
                        .map_or_else(|| foreign("a filter of nothing"), Ok)?;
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

    fn call(&mut self, call: &ast::Call<'_>) -> Result<Expression> {
        let arguments = self.arguments(&call.args)?;
        match &call.expr {
            Expr::Var(function) => {
                self.called.push(function.id.into());
                Ok(Expression::Call(function.id.into(), arguments))
            }
            Expr::GetAttr(method) => {
                let is_imported = matches!(&method.expr, Expr::Var(module) if self.form == Form::File && self.bound.iter().any(|name| &**name == module.id));
                if !is_imported && method.name != "cycle" {
                    methods::find(method.name)?;
                }
                Ok(Expression::Method(self.expression(&method.expr)?.into(), method.name.into(), arguments))
            }
            _ => foreign("this kind of call"),
        }
    }

    fn arguments(&mut self, written: &[CallArg<'_>]) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for argument in written {
            match argument {
                CallArg::Pos(value) => arguments.positional.push(self.expression(value)?),
                CallArg::Kwarg(name, value) => {
                    arguments.named.push(((*name).into(), self.expression(value)?))
                }
                CallArg::PosSplat(_) | CallArg::KwargSplat(_) => return foreign("an argument with `*`"),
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
                self.is_modern_only |= super::is_template(&literal)
                    || literal.contains('\\')
                        && (self.form == Form::Expression || literal.contains(['\'', '"']));
                if self.form == Form::Expression && super::is_template(&literal) {
                    return foreign("a template within a condition");
                }
                if self.form == Form::Inline && self.is_in_braces { literal } else { unescaped(&literal)? }
                    .into()
            }
            _ if value.is_integer() => value
                .as_i64()
                .map_or_else(|| foreign("a number of more than 63 bits"), |number| Ok(Value::Int(number)))?,
            _ => f64::try_from(value.clone())
                .map_or_else(|_| foreign("this constant"), |number| Ok(Value::Float(number)))?,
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
