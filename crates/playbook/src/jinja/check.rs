//! Finds what is wrong with a template without running it. minijinja itself notices an unknown filter only on use.

use std::collections::BTreeSet;

use minijinja::machinery::Token;
use minijinja::{ErrorKind, Value};

use super::rewrite::{Lexeme, SOFT, is_keyword, lex, rewrite};
use super::{Form, Jinja, explain};

#[derive(Default)]
pub(crate) struct Findings {
    /// Each with its line in the template.
    pub(crate) faults: Vec<(u32, String)>,
    /// The templates that it includes, imports or extends, each with its line and whether it must exist.
    pub(crate) references: Vec<(u32, String, bool)>,
    /// Which of the [`COSTLY`] variables it names.
    pub(crate) costly: BTreeSet<&'static str>,
}

pub(crate) const FAILED_RESULT: &str = "ansible_failed_result";
pub(crate) const HOSTVARS: &str = "hostvars";
/// A plan holds more, or its journal does, if any expression names one of these.
const COSTLY: [&str; 2] = [FAILED_RESULT, HOSTVARS];

/// What Jinja defines within a template.
const LOCAL_FUNCTIONS: [&str; 3] = ["loop", "caller", "super"];
/// Values cannot be changed.
const MUTATING_METHODS: [&str; 9] =
    ["append", "clear", "extend", "insert", "pop", "remove", "setdefault", "sort", "update"];

impl Jinja {
    pub(crate) fn check(&self, form: Form, text: &str) -> Findings {
        let mut findings = Findings::default();
        let checked = rewrite(form, text).and_then(|source| {
            self.0.template_from_str(&source)?;
            let lexemes = lex(&source)?;
            (0..lexemes.len()).for_each(|at| self.check_at(form, &lexemes, at, &mut findings));
            let names = |name: &&str| {
                lexemes.iter().any(
                    |lexeme| matches!(lexeme.token, Token::Ident(word) | Token::Str(word) if word == *name),
                )
            };
            findings.costly.extend(COSTLY.into_iter().filter(names));
            Ok(())
        });
        if let Err(error) = checked {
            findings.faults.push((error.line().unwrap_or(1) as u32, explain(&error)));
        }
        findings
    }

    fn check_at(&self, form: Form, lexemes: &[Lexeme<'_>], at: usize, findings: &mut Findings) {
        let token = |offset: isize| lexemes.get(at.checked_add_signed(offset)?).map(|lexeme| &lexeme.token);
        let line = u32::from(lexemes[at].line);
        let mut fault =
            |message: Option<String>| findings.faults.extend(message.map(|message| (line, message)));
        match (token(-2), token(-1), token(0)) {
            (_, Some(Token::Pipe), Some(Token::Ident(_)))
            | (Some(Token::BlockStart), Some(Token::Ident("filter")), Some(Token::Ident(_))) => {
                let (name, skipped) = match (dotted_name(&lexemes[at..]), token(2)) {
                    (name, Some(Token::Str(applied))) if name == SOFT => ((*applied).to_owned(), 2),
                    (name, _) => (name, 0),
                };
                fault(self.unknown_filter(&name));
                // These take the name of another filter, or of a test.
                fault(match (name.as_str(), token(skipped + 2), token(skipped + 3), token(skipped + 4)) {
                    ("map", Some(Token::Str(filter)), ..) => self.unknown_filter(filter),
                    ("select" | "reject", Some(Token::Str(test)), ..)
                    | ("selectattr" | "rejectattr", _, Some(Token::Comma), Some(Token::Str(test))) => {
                        self.unknown_test(test)
                    }
                    _ => None,
                });
            }
            (_, _, Some(Token::Ident(word))) if is_keyword(word) => {}
            (_, Some(Token::Ident("is")), Some(Token::Ident(_)))
            | (Some(Token::Ident("is")), Some(Token::Ident("not")), Some(Token::Ident(_))) => {
                fault(self.unknown_test(&dotted_name(&lexemes[at..])));
            }
            (_, Some(Token::BlockStart), Some(Token::Ident("include" | "import" | "from" | "extends"))) => {
                match (form, token(1), token(2)) {
                    (
                        Form::File,
                        Some(Token::Str(name)),
                        Some(next @ (Token::BlockEnd | Token::Ident(_))),
                    ) => {
                        findings.references.push((
                            line,
                            (*name).to_owned(),
                            !matches!(next, Token::Ident("ignore")),
                        ));
                    }
                    _ => fault(Some(
                        "only a template file can use another, and only by a plain name".to_owned(),
                    )),
                }
            }
            (_, Some(Token::Dot), Some(Token::Ident(name)))
                if MUTATING_METHODS.contains(name) && matches!(token(1), Some(Token::ParenOpen)) =>
            {
                fault(Some(format!(
                    "the method `{name}` is not supported; build a new value with `+` or `combine`"
                )));
            }
            (_, Some(Token::Dot | Token::BlockStart), _) => {}
            (_, _, Some(Token::Ident(name))) if matches!(token(1), Some(Token::ParenOpen)) => {
                let is_known = self.0.globals().any(|(global, _)| global == *name)
                    || LOCAL_FUNCTIONS.contains(name)
                    || defines(lexemes, name);
                fault((!is_known).then(|| format!("the function `{name}` is not supported")));
            }
            _ => {}
        }
    }

    fn unknown_filter(&self, name: &str) -> Option<String> {
        let answer = self.0.empty_state().apply_filter(name, &[]);
        let is_unknown = answer.is_err_and(|error| error.kind() == ErrorKind::UnknownFilter);
        is_unknown.then(|| format!("the filter `{name}` is not supported"))
    }

    fn unknown_test(&self, name: &str) -> Option<String> {
        let answer = self.0.empty_state().perform_test(name, &[Value::UNDEFINED]);
        let is_unknown = answer.is_err_and(|error| error.kind() == ErrorKind::UnknownTest);
        is_unknown.then(|| format!("the test `{name}` is not supported"))
    }
}

fn dotted_name(lexemes: &[Lexeme<'_>]) -> String {
    let mut name = String::new();
    for lexeme in lexemes {
        match lexeme.token {
            Token::Ident(part) if name.is_empty() || name.ends_with('.') => name.push_str(part),
            Token::Dot => name.push('.'),
            _ => break,
        }
    }
    name
}

/// Whether the template itself gives `name` a meaning, as a macro or by importing it.
fn defines(lexemes: &[Lexeme<'_>], name: &str) -> bool {
    lexemes.split(|lexeme| matches!(lexeme.token, Token::BlockStart | Token::BlockEnd)).any(|tag| match tag {
        [
            Lexeme { token: Token::Ident("macro" | "set"), .. },
            Lexeme { token: Token::Ident(named), .. },
            ..,
        ] => *named == name,
        [Lexeme { token: Token::Ident("from"), .. }, imported @ ..] => {
            imported.iter().any(|lexeme| matches!(lexeme.token, Token::Ident(named) if named == name))
        }
        _ => false,
    })
}
