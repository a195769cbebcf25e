//! A slow link to a test host. The kernel's `netem` is not everywhere.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// An address on loopback that leads to `far_end`, for as long as the process lives.
pub(crate) fn relay(far_end: SocketAddr, round_trip: Duration) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
    let address = listener.local_addr().expect("it is bound");
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(far_end).expect("the host");
            let copy = |stream: &TcpStream| stream.try_clone().expect("a free descriptor");
            pass_on(copy(&near), copy(&far), round_trip / 2);
            pass_on(far, near, round_trip / 2);
        }
    });
    address
}

/// It goes on reading while earlier pieces wait, so that the delay does not limit the rate.
fn pass_on(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (sender, pieces) = mpsc::channel();
    to.set_nodelay(true).expect("an open socket");
    thread::spawn(move || {
        let mut piece = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut piece) {
            _ = sender.send((Instant::now() + delay, piece[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, piece) in pieces {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            _ = to.write_all(&piece);
        }
        _ = to.shutdown(Shutdown::Write);
    });
}
