//! Why a playbook is refused.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use drover_inventory::SourceError;

const MAX_LINE_BYTES: usize = 400;
/// What a report has room for.
const MAX_LISTED: usize = 100;

/// All that is wrong with a playbook. It is displayed as one line for each, which quotes no value.
#[derive(Clone, PartialEq, Eq)]
pub struct Problems {
    errors: Vec<SourceError>,
    /// For each error, the line that it is in.
    lines: Vec<Option<String>>,
}

impl Problems {
    pub fn new(mut errors: Vec<SourceError>, texts: &HashMap<PathBuf, String>) -> Self {
        errors.sort_by(|a, b| (&a.file, a.at, &a.message).cmp(&(&b.file, b.at, &b.message)));
        errors.dedup();
        let lines: HashMap<_, Vec<_>> =
            texts.iter().map(|(path, text)| (path, text.lines().collect())).collect();
        let line_of = |error: &SourceError| {
            let line = lines.get(error.file.as_ref()?)?.get((error.at?.line as usize).checked_sub(1)?)?;
            Some(line[..line.floor_char_boundary(MAX_LINE_BYTES)].to_owned())
        };
        Self { lines: errors.iter().map(line_of).collect(), errors }
    }

    /// Whether this machine was only short of something for the moment.
    pub fn may_pass(&self) -> bool {
        self.errors.iter().any(|error| error.may_pass())
    }

    pub fn errors(&self) -> &[SourceError] {
        &self.errors
    }

    /// With the lines that they are in, for the playbook's author. A line may hold a secret.
    pub fn with_snippets(&self) -> String {
        let mut paragraphs: Vec<_> = self
            .errors
            .iter()
            .zip(&self.lines)
            .map(|(error, line)| snippet(error, line.as_deref()))
            .collect();
        if self.errors.len() > 1 {
            paragraphs.push(format!("the playbook has {} problems", self.errors.len()));
        }
        paragraphs.join("\n\n")
    }
}

fn snippet(error: &SourceError, line: Option<&str>) -> String {
    let (Some(file), Some(at), Some(line)) = (&error.file, error.at, line) else {
        return format!("error: {error}");
    };
    let start = line
        .char_indices()
        .nth((at.column as usize).saturating_sub(1))
        .map_or(line.len(), |(start, _)| start);
    let length = line[start..].find(": ").unwrap_or(line[start..].trim_end_matches(':').len());
    let marked = Snippet::source(line)
        .line_start(at.line as usize)
        .path(file.to_string_lossy())
        .annotation(AnnotationKind::Primary.span(start..start + length));
    Renderer::plain().render(&[Level::ERROR.primary_title(&error.message).element(marked)])
}

impl From<SourceError> for Problems {
    fn from(error: SourceError) -> Self {
        Self::new(vec![error], &HashMap::new())
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<_> = self.errors.iter().take(MAX_LISTED).map(ToString::to_string).collect();
        lines.extend(
            self.errors.get(MAX_LISTED).map(|_| format!("and {} more", self.errors.len() - MAX_LISTED)),
        );
        f.write_str(&lines.join("\n"))
    }
}

impl fmt::Debug for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Problems {}
