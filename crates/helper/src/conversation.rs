//! An action plugin that runs in a fork of the helper, and asks for one step at a time.

use std::path::PathBuf;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::channel::{Channel, Witness, misdeed};
use crate::helper::Helper;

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
    /// Its output is a file's content.
    pub is_quiet: bool,
    /// After it the plugin acts by itself, so it must never get past this step twice.
    pub is_point_of_no_return: bool,
}

/// The fork ends once this is dropped.
pub struct Conversation {
    channel: Channel,
    pid: Option<Pid>,
    /// Keeps the fork's temporary files in place.
    helper: Arc<Helper>,
}

impl Conversation {
    pub(crate) fn new(channel: Channel, pid: i32, helper: Arc<Helper>) -> Self {
        Self { channel, pid: Pid::from_raw(pid.max(0)), helper }
    }

    /// Gives the plugin the `reply` to its last step, if it has asked for one, and waits for what it says next.
    pub fn go_on(&mut self, reply: Option<&Value>, witness: &mut dyn Witness) -> Result<Utterance, String> {
        let sent = reply.map_or(Ok(()), |reply| self.channel.send(reply, None));
        sent.and_then(|()| self.channel.receive(witness)).map_err(|error| {
            if let Some(pid) = self.pid.filter(|_| !self.channel.is_closed()) {
                _ = kill_process_group(pid, Signal::KILL);
            }
            format!("its plugin {}", misdeed(&error, self.helper.ansible().patience))
        })
    }
}
