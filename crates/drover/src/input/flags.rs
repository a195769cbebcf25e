//! The flags of `ansible-playbook`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{ArgAction, Args};
use drover_inventory::{Disk, Files};
use drover_playbook::{Configuration, Selection, find_configuration};

use super::environment;
use super::passwords::PasswordFlags;

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Playbooks")]
pub(crate) struct PlaybookFlags {
    /// Variables that outrank all others: KEY=VALUE, a JSON or YAML mapping, or @FILE
    #[arg(short, long, value_name = "VARIABLES")]
    pub(crate) extra_vars: Vec<String>,
    /// Only the hosts that also match this pattern, or that @FILE lists
    #[arg(short, long, value_name = "PATTERN")]
    limit: Option<String>,
    /// Use the inventory of drover's settings, even if ansible.cfg names one that differs
    #[arg(long, conflicts_with = "inventory")]
    drover_inventory: bool,
    /// Only the tasks with one of these tags
    #[arg(short, long, value_delimiter = ',')]
    tags: Vec<String>,
    /// No task with one of these tags
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    skip_tags: Vec<String>,
    /// Leave out all tasks before the first of this name
    #[arg(long, value_name = "NAME")]
    start_at_task: Option<String>,
    /// If it ends in error, run this playbook on the hosts that it has touched, or redeploy what they had before
    #[arg(long, value_name = "PLAYBOOK|redeploy")]
    on_failure: Option<PathBuf>,
    /// Change no host, and tell what would change
    #[arg(short = 'C', long)]
    check: bool,
    /// Show how files change
    #[arg(short = 'D', long)]
    diff: bool,
    /// Show each task's whole result
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    /// Run on no more hosts at one time
    #[arg(short, long, value_name = "N")]
    forks: Option<String>,
    /// Run handlers on hosts that have failed too
    #[arg(long)]
    force_handlers: bool,
    /// Forget the cached facts of the inventory's hosts
    #[arg(long)]
    flush_cache: bool,
    /// Look for modules in these folders too
    #[arg(short = 'M', long, value_name = "FOLDERS")]
    module_path: Vec<String>,
    /// Use this credential of the daemon's settings
    #[arg(long = "credential", value_name = "NAME")]
    credentials: Vec<String>,
    #[arg(long, hide = true)]
    step: bool,
    #[command(flatten)]
    login: LoginFlags,
    #[command(flatten)]
    passwords: PasswordFlags,
}

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Logging in, for playbooks")]
struct LoginFlags {
    /// Log in as this user
    #[arg(short, long)]
    user: Option<String>,
    /// Log in with this key
    #[arg(long, alias = "key-file", value_name = "FILE")]
    private_key: Option<String>,
    /// Reach hosts in this way [default: ssh]
    #[arg(short, long, value_name = "KIND")]
    connection: Option<String>,
    /// Give up on a connection after this long
    #[arg(short = 'T', long, value_name = "SECONDS")]
    timeout: Option<String>,
    /// Further arguments for ssh
    #[arg(long, value_name = "ARGUMENTS", allow_hyphen_values = true)]
    ssh_common_args: Option<String>,
    /// Yet more of them
    #[arg(long, value_name = "ARGUMENTS", allow_hyphen_values = true)]
    ssh_extra_args: Option<String>,
    // drover sends files through its own connection, and runs neither program.
    #[arg(long, alias = "scp-extra-args", hide = true, allow_hyphen_values = true)]
    sftp_extra_args: Vec<String>,
    /// Run tasks as another user
    #[arg(short = 'b', long = "become")]
    becomes: bool,
    /// The user to become [default: root]
    #[arg(long, value_name = "USER")]
    become_user: Option<String>,
    /// sudo, su or doas [default: sudo]
    #[arg(long, value_name = "METHOD")]
    become_method: Option<String>,
}

impl PlaybookFlags {
    pub(crate) fn has_only_variables(&self) -> bool {
        *self == Self { extra_vars: self.extra_vars.clone(), ..Self::default() }
    }

    /// It may ask for passwords. Also gives the files that those were read from.
    pub(crate) fn selection(
        &self,
        playbooks: &[PathBuf],
        inventories: &[PathBuf],
    ) -> anyhow::Result<(Selection, Vec<PathBuf>)> {
        if self.step {
            bail!("--step is not supported; use `pause` tasks, `drover_pause_after` or --start-at-task");
        }
        let trimmed = |tags: &[String]| tags.iter().map(|tag| tag.trim().to_owned()).collect();
        let inherited = environment::for_a_run();
        let mut selection = Selection {
            playbooks: playbooks.to_vec(),
            inventories: inventories.to_vec(),
            drover_inventory: self.drover_inventory,
            extra_vars: self.extra_vars.clone(),
            limit: self.limit.as_deref().map(with_listed_hosts).transpose()?,
            tags: trimmed(&self.tags),
            skip_tags: trimmed(&self.skip_tags),
            start_at_task: self.start_at_task.clone(),
            on_failure: self.on_failure.clone(),
            check: self.check,
            diff: self.diff,
            flush_cache: self.flush_cache,
            credentials: self.credentials.clone(),
            configuration: find_configuration(),
            secrets: environment::credentials(&inherited),
            environment: inherited.into_iter().chain(self.settings()).collect(),
            ..Selection::default()
        };
        let configuration = Configuration::read(
            &Disk::default(),
            selection.configuration.as_deref(),
            &selection.environment,
        )?;
        if !self.module_path.is_empty() {
            let configured =
                configuration.paths("LIBRARY").into_iter().map(|path| path.to_string_lossy().into_owned());
            selection.environment.insert(
                "ANSIBLE_LIBRARY".to_owned(),
                Vec::from_iter(self.module_path.iter().cloned().chain(configured)).join(":"),
            );
        }
        let files = self.passwords.read(&configuration, &mut selection)?;
        Ok((selection, files))
    }

    /// The flags that stand for settings of Ansible, as its variables.
    fn settings(&self) -> impl Iterator<Item = (String, String)> {
        let (login, yes) = (&self.login, |flag: bool| flag.then(|| "true".to_owned()));
        let settings = [
            ("VERBOSITY", (self.verbose > 0).then(|| self.verbose.to_string())),
            ("FORKS", self.forks.clone()),
            ("FORCE_HANDLERS", yes(self.force_handlers)),
            ("REMOTE_USER", login.user.clone()),
            ("PRIVATE_KEY_FILE", login.private_key.clone()),
            ("TRANSPORT", login.connection.clone()),
            ("SSH_TIMEOUT", login.timeout.clone()),
            ("SSH_COMMON_ARGS", login.ssh_common_args.clone()),
            ("SSH_EXTRA_ARGS", login.ssh_extra_args.clone()),
            ("BECOME", yes(login.becomes)),
            ("BECOME_USER", login.become_user.clone()),
            ("BECOME_METHOD", login.become_method.clone()),
        ];
        settings.into_iter().filter_map(|(name, value)| Some((format!("ANSIBLE_{name}"), value?)))
    }
}

/// Puts the lines of each `@FILE` in its place.
pub(crate) fn with_listed_hosts(limit: &str) -> anyhow::Result<String> {
    let term = |term: &str| match term.trim().strip_prefix('@') {
        Some(file) => Ok(Vec::from_iter(
            Disk::default().text(Path::new(file)).context("in --limit")?.lines().map(str::trim),
        )
        .join(",")),
        None => Ok(term.to_owned()),
    };
    limit.split(',').map(term).collect::<anyhow::Result<Vec<_>>>().map(|terms| terms.join(","))
}
