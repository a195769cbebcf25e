//! From minijinja's syntax tree to drover's own. What the rest could not run is found here.

mod expressions;
mod spelling;

use std::sync::Arc;

use minijinja::machinery::ast::{self, Expr, Stmt};
use minijinja::machinery::{self, Span};
use minijinja::syntax::SyntaxConfig;

use self::spelling::{STAND_INS, disguised, revealed, with_tuples_enclosed};
use super::syntax::{Definition, Expression, Statement, Target, Template};
use super::{Fault, Form, Result, filters, unsupported};

/// Evaluating recurses.
const MAX_DEPTH: usize = 96;
const FUNCTIONS: [&str; 6] = ["range", "dict", "namespace", "undef", "caller", "super"];

pub(super) fn parse(form: Form, text: &str) -> Result<Template> {
    if text.starts_with("#jinja2:")
        || text.contains(STAND_INS.map(|(stand_in, _)| stand_in))
        || text.contains('\r')
    {
        return unsupported("a template with a `#jinja2:` header or a carriage return");
    }
    let plain =
        disguised(&if form == Form::Expression { format!("{{{{ {text} }}}}") } else { text.to_owned() });
    let syntax = SyntaxConfig::builder().trim_blocks(true).build().unwrap_or_default();
    let enclosed;
    let (source, parsed) = match machinery::parse(&plain, "", syntax.clone()) {
        Ok(parsed) => (&plain, Ok(parsed)),
        Err(_) => {
            enclosed = with_tuples_enclosed(&plain);
            (&enclosed, machinery::parse(&enclosed, "", syntax))
        }
    };
    let parsed = parsed.map_err(|error| {
        let line = error
            .line()
            .filter(|_| form == Form::File)
            .map(|line| format!(" in line {line}"))
            .unwrap_or_default();
        Fault::Unsupported(format!(
            "a template with what looks like a syntax error{line} ({})",
            error.detail().unwrap_or_default()
        ))
    })?;
    let mut lowering = Lowering { source, form, ..Lowering::default() };
    let body = lowering.statements(if let Stmt::Template(whole) = &parsed { &whole.children } else { &[] });
    let body = body.map_err(|fault| match (fault, lowering.line) {
        (Fault::Unsupported(what), Some(line)) => Fault::Unsupported(format!("{what} in line {line}")),
        (fault, _) => fault,
    })?;
    if form == Form::Expression && !matches!(body[..], [Statement::Print(_)]) {
        return unsupported("a condition that is not one expression");
    }
    if let Some(name) =
        lowering.called.iter().find(|name| !FUNCTIONS.contains(&&***name) && !lowering.bound.contains(name))
    {
        return unsupported(format!("the function `{name}`"));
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
            unsupported("a template that is nested so deeply")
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
                _ => return unsupported("this kind of `call`"),
            },
            Stmt::Block(it) if self.scopes == 0 && !it.required => Statement::Block(Arc::new(Definition {
                name: it.name.into(),
                parameters: Vec::new(),
                body: self.statements(&it.body)?,
            })),
            _ if self.form == Form::File => self.reference(statement)?,
            _ => return unsupported("this kind of tag"),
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
            _ => return unsupported("this kind of tag"),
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
        let Expr::Var(name) = name else { return unsupported("this kind of assignment") };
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
}
