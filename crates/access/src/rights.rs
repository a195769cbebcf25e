//! An account and the values of credentials, as programs get them.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Account, Scratch, Values};

/// Ends the type that a certificate's line begins with.
const CERTIFICATE: &str = "-cert-v01@openssh.com ";

/// An [`Access`](drover_model::Access), looked up. The default is drover's own account, with no credentials.
#[derive(Clone, Debug, Default)]
pub struct Rights {
    pub account: Account,
    pub values: Arc<Values>,
    key_files: Arc<Mutex<Weak<KeyFiles>>>,
}

/// `ssh` takes a key only from a file. These are gone once nobody needs them.
#[derive(Debug)]
pub struct KeyFiles {
    pub paths: Vec<PathBuf>,
    _folder: Scratch,
}

impl Rights {
    pub(crate) fn new(account: Account, values: Values) -> Self {
        Self { account, values: Arc::new(values), key_files: Arc::default() }
    }

    /// Confines a program of the playbook's, and gives it the credentials' variables.
    pub fn prepare(&self, command: &mut Command) {
        self.account.confine(command);
        self.add_variables(command);
    }

    pub fn add_variables(&self, command: &mut Command) {
        command.envs(self.values.environment.iter().map(|(name, value)| (name, &value.0)));
    }

    /// None if the credentials have no key.
    pub fn key_files(&self) -> io::Result<Option<Arc<KeyFiles>>> {
        if self.values.ssh_keys.is_empty() {
            return Ok(None);
        }
        let mut shared = self.key_files.lock();
        let files =
            shared.upgrade().map_or_else(|| self.account.act(|| self.write_keys()).map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&files);
        Ok(Some(files))
    }

    fn write_keys(&self) -> io::Result<KeyFiles> {
        let (folder, mut paths) = (Scratch::new(&self.account)?, Vec::new());
        let write = |name: String, lines: Vec<&str>| {
            let path = folder.path().join(name);
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            writeln!(file, "{}", lines.join("\n")).map(|()| path)
        };
        for (number, text) in self.values.ssh_keys.iter().enumerate() {
            let (certificate, key): (Vec<_>, _) = text.0.lines().partition(|line| line.contains(CERTIFICATE));
            paths.push(write(format!("key{number}"), key)?);
            if !certificate.is_empty() {
                write(format!("key{number}-cert.pub"), certificate)?;
            }
        }
        Ok(KeyFiles { paths, _folder: folder })
    }
}
