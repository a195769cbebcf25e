//! Turns Ansible's Jinja into minijinja's, token by token. Lines keep their numbers.

use std::collections::HashSet;
use std::ops::Range;

use minijinja::Error;
use minijinja::machinery::{Token, tokenize};

use super::{Form, fault, syntax};

/// A filter that looks up a key, and passes an undefined value on.
pub(super) const REACH: &str = "_reach";
/// A filter that applies the one that it is given by name, and passes an undefined value on.
pub(super) const SOFT: &str = "_soft";
/// A filter that fails for a list or a mapping with an undefined value in it.
pub(super) const WHOLE: &str = "_whole";
/// A function that makes its argument the template's value.
pub(super) const YIELD: &str = "_yield";

const COLLECTION: &str = "ansible.builtin.";

pub(super) struct Lexeme<'a> {
    pub(super) token: Token<'a>,
    pub(super) range: Range<usize>,
    pub(super) line: u16,
}

pub(super) fn lex(source: &str) -> Result<Vec<Lexeme<'_>>, Error> {
    let lexeme = |(token, span): (_, minijinja::machinery::Span)| Lexeme {
        token,
        range: span.start_offset as usize..span.end_offset as usize,
        line: span.start_line,
    };
    tokenize(source, false, syntax()).map(|token| token.map(lexeme)).collect()
}

pub(super) fn rewrite(form: Form, text: &str) -> Result<String, Error> {
    let source = if form == Form::Expression { format!("{{{{ {text} }}}}") } else { text.to_owned() };
    let mut rewriter =
        Rewriter { source: &source, lexemes: lex(&source)?, edits: Vec::new(), lenient: HashSet::new() };
    let is_lone = form != Form::File && rewriter.yield_lone_expression();
    if form == Form::Expression && !is_lone {
        return Err(fault("this is not one expression"));
    }
    let mut in_braces = false;
    // Backwards, because a `default` decides for the filters before it.
    for at in (0..rewriter.lexemes.len()).rev() {
        match rewriter.lexemes[at].token {
            Token::VariableEnd => in_braces = true,
            Token::VariableStart => in_braces = false,
            Token::String(_) if in_braces && form == Form::Inline => rewriter.keep_backslashes(at),
            Token::Pipe | Token::Ident("is") => rewriter.adapt_application(at),
            Token::Mod => rewriter.format_percent(at),
            _ => {}
        }
    }
    Ok(rewriter.finish())
}

struct Rewriter<'a> {
    source: &'a str,
    lexemes: Vec<Lexeme<'a>>,
    edits: Vec<(Range<usize>, String)>,
    /// Where the filters and tests begin that may be given an undefined value.
    lenient: HashSet<usize>,
}

impl Rewriter<'_> {
    fn token(&self, at: usize) -> Option<&Token<'_>> {
        self.lexemes.get(at).map(|lexeme| &lexeme.token)
    }

    fn replace(&mut self, at: usize, text: impl Into<String>) {
        self.edits.push((self.lexemes[at].range.clone(), text.into()));
    }

    fn append(&mut self, at: usize, text: &str) {
        let end = self.lexemes[at].range.end;
        self.edits.push((end..end, text.to_owned()));
    }

    /// `{{ x }}` alone has the value of `x`, which need not be printed first.
    fn yield_lone_expression(&mut self) -> bool {
        let end = self.lexemes.iter().position(|lexeme| matches!(lexeme.token, Token::VariableEnd));
        let Some(end) = end.filter(|&end| end > 1 && end + 1 == self.lexemes.len()) else { return false };
        let is_lone = matches!(self.token(0), Some(Token::VariableStart));
        if is_lone {
            self.replace(0, format!("{{{{ {YIELD}(("));
            self.replace(end, ")) }}");
        }
        is_lone
    }

    fn keep_backslashes(&mut self, at: usize) {
        let literal = &self.source[self.lexemes[at].range.clone()];
        let content = literal[1..literal.len() - 1].replace('\\', r"\\").replace('"', "\\\"");
        self.replace(at, format!("\"{content}\""));
    }

    /// At the `|` of a filter, or the `is` of a test.
    fn adapt_application(&mut self, at: usize) {
        let mut name = at + 1 + usize::from(matches!(self.token(at + 1), Some(Token::Ident("not"))));
        if let Some(start) = self.lexemes.get(name).map(|lexeme| lexeme.range.start)
            && self.source[start..].starts_with(COLLECTION)
        {
            self.edits.push((start..start + COLLECTION.len(), String::new()));
            name += 4;
        }
        let Some(&Token::Ident(called)) = self.lexemes.get(name).map(|lexeme| &lexeme.token) else { return };
        let is_filter = matches!(self.token(at), Some(Token::Pipe));
        let has_arguments = matches!(self.token(name + 1), Some(Token::ParenOpen));
        let end = if has_arguments { self.group_end(name + 1).unwrap_or(name) } else { name };
        if matches!(called, "default" | "d" | "ternary") {
            self.soften_arguments(name + 2..end + 1);
        }
        if is_filter && matches!(called, "join" | "string" | "tojson" | "pprint" | "urlencode") {
            self.replace(at, format!("|{WHOLE}|"));
        }
        match called {
            "default" | "d" | "mandatory" | "defined" | "undefined" => {}
            _ if !is_filter || !self.lenient.contains(&(end + 1)) => return,
            _ if has_arguments => {
                self.replace(name, SOFT);
                self.replace(name + 1, format!("('{called}',"));
            }
            _ => self.replace(name, format!("{SOFT}('{called}')")),
        }
        self.lenient.insert(at);
        self.soften_path_before(at);
    }

    /// An argument that is not chosen may be missing. `list` ends with the closing bracket.
    fn soften_arguments(&mut self, list: Range<usize>) {
        let mut at = list.start;
        while at < list.end {
            if at + 1 == list.end || matches!(self.token(at), Some(Token::Comma)) {
                self.soften_path_before(at);
            }
            at = self.group_end(at).unwrap_or(at) + 1;
        }
    }

    /// In `a.b[0] | default(1)` any part of the path may be missing, while elsewhere that is an error.
    fn soften_path_before(&mut self, mut end: usize) {
        while end >= 3 {
            match (self.token(end - 2), self.token(end - 1)) {
                (Some(Token::Dot), Some(key @ (Token::Ident(_) | Token::Int(_))))
                    if !self.names_filter(end - 1) =>
                {
                    let quote = if matches!(key, Token::Ident(_)) { "'" } else { "" };
                    let key = &self.source[self.lexemes[end - 1].range.clone()];
                    self.replace(end - 2, "");
                    self.replace(end - 1, format!("|{REACH}({quote}{key}{quote})"));
                    end -= 2;
                }
                (_, Some(Token::BracketClose)) => {
                    let Some(open) = self.subscript_opening(end - 1) else { return };
                    self.replace(open, format!("|{REACH}("));
                    self.replace(end - 1, ")");
                    end = open;
                }
                _ => return,
            }
        }
    }

    fn names_filter(&self, at: usize) -> bool {
        self.source[..self.lexemes[at].range.start].ends_with(COLLECTION)
    }

    /// The `[` that belongs to the `]` at `close`, unless the two make a list or a slice.
    fn subscript_opening(&self, close: usize) -> Option<usize> {
        let mut depth = 0;
        for at in (1..=close).rev() {
            depth -= nesting(self.token(at)?);
            match self.token(at)? {
                Token::Colon | Token::Comma if depth == 1 => return None,
                _ if depth > 0 => {}
                _ => return ends_value(self.token(at - 1)?).then_some(at),
            }
        }
        None
    }

    /// `'%s:%d' % (host, port)`, at the `%`.
    fn format_percent(&mut self, at: usize) {
        let follows_text = at > 0 && matches!(self.token(at - 1), Some(Token::Str(_) | Token::String(_)));
        let Some(mut last) = self.group_end(at + 1).filter(|_| follows_text) else { return };
        if matches!(self.token(at + 1), Some(Token::ParenOpen)) {
            return self.replace(at, "|format");
        }
        while let Some(next) = match self.token(last + 1) {
            Some(Token::Dot | Token::Pipe) => self.group_end(last + 2),
            Some(Token::BracketOpen | Token::ParenOpen) => self.group_end(last + 1),
            _ => None,
        } {
            last = next;
        }
        self.replace(at, "|format(");
        self.append(last, ")");
    }

    /// The token that closes the bracket at `start`, or `start` itself if it opens none.
    fn group_end(&self, start: usize) -> Option<usize> {
        let mut depth = 0;
        (start..self.lexemes.len()).find(|&at| {
            depth += nesting(&self.lexemes[at].token);
            depth <= 0
        })
    }

    fn finish(mut self) -> String {
        self.edits.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut rewritten, mut copied) = (String::new(), 0);
        for (range, text) in self.edits {
            rewritten.extend([self.source.get(copied..range.start).unwrap_or_default(), &text]);
            copied = range.end;
        }
        rewritten + &self.source[copied..]
    }
}

fn nesting(token: &Token) -> i32 {
    match token {
        Token::BracketOpen | Token::ParenOpen | Token::BraceOpen => 1,
        Token::BracketClose | Token::ParenClose | Token::BraceClose => -1,
        _ => 0,
    }
}

pub(super) fn is_keyword(word: &str) -> bool {
    matches!(word, "and" | "or" | "not" | "in" | "is" | "if" | "else" | "elif")
}

fn ends_value(token: &Token) -> bool {
    match token {
        Token::Ident(word) => !is_keyword(word),
        Token::Str(_) | Token::String(_) => true,
        other => nesting(other) < 0,
    }
}
