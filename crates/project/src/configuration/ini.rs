//! INI as Python's `configparser` reads it for Ansible. The crates for INI differ from that in silence: in the case of
//! keys, in indented lines, in comments and in backslashes.

use std::collections::HashMap;

use drover_inventory::{Position, SourceError};

/// Its keys apply in every section that the file has.
const DEFAULTS: &str = "DEFAULT";

/// By section, and then by key in lower case.
pub(super) struct Ini(HashMap<String, HashMap<String, String>>);

impl Ini {
    /// An error quotes no value, which may be a secret.
    pub(super) fn parse(text: &str) -> Result<Self, SourceError> {
        let mut lines =
            (1..).zip(text.lines()).filter_map(|(number, line)| Line::of(number, line)).peekable();
        let (mut sections, mut current) = (HashMap::<_, HashMap<_, _>>::new(), None);
        while let Some(Line { at, text }) = lines.next() {
            let wrong = |problem: &str| SourceError::at(at, format!("invalid INI: {problem}"));
            if let Some((name, _)) = text.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
                if sections.contains_key(name) && name != DEFAULTS {
                    return Err(wrong(&format!("the section [{name}] is given twice")));
                }
                current = Some(sections.entry(name.to_owned()).or_default());
                continue;
            }
            let section =
                current.as_mut().ok_or_else(|| wrong("expected a section first, such as [defaults]"))?;
            let (key, value) = text.split_once(['=', ':']).ok_or_else(|| wrong("expected key = value"))?;
            let (key, mut value) = (key.trim_end().to_lowercase(), value.trim_start().to_owned());
            while let Some(further) = lines.next_if(|next| next.at.column > at.column) {
                value.extend(["\n", further.text]);
            }
            if section.insert(key.clone(), value).is_some() {
                return Err(wrong(&format!("the key `{key}` is given twice")));
            }
        }
        Ok(Self(sections))
    }

    pub(super) fn get(&self, section: &str, key: &str) -> Option<&str> {
        self.0.get(section)?.get(key).or_else(|| self.0.get(DEFAULTS)?.get(key)).map(String::as_str)
    }
}

struct Line<'a> {
    at: Position,
    text: &'a str,
}

impl<'a> Line<'a> {
    /// None if it is empty or a comment. Only a `;` can start a comment within a line.
    fn of(number: u32, line: &'a str) -> Option<Self> {
        let text = Some(line.trim()).filter(|text| !text.is_empty() && !text.starts_with(['#', ';']))?;
        let comment = text.match_indices(';').find(|&(at, _)| text[..at].ends_with(char::is_whitespace));
        let margin = line.chars().take_while(|c| c.is_whitespace()).count();
        Some(Self {
            at: Position { line: number, column: margin as u32 + 1 },
            text: comment.map_or(text, |(at, _)| text[..at].trim_end()),
        })
    }
}
