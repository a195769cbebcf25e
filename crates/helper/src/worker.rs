//! One process of a helper.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use drover_access::{Account, Rights};
use drover_model::text;
use parking_lot::Mutex;
use rustix::process::Pid;
use serde::Deserialize;
use serde_json::Value;

use crate::channel::{Channel, VariableSource, failure_text, is_timeout};
use crate::installation::Ansible;
use crate::question::Request;
use crate::{Error, Question};

const LAST_WORDS_BYTES: usize = 2048;
/// Time for the last words of a process that has died to come through their pipe.
const ECHO: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Answer(Value),
    Error(String),
}

/// It ends by itself once this is dropped.
pub(crate) struct Worker {
    pub(crate) channel: Channel,
    pid: Pid,
    account: Account,
    patience: Duration,
    last_words: Arc<Mutex<Vec<u8>>>,
}

impl Worker {
    /// `source` has the Python package.
    pub(crate) fn start(
        ansible: &Ansible,
        source: &Path,
        folder: &Path,
        (environment, rights): (&BTreeMap<String, String>, &Rights),
    ) -> Result<Self, Error> {
        let python = ansible.python()?;
        let mut command = Command::new(&python);
        rights.prepare(&mut command);
        Self::spawn(
            command.arg(source).current_dir(folder).envs(environment),
            &rights.account,
            ansible.patience,
        )
        .map_err(|error| {
            Error::Unavailable(format!("cannot start ansible-core's Python, {}: {error}", python.display()))
        })
    }

    fn spawn(command: &mut Command, account: &Account, patience: Duration) -> io::Result<Self> {
        let ((channel, theirs), (mut printed, pipe)) = (Channel::pair(patience)?, io::pipe()?);
        // In a group of its own, so that Ctrl-C is drover's to answer.
        command
            .env("PYTHONUTF8", "1")
            // A plugin that is run again must go through its sets in the same order.
            .env("PYTHONHASHSEED", "0")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(pipe);
        let mut child = command.spawn()?;
        let (pid, last_words) = (Pid::from_child(&child), Arc::new(Mutex::new(Vec::new())));
        let kept = Arc::clone(&last_words);
        std::thread::Builder::new().name("helper".to_owned()).spawn(move || {
            let mut piece = [0; LAST_WORDS_BYTES];
            while let Ok(length @ 1..) = printed.read(&mut piece) {
                let mut kept = kept.lock();
                kept.extend(&piece[..length]);
                let excess = kept.len().saturating_sub(LAST_WORDS_BYTES);
                kept.drain(..excess);
            }
            child.wait()
        })?;
        Ok(Self { channel, pid, account: account.clone(), patience, last_words })
    }

    pub(crate) fn is_alive(&self) -> bool {
        !self.channel.is_closed()
    }

    /// For a question about no variables, after whose failure the process is not wanted.
    pub(crate) fn tell(&mut self, question: &Question<'_>) -> Result<Value, Error> {
        match self.ask(&Request::bare(question), None, &mut ())? {
            Reply::Answer(answer) => Ok(answer),
            Reply::Error(cause) => Err(Error::Answered(cause)),
        }
    }

    /// After an error it is of no further use.
    pub(crate) fn ask(
        &mut self,
        question: &Request<'_>,
        attachment: Option<BorrowedFd<'_>>,
        variable_source: &mut dyn VariableSource,
    ) -> Result<Reply, Error> {
        self.last_words.lock().clear();
        let error = match self
            .channel
            .send(question, attachment)
            .and_then(|()| self.channel.receive(variable_source))
        {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let mut cause = format!("the helper for ansible-core {}", failure_text(&error, self.patience));
        if is_timeout(&error) || error.kind() == ErrorKind::InvalidData {
            self.account.kill_group(self.pid);
        } else {
            std::thread::sleep(ECHO);
            let last_words = String::from_utf8_lossy(&self.last_words.lock()).into_owned();
            cause.extend(
                Some(text::tail(&last_words, 1, 400))
                    .filter(|words| !words.is_empty())
                    .map(|words| format!(": {words}")),
            );
        }
        Err(Error::Unavailable(cause))
    }
}
