//! How many connections this machine can afford.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Semaphore;

/// Three pipes, and the handle on the process.
const FILES_PER_CONNECTION: u64 = 4;

/// How many of the `wanted` connections fit the limits, once the soft limit on files is as high as they need.
pub(super) fn affordable(wanted: usize) -> usize {
    let files = getrlimit(Resource::Nofile);
    let needed =
        (wanted as u64).saturating_mul(2 * FILES_PER_CONNECTION).min(files.maximum.unwrap_or(u64::MAX));
    if files.current.is_some_and(|current| current < needed) {
        let _stays_lower = setrlimit(Resource::Nofile, Rlimit { current: Some(needed), ..files });
    }
    // Half of each limit is left to the rest of the process: databases, clients, threads and local tasks.
    let half_of = |resource| getrlimit(resource).current.unwrap_or(u64::MAX) / 2;
    let fitting = (half_of(Resource::Nofile) / FILES_PER_CONNECTION).min(half_of(Resource::Nproc));
    wanted.min(usize::try_from(fitting).unwrap_or(usize::MAX)).clamp(1, Semaphore::MAX_PERMITS)
}
