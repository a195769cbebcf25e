//! Accepts connections, and bounds what those can take that have shown no token yet.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// A connection that has not sent a whole head for this long is closed, an idle one too.
const HEAD_DEADLINE: Duration = Duration::from_secs(10);
const MOST_CONNECTIONS: u64 = 4096;
/// Nodes may have half of the open files, and the database and the broker need some too.
const SHARE_OF_FILES: u64 = 4;

pub(crate) async fn serve(mut listener: TcpListener, router: Router) -> Infallible {
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let most = (files / SHARE_OF_FILES).clamp(1, MOST_CONNECTIONS) as usize;
    let mut open = JoinSet::new();
    loop {
        tokio::select! {
            (stream, _) = Listener::accept(&mut listener), if open.len() < most => {
                // A small event must not wait for the acknowledgement of the one before.
                _ = stream.set_nodelay(true);
                let service = TowerToHyperService::new(router.clone());
                let mut http = http1::Builder::new();
                http.timer(TokioTimer::new()).header_read_timeout(HEAD_DEADLINE);
                open.spawn(http.serve_connection(TokioIo::new(stream), service));
            }
            Some(_closed) = open.join_next() => {}
        }
    }
}
