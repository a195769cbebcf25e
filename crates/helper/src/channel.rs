//! Messages to and from one process: JSON, each behind its length.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_MESSAGE_BYTES: u64 = 256 << 20;

/// Knows the variables that a question names, and tells the helper those that it lacks.
pub trait VariableSource {
    /// The layers that the question is about, and its search path.
    fn place(&mut self) -> Value {
        Value::Null
    }

    /// `{"trusted": ..., "variables": ...}`.
    fn layer(&mut self, _name: &str) -> Value {
        Value::Null
    }

    /// The layers of another host, or null if there is no such host.
    fn host(&mut self, _name: &str) -> Value {
        Value::Null
    }

    fn hosts(&mut self) -> Value {
        json!([])
    }

    /// The helper has had this out of Vault.
    fn secret(&mut self, _text: &str) {}

    /// ansible-core or a plugin has warned of this.
    fn warning(&mut self, _text: String) {}

    /// A plugin has registered these as secrets.
    fn declared(&mut self, _secrets: Vec<String>) {}

    /// Those that the text has, as they are or within JSON. The planned ones are the same for every owner.
    fn secrets_in(&mut self, _text: &str, _only_planned: bool) -> Vec<String> {
        Vec::new()
    }
}

/// For a question about no variables.
impl VariableSource for () {}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum VariableRequest {
    Layers(Vec<String>),
    Host(String),
    Hosts(()),
    Secret(String),
    Warning(String),
    Declared(Vec<String>),
    SecretsIn { text: String, only_planned: bool },
}

pub(crate) struct Channel(Arc<UnixStream>);

impl Channel {
    /// Also gives the other end.
    pub(crate) fn pair(patience: Duration) -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(patience))?;
        ours.set_write_timeout(Some(patience))?;
        Ok((Self(Arc::new(ours)), theirs))
    }

    /// Without a limit it waits for ever.
    pub(crate) fn set_patience(&self, limit: Option<Duration>) -> io::Result<()> {
        self.0.set_read_timeout(limit)
    }

    /// For another thread to shut it down.
    pub(crate) fn socket(&self) -> Weak<UnixStream> {
        Arc::downgrade(&self.0)
    }

    pub(crate) fn send(
        &mut self,
        message: &impl Serialize,
        attachment: Option<BorrowedFd<'_>>,
    ) -> io::Result<()> {
        let body = serde_json::to_vec(message)?;
        let head = u32::try_from(body.len()).map_err(io::Error::other)?.to_be_bytes();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if attachment.is_some() {
            ancillary.push(SendAncillaryMessage::ScmRights(attachment.as_slice()));
        }
        sendmsg(&self.0, &[IoSlice::new(&head)], &mut ancillary, SendFlags::NOSIGNAL)?;
        (&*self.0).write_all(&body)
    }

    /// The next message that is not a request for variables, which `variable_source` answers.
    pub(crate) fn receive<T: DeserializeOwned>(
        &mut self,
        variable_source: &mut dyn VariableSource,
    ) -> io::Result<T> {
        loop {
            let body = self.read_message()?;
            let reply = match serde_json::from_slice(&body) {
                Ok(VariableRequest::Layers(names)) => {
                    json!({"layers": Value::from_iter(names.iter().map(|name| (name, variable_source.layer(name))))})
                }
                Ok(VariableRequest::Host(name)) => json!({"host": variable_source.host(&name)}),
                Ok(VariableRequest::Hosts(())) => json!({"hosts": variable_source.hosts()}),
                Ok(VariableRequest::Secret(text)) => {
                    variable_source.secret(&text);
                    json!({})
                }
                Ok(VariableRequest::Warning(text)) => {
                    variable_source.warning(text);
                    json!({})
                }
                Ok(VariableRequest::Declared(secrets)) => {
                    variable_source.declared(secrets);
                    json!({})
                }
                Ok(VariableRequest::SecretsIn { text, only_planned }) => {
                    json!({"secrets": variable_source.secrets_in(&text, only_planned)})
                }
                Err(_) => return serde_json::from_slice(&body).map_err(|_| ErrorKind::InvalidData.into()),
            };
            self.send(&reply, None)?;
        }
    }

    fn read_message(&mut self) -> io::Result<Vec<u8>> {
        let (mut head, mut body) = ([0; 4], Vec::new());
        (&*self.0).read_exact(&mut head)?;
        let length = u32::from_be_bytes(head).into();
        if length > MAX_MESSAGE_BYTES {
            return Err(ErrorKind::InvalidData.into());
        }
        let is_whole = (&*self.0).take(length).read_to_end(&mut body)? as u64 == length;
        if is_whole { Ok(body) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    pub(crate) fn is_closed(&self) -> bool {
        let flags = rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT;
        rustix::net::recv(&self.0, &mut [0; 1], flags) != Err(rustix::io::Errno::AGAIN)
    }
}

pub(crate) fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

/// What a process has done that gave this error.
pub(crate) fn failure_text(error: &io::Error, patience: Duration) -> String {
    match error.kind() {
        _ if is_timeout(error) => {
            format!("gave no answer within {} s (ansible.answer_seconds)", patience.as_secs())
        }
        ErrorKind::InvalidData => {
            format!("answered with rubbish, or with more than {} MiB", MAX_MESSAGE_BYTES >> 20)
        }
        _ => "died".to_owned(),
    }
}
