//! Passwords and other secrets: from files, from scripts, or typed.

use std::io::IsTerminal;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use clap::Args;
use console::Term;
use drover_inventory::tagged::harmless;
use drover_inventory::{Disk, Files};
use drover_model::Secret;
use drover_playbook::{Configuration, Prompt, Selection};

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Secrets, for playbooks")]
pub(super) struct PasswordFlags {
    /// A password of Vault: a file, a script or `prompt`, perhaps behind `LABEL@`
    #[arg(long, value_name = "SOURCE")]
    vault_id: Vec<String>,
    /// A file with a password of Vault, or a script that prints one
    #[arg(long, alias = "vault-pass-file", value_name = "FILE")]
    vault_password_file: Vec<PathBuf>,
    /// Ask for a password of Vault
    #[arg(short = 'J', long, alias = "ask-vault-password")]
    ask_vault_pass: bool,
    /// Ask for the password for SSH
    #[arg(short = 'k', long)]
    ask_pass: bool,
    /// A file with the password for SSH
    #[arg(long, alias = "conn-pass-file", value_name = "FILE")]
    connection_password_file: Option<PathBuf>,
    /// Ask for the password for becoming a user
    #[arg(short = 'K', long)]
    ask_become_pass: bool,
    /// A file with the password for becoming a user
    #[arg(long, alias = "become-pass-file", value_name = "FILE")]
    become_password_file: Option<PathBuf>,
    /// A variable that is stored encrypted, and masked wherever it is shown
    #[arg(long, value_name = "NAME=@FILE")]
    secret: Vec<String>,
}

impl PasswordFlags {
    /// Gives the files that were read.
    pub(super) fn read(
        &self,
        configuration: &Configuration,
        selection: &mut Selection,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let (mut files, asks) =
            (Vec::new(), |flag: bool, setting| flag || configuration.flag(setting) == Some(true));
        let mut read = |file: &Path, label: Option<&str>| {
            from_file(file, label).inspect(|_| files.push(file.to_owned()))
        };
        for id in configuration.words("VAULT_IDENTITY_LIST").iter().chain(&self.vault_id) {
            let (label, source) =
                id.split_once('@').map_or((None, id.as_str()), |(label, source)| (Some(label), source));
            let password = if source == "prompt" {
                typed(&format!("Vault password ({})", label.unwrap_or("default")))
            } else {
                read(&home_expanded(source), label)
            };
            selection.vault_passwords.push(password?);
        }
        for file in configuration.paths("VAULT_PASSWORD_FILE").iter().chain(&self.vault_password_file) {
            selection.vault_passwords.push(read(file, None)?);
        }
        selection.vault_passwords.extend(
            asks(self.ask_vault_pass, "ASK_VAULT_PASS").then(|| typed("Vault password")).transpose()?,
        );
        selection
            .vault_passwords
            .iter_mut()
            .for_each(|password| password.0 = password.0.trim_ascii().to_owned());
        let mut password = |asks: bool, prompt, file: &Option<PathBuf>, setting| match file
            .clone()
            .or(configuration.paths(setting).pop())
        {
            _ if asks => typed(prompt).map(Some),
            file => file.map(|file| read(&file, None)).transpose(),
        };
        selection.ssh_password = password(
            asks(self.ask_pass, "ASK_PASS"),
            "SSH password",
            &self.connection_password_file,
            "CONNECTION_PASSWORD_FILE",
        )?;
        let for_becoming = password(
            asks(self.ask_become_pass, "BECOME_ASK_PASS"),
            "BECOME password",
            &self.become_password_file,
            "BECOME_PASSWORD_FILE",
        )?;
        selection.become_password = for_becoming
            .and_then(|own| if own.0.is_empty() { selection.ssh_password.clone() } else { Some(own) });
        for (number, secret) in (1..).zip(&self.secret) {
            // It may be the secret itself, so the error gives only its place.
            let (name, file) = secret.split_once("=@").with_context(|| {
                format!(
                    "--secret number {number}: expected NAME=@FILE, since a process list would show a value"
                )
            })?;
            let text = Disk::default().text(&home_expanded(file))?.trim_end_matches('\n').to_owned();
            selection.variables.insert(name.to_owned(), harmless(text.as_str().into()));
            selection.secrets.push(Secret(text));
            files.push(home_expanded(file));
        }
        Ok(files)
    }
}

/// A shell does not expand a `~` in the middle of a word.
fn home_expanded(path: &str) -> PathBuf {
    path.strip_prefix("~/")
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)))
        .unwrap_or_else(|| path.into())
}

/// As in Ansible, a file that can be run is a script, and one whose name ends in `-client` is told the label.
fn from_file(file: &Path, label: Option<&str>) -> anyhow::Result<Secret> {
    let text = if file == Path::new("-") {
        std::io::read_to_string(std::io::stdin())?
    } else if std::fs::metadata(file)
        .is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
    {
        let is_client = file.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("-client"));
        let mut script = Command::new(std::path::absolute(file)?);
        script.args(is_client.then(|| ["--vault-id", label.unwrap_or("default")]).into_iter().flatten());
        let output = script.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| {
            format!("cannot run {}; if it is no script, take its x bit away", file.display())
        })?;
        ensure!(output.status.success(), "{} gave no password: {}", file.display(), output.status);
        drover_model::text::from_bytes(&output.stdout)
    } else {
        Disk::default().text(file)?
    };
    let password = text.trim_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "{}: the password is empty", file.display());
    Ok(Secret(password.to_owned()))
}

fn typed(prompt: &str) -> anyhow::Result<Secret> {
    line(&format!("{prompt}: "), true)
        .map(Secret)
        .with_context(|| format!("cannot ask for the {prompt}; give it in a file"))
}

fn line(prompt: &str, is_private: bool) -> std::io::Result<String> {
    let terminal = Term::stderr();
    terminal.write_str(&crate::text::line(prompt))?;
    if is_private && terminal.is_term() && std::io::stdin().is_terminal() {
        return terminal.read_secure_line();
    }
    std::io::stdin().lines().next().unwrap_or(Err(std::io::ErrorKind::UnexpectedEof.into()))
}

/// Puts a question of `vars_prompt`. None if that is given up.
pub(super) fn answer(prompt: &Prompt) -> Option<String> {
    let text = format!(
        "{}{}: ",
        prompt.text,
        prompt.default.as_ref().map(|default| format!(" [{default}]")).unwrap_or_default()
    );
    loop {
        let answer = line(&text, prompt.is_private).ok()?;
        if !prompt.needs_confirming || line(&format!("confirm {text}"), prompt.is_private).ok()? == answer {
            return Some(answer);
        }
        eprintln!("The two differ.");
    }
}
