//! Users' files as text, and mistakes in them.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A place in a text. Both count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    pub(crate) fn new(line: usize, column: usize) -> Self {
        let narrow = |count: usize| count.try_into().unwrap_or(u32::MAX);
        Self { line: narrow(line), column: narrow(column) }
    }

    /// The place that follows `before`.
    fn after(before: &str) -> Self {
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        Self::new(before.matches('\n').count() + 1, last_line.chars().count() + 1)
    }
}

/// A mistake in a user's file, shown as `file:line:column: message`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SourceError {
    pub file: Option<PathBuf>,
    pub at: Option<Position>,
    pub message: String,
    pub kind: SourceErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceErrorKind {
    Mistake,
    /// This machine was short of files, memory or disk, so there may be no mistake at all.
    Shortage,
    /// Only ansible-core can read the file.
    NeedsAnsible,
    /// It is encrypted with Vault, and this reader takes no passwords.
    Encrypted,
    /// It is encrypted with Vault, and none of the passwords opens it.
    NoPassword,
    /// A file, a role or a host that was asked for does not exist.
    NotFound,
    /// A file of tasks holds something else than a list.
    NoTasks,
    /// An account or a credential cannot be had for now.
    NoAccess,
}

impl SourceError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { file: None, at: None, message: message.into(), kind: SourceErrorKind::Mistake }
    }

    #[must_use]
    pub fn of_kind(self, kind: SourceErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Marks it as a shortage if the condition holds.
    #[must_use]
    pub fn shortage_if(self, is_shortage: bool) -> Self {
        if is_shortage { self.of_kind(SourceErrorKind::Shortage) } else { self }
    }

    pub fn needs_vault_password(&self) -> bool {
        matches!(self.kind, SourceErrorKind::Encrypted | SourceErrorKind::NoPassword)
    }

    pub fn is_about_unreadable_input(&self) -> bool {
        matches!(
            self.kind,
            SourceErrorKind::NotFound | SourceErrorKind::NoPassword | SourceErrorKind::NoTasks
        )
    }

    /// Whether another try may succeed.
    pub fn may_pass(&self) -> bool {
        self.kind == SourceErrorKind::Shortage
    }

    pub fn at(at: Position, message: impl Into<String>) -> Self {
        Self { at: Some(at), ..Self::new(message) }
    }

    /// Names the file, unless the error already has one.
    #[must_use]
    pub fn in_file(mut self, file: &Path) -> Self {
        self.file.get_or_insert_with(|| file.to_owned());
        self
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.at) {
            (Some(file), Some(at)) => write!(f, "{}:{}:{}: ", file.display(), at.line, at.column)?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, Some(at)) => write!(f, "line {}, column {}: ", at.line, at.column)?,
            (None, None) => {}
        }
        f.write_str(&self.message)
    }
}

/// Turns a user's file into text: UTF-8, with no byte order mark, and with `\n` between lines.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, SourceError> {
    let not_utf8 = |valid: &[u8]| {
        let at = Position::after(&String::from_utf8_lossy(valid));
        SourceError::at(at, "this is not UTF-8 text; save the file as UTF-8")
    };
    let text = str::from_utf8(bytes).map_err(|error| not_utf8(&bytes[..error.valid_up_to()]))?;
    // UTF-16 without a byte order mark is valid UTF-8, but full of NULs.
    if let Some(nul) = text.find('\0') {
        return Err(not_utf8(&bytes[..nul]));
    }
    let text = text.trim_start_matches('\u{feff}');
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_and_carriage_returns_make_no_difference() {
        assert_eq!(decode("\u{feff}é\r\nb\rc\n".as_bytes()).unwrap(), "é\nb\nc\n");
    }

    #[test]
    fn another_encoding_is_refused_at_its_first_sign() {
        assert_eq!(decode(b"one\ncaf\xe9").unwrap_err().at, Some(Position { line: 2, column: 4 }));
        assert!(decode(b"a\0b\0").unwrap_err().message.contains("UTF-8"));
    }
}
