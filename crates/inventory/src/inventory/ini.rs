//! The INI form of an inventory.

use indexmap::IndexMap;

use super::builder::Builder;
use super::{UNGROUPED, Vars, literal};
use crate::{Position, SourceError};

const MAX_BYTES: usize = 64 << 20;

pub(super) fn read(text: &str, builder: &mut Builder) -> Result<(), SourceError> {
    if text.len() > MAX_BYTES {
        return Err(SourceError::new(format!(
            "an INI inventory may not be larger than {} MiB",
            MAX_BYTES >> 20
        )));
    }
    let mut reader =
        Reader { builder, group: UNGROUPED, section: Section::Hosts, undefined: IndexMap::new() };
    for (index, line) in text.lines().enumerate() {
        let at = Position::new(index + 1, line.chars().take_while(|c| c.is_whitespace()).count() + 1);
        reader.line(line.trim(), at).map_err(|message| SourceError::at(at, message))?;
    }
    match reader.undefined.iter().min_by_key(|(_, mention)| mention.at) {
        Some((name, mention)) => Err(SourceError::at(
            mention.at,
            format!("group {name:?} is never defined; add a [{name}] section"),
        )),
        None => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Children,
    Vars,
}

struct Reader<'a> {
    builder: &'a mut Builder,
    group: usize,
    section: Section,
    /// Groups that were used before a section defined them. One that stays here is most likely misspelt.
    undefined: IndexMap<&'a str, Mention>,
}

struct Mention {
    at: Position,
    parents: Vec<usize>,
}

/// As in Ansible, a `#` outside quotes starts a comment even in the middle of a word.
fn without_comment(line: &str) -> &str {
    let (mut quote, mut chars) = (None, line.char_indices());
    while let Some((at, c)) = chars.next() {
        match (c, quote) {
            ('#', None) => return line[..at].trim_end(),
            ('\\', None | Some('"')) => _ = chars.next(),
            ('"' | '\'', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
    }
    line
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: &'a str, at: Position) -> Result<(), String> {
        if line.is_empty() || line.starts_with(['#', ';']) {
            return Ok(());
        }
        let header = without_comment(line).strip_prefix('[').and_then(|line| line.strip_suffix(']'));
        match (header.filter(|header| !header.contains(']')), self.section) {
            (Some(header), _) => self.header(header, at),
            (None, Section::Hosts) => self.hosts(without_comment(line)),
            (None, Section::Children) => self.child(without_comment(line), at),
            (None, Section::Vars) => {
                let (name, value) = line.split_once('=').ok_or("expected name=value")?;
                self.builder.set_group_var(self.group, name.trim(), literal::parse(value.trim()))
            }
        }
    }

    fn header(&mut self, header: &'a str, at: Position) -> Result<(), String> {
        let (name, section) = match header.split_once(':') {
            None => (header, Section::Hosts),
            Some((name, "hosts")) => (name, Section::Hosts),
            Some((name, "children")) => (name, Section::Children),
            Some((name, "vars")) => (name, Section::Vars),
            Some((name, _)) => return Err(format!("expected [{name}], [{name}:children] or [{name}:vars]")),
        };
        if section == Section::Vars && self.builder.find_group(name).is_none() {
            self.mention(name, at);
        }
        self.section = section;
        self.group = self.builder.group(name)?;
        if section != Section::Vars
            && let Some(mention) = self.undefined.swap_remove(name)
        {
            mention.parents.into_iter().try_for_each(|parent| self.builder.add_child(parent, self.group))?;
        }
        Ok(())
    }

    fn mention(&mut self, name: &'a str, at: Position) -> &mut Mention {
        self.undefined.entry(name).or_insert(Mention { at, parents: Vec::new() })
    }

    fn child(&mut self, name: &'a str, at: Position) -> Result<(), String> {
        super::hosts::check_name(name)?;
        let parent = self.group;
        match self.builder.find_group(name) {
            Some(child) => self.builder.add_child(parent, child)?,
            None => self.mention(name, at).parents.push(parent),
        }
        Ok(())
    }

    fn hosts(&mut self, line: &str) -> Result<(), String> {
        let words = shlex::split(line).ok_or("a quote is not closed")?;
        let Some((hosts, settings)) = words.split_first() else { return Ok(()) };
        if hosts.contains('=') {
            return Err("expected a host's name first; a group's variables go under [name:vars]".to_owned());
        }
        let mut vars = Vars::new();
        for (index, setting) in settings.iter().enumerate() {
            // The word is not shown: it may be the second half of a password.
            let (name, value) =
                setting.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(|| {
                    format!("word {} is not name=value; put quotes around a value with spaces", index + 2)
                })?;
            vars.insert(name.to_owned(), literal::parse(value));
        }
        self.builder.add_hosts(self.group, hosts, vars)
    }
}
