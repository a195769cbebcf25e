//! Which of the daemon's connections are down, and why.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Link {
    Database,
    /// Whether the database takes writes.
    Writes,
    /// Whether the master key is there, under which new requests are stored.
    Key,
    Requests,
    Reports,
    LastReports,
    /// The connections that carry the letters of zones are numbered.
    Zone(usize),
}

impl Link {
    pub(crate) const OF_THE_DATABASE: [Self; 2] = [Self::Database, Self::Writes];
    pub(crate) const OF_THE_BROKER: [Self; 3] = [Self::Requests, Self::Reports, Self::LastReports];

    fn name(self) -> &'static str {
        match self {
            Self::Database => "database",
            Self::Writes => "database (writes)",
            Self::Key => "master key",
            Self::LastReports => "broker (final reports)",
            Self::Requests => "broker (requests)",
            Self::Reports => "broker (reports)",
            Self::Zone(_) => "broker (zones)",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Health {
    faults: watch::Sender<BTreeMap<Link, String>>,
}

impl Health {
    /// Each of `links` is down until it is reported up.
    pub(crate) fn new(links: &[Link]) -> Self {
        let health = Self { faults: watch::Sender::default() };
        links.iter().for_each(|&link| health.await_first_try(link));
        health
    }

    pub(crate) fn await_first_try(&self, link: Link) {
        self.faults.send_modify(|faults| _ = faults.insert(link, "not connected yet".to_owned()));
    }

    pub(crate) fn up(&self, link: Link) {
        if self.faults.send_if_modified(|faults| faults.remove(&link).is_some()) {
            tracing::info!("{} is up", link.name());
        }
    }

    /// Logs a cause once, however often the link is tried.
    pub(crate) fn down(&self, link: Link, cause: impl ToString) {
        let cause = cause.to_string();
        if self.faults.send_if_modified(|faults| faults.insert(link, cause.clone()).as_ref() != Some(&cause))
        {
            tracing::warn!(cause, "{} is down; retrying", link.name());
        }
    }

    pub(crate) fn note(&self, link: Link, tried: Result<(), impl ToString>) {
        tried.map_or_else(|cause| self.down(link, cause), |()| self.up(link));
    }

    /// One line for each link that is down. None means ready.
    pub(crate) fn faults(&self) -> Vec<String> {
        let mut faults = Vec::from_iter(
            self.faults.borrow().iter().map(|(link, cause)| format!("{}: {cause}", link.name())),
        );
        faults.dedup();
        faults
    }

    pub(crate) fn are_up(&self, links: &[Link]) -> bool {
        let faults = self.faults.borrow();
        !links.iter().any(|link| faults.contains_key(link))
    }

    pub(crate) async fn await_up(&self, links: &[Link]) {
        _ = self
            .faults
            .subscribe()
            .wait_for(|faults| !links.iter().any(|link| faults.contains_key(link)))
            .await;
    }

    pub(crate) async fn await_down(&self, link: Link) {
        _ = self.faults.subscribe().wait_for(|faults| faults.contains_key(&link)).await;
    }

    pub(crate) fn changes(&self) -> watch::Receiver<impl Sized + use<>> {
        self.faults.subscribe()
    }

    pub(crate) async fn ready(&self) {
        _ = self.faults.subscribe().wait_for(BTreeMap::is_empty).await;
    }
}

/// The answer of `/readyz`.
pub(crate) fn readiness(faults: &[String]) -> (StatusCode, String) {
    match faults {
        [] => (StatusCode::OK, "ready\n".to_owned()),
        _ => (StatusCode::SERVICE_UNAVAILABLE, faults.join("\n") + "\n"),
    }
}
