//! A relay in front of PostgreSQL that lets transactions commit, and loses some of the answers that say so.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use drover_testkit::Port;

/// The server's `ReadyForQuery` message, with no transaction open.
const IDLE: &[u8] = b"Z\0\0\0\x05I";
/// How its `CommandComplete` message begins.
const COMPLETE: &[u8] = b"C\0\0\0";

pub(crate) struct Relay {
    port: Port,
    closed: Arc<AtomicBool>,
}

impl Relay {
    /// Loses about one answer in `odds`, and its connection with it.
    pub(crate) fn start(server: SocketAddr, odds: u32) -> Self {
        let relay = Self { port: Port::reserve(), closed: Arc::default() };
        let listener = TcpListener::bind(relay.address()).expect("a reserved port");
        let closed = Arc::clone(&relay.closed);
        thread::spawn(move || {
            let clients = listener.incoming().flatten().take_while(|_| !closed.load(Ordering::SeqCst));
            for (client, seed) in clients.zip(0..) {
                let mut dice = fastrand::Rng::with_seed(seed);
                thread::spawn(move || carry(&client, &TcpStream::connect(server)?, || dice.u32(..odds) == 0));
            }
        });
        relay
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.port.address()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        // One more connection wakes the listener up.
        self.port.is_open();
    }
}

fn carry(mut client: &TcpStream, mut server: &TcpStream, mut loses: impl FnMut() -> bool) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = io::copy(&mut client, &mut server);
            server.shutdown(Shutdown::Both)
        });
        let mut buffer = [0; 16 * 1024];
        while let Ok(length @ 1..) = server.read(&mut buffer) {
            let answer = &buffer[..length];
            if (tells_of_a_commit(answer) && loses()) || client.write_all(answer).is_err() {
                break;
            }
        }
        client.shutdown(Shutdown::Both)
    })
}

/// Whether a statement has completed and left no transaction open. It need not have been a `COMMIT`.
fn tells_of_a_commit(answer: &[u8]) -> bool {
    answer.ends_with(IDLE) && answer.windows(COMPLETE.len()).any(|window| window == COMPLETE)
}
