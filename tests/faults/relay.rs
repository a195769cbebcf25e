//! A relay in front of a server, which cuts a connection at a chosen message.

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
    /// Lets PostgreSQL's transactions commit, and loses about one in `odds` of the answers that say so.
    pub(crate) fn start(server: SocketAddr, odds: u32) -> Self {
        Self::carrying(move |client, seed| {
            let mut dice = fastrand::Rng::with_seed(seed);
            let loses = |answer: &[u8]| tells_of_a_commit(answer) && dice.u32(..odds) == 0;
            carry(client, &TcpStream::connect(server)?, |_| false, loses)
        })
    }

    /// Loses the first request that holds these bytes, and then sets `has_cut`.
    pub(crate) fn cutting_once(server: SocketAddr, at: &'static [u8], has_cut: Arc<AtomicBool>) -> Self {
        Self::carrying(move |client, _| {
            let loses = |request: &[u8]| holds(request, at) && !has_cut.swap(true, Ordering::SeqCst);
            carry(client, &TcpStream::connect(server)?, loses, |_| false)
        })
    }

    fn carrying(carry: impl Fn(&TcpStream, u64) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let relay = Self { port: Port::reserve(), closed: Arc::default() };
        let listener = TcpListener::bind(relay.address()).expect("a reserved port");
        let (closed, carry) = (Arc::clone(&relay.closed), Arc::new(carry));
        thread::spawn(move || {
            let clients = listener.incoming().flatten().take_while(|_| !closed.load(Ordering::SeqCst));
            for (client, number) in clients.zip(0..) {
                let carry = Arc::clone(&carry);
                thread::spawn(move || carry(&client, number));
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

fn carry(
    client: &TcpStream,
    server: &TcpStream,
    loses_request: impl FnMut(&[u8]) -> bool + Send,
    loses_answer: impl FnMut(&[u8]) -> bool,
) -> io::Result<()> {
    thread::scope(|scope| {
        scope.spawn(|| pass_on(client, server, loses_request));
        pass_on(server, client, loses_answer)
    })
}

fn pass_on(mut from: &TcpStream, mut to: &TcpStream, mut loses: impl FnMut(&[u8]) -> bool) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = [0; 16 * 1024];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if loses(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both)
}

/// Whether a statement has completed and left no transaction open. It need not have been a `COMMIT`.
fn tells_of_a_commit(answer: &[u8]) -> bool {
    answer.ends_with(IDLE) && holds(answer, COMPLETE)
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
