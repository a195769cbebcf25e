//! Turns a task into an attempt on a node.

use std::sync::Arc;

use drover_jinja::{self as jinja, Fault};
use drover_model::playbook::{ActionSpec, Launch, TASK_TYPE_PREFIX};
use drover_model::{Action, Blob, LOCALHOST, Parcel, Target, text};
use drover_project::{NEEDS_A_KEY, secrets_in};
use drover_variables::connection::{self, HostLogin};
use serde_json::{Value as Json, json};

use crate::resolved::Arguments;
use crate::task::Run;

/// Longer `content` is stored once and named by its digest, and not written into each host's attempt.
const MAX_INLINE_BYTES: usize = 8192;

impl Run<'_> {
    /// One of drover's own actions.
    pub(super) fn launch(&self, spec: &ActionSpec, mut arguments: Arguments) -> jinja::Result<Launch> {
        let (_, connection) = self.connection()?;
        if let Some(plugin) = &connection.plugin {
            return jinja::unsupported(format!("the connection `{}`", plugin.connection));
        } else if spec.needs_other_machine && connection.target.is_local() {
            return Err(Fault::Final(format!("`{}` is refused on drover's own machine", spec.name)));
        }
        let names_a_shell = spec.name != "script" && arguments.contains_key("executable");
        if matches!(spec.name, "shell" | "raw" | "script") && !names_a_shell {
            match self.shell_for(spec, &connection.target)?.filter(|shell| shell != "/bin/sh") {
                Some(_) if spec.name == "script" => {
                    return jinja::unsupported("`script` with another shell than sh");
                }
                shell => arguments.extend(shell.map(|shell| ("executable".to_owned(), shell))),
            }
        }
        // Ansible gives the environment to the script alone, and not to the shell that reads the rest of its line.
        let has_syntax = |cmd: &str| cmd.contains(['$', '`', '~', ';', '&', '|']);
        if spec.name == "script"
            && !self.task.environment.is_empty()
            && arguments.get("cmd").and_then(Json::as_str).is_some_and(has_syntax)
        {
            return jinja::unsupported("`script` with an `environment` and a shell's syntax");
        }
        let file = self.file(spec, &mut arguments)?;
        let mut parameters = json!({"args": arguments, "file": file, "environment": self.task.environment});
        let has_secret = |cmd: &str| !secrets_in(&self.world.project.secrets(), cmd).is_empty();
        if matches!(spec.name, "shell" | "raw")
            && arguments.get("cmd").and_then(Json::as_str).is_some_and(has_secret)
        {
            parameters["has_secret"] = true.into();
        }
        if self.task.is_check {
            parameters["is_check"] = true.into();
        }
        self.attempt(spec.name, parameters, Vec::from_iter(file.map(|file| file.blob)))
    }

    /// `raw` goes to the connection as it is, unless it becomes another user. Over SSH, the login's shell then reads it.
    fn shell_for(&self, spec: &ActionSpec, target: &Target) -> jinja::Result<Option<Json>> {
        let configured = self.world.setup.configuration.text("EXECUTABLE").map(Json::from);
        Ok(match spec.name == "raw" && target.run_as.is_none() {
            true if target.is_local() => configured,
            true => Some("$SHELL".into()),
            false => self.of_runner().variable("ansible_shell_executable")?.or(configured),
        })
    }

    /// Adds what every attempt has.
    pub(super) fn attempt(&self, action: &str, parameters: Json, blobs: Vec<Blob>) -> jinja::Result<Launch> {
        let (on, connection) = self.connection()?;
        self.attempt_on(Arc::clone(on), connection.target.clone(), action, parameters, blobs)
    }

    pub(super) fn attempt_on(
        &self,
        on: Arc<str>,
        target: Target,
        action: &str,
        mut parameters: Json,
        mut blobs: Vec<Blob>,
    ) -> jinja::Result<Launch> {
        parameters["capture"] =
            (self.is_captured() || self.task.shows_diff || self.world.setup.verbosity > 0).into();
        parameters["no_log"] = (self.task.is_secret || parameters["no_log"] == true).into();
        let delegate = self.context.view.delegate.clone();
        if let Some(delegate) = &delegate {
            parameters["delegate"] = (**delegate).into();
        }
        if target.is_owners_machine() {
            parameters["folder"] =
                self.context.search_path().last().map(|folder| self.world.project.absolute(folder)).into();
        }
        let parameters = serde_json::value::to_raw_value(&parameters).map_err(|error| error.to_string())?;
        blobs.retain(|blob| blob.content.is_some() && !self.interpreter.stored.contains(&blob.digest));
        let timeout = self.task.timeout.into_iter().chain(self.task.awaited_job()).min();
        Ok(Launch {
            on,
            target,
            delegate,
            only_looks: matches!(self.definition.action.as_str(), "setup" | "gather_facts")
                || self.task.is_check,
            blobs,
            timeout,
            action: Arc::new(Action { task_type: format!("{TASK_TYPE_PREFIX}{action}"), parameters }),
        })
    }

    /// The host on which the task runs, and how that is reached.
    pub(super) fn connection(&self) -> jinja::Result<&(Arc<str>, HostLogin)> {
        self.connection.get_or_init(|| self.find_host_login()).as_ref().map_err(Fault::clone)
    }

    fn find_host_login(&self) -> jinja::Result<(Arc<str>, HostLogin)> {
        let of_runner = self.of_runner();
        let host = of_runner.view.host.clone().unwrap_or_default();
        self.world.check_is_allowed(&host).map_err(Fault::Final)?;
        let connection = connection::host_login(&of_runner, |variable| Ok(self.task.login(variable)), true)?;
        if connection.passwords().next().is_some() {
            self.world
                .setup
                .keeps_secrets
                .then_some(())
                .ok_or_else(|| format!("it logs in with a password: {NEEDS_A_KEY}"))?;
            self.world.project.note_secrets(connection.passwords().cloned());
        }
        let plan = self.world.plan().ok_or("the run has not begun")?;
        let own = plan.node(self.position.node);
        let is_own = *own.uid == *host && own.target.is_owners_machine();
        Ok((
            if connection.target.is_owners_machine() && !is_own { LOCALHOST.into() } else { host },
            connection,
        ))
    }

    /// What the action takes to its node, unless that is short enough to be its `content`.
    fn file(&self, spec: &ActionSpec, arguments: &mut Arguments) -> jinja::Result<Option<Parcel>> {
        if let Some((file, name)) = spec.file.and_then(|file| Some((file, file.name(arguments)?))) {
            if !file.is_template {
                return self.named_file(name).map(Some);
            }
            let content = self.rendered(name, arguments.get("dest").unwrap_or(&Json::Null))?;
            arguments.insert("content".to_owned(), content.into());
        }
        Ok(long_content(arguments).map(Parcel::from))
    }
}

pub(super) fn long_content(arguments: &mut Arguments) -> Option<Blob> {
    match arguments.get_mut("content") {
        Some(Json::String(content)) if content.len() > MAX_INLINE_BYTES => {
            Some(Blob::new(text::to_bytes(std::mem::take(content))))
        }
        _ => None,
    }
}
