//! An action plugin that runs in a fork of the helper, and asks for one step at a time.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::channel::{Channel, Witness, misdeed};
use crate::helper::Helper;
use crate::worker::Reply;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Utterance {
    Step(Step),
    Result(Map<String, Value>),
}

/// A command that the plugin wants run.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Step {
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
}

impl Fork {
    pub(crate) fn new(channel: Channel, pid: i32) -> Self {
        Self { channel, pid: Pid::from_raw(pid.max(0)) }
    }

    /// False if it has ended instead, as it does after a plugin that is not ansible-core's own.
    pub(crate) fn takes_on(&mut self, question: &Value, witness: &mut dyn Witness) -> bool {
        matches!(self.exchange(Some(question), witness), Ok(Reply::Answer(_)))
    }

    fn exchange<T: DeserializeOwned>(
        &mut self,
        message: Option<&Value>,
        witness: &mut dyn Witness,
    ) -> io::Result<T> {
        let sent = message.map_or(Ok(()), |message| self.channel.send(message, None));
        sent.and_then(|()| self.channel.receive(witness)).inspect_err(|_| {
            if let Some(pid) = self.pid.filter(|_| !self.channel.is_closed()) {
                _ = kill_process_group(pid, Signal::KILL);
            }
        })
    }
}

/// Its plugin ends once this is dropped.
pub struct Conversation {
    pub(crate) fork: Fork,
    /// Keeps the fork's temporary files in place.
    pub(crate) helper: Arc<Helper>,
}

impl Conversation {
    /// Gives the plugin the `reply` to its last step, if it has asked for one, and waits for what it says next.
    pub fn go_on(&mut self, reply: Option<&Value>, witness: &mut dyn Witness) -> Result<Utterance, String> {
        let patience = self.helper.ansible().patience;
        self.fork
            .exchange(reply, witness)
            .map_err(|error| format!("its plugin {}", misdeed(&error, patience)))
    }

    /// Once the plugin has given its result, its fork may serve another.
    pub fn conclude(self) {
        self.helper.keep(self.fork);
    }
}
