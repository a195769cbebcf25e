//! What some credentials hold at one moment.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use drover_model::{Mask, Secret};
use serde::{Deserialize, Serialize};

/// A worker is sent only what logins need.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Values {
    #[serde(skip)]
    pub vault_passwords: Vec<Secret>,
    /// Each is a private key, which its certificate may follow.
    pub ssh_keys: Vec<Secret>,
    pub ssh_password: Option<Secret>,
    pub become_password: Option<Secret>,
    pub environment: BTreeMap<String, Secret>,
    #[serde(skip)]
    pub(crate) mask: OnceLock<Mask>,
}

impl Values {
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let passwords = self.vault_passwords.iter().chain(&self.ssh_password).chain(&self.become_password);
        passwords.chain(&self.ssh_keys).chain(self.environment.values())
    }

    pub(crate) fn is_same_for_logins(&self, other: &Self) -> bool {
        (&self.ssh_keys, &self.ssh_password, &self.become_password, &self.environment)
            == (&other.ssh_keys, &other.ssh_password, &other.become_password, &other.environment)
    }

    pub fn mask(&self) -> &Mask {
        self.mask.get_or_init(|| Mask::new(&Vec::from_iter(self.secrets().cloned())))
    }
}

/// Reads lines of `NAME=value`. Only a value in quotes is unquoted, and nothing is expanded. An error quotes no line.
pub(crate) fn read_environment(text: &str) -> Result<Vec<(String, Secret)>, String> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let entry = |line: &str| {
        let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
        let (name, value) = (Some(name.trim()).filter(|name| is_name(name))?, value.trim());
        let value = match value.starts_with(['"', '\'']) {
            true => <[String; 1]>::try_from(shlex::split(value)?).ok()?.concat(),
            false => value.to_owned(),
        };
        (!value.contains('\0')).then(|| (name.to_owned(), Secret(value)))
    };
    let lines = (1..).zip(text.lines().map(str::trim));
    lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| entry(line).ok_or_else(|| format!("line {number} is not NAME=value")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_environment_is_read_as_people_write_it_and_a_wrong_line_is_not_quoted() {
        let read = read_environment("# keys\r\nexport A=pa$s w#rd\r\n\nB = 'x \"y\"' # why\nC=\n").unwrap();
        let read = Vec::from_iter(read.iter().map(|(name, value)| (name.as_str(), value.0.as_str())));
        assert_eq!(read, [("A", "pa$s w#rd"), ("B", "x \"y\""), ("C", "")]);
        for wrong in ["hunter2", "A='open", "1A=b", "A B=c"] {
            assert_eq!(read_environment(&format!("A=b\n{wrong}")).unwrap_err(), "line 2 is not NAME=value");
        }
    }
}
