//! Passwords and other secrets: from files, from scripts, or typed.

use std::io::{IsTerminal, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use console::Term;
use drover_inventory::tagged::harmless;
use drover_inventory::{Disk, Files};
use drover_model::text::from_bytes;
use drover_model::{Mask, Secret};
use drover_playbook::{Configuration, Prompt, Selection, vault};

const DEFAULT_LABEL: &str = "default";
/// What Python strips from bytes.
const SPACES: [char; 6] = [' ', '\t', '\n', '\r', '\x0b', '\x0c'];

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
    /// Gives the files that hold passwords.
    pub(super) fn read(
        &self,
        configuration: &Configuration,
        selection: &mut Selection,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let asks = |flag: bool, setting| flag || configuration.flag(setting) == Some(true);
        let sources = self.vault_sources(configuration, asks(self.ask_vault_pass, "ASK_VAULT_PASS"));
        selection.vault_passwords = vault_passwords(&sources)?;
        let mut files = Vec::from_iter(sources.into_iter().filter_map(|source| source.file));

        let mut password = |asks: bool, prompt, flag: &Option<PathBuf>, setting| {
            let named = Vec::from_iter(
                configuration.paths(setting).into_iter().chain(flag.as_deref().map(home_expanded)),
            );
            files.extend(named.clone());
            match named.last() {
                _ if asks => typed(prompt).map(Some),
                file => file.map(|file| login_password(file)).transpose(),
            }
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
            .and_then(|own| if own.0.is_empty() { selection.ssh_password.clone() } else { Some(own) })
            .or_else(|| std::env::var("ANSIBLE_BECOME_PASS").ok().filter(|it| !it.is_empty()).map(Secret));
        for (number, secret) in (1..).zip(&self.secret) {
            // It may be the secret itself, so the error gives only its place.
            let (name, file) = secret.split_once("=@").with_context(|| {
                format!(
                    "--secret number {number}: expected NAME=@FILE, since a process list would show a value"
                )
            })?;
            let file = home_expanded(Path::new(file));
            let value = Secret(Disk::default().text(&file)?.trim_end_matches('\n').to_owned());
            ensure!(
                can_be_masked(&value),
                "--secret {name}: {} has no line of 6 characters or more, so it could not be masked; \
                 use a longer secret, or give it with -e to tasks that have no_log",
                file.display()
            );
            selection.variables.insert(name.to_owned(), harmless(value.0.as_str().into()));
            selection.secrets.push(value);
            files.push(file);
        }
        Ok(files)
    }

    /// In Ansible's order, which counts where one password's file is encrypted with another.
    fn vault_sources(&self, configuration: &Configuration, asks: bool) -> Vec<VaultSource> {
        let of_id = |id: &String| {
            let (label, source) =
                id.split_once('@').map_or((None, id.as_str()), |(label, source)| (Some(label), source));
            let file = (source != "prompt").then(|| home_expanded(Path::new(source)));
            VaultSource { label: label.filter(|label| !label.is_empty()).map(str::to_owned), file }
        };
        let (ids, files) =
            (configuration.words("VAULT_IDENTITY_LIST"), configuration.paths("VAULT_PASSWORD_FILE"));
        let files = self.vault_password_file.iter().chain(&files).map(|file| Some(home_expanded(file)));
        let unlabelled = files
            .chain(asks.then_some(None))
            .map(|file| VaultSource { label: Some(DEFAULT_LABEL.to_owned()), file });
        ids.iter().chain(&self.vault_id).map(of_id).chain(unlabelled).collect()
    }
}

struct VaultSource {
    label: Option<String>,
    /// Without one, the password is typed.
    file: Option<PathBuf>,
}

/// As in Ansible, a file that gives no password is only a warning while another source does give one.
fn vault_passwords(sources: &[VaultSource]) -> anyhow::Result<Vec<Secret>> {
    let (mut passwords, mut failures) = (Vec::new(), Vec::new());
    for VaultSource { label, file } in sources {
        let Some(file) = file else {
            let label = label.as_deref().filter(|&label| label != DEFAULT_LABEL);
            let Secret(line) =
                typed(&label.map_or("Vault password".to_owned(), |it| format!("Vault password ({it})")))?;
            passwords.push(Secret(line.trim_matches(SPACES).to_owned()));
            continue;
        };
        match vault_password(file, label.as_deref(), &passwords) {
            Ok(password) => passwords.push(password),
            Err(failure) => failures.push(failure),
        }
    }
    let fatal = failures.pop_if(|_| passwords.is_empty());
    super::warn(&Vec::from_iter(failures.iter().map(|failure| format!("{failure:#}"))));
    fatal.map_or(Ok(passwords), Err)
}

/// A script whose name ends in `-client` is told the label. A file may itself be encrypted, with an `earlier` password.
fn vault_password(file: &Path, label: Option<&str>, earlier: &[Secret]) -> anyhow::Result<Secret> {
    let is_client = file.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("-client"));
    let arguments =
        Vec::from_iter(label.filter(|_| is_client).into_iter().flat_map(|label| ["--vault-id", label]));
    let mut content = content_of(file, &arguments)?;
    if vault::is_sealed(content.as_bytes()) {
        let opened = vault::open(content.as_bytes(), earlier)
            .map_err(|problem| anyhow!("{} {problem}", file.display()))?;
        content = from_bytes(&opened);
    }
    password_in(&content, file)
}

fn login_password(file: &Path) -> anyhow::Result<Secret> {
    let content = content_of(file, &[])?;
    ensure!(
        !content.contains('\0'),
        "{}: a login's password cannot hold a NUL; save the file as UTF-8",
        file.display()
    );
    password_in(&content, file)
}

/// To Ansible a password is bytes. A file that can be run is a script, and only another loses the white space around it.
fn content_of(file: &Path, arguments: &[&str]) -> anyhow::Result<String> {
    if file == Path::new("-") {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).context("cannot read a password from standard input")?;
        return Ok(from_bytes(&bytes));
    }
    if !std::fs::metadata(file).is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
    {
        let bytes = std::fs::read(file).with_context(|| format!("{}: cannot be read", file.display()))?;
        return Ok(from_bytes(&bytes).trim_matches(SPACES).to_owned());
    }
    let mut script = Command::new(std::path::absolute(file)?);
    let output = script.args(arguments).stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
    let output = output
        .with_context(|| format!("cannot run {}; if it is no script, take its x bit away", file.display()))?;
    ensure!(output.status.success(), "{} gave no password: {}", file.display(), output.status);
    Ok(from_bytes(&output.stdout))
}

fn password_in(content: &str, file: &Path) -> anyhow::Result<Secret> {
    let password = content.trim_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "{}: the password is empty", file.display());
    if password.starts_with('\u{feff}') {
        super::warn(&[format!(
            "{}: its byte order mark is part of the password, as it is to Ansible",
            file.display()
        )]);
    }
    Ok(Secret(password.to_owned()))
}

fn can_be_masked(secret: &Secret) -> bool {
    let mut shown = secret.0.clone();
    Mask::new(std::slice::from_ref(secret)).hide(&mut shown);
    shown != secret.0
}

/// A shell does not expand a `~` in the middle of a word.
fn home_expanded(path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .ok()
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)))
        .unwrap_or_else(|| path.into())
}

fn typed(prompt: &str) -> anyhow::Result<Secret> {
    line(&format!("{prompt}: "), true)
        .map(Secret)
        .with_context(|| format!("cannot ask for the {prompt}; give it in a file"))
}

pub(crate) fn line(prompt: &str, is_private: bool) -> std::io::Result<String> {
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
