//! Ports that parallel tests cannot take from each other.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};

/// Below the ports that Linux gives to outgoing connections, so that a server finds its own free on a restart.
const RANGE: Range<u16> = 20_000..32_000;

/// A TCP port, reserved among all tests on the machine until it is dropped. It refuses connections until
/// something listens on it.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// An abstract socket's name is a machine-wide lock that leaves no file behind.
    _lock: UnixDatagram,
}

impl Port {
    pub fn reserve() -> Self {
        let offset = fastrand::usize(..RANGE.len());
        RANGE.cycle().skip(offset).take(RANGE.len()).find_map(Self::try_reserve).expect("a free port")
    }

    fn try_reserve(number: u16) -> Option<Self> {
        let name = net::SocketAddr::from_abstract_name(format!("drover-test-port-{number}")).ok()?;
        let lock = UnixDatagram::bind_addr(&name).ok()?;
        // No trial listener, which a child that is forked meanwhile would keep open.
        Some(Self { number, _lock: lock }).filter(|port| !port.is_open())
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }

    pub fn is_open(&self) -> bool {
        TcpStream::connect(self.address()).is_ok()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
