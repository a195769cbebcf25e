//! Waiting for conditions instead of for fixed times.

use std::time::{Duration, Instant};

/// Long enough for a loaded machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(120);

const PAUSE: Duration = Duration::from_millis(20);

/// What a condition answers: `true`, or `Some` value to hand to the waiter.
pub trait Awaited {
    type Value;

    fn arrived(self) -> Option<Self::Value>;
}

impl Awaited for bool {
    type Value = ();

    fn arrived(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Awaited for Option<T> {
    type Value = T;

    fn arrived(self) -> Option<T> {
        self
    }
}

/// Polls `condition` until it holds, and panics naming `what` after [`PATIENCE`], or the seconds in the variable of that name.
#[track_caller]
pub fn wait_for<A: Awaited>(what: &str, condition: impl FnMut() -> A) -> A::Value {
    let chosen = std::env::var("PATIENCE").ok().and_then(|seconds| seconds.parse().ok());
    wait_within(chosen.map_or(PATIENCE, Duration::from_secs), what, condition)
}

/// [`wait_for`] with a limit of the caller's choice.
#[track_caller]
pub fn wait_within<A: Awaited>(limit: Duration, what: &str, mut condition: impl FnMut() -> A) -> A::Value {
    let began = Instant::now();
    loop {
        if let Some(value) = condition().arrived() {
            return value;
        }
        assert!(began.elapsed() < limit, "waited {limit:?} for {what}");
        std::thread::sleep(PAUSE);
    }
}

/// [`wait_for`] for asynchronous tests, whose other tasks must run meanwhile.
pub async fn wait_for_async<A: Awaited>(what: &str, mut condition: impl AsyncFnMut() -> A) -> A::Value {
    let began = Instant::now();
    loop {
        if let Some(value) = condition().await.arrived() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        tokio::time::sleep(PAUSE).await;
    }
}

/// Watches for a second, and panics if `condition` stops holding. It is for things that must not happen, which no
/// event confirms. A slow machine can only make it pass.
#[track_caller]
pub fn stays(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(1) {
        assert!(condition(), "it did not stay true that {what}");
        std::thread::sleep(PAUSE * 5);
    }
}
