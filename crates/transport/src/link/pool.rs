//! Keeps one connection a route, and no more in all than this machine can afford.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use drover_access::{Credentials, Rights};
use drover_model::Target;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::{HASTE, Link};
use super::limits::affordable;
use super::login::{Session, log_in};
use super::obstacle::{LoginError, Obstacle};
use super::route::Route;
use crate::settings::{Settings, seconds};

/// A login that takes longer is waiting for a silent node, and must not hold up the others.
const HANDSHAKE_TURN: Duration = Duration::from_secs(2);
/// For how long a server may keep dropping new connections before it counts as unreachable.
const DROP_LIMIT: Duration = Duration::from_secs(12);
const CLOSING_LIMIT: Duration = Duration::from_secs(3);
const LARGE_RESULTS_AT_ONCE: usize = 4;
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_factor(1.5)
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();

pub struct Pool {
    pub settings: Settings,
    credentials: Arc<Credentials>,
    lines: Mutex<HashMap<Route, Arc<Line>>>,
    /// The routes whose last login failed.
    failing: Mutex<HashSet<Route>>,
    slots: Semaphore,
    /// One permit for each slot that is wanted. Whoever takes a permit gives up a connection.
    demands: Semaphore,
    waiting: AtomicUsize,
    handshakes: Semaphore,
    open: AtomicUsize,
    /// One permit for each large result that may be on its way here.
    pub(crate) large_results: Semaphore,
    pub shutdown: CancellationToken,
}

/// A connection, from the request for it to its end.
struct Line {
    route: Route,
    rights: Rights,
    login: watch::Sender<Option<Result<Arc<Link>, LoginError>>>,
    usage: watch::Sender<Usage>,
    /// Its process has ended, if it ever had one.
    gone: CancellationToken,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    users: usize,
    /// It may go beyond the bound.
    urgent: bool,
    /// It counts against the bound, so closing it makes room.
    has_slot: bool,
    /// It closes as soon as it has no user.
    retired: bool,
}

/// Keeps a connection from being closed as idle.
pub struct Loan {
    link: Arc<Link>,
    user: User,
}

struct User(Arc<Line>);

impl Pool {
    pub fn new(settings: Settings, credentials: Arc<Credentials>) -> Self {
        Self {
            lines: Mutex::default(),
            failing: Mutex::default(),
            slots: Semaphore::new(affordable(settings.max_connections.get())),
            demands: Semaphore::new(0),
            waiting: AtomicUsize::new(0),
            handshakes: Semaphore::new(settings.max_handshakes.get().min(Semaphore::MAX_PERMITS)),
            open: AtomicUsize::new(0),
            large_results: Semaphore::new(LARGE_RESULTS_AT_ONCE),
            shutdown: CancellationToken::new(),
            settings,
            credentials,
        }
    }

    pub async fn rights(&self, target: &Target) -> Result<Rights, LoginError> {
        self.credentials.rights_for(target).await.map_err(LoginError::refused)
    }

    pub fn connections(&self) -> usize {
        self.open.load(Ordering::Relaxed)
    }

    /// For a caller that knows no uid. Any connection to the target will do, and one that exists saves a login.
    pub fn route_to(&self, target: &Target) -> Route {
        let known = self.lines.lock().keys().find(|route| route.target == *target).cloned();
        known.unwrap_or_else(|| Route { uid: None, target: target.clone() })
    }

    pub(crate) fn is_failing(&self, route: &Route) -> bool {
        self.failing.lock().contains(route)
    }

    /// Waits for room, and then logs in once, unless the route has a connection.
    pub(crate) async fn lend(self: &Arc<Self>, route: &Route) -> Result<Loan, LoginError> {
        self.lend_with(route, route.target.is_local()).await
    }

    /// For a caller that holds another loan. If it waited for room, all might end up waiting for each other.
    pub async fn lend_second(self: &Arc<Self>, route: &Route) -> Result<Loan, LoginError> {
        self.lend_with(route, true).await
    }

    /// A connection that has just answered. An old one may lead to a node that is long gone.
    pub async fn lend_live(self: &Arc<Self>, route: &Route) -> Result<Loan, LoginError> {
        let asked_at = Instant::now();
        let link = self.lend(route).await?;
        if link.silence() < asked_at.elapsed() || link.ask(":", HASTE).await.is_ok() {
            return Ok(link);
        }
        drop(link);
        self.lend(route).await
    }

    /// Waits until another route needs the room. The caller must then drop its loan.
    pub(crate) async fn crowded_out(&self, loan: &Loan) {
        self.demanded(&loan.user.0).await;
        self.retire(&loan.user.0, |_| true);
    }

    /// Gives the route a new connection. If it can have none, as after a change of sshd's rules, the loan's serves on.
    pub(crate) async fn renew(self: &Arc<Self>, loan: &Loan) {
        let old = &loan.user.0;
        self.retire(old, |_| true);
        if self.lend_second(&old.route).await.is_err() {
            loan.tell("keep_login");
            self.failing.lock().remove(&old.route);
            old.usage.send_modify(|usage| usage.retired = false);
            self.lines.lock().insert(old.route.clone(), Arc::clone(old));
        }
    }

    /// Ends the route's connection once nobody uses it, and waits a moment for that.
    pub(crate) async fn close(&self, route: &Route) {
        let Some(line) = self.lines.lock().get(route).cloned() else { return };
        self.retire(&line, |_| true);
        let _still_in_use = timeout(CLOSING_LIMIT, line.gone.cancelled()).await;
    }

    async fn lend_with(self: &Arc<Self>, route: &Route, urgent: bool) -> Result<Loan, LoginError> {
        let user = self.join(route, self.rights(&route.target).await?, urgent);
        let mut login = user.0.login.subscribe();
        let result = login.wait_for(Option::is_some).await.ok().and_then(|login| login.clone());
        let link = result.expect("the user keeps the sender alive until there is a result")?;
        Ok(Loan { link, user })
    }

    fn join(self: &Arc<Self>, route: &Route, rights: Rights, urgent: bool) -> User {
        let mut lines = self.lines.lock();
        let is_usable = |line: &&Arc<Line>| !matches!(&*line.login.borrow(), Some(Ok(link)) if link.closed.is_cancelled());
        // A local shell hands its variables on to each task, so it must not outlast a rotation.
        let is_outdated = |line: &&Arc<Line>| {
            route.target.is_local() && line.rights.values.environment != rights.values.environment
        };
        let outdated = lines.get(route).filter(is_outdated);
        outdated.iter().for_each(|line| line.usage.send_modify(|usage| usage.retired = true));
        let known = lines.get(route).filter(|line| is_usable(line) && !is_outdated(line)).cloned();
        let line = known.clone().unwrap_or_else(|| {
            Arc::new(Line {
                route: route.clone(),
                rights,
                login: watch::Sender::new(None),
                usage: watch::Sender::default(),
                gone: CancellationToken::new(),
            })
        });
        line.usage.send_modify(|usage| {
            *usage = Usage { users: usage.users + 1, urgent: usage.urgent || urgent, ..*usage }
        });
        if known.is_none() {
            lines.insert(route.clone(), line.clone());
            tokio::spawn(self.clone().keep(line.clone()));
        }
        User(line)
    }

    /// Takes the line out of the pool if `may` says so, which it does under the lock that new users need.
    fn retire(&self, line: &Arc<Line>, may: impl Fn(Usage) -> bool) -> bool {
        let mut lines = self.lines.lock();
        let retiring = may(*line.usage.borrow());
        if retiring {
            line.usage.send_modify(|usage| usage.retired = true);
            if lines.get(&line.route).is_some_and(|listed| Arc::ptr_eq(listed, line)) {
                lines.remove(&line.route);
            }
        }
        retiring
    }

    /// The life of one connection.
    async fn keep(self: Arc<Self>, line: Arc<Line>) {
        let _gone = line.gone.clone().drop_guard();
        let slot = tokio::select! {
            biased;
            () = line.until(|usage| usage.urgent) => None,
            () = self.abandoned(&line) => return,
            slot = self.slot() => slot,
        };
        line.usage.send_modify(|usage| usage.has_slot = slot.is_some());
        let Some(login) = self.log_in(&line).await else { return };
        let session = match login {
            Ok(session) => session,
            Err(error) => {
                self.failing.lock().insert(line.route.clone());
                self.retire(&line, |_| true);
                line.login.send_replace(Some(Err(error)));
                return;
            }
        };
        self.failing.lock().remove(&line.route);
        let (link, work) = Link::open(session);
        self.open.fetch_add(1, Ordering::Relaxed);
        line.login.send_replace(Some(Ok(link.clone())));
        tokio::join!(work, async {
            tokio::select! {
                () = link.closed.cancelled() => {}
                () = self.shutdown.cancelled() => {}
                () = self.unneeded(&line) => {}
            }
            self.retire(&line, |_| true);
            link.closed.cancel();
        });
        self.open.fetch_sub(1, Ordering::Relaxed);
    }

    async fn slot(&self) -> Option<SemaphorePermit<'_>> {
        if let Ok(slot) = self.slots.try_acquire() {
            return Some(slot);
        }
        let _demand = Demand::new(self);
        self.slots.acquire().await.ok()
    }

    /// Tries again where the node is not to blame. None if nobody wants the connection any more.
    async fn log_in(&self, line: &Arc<Line>) -> Option<Result<Session, LoginError>> {
        let mut first_drop = None;
        for pause in PAUSES.build() {
            let turn = if line.route.target.is_local() { None } else { self.handshakes.acquire().await.ok() };
            if self.retire(line, |usage| usage.users == 0) {
                return None;
            }
            let mut login = std::pin::pin!(log_in(&line.route.target, &line.rights, &self.settings));
            let early = timeout(HANDSHAKE_TURN, &mut login).await;
            drop(turn);
            let result = match early {
                Ok(result) => result,
                Err(_) => login.await,
            };
            match result.as_ref().map_err(|error| (&error.kind, error)) {
                Err((Obstacle::Dropped, _))
                    if first_drop.get_or_insert_with(Instant::now).elapsed() < DROP_LIMIT =>
                {
                    sleep(pause).await;
                }
                Err((Obstacle::Shortage, error)) => {
                    tracing::warn!(%error, "this machine is short of resources; a connection has to wait");
                    let _demand = Demand::new(self);
                    sleep(pause).await;
                }
                _ => return Some(result),
            }
        }
        None
    }

    async fn abandoned(&self, line: &Arc<Line>) {
        while !self.retire(line, |usage| usage.users == 0) {
            line.until(|usage| usage.users == 0).await;
        }
    }

    /// Idle connections queue for demands, so the one that has been idle longest goes first.
    async fn unneeded(&self, line: &Arc<Line>) {
        let mut usage = line.usage.subscribe();
        loop {
            let Usage { users, retired, .. } = *usage.borrow_and_update();
            let was_demanded = tokio::select! {
                biased;
                _ = usage.changed() => continue,
                () = async {}, if users == 0 && retired => return,
                () = self.demanded(line), if users == 0 => true,
                () = sleep(seconds(self.settings.idle_seconds)), if users == 0 => false,
            };
            if self.retire(line, |usage| usage.users == 0) {
                return;
            }
            self.demands.add_permits(was_demanded.into());
        }
    }

    async fn demanded(&self, line: &Line) {
        let has_slot = line.usage.borrow().has_slot;
        if has_slot && let Ok(demand) = self.demands.acquire().await {
            return demand.forget();
        }
        std::future::pending().await
    }
}

/// Asks the open connections for room, for as long as it lives.
struct Demand<'a>(&'a Pool);

impl<'a> Demand<'a> {
    fn new(pool: &'a Pool) -> Self {
        pool.waiting.fetch_add(1, Ordering::SeqCst);
        pool.demands.add_permits(1);
        Self(pool)
    }
}

impl Drop for Demand<'_> {
    fn drop(&mut self) {
        let others = self.0.waiting.fetch_sub(1, Ordering::SeqCst) - 1;
        self.0.demands.forget_permits(self.0.demands.available_permits().saturating_sub(others).min(1));
    }
}

impl Line {
    async fn until(&self, condition: impl FnMut(&Usage) -> bool) {
        let _sender_is_ours = self.usage.subscribe().wait_for(condition).await.is_ok();
    }
}

impl Drop for User {
    fn drop(&mut self) {
        self.0.usage.send_modify(|usage| usage.users -= 1);
    }
}

impl Deref for Loan {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.link
    }
}
