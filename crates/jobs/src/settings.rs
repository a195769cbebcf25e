//! A project, as the daemon's settings name it.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use wildmatch::WildMatch;

const MAX_NAME_BYTES: usize = 64;
const MAX_REF_BYTES: usize = 255;

/// A `[projects.NAME]` table in the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProjectSettings {
    pub git: String,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    #[serde(default)]
    pub refs: Vec<String>,
    pub hosts: Option<String>,
    #[serde(default)]
    pub credentials: Vec<String>,
    pub user: Option<String>,
    #[serde(default = "two_minutes")]
    pub timeout_seconds: NonZeroU32,
}

fn two_minutes() -> NonZeroU32 {
    const { NonZeroU32::new(120).unwrap() }
}

/// That of a project or a job, which stands in paths, labels and addresses as it is.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= MAX_NAME_BYTES
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// git could take any other text for an option, a refspec or an expression.
fn is_plain_ref(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.len() <= MAX_REF_BYTES
        && !name.contains("..")
        && name.chars().all(|character| character.is_alphanumeric() || "-_./+".contains(character))
}

impl ProjectSettings {
    /// An error has the key that is wrong, and why.
    pub fn check(&self) -> Result<(), (&'static str, &'static str)> {
        if self.git.trim().is_empty() || self.git.starts_with('-') {
            Err(("git", "expected a URL or a path"))
        } else if url::Url::parse(&self.git).is_ok_and(|url| url.password().is_some()) {
            Err((
                "git",
                "a process list would show its password; give the account a key or a credential helper",
            ))
        } else if !is_plain_ref(self.usual_ref()) {
            Err(("ref", "expected the name of a branch or a tag, or a commit"))
        } else if self.hosts.as_ref().is_some_and(|hosts| hosts.trim().is_empty()) {
            Err(("hosts", "it is empty, and so matches no host"))
        } else {
            Ok(())
        }
    }

    pub fn usual_ref(&self) -> &str {
        self.reference.as_deref().unwrap_or("HEAD")
    }

    /// The ref to fetch for a launch that names `asked`.
    pub fn allowed_ref<'a>(&'a self, asked: Option<&'a str>) -> Result<&'a str, String> {
        let Some(asked) = asked.filter(|asked| *asked != self.usual_ref()) else {
            return Ok(self.usual_ref());
        };
        match self.refs.iter().any(|pattern| WildMatch::new(pattern).matches(asked)) {
            true if is_plain_ref(asked) => Ok(asked),
            true => Err(format!("{:?} is not the name of a branch or a tag", format!("{asked:.64}"))),
            false if self.refs.is_empty() => {
                Err("the project's settings allow no other ref; see `refs` there".to_owned())
            }
            false => {
                Err(format!("the project's settings allow only these other refs: {}", self.refs.join(", ")))
            }
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.get().into())
    }

    pub(crate) fn is_local(&self) -> bool {
        !self.git.contains(':') || self.git.starts_with("file://")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_plain_name_of_an_allowed_ref_reaches_git() {
        let settings: ProjectSettings =
            serde_json::from_value(serde_json::json!({"git": "/srv/shop", "ref": "main", "refs": ["v*"]}))
                .unwrap();
        assert_eq!(
            [None, Some("main"), Some("v1.2")].map(|it| settings.allowed_ref(it).unwrap()),
            ["main", "main", "v1.2"]
        );
        for other in
            ["dev", "HEAD", "v1:refs/heads/x", "v1 --upload-pack=x", "v1/../dev", "v*", "v1^", "v1@{1}"]
        {
            assert!(settings.allowed_ref(Some(other)).is_err(), "{other}");
        }
    }
}
