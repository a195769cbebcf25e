//! `ansible.cfg` and the `ANSIBLE_*` variables, as far as they concern what drover does itself. The helper reads the rest.

mod ini;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use drover_inventory::{Files, SourceError, truth};
use drover_model::stored::{FromWorking, IntoWorking};

use self::ini::Ini;
use crate::project::{expand_home, tidy};

const USUAL_ROLES_PATH: [&str; 3] = ["~/.ansible/roles", "/usr/share/ansible/roles", "/etc/ansible/roles"];

#[derive(Clone, Copy)]
enum Heed {
    Text,
    Flag,
    Count,
    /// Separated by this, and relative to the file.
    Paths(char),
    /// drover has only these behaviours. Another would change results.
    OneOf(&'static [&'static str]),
    Always(bool),
}

/// Each with its variable, which lacks the `ANSIBLE_`, and its section and key.
const SETTINGS: &[(&str, &str, &str, Heed)] = &[
    ("INVENTORY", "defaults", "inventory", Heed::Paths(',')),
    ("ROLES_PATH", "defaults", "roles_path", Heed::Paths(':')),
    ("COLLECTIONS_PATH", "defaults", "collections_paths", Heed::Paths(':')),
    ("COLLECTIONS_PATH", "defaults", "collections_path", Heed::Paths(':')),
    ("LIBRARY", "defaults", "library", Heed::Paths(':')),
    ("REMOTE_USER", "defaults", "remote_user", Heed::Text),
    ("REMOTE_PORT", "defaults", "remote_port", Heed::Count),
    ("PRIVATE_KEY_FILE", "defaults", "private_key_file", Heed::Paths('\0')),
    ("HOST_KEY_CHECKING", "defaults", "host_key_checking", Heed::Flag),
    ("SSH_HOST_KEY_CHECKING", "ssh_connection", "host_key_checking", Heed::Flag),
    ("TIMEOUT", "defaults", "timeout", Heed::Count),
    ("TRANSPORT", "defaults", "transport", Heed::Text),
    ("EXECUTABLE", "defaults", "executable", Heed::Text),
    ("FORKS", "defaults", "forks", Heed::Count),
    ("GATHERING", "defaults", "gathering", Heed::OneOf(&["implicit", "explicit", "smart"])),
    ("CACHE_PLUGIN", "defaults", "fact_caching", Heed::Text),
    ("INJECT_FACT_VARS", "defaults", "inject_facts_as_vars", Heed::Flag),
    ("FACTS_MODULES", "defaults", "facts_modules", Heed::Text),
    ("FORCE_HANDLERS", "defaults", "force_handlers", Heed::Flag),
    ("ANY_ERRORS_FATAL", "defaults", "any_errors_fatal", Heed::Flag),
    ("ERROR_ON_MISSING_HANDLER", "defaults", "error_on_missing_handler", Heed::Flag),
    ("PRIVATE_ROLE_VARS", "defaults", "private_role_vars", Heed::Flag),
    ("TASK_TIMEOUT", "defaults", "task_timeout", Heed::Count),
    ("STRATEGY", "defaults", "strategy", Heed::Text),
    ("NO_LOG", "defaults", "no_log", Heed::Flag),
    ("VERBOSITY", "defaults", "verbosity", Heed::Count),
    ("MANAGED", "defaults", "ansible_managed", Heed::Text),
    ("JINJA2_NATIVE", "defaults", "jinja2_native", Heed::Flag),
    ("VARS_ENABLED", "defaults", "vars_plugins_enabled", Heed::Text),
    ("VARS_PLUGINS", "defaults", "vars_plugins", Heed::Paths(':')),
    ("FILTER_PLUGINS", "defaults", "filter_plugins", Heed::Paths(':')),
    ("VAULT_PASSWORD_FILE", "defaults", "vault_password_file", Heed::Paths('\0')),
    ("VAULT_IDENTITY_LIST", "defaults", "vault_identity_list", Heed::Text),
    ("ASK_VAULT_PASS", "defaults", "ask_vault_pass", Heed::Flag),
    ("ASK_PASS", "defaults", "ask_pass", Heed::Flag),
    ("CONNECTION_PASSWORD_FILE", "defaults", "connection_password_file", Heed::Paths('\0')),
    ("BECOME_PASSWORD_FILE", "defaults", "become_password_file", Heed::Paths('\0')),
    ("BECOME", "privilege_escalation", "become", Heed::Flag),
    ("BECOME_USER", "privilege_escalation", "become_user", Heed::Text),
    ("BECOME_METHOD", "privilege_escalation", "become_method", Heed::Text),
    ("BECOME_EXE", "privilege_escalation", "become_exe", Heed::Text),
    ("BECOME_FLAGS", "privilege_escalation", "become_flags", Heed::Text),
    ("BECOME_ASK_PASS", "privilege_escalation", "become_ask_pass", Heed::Flag),
    ("SSH_ARGS", "ssh_connection", "ssh_args", Heed::Text),
    ("SSH_COMMON_ARGS", "ssh_connection", "ssh_common_args", Heed::Text),
    ("SSH_EXTRA_ARGS", "ssh_connection", "ssh_extra_args", Heed::Text),
    ("SSH_EXECUTABLE", "ssh_connection", "ssh_executable", Heed::Text),
    ("SSH_TIMEOUT", "ssh_connection", "timeout", Heed::Count),
    ("RUN_TAGS", "tags", "run", Heed::Text),
    ("SKIP_TAGS", "tags", "skip", Heed::Text),
    ("DIFF_ALWAYS", "diff", "always", Heed::Flag),
    ("INVENTORY_ENABLED", "inventory", "enable_plugins", Heed::Text),
    ("INVENTORY_IGNORE", "defaults", "inventory_ignore_extensions", Heed::Text),
    ("INVENTORY_IGNORE", "inventory", "ignore_extensions", Heed::Text),
    ("INVENTORY_IGNORE_REGEX", "defaults", "inventory_ignore_patterns", Heed::Text),
    ("INVENTORY_IGNORE_REGEX", "inventory", "ignore_patterns", Heed::Text),
    ("TRANSFORM_INVALID_GROUP_CHARS", "defaults", "force_valid_group_names", Heed::Text),
    (
        "HOST_PATTERN_MISMATCH",
        "inventory",
        "host_pattern_mismatch",
        Heed::OneOf(&["warning", "error", "ignore"]),
    ),
    ("DUPLICATE_YAML_DICT_KEY", "defaults", "duplicate_dict_key", Heed::OneOf(&["warn", "error", "ignore"])),
    ("HASH_BEHAVIOUR", "defaults", "hash_behaviour", Heed::OneOf(&["replace"])),
    ("PLAYBOOK_VARS_ROOT", "defaults", "playbook_vars_root", Heed::OneOf(&["top"])),
    ("PRECEDENCE", "defaults", "precedence", Heed::OneOf(&[])),
    ("NULL_REPRESENTATION", "defaults", "null_representation", Heed::OneOf(&[])),
    ("YAML_FILENAME_EXT", "defaults", "yaml_valid_extensions", Heed::OneOf(&[])),
    ("ERROR_ON_UNDEFINED_VARS", "defaults", "error_on_undefined_vars", Heed::Always(true)),
    ("ENABLE_TASK_DEBUGGER", "defaults", "enable_task_debugger", Heed::Always(false)),
    ("INVALID_TASK_ATTRIBUTE_FAILED", "defaults", "invalid_task_attribute_failed", Heed::Always(true)),
];

/// What has been set, by the variables' names without `ANSIBLE_`.
#[derive(Clone, Default)]
pub struct Configuration(pub BTreeMap<String, Vec<String>>);

/// Where Ansible would look. It takes no file from a current folder that anyone can write to.
pub fn find_configuration() -> Option<PathBuf> {
    let named = std::env::var_os("ANSIBLE_CONFIG").map(|path| expand_home(Path::new(&path)));
    let named = named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path });
    let is_private = std::fs::metadata(".").is_ok_and(|folder| folder.permissions().mode() & 0o002 == 0);
    let usual = [
        is_private.then(|| "ansible.cfg".into()),
        Some(expand_home(Path::new("~/.ansible.cfg"))),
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
            let written = ini.as_ref().and_then(|ini| ini.get(section, key));
            let (value, folder, place) = match (environment.get(&variable), written.zip(file)) {
                (Some(value), _) => (value.as_str(), Path::new(""), None),
                (None, Some((value, file))) => {
                    (unquoted(value.trim()), file.parent().unwrap_or(file), Some(file))
                }
                (None, None) => continue,
            };
            let values = heed.read(value, folder).map_err(|problem| match place {
                Some(file) => SourceError::new(format!("`{key}` in [{section}] {problem}")).in_file(file),
                None => SourceError::new(format!("{variable} {problem}")),
            })?;
            settings.insert(name.to_owned(), values);
        }
        Ok(Self(settings))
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
        let usual = || USUAL_ROLES_PATH.map(|place| expand_home(Path::new(place))).into();
        Some(self.paths("ROLES_PATH")).filter(|paths| !paths.is_empty()).unwrap_or_else(usual)
    }
}

fn unquoted(value: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

/// Of the variables that Ansible expands in a path, `HOME` is the one that `~` stands for too.
fn resolved(path: &str, folder: &Path) -> PathBuf {
    let below = |start: &str| path.strip_prefix(start)?.strip_prefix('/');
    tidy(&match (below("{{CWD}}"), below("$HOME").or(below("${HOME}"))) {
        (Some(rest), _) => rest.into(),
        (_, Some(rest)) => expand_home(&Path::new("~").join(rest)),
        _ => folder.join(expand_home(Path::new(path))),
    })
}

impl Heed {
    fn read(self, value: &str, folder: &Path) -> Result<Vec<String>, String> {
        match self {
            Self::Paths(separator) => {
                let paths = value.split(separator).map(str::trim).filter(|path| !path.is_empty());
                return Ok(paths.map(|path| resolved(path, folder).to_string_lossy().into_owned()).collect());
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
