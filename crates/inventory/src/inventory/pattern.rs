//! Host patterns, such as `web:db:&staging:!web[0]`.

use drover_model::MASTER;
use indexmap::IndexSet;
use regex::Regex;

use super::{ALL, Inventory};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the host pattern {term:?} is not valid: {problem}")]
pub struct PatternError {
    pub term: String,
    pub problem: String,
}

type Hosts<'a> = IndexSet<&'a str>;

impl Inventory {
    /// The hosts that a pattern selects, in its order. For a list, join the [`terms`](Self::terms) of its items with commas.
    ///
    /// An unlisted `localhost` or `master` is selected only by its exact name.
    pub fn select(&self, pattern: &str) -> Result<Vec<&str>, PatternError> {
        self.combine(pattern, |term| self.matching(term))
    }

    /// The same, but as in Ansible a plain term that names both a host and a group means only the host.
    pub fn select_for_play(&self, pattern: &str) -> Result<Vec<&str>, PatternError> {
        self.combine(pattern, |term| match self.hosts.get_key_value(term) {
            Some((host, _)) => Ok([host.as_str()].into()),
            None => self.matching(term).and_then(|hosts| self.within_its_group(term, hosts)),
        })
    }

    /// Ansible fails a position past the end of a group, unless that is empty.
    fn within_its_group<'a>(&self, term: &str, hosts: Hosts<'a>) -> Result<Hosts<'a>, PatternError> {
        match Subscript::split(term) {
            (name, Some(Subscript::One(_))) if hosts.is_empty() && !self.matching(name)?.is_empty() => {
                Err(PatternError { term: term.to_owned(), problem: format!("{name} has fewer hosts") })
            }
            _ => Ok(hosts),
        }
    }

    /// The terms that match no host and name no group, without their `&` or `!`.
    pub fn unmatched<'p>(&self, pattern: &'p str) -> Vec<&'p str> {
        let is_unmatched = |term: &&str| {
            !self.groups.contains_key(*term) && self.matching(term).is_ok_and(|hosts| hosts.is_empty())
        };
        self.terms(pattern)
            .into_iter()
            .map(|term| term.trim_start_matches(['&', '!']))
            .filter(is_unmatched)
            .collect()
    }

    /// `plain` gives the hosts of a term that has no `&` or `!`.
    fn combine<'a>(
        &'a self,
        pattern: &str,
        plain: impl Fn(&str) -> Result<Hosts<'a>, PatternError>,
    ) -> Result<Vec<&'a str>, PatternError> {
        let (filters, unions): (Vec<_>, Vec<_>) =
            self.terms(pattern).into_iter().partition(|term| term.starts_with(['&', '!']));
        let mut hosts = Hosts::new();
        if unions.is_empty() && !filters.is_empty() {
            hosts = self.members([ALL]);
        }
        for term in unions {
            hosts.extend(plain(term)?);
        }
        for filter in filters {
            let matching = self.matching(&filter[1..])?;
            hosts.retain(|host| matching.contains(host) == filter.starts_with('&'));
        }
        Ok(hosts.into_iter().collect())
    }

    /// As in Ansible, colons separate only where there is no comma. A listed name is one term even with colons in it,
    /// as an IPv6 address has.
    pub fn terms<'p>(&self, pattern: &'p str) -> Vec<&'p str> {
        let pieces = Vec::from_iter(split_outside_brackets(pattern, |c| c == ','));
        match pieces[..] {
            [only] if only == pattern.trim() && !self.lists(only.trim_start_matches(['&', '!'])) => {
                Vec::from_iter(split_outside_brackets(only, |c| c == ':' || c.is_whitespace()))
            }
            _ => pieces,
        }
    }

    fn matching(&self, term: &str) -> Result<Hosts<'_>, PatternError> {
        if let Some(expression) = term.strip_prefix('~') {
            return self.matching_regex(term, &format!("^(?:{expression})"));
        }
        let (name, subscript) = Subscript::split(term);
        let hosts = if name.contains(['*', '?', '[']) {
            self.matching_regex(term, &glob_to_regex(name))?
        } else if let Some(group) = self.groups.get_index_of(name) {
            self.members([group])
        } else {
            let listed = self.hosts.get_key_value(name).map(|(name, _)| name.as_str());
            let own_machine = || match name {
                MASTER => Some(MASTER),
                _ => self.own_machine(name),
            };
            listed.or_else(own_machine).into_iter().collect()
        };
        Ok(match subscript {
            Some(subscript) => subscript.apply(&hosts),
            None => hosts,
        })
    }

    /// The hosts of the groups that match, and then the hosts that match.
    fn matching_regex(&self, term: &str, expression: &str) -> Result<Hosts<'_>, PatternError> {
        let regex = Regex::new(expression).map_err(|error| {
            let reason = error.to_string();
            let problem = reason.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
            PatternError { term: term.to_owned(), problem }
        })?;
        let groups = self.groups().enumerate().filter(|(_, name)| regex.is_match(name));
        let mut hosts = self.members(groups.map(|(group, _)| group));
        hosts.extend(self.hosts().filter(|name| regex.is_match(name)));
        Ok(hosts)
    }
}

fn split_outside_brackets(text: &str, is_separator: impl Fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let splits_here = move |c| {
        match c {
            '[' | '(' | '{' => depth += 1,
            ']' | ')' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && is_separator(c)
    };
    text.split(splits_here).map(str::trim).filter(|piece| !piece.is_empty())
}

fn glob_to_regex(glob: &str) -> String {
    let (mut regex, mut rest) = ("^".to_owned(), glob);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '*' => regex += ".*",
            '?' => regex += ".",
            '[' if let Some((class, after)) = rest.split_once(']') => {
                let (negation, class) = class.strip_prefix('!').map_or(("", class), |class| ("^", class));
                regex += &format!("[{negation}{}]", regex::escape(class).replace("\\-", "-"));
                rest = after;
            }
            _ => regex += &regex::escape(c.encode_utf8(&mut [0; 4])),
        }
    }
    regex + "$"
}

enum Subscript {
    /// A negative position counts from the end.
    One(isize),
    /// Both ends are included.
    Span(usize, usize),
}

impl Subscript {
    fn split(term: &str) -> (&str, Option<Self>) {
        let parts = term.strip_suffix(']').and_then(|term| term.rsplit_once('['));
        match parts.and_then(|(name, inside)| Some((name, Self::parse(inside)?))) {
            Some((name, subscript)) if !name.is_empty() => (name, Some(subscript)),
            _ => (term, None),
        }
    }

    fn parse(inside: &str) -> Option<Self> {
        inside.parse().ok().map(Self::One).or_else(|| {
            let (first, last) = inside.split_once([':', '-'])?;
            // As in Ansible, only the end may be left open.
            Some(Self::Span(
                first.parse().ok()?,
                if last.is_empty() { usize::MAX } else { last.parse().ok()? },
            ))
        })
    }

    fn apply<'a>(self, hosts: &Hosts<'a>) -> Hosts<'a> {
        match self {
            Self::One(position) => {
                let index = usize::try_from(position).ok().or(hosts.len().checked_add_signed(position));
                index.and_then(|index| hosts.get_index(index)).into_iter().copied().collect()
            }
            Self::Span(first, last) => {
                hosts.iter().take(last.saturating_add(1)).skip(first).copied().collect()
            }
        }
    }
}
