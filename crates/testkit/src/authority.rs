//! A private certificate authority.

use std::path::PathBuf;

use crate::Scratch;
use crate::command::succeed;

#[derive(Debug)]
pub struct Authority {
    home: Scratch,
}

impl Authority {
    pub fn new() -> Self {
        let home = Scratch::new();
        certify(&home, "-subj /CN=test-authority -keyout authority.key -out authority.pem");
        certify(
            &home,
            "-subj /CN=localhost -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost",
        );
        Self { home }
    }

    /// The file that a client must trust.
    pub fn certificate(&self) -> PathBuf {
        self.home.join("authority.pem")
    }

    /// Gives a server or a client `server.pem` and `server.key`. They are valid for `localhost`, and not for 127.0.0.1.
    pub fn issue(&self, server: &Scratch) {
        for name in ["server.pem", "server.key"] {
            server.write(name, self.home.read(name));
        }
    }
}

impl Default for Authority {
    fn default() -> Self {
        Self::new()
    }
}

fn certify(home: &Scratch, arguments: &str) {
    let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2";
    succeed(home.command("openssl").args(common.split_whitespace()).args(arguments.split_whitespace()));
}
