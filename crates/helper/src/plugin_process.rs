//! An action plugin that runs in a fork of the helper, and asks for one step at a time.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_access::Account;
use rustix::process::Pid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Error;
use crate::channel::{Channel, VariableSource, failure_text, is_timeout};
use crate::helper::Helper;
use crate::question::Request;
use crate::spare_forks::Work;
use crate::worker::Reply;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PluginMessage {
    Step(PluginCommand),
    Result(Map<String, Value>),
}

/// A command that the plugin wants run.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PluginCommand {
    pub command: String,
    /// Its input: this text, or this file of drover's machine.
    pub stdin: Option<String>,
    pub file: Option<PathBuf>,
    /// The archive of the module that it runs.
    pub code: Option<PathBuf>,
    /// It is for drover's own machine, and not for the task's node.
    pub here: bool,
    /// That of a text which the plugin has made, and would perhaps make otherwise if it ran again.
    pub checksum: Option<String>,
    /// Its output is a file's content.
    pub is_quiet: bool,
    /// After it the plugin acts by itself, so it must never get past this step twice.
    pub is_point_of_no_return: bool,
    /// It makes a temporary folder and prints its path. The folder must not outlast the task.
    pub makes_folder: bool,
}

/// A fork of a helper's process. It ends once this is dropped.
pub(crate) struct Fork {
    channel: Channel,
    pid: Option<Pid>,
    account: Account,
}

impl Fork {
    pub(crate) fn new(channel: Channel, pid: i32, account: &Account) -> Self {
        Self { channel, pid: Pid::from_raw(pid.max(0)), account: account.clone() }
    }

    /// False if it has ended instead, as it does after a plugin that is not ansible-core's own.
    pub(crate) fn takes_on(
        &mut self,
        question: &Request<'_>,
        variable_source: &mut dyn VariableSource,
    ) -> bool {
        matches!(self.finished(Some(question), variable_source), Ok(Reply::Answer(_)))
    }

    fn finished<T: DeserializeOwned>(
        &mut self,
        message: Option<&impl Serialize>,
        variable_source: &mut dyn VariableSource,
    ) -> io::Result<T> {
        let sent = message.map_or(Ok(()), |message| self.channel.send(message, None));
        sent.and_then(|()| self.channel.receive(variable_source)).inspect_err(|_| {
            if let Some(pid) = self.pid.filter(|_| !self.channel.is_closed()) {
                self.account.kill_group(pid);
            }
        })
    }
}

/// Its plugin ends once this is dropped.
pub struct PluginProcess {
    pub(crate) fork: Fork,
    /// Keeps the fork's temporary files in place.
    pub(crate) helper: Arc<Helper>,
    /// None while it waits for a step.
    pub(crate) work: Option<Work>,
}

/// How long a plugin may be silent.
#[derive(Clone, Copy, Default)]
pub struct SilenceLimit {
    /// That of its task's `timeout`.
    pub deadline: Option<Instant>,
    /// It acts by itself, so like any command it may take longer than an answer.
    pub is_at_work: bool,
}

/// Ends a plugin, with all that it has started, from another thread than the one that waits for it.
pub struct KillSwitch(Option<Pid>, Account);

impl KillSwitch {
    pub fn kill(&self) {
        self.0.into_iter().for_each(|pid| self.1.kill_group(pid));
    }
}

impl PluginProcess {
    /// Gives the plugin the `reply` to its last step, if it has asked for one, and waits for what it says next.
    pub fn go_on(
        &mut self,
        reply: Option<&Value>,
        silence_limit: SilenceLimit,
        variable_source: &mut dyn VariableSource,
    ) -> Result<PluginMessage, Error> {
        let for_an_answer = self.helper.ansible().patience;
        // A socket takes no limit of zero.
        let left = silence_limit
            .deadline
            .map(|at| at.saturating_duration_since(Instant::now()).max(Duration::from_millis(1)));
        let limit = left.into_iter().chain((!silence_limit.is_at_work).then_some(for_an_answer)).min();
        let work = self.work.take().unwrap_or_else(|| self.helper.spare_forks.begin_work());
        let said =
            self.fork.channel.set_patience(limit).and_then(|()| self.fork.finished(reply, variable_source));
        // The plugin that gets its core is to find this fork spare.
        self.work = matches!(said, Ok(PluginMessage::Result(_))).then_some(work);
        said.and_then(|said| self.fork.channel.set_patience(Some(for_an_answer)).map(|()| said)).map_err(
            |error| match is_timeout(&error) && limit == left {
                true => Error::TimedOut,
                false => Error::Unavailable(format!("its plugin {}", failure_text(&error, for_an_answer))),
            },
        )
    }

    /// It must not outlive a call of [`go_on`](Self::go_on), after which the process may be another's.
    pub fn kill_switch(&self) -> KillSwitch {
        KillSwitch(self.fork.pid, self.fork.account.clone())
    }

    /// Once the plugin has given its result, its fork may serve another.
    pub fn conclude(self) {
        self.helper.spare_forks.keep(self.fork);
    }
}
