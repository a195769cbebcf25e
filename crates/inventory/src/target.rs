//! How to reach a host, from Ansible's connection variables.

use std::borrow::Borrow;
use std::sync::Arc;

use drover_model::{
    Connection, Escalation, EscalationMethod, Secret, Ssh, Target, ZONE_VARIABLE, check_zone_name,
};
use serde_json::Value;

/// Why a host's variables cannot be honoured. It never quotes a value that may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable}: {problem}")]
pub struct TargetError {
    pub variable: &'static str,
    pub problem: String,
}

impl TargetError {
    /// Whether the variable may be right once a playbook has rendered it.
    pub fn is_template(&self) -> bool {
        self.problem == UNRENDERED
    }
}

const UNRENDERED: &str = "holds a template, and only playbooks render those";

/// Those that decide which machine a host is.
pub const ADDRESS_VARIABLES: [&str; 5] =
    ["ansible_connection", "ansible_host", "ansible_port", "ansible_ssh_host", "ansible_ssh_port"];

// Where a setting has several names, the first that is set wins, as in Ansible.
const HOST: &[&str] = &["ansible_ssh_host", "ansible_host"];
const PORT: &[&str] = &["ansible_ssh_port", "ansible_port"];
const USER: &[&str] = &["ansible_ssh_user", "ansible_user"];
const KEY_FILE: &[&str] = &["ansible_ssh_private_key_file", "ansible_private_key_file"];
const KEY: &[&str] = &["ansible_ssh_private_key", "ansible_private_key"];
const PASSWORD: &[&str] = &["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"];
const HOST_KEY_CHECKING: &[&str] = &["ansible_ssh_host_key_checking", "ansible_host_key_checking"];
const TIMEOUT: &[&str] = &["ansible_ssh_timeout"];
const ARGUMENTS: [&str; 3] = ["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"];

/// The target of the host called `name`, whose variables `lookup` finds. Templates must be rendered already.
pub fn target_from<V: Borrow<Value>>(
    name: &str,
    lookup: impl Fn(&str) -> Option<V>,
) -> Result<Target, TargetError> {
    let variables = Variables(lookup);
    let connection = match variables.text(&["ansible_connection"])? {
        None => Connection::Ssh(variables.ssh(name)?),
        Some(kind) => match kind.text.trim_start_matches("ansible.builtin.") {
            "local" => Connection::Local,
            "ssh" | "smart" | "paramiko" | "paramiko_ssh" => Connection::Ssh(variables.ssh(name)?),
            other => return Err(kind.wrong(format!("{other:?} is not supported; use ssh or local"))),
        },
    };
    let becomes = variables.truth(&["ansible_become"])? == Some(true);
    let (run_as, escalation) = becomes.then(|| escalation_from(&variables.0)).transpose()?.unzip();
    Ok(Target {
        connection,
        run_as,
        escalation: escalation.flatten(),
        access: None,
        zone: zone_from(&variables.0)?,
    })
}

/// The zone of the host whose variables `lookup` finds.
pub fn zone_from<V: Borrow<Value>>(
    lookup: impl Fn(&str) -> Option<V>,
) -> Result<Option<Arc<str>>, TargetError> {
    let checked = |zone: Setting| match check_zone_name(&zone.text) {
        Ok(()) => Ok(zone.text.into()),
        Err(problem) => Err(zone.wrong(problem)),
    };
    Variables(lookup).text(&[ZONE_VARIABLE])?.map(checked).transpose()
}

/// Whom to become, and how unless by plain `sudo`.
fn escalation_from<V: Borrow<Value>>(
    lookup: impl Fn(&str) -> Option<V>,
) -> Result<(String, Option<Box<Escalation>>), TargetError> {
    let variables = Variables(lookup);
    let read = |method: Setting| {
        let name =
            method.text.trim_start_matches("ansible.builtin.").trim_start_matches("community.general.");
        name.parse().map_err(|_| method.wrong(format!("{name:?} is not supported; use sudo, su or doas")))
    };
    let method = variables.text(&["ansible_become_method"])?.map(read).transpose()?.unwrap_or_default();
    let [user, program, flags, password] = match method {
        EscalationMethod::Sudo => {
            ["ansible_sudo_user", "ansible_sudo_exe", "ansible_sudo_flags", "ansible_sudo_pass"]
        }
        EscalationMethod::Su => ["ansible_su_user", "ansible_su_exe", "ansible_su_flags", "ansible_su_pass"],
        EscalationMethod::Doas => {
            ["ansible_doas_user", "ansible_doas_exe", "ansible_doas_flags", "ansible_doas_pass"]
        }
    };
    let escalation = Escalation {
        method,
        program: variables.text(&[program, "ansible_become_exe"])?.map(|setting| setting.text),
        flags: variables.text(&[flags, "ansible_become_flags"])?.map(|setting| setting.text),
        password: variables.password(&[password, "ansible_become_pass", "ansible_become_password"])?,
        even_to_same_user: false,
    };
    let user = variables
        .text(&[user, "ansible_become_user"])?
        .map_or_else(|| Ok("root".to_owned()), Setting::name)?;
    Ok((user, Some(escalation).filter(|escalation| *escalation != Escalation::default()).map(Box::new)))
}

struct Variables<Lookup>(Lookup);

struct Setting {
    variable: &'static str,
    text: String,
}

impl Setting {
    fn wrong(&self, problem: impl Into<String>) -> TargetError {
        TargetError { variable: self.variable, problem: problem.into() }
    }

    /// A host's or a user's name, which no program may take for an option or for several words.
    fn name(self) -> Result<String, TargetError> {
        if self.text.starts_with('-') || self.text.contains(char::is_whitespace) {
            return Err(self.wrong(format!("{:?} is not a valid name", self.text)));
        }
        Ok(self.text)
    }

    fn number(self) -> Result<u16, TargetError> {
        let number = self.text.parse().ok().filter(|&number| number > 0);
        number.ok_or_else(|| self.wrong(format!("expected a number from 1 to 65535, found {:?}", self.text)))
    }
}

impl<V: Borrow<Value>, Lookup: Fn(&str) -> Option<V>> Variables<Lookup> {
    /// The first of `names` that is set. Null and empty text count as not set.
    fn find(&self, names: &[&'static str]) -> Option<(&'static str, V)> {
        let is_set = |value: &V| !value.borrow().is_null() && value.borrow() != "";
        names.iter().find_map(|&name| Some((name, self.0(name).filter(is_set)?)))
    }

    fn text(&self, names: &[&'static str]) -> Result<Option<Setting>, TargetError> {
        let Some((variable, value)) = self.find(names) else { return Ok(None) };
        let problem = match value.borrow() {
            Value::Array(_) | Value::Object(_) => "expected one value, not a list or a mapping",
            Value::String(text) if text.contains("{{") || text.contains("{%") => UNRENDERED,
            Value::String(text) if text.contains('\0') => "holds a NUL character",
            Value::String(text) => return Ok(Some(Setting { variable, text: text.trim().to_owned() })),
            other => return Ok(Some(Setting { variable, text: other.to_string() })),
        };
        Err(TargetError { variable, problem: problem.to_owned() })
    }

    /// Empty text is a mistake here, since taking it for false would run a task as another user.
    fn truth(&self, names: &[&'static str]) -> Result<Option<bool>, TargetError> {
        let Some((variable, value)) = names.iter().find_map(|&name| Some((name, self.0(name)?))) else {
            return Ok(None);
        };
        let empty = (value.borrow() == "").then(|| Setting { variable, text: String::new() });
        let setting = self.text(names)?.or(empty);
        let truth = |Setting { variable, text }| {
            let problem = format!("expected true or false, found {text:?}");
            crate::truth(&text).ok_or(TargetError { variable, problem })
        };
        setting.map(truth).transpose()
    }

    /// One that has been rendered is [harmless](crate::tagged::harmless), since it may look like a template.
    fn password(&self, names: &[&'static str]) -> Result<Option<Secret>, TargetError> {
        let Some((variable, value)) = self.find(names) else { return Ok(None) };
        let text = match (value.borrow(), crate::tagged::tag_of(value.borrow())) {
            (_, Some((crate::tagged::UNSAFE | crate::tagged::OPENED, text))) => text.to_owned(),
            (Value::String(text), _) if !crate::tagged::is_template(text) => text.clone(),
            _ => self.text(names)?.map(|setting| setting.text).unwrap_or_default(),
        };
        match text.trim_end_matches('\n') {
            text if text.contains(['\n', '\0']) => {
                Err(TargetError { variable, problem: "a password must be one line".to_owned() })
            }
            text => Ok(Some(Secret(text.to_owned()))),
        }
    }

    fn forbid(&self, names: &[&'static str], problem: &str) -> Result<(), TargetError> {
        self.find(names)
            .map_or(Ok(()), |(variable, _)| Err(TargetError { variable, problem: problem.into() }))
    }

    fn ssh(&self, name: &str) -> Result<Ssh, TargetError> {
        self.forbid(KEY, "a key in a variable is not supported; use ansible_ssh_private_key_file")?;
        let own_name = || Setting { variable: "inventory_hostname", text: name.to_owned() };
        Ok(Ssh {
            host: self.text(HOST)?.unwrap_or_else(own_name).name()?,
            port: self.text(PORT)?.map(Setting::number).transpose()?,
            user: self.text(USER)?.map(Setting::name).transpose()?,
            private_key_file: self.text(KEY_FILE)?.map(|file| file.text),
            arguments: self.ssh_arguments()?,
            password: self.password(PASSWORD)?,
            program: self
                .text(&["ansible_ssh_executable"])?
                .map(|program| program.text)
                .filter(|program| program != "ssh"),
            resets: None,
        })
    }

    fn ssh_arguments(&self) -> Result<Vec<String>, TargetError> {
        let mut arguments = Vec::new();
        for variable in ARGUMENTS {
            if let Some(words) = self.text(&[variable])? {
                arguments
                    .extend(shlex::split(&words.text).ok_or_else(|| words.wrong("a quote is not closed"))?);
            }
        }
        if self.truth(HOST_KEY_CHECKING)? == Some(false) {
            arguments.push("-oStrictHostKeyChecking=no".to_owned());
        }
        if let Some(seconds) = self.text(TIMEOUT)? {
            arguments.push(format!("-oConnectTimeout={}", seconds.number()?));
        }
        if let Some(retries) = self.text(&["ansible_ssh_retries"])?.filter(|retries| retries.text != "0") {
            arguments.push(format!("-oConnectionAttempts={}", u32::from(retries.number()?) + 1));
        }
        Ok(arguments)
    }
}
