//! Reads the journals of this process's playbooks to their callback plugins. No runner waits for that.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{DeploymentId, Event, Ledger};
use drover_playbook::{Audience, Callbacks, PlaybookRuntime, Printed};
use drover_runner::{Observer, patiently};
use drover_store::{Commit, Owner, Store};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, timeout};

use crate::evaluators::stored_file;

/// A helper's process ends once it has been idle for some minutes, and the plugins' state would go with it.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// After a crash, the plugins may hear this much again.
const MARKING_PAUSE: Duration = Duration::from_secs(1);

/// Its task, and what wakes that.
type Reader = (Arc<Notify>, JoinHandle<()>);
type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct CallbackReaders {
    shared: Arc<Shared>,
    readers: Mutex<HashMap<DeploymentId, Reader>>,
}

struct Shared {
    store: Store,
    owner: Owner,
    playbook_runtime: Arc<PlaybookRuntime>,
    audience: Audience,
    show: Box<dyn Fn(DeploymentId, Printed) + Send + Sync>,
}

impl CallbackReaders {
    pub fn new(
        (store, owner): (Store, Owner),
        playbook_runtime: Arc<PlaybookRuntime>,
        audience: Audience,
        show: impl Fn(DeploymentId, Printed) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let shared = Shared { store, owner, playbook_runtime, audience, show: Box::new(show) };
        Arc::new(Self { shared: Arc::new(shared), readers: Mutex::default() })
    }

    /// Waits until the plugins of the deployments that have ended have heard all.
    pub async fn finished(&self) {
        let readers = std::mem::take(&mut *self.readers.lock());
        for (wake, reader) in readers.into_values() {
            wake.notify_one();
            _ = reader.await;
        }
    }

    fn start(&self, ledger: &Ledger) {
        if ledger.plan().playbook().is_none() {
            return;
        }
        let (id, plan, shared) = (ledger.id(), Arc::clone(ledger.plan()), Arc::clone(&self.shared));
        let spawn = || {
            let wake = Arc::new(Notify::new());
            let woken = Arc::clone(&wake);
            let reader = async move {
                let has_any = spawn_blocking(move || {
                    drover_playbook::setup_of(&plan).is_some_and(|it| it.has_callbacks())
                });
                if has_any.await.unwrap_or(false)
                    && let Err(error) = shared.read(id, &woken).await
                {
                    tracing::warn!(deployment = id.short(), %error, "the callback plugins hear no more of this run");
                }
            };
            (wake, tokio::spawn(reader))
        };
        self.readers.lock().entry(id).or_insert_with(spawn);
    }
}

impl Observer for CallbackReaders {
    fn loaded(&self, ledger: &Ledger) {
        self.readers.lock().retain(|_, (_, reader)| !reader.is_finished());
        // One that waits for its turn must cost no process.
        if ledger.has_begun() {
            self.start(ledger);
        }
    }

    fn committed(&self, ledger: &Ledger, commit: &Commit, _took: Duration) {
        if commit.events.contains(&Event::Admitted) {
            self.start(ledger);
        }
        self.readers.lock().get(&ledger.id()).iter().for_each(|(wake, _)| wake.notify_one());
    }
}

impl Shared {
    async fn read(self: &Arc<Self>, id: DeploymentId, wake: &Notify) -> Result<(), Failure> {
        let (store, this) = (&self.store, Arc::clone(self));
        // As it was planned, since the journal has all that it has gained.
        let plan = patiently(|| store.plan(id)).await?;
        let open = move || {
            let files = |blob: &_| stored_file(&this.store, blob);
            Callbacks::open(id, plan, (&this.playbook_runtime, &files), this.audience)
        };
        let Some(mut callbacks) = spawn_blocking(open).await?? else { return Ok(()) };
        let told_before = patiently(|| store.callbacks_position(id)).await?;
        let (mut position, mut marked_at) = (0, Instant::now());
        loop {
            let is_ours =
                patiently(|| store.held(&self.owner)).await?.iter().any(|held| held.lease.deployment == id);
            let entries = patiently(|| store.entries_after(id, position)).await?;
            if entries.is_empty() && !is_ours {
                return Ok(());
            } else if entries.is_empty() && timeout(LONGEST_SILENCE, wake.notified()).await.is_ok() {
                continue;
            }
            position = entries.last().map_or(position, |last| last.position);
            let has_ended =
                entries.iter().flat_map(|entry| &entry.events).any(|it| matches!(it, Event::Ended { .. }));
            let tell = move || {
                for entry in &entries {
                    let is_repeat = entry.position <= told_before;
                    entry.events.iter().try_for_each(|event| callbacks.hear(entry.at, is_repeat, event))?;
                }
                callbacks.flush().map(|printed| (callbacks, printed))
            };
            let printed;
            (callbacks, printed) = spawn_blocking(tell).await??;
            (self.show)(id, printed);
            if has_ended || marked_at.elapsed() >= MARKING_PAUSE {
                patiently(|| store.mark_callbacks_position(id, position)).await?;
                marked_at = Instant::now();
            }
            if has_ended {
                return Ok(());
            }
        }
    }
}
