//! `ansible.cfg` and the `ANSIBLE_*` variables, as far as they concern what drover does itself. The helper reads the rest.

mod ini;
mod settings;

use std::collections::BTreeMap;
use std::env::home_dir;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use drover_inventory::{Files, SourceError, truth};
use drover_model::stored::{FromWorking, IntoWorking};
use regex::{Captures, Regex};

use self::ini::Ini;
use self::settings::{Heed, SETTINGS};
use crate::names::short_name;
use crate::project::{expand_home, tidy};
use crate::within;

const SYSTEMS_ROLES_PATH: [&str; 2] = ["/usr/share/ansible/roles", "/etc/ansible/roles"];

/// What has been set, by the variables' names without `ANSIBLE_`.
#[derive(Clone, Default)]
pub struct Configuration(pub BTreeMap<String, Vec<String>>);

/// Where Ansible would look. It takes no file from a current folder that anyone can write to.
pub fn find_configuration() -> Option<PathBuf> {
    let named = std::env::var_os("ANSIBLE_CONFIG").map(|path| expand_home(Path::new(&path), home_dir()));
    let named = named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path });
    let is_private = std::fs::metadata(".").is_ok_and(|folder| folder.permissions().mode() & 0o002 == 0);
    let usual = [
        is_private.then(|| "ansible.cfg".into()),
        Some(expand_home(Path::new("~/.ansible.cfg"), home_dir())),
        Some("/etc/ansible/ansible.cfg".into()),
    ];
    [named].into_iter().chain(usual).flatten().find(|path: &PathBuf| path.is_file())
}

impl Configuration {
    /// A variable outranks the file.
    pub fn read(
        files: &dyn Files,
        file: Option<&Path>,
        environment: &BTreeMap<String, String>,
    ) -> Result<Self, SourceError> {
        let ini = file
            .map(|file| {
                files.text(file).and_then(|text| Ini::parse(&text).map_err(|error| error.in_file(file)))
            })
            .transpose()?;
        let mut settings = BTreeMap::new();
        for &(name, section, key, heed) in SETTINGS {
            let variable = format!("ANSIBLE_{name}");
            let is_outranked = general_setting(name)
                .is_some_and(|name| environment.contains_key(&format!("ANSIBLE_{name}")));
            let written = ini.as_ref().and_then(|ini| ini.get(section, key)).filter(|_| !is_outranked);
            let (value, folder, place) = match (environment.get(&variable), written.zip(file)) {
                (Some(value), _) => (value.as_str(), Path::new(""), None),
                (None, Some((value, file))) => {
                    (unquoted(value.trim()), file.parent().unwrap_or(file), Some(file))
                }
                (None, None) => continue,
            };
            let values = heed.read(value, folder, files).map_err(|problem| match place {
                Some(file) => SourceError::new(format!("`{key}` in [{section}] {problem}")).in_file(file),
                None => SourceError::new(format!("{variable} {problem}")),
            })?;
            settings.insert(name.to_owned(), values);
        }
        if let Some(home) = files.home().filter(|home| Some(home) != home_dir().as_ref()) {
            settings.entry("HOME".to_owned()).or_insert(vec![format!("{}/.ansible", home.display())]);
        }
        Ok(Self(settings))
    }

    /// Whether it is that of a setting which drover follows itself.
    pub fn is_variable(name: &str) -> bool {
        name.strip_prefix("ANSIBLE_").is_some_and(|name| SETTINGS.iter().any(|setting| setting.0 == name))
    }

    /// The sections and keys of all settings that drover knows.
    pub fn known_keys() -> impl Iterator<Item = (&'static str, &'static str)> {
        SETTINGS.iter().map(|&(_, section, key, _)| (section, key))
    }

    /// The settings that are set, and that only Ansible's callback plugins can follow.
    pub fn for_callbacks(&self) -> impl Iterator<Item = &'static str> {
        let texts = ["CALLBACKS_ENABLED", "CALLBACK_WHITELIST", "CALLBACK_PLUGINS", "LOG_PATH"];
        let texts = texts.into_iter().filter(|name| self.text(name).is_some());
        let retries = Some("RETRY_FILES_ENABLED").filter(|name| self.flag(name) == Some(true));
        texts.chain(retries).chain(self.for_the_screen())
    }

    /// The setting by which a callback plugin prints the run in drover's place.
    pub fn for_the_screen(&self) -> Option<&'static str> {
        let is_other = |name: &&str| self.text(name).is_some_and(|plugin| short_name(plugin) != "default");
        let flags = ["SHOW_CUSTOM_STATS", "DISPLAY_ARGS_TO_STDOUT"];
        Some("STDOUT_CALLBACK")
            .filter(is_other)
            .or_else(|| flags.into_iter().find(|name| self.flag(name) == Some(true)))
    }

    /// Empty text counts as not set.
    pub fn text(&self, name: &str) -> Option<&str> {
        debug_assert!(SETTINGS.iter().any(|setting| setting.0 == name), "{name}");
        self.0.get(name)?.first().map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        truth(self.text(name)?)
    }

    pub fn count(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    pub fn words(&self, name: &str) -> Vec<String> {
        self.text(name)
            .into_iter()
            .flat_map(|text| text.split(','))
            .map(|word| word.trim().to_owned())
            .filter(|word| !word.is_empty())
            .collect()
    }

    pub fn paths(&self, name: &str) -> Vec<PathBuf> {
        self.0.get(name).into_iter().flatten().map(PathBuf::from).collect()
    }

    pub fn roles_path(&self) -> Vec<PathBuf> {
        let home =
            self.paths("HOME").pop().unwrap_or_else(|| expand_home(Path::new("~/.ansible"), home_dir()));
        let usual =
            || [home.join("roles")].into_iter().chain(SYSTEMS_ROLES_PATH.map(PathBuf::from)).collect();
        Some(self.paths("ROLES_PATH")).filter(|paths| !paths.is_empty()).unwrap_or_else(usual)
    }
}

fn unquoted(value: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

/// The setting that a plugin's own one refines. Its variable still outranks the plugin's key in the file.
fn general_setting(name: &str) -> Option<String> {
    match name.split_once('_')? {
        ("SUDO" | "SU" | "DOAS", rest) => Some(format!("BECOME_{rest}")),
        ("SSH", rest @ ("TIMEOUT" | "HOST_KEY_CHECKING")) => Some(rest.to_owned()),
        _ => None,
    }
}

/// As in Ansible, a variable that is not set stays as it is written.
fn resolved(path: &str, folder: &Path, home: Option<PathBuf>) -> PathBuf {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$(?:(\w+)|\{(\w+)\})").expect("the pattern is valid"));
    // An error would show another account what the daemon has in a variable.
    let is_other_account = home != home_dir();
    let path = VARIABLE.replace_all(path, |found: &Captures<'_>| {
        let (written, [name]) = found.extract();
        let value = match &home {
            Some(home) if name == "HOME" => Some(home.to_string_lossy().into_owned()),
            _ if is_other_account || drover_model::is_private_variable(name.as_ref()) => None,
            _ => std::env::var(name).ok(),
        };
        value.unwrap_or_else(|| written.to_owned())
    });
    tidy(&match path.strip_prefix("{{CWD}}/") {
        Some(rest) => rest.into(),
        None => within(folder, &expand_home(Path::new(&*path), home).to_string_lossy()),
    })
}

/// Ansible takes all that is not plainly true for false. That is meant where the value is empty, or false before a comment.
fn is_meant_as_false(value: &str) -> bool {
    let word = value.split('#').next().unwrap_or_default().trim();
    word.is_empty() || truth(word) == Some(false)
}

impl Heed {
    fn read(self, value: &str, folder: &Path, files: &dyn Files) -> Result<Vec<String>, String> {
        match self {
            Self::Paths(separator) => {
                let paths = value.split(separator).map(str::trim).filter(|path| !path.is_empty());
                return Ok(paths
                    .map(|path| resolved(path, folder, files.home()).to_string_lossy().into_owned())
                    .collect());
            }
            Self::Flag | Self::Always(false) if is_meant_as_false(value) => {
                return Ok(vec!["false".to_owned()]);
            }
            Self::Flag if truth(value).is_none() => Err("must be true or false".to_owned()),
            Self::Count if value.parse::<u32>().is_err() => Err("must be a whole number".to_owned()),
            Self::OneOf([]) => Err("would change results, and drover does not follow it".to_owned()),
            Self::OneOf(choices) if !choices.contains(&value) => {
                Err(format!("would change results, and drover follows only {}", choices.join(", ")))
            }
            Self::Always(only) if truth(value) != Some(only) => {
                Err(format!("would change results, and drover follows only {only}"))
            }
            _ => Ok(()),
        }
        .map(|()| vec![value.to_owned()])
    }
}

impl FromWorking<Configuration> for BTreeMap<String, Vec<String>> {
    fn from_working(configuration: &Configuration) -> Self {
        configuration.0.clone()
    }
}

impl IntoWorking<Configuration> for BTreeMap<String, Vec<String>> {
    fn into_working(self) -> Configuration {
        Configuration(self)
    }
}
