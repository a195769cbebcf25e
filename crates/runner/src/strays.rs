//! Frees the nodes that are held because a command could not be confirmed dead.

use std::convert::Infallible;
use std::time::Duration;

use drover_exec::Executor;
use drover_store::{Store, StoreError, Stray};
use futures_util::{StreamExt, stream};

const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_secs(5);
const STRAYS_AT_ONCE: usize = 16;

/// Keeps trying to end every stray, whoever left it. The executor must be a real one.
pub(crate) async fn kill_strays(store: &Store, executor: &dyn Executor) -> Infallible {
    loop {
        match store.strays().await {
            Ok(strays) => {
                let kill_stray =
                    |stray| async move { _ = kill_stray(store, executor, stray).await.inspect_err(note) };
                stream::iter(strays).for_each_concurrent(STRAYS_AT_ONCE, kill_stray).await;
            }
            Err(error) => note(&error),
        }
        tokio::time::sleep(PAUSE_BETWEEN_ROUNDS).await;
    }
}

async fn kill_stray(store: &Store, executor: &dyn Executor, stray: Stray) -> Result<(), StoreError> {
    if executor.kill_stray(&stray.whereabouts).await {
        store.clear_stray(&stray).await?;
        tracing::info!(node = stray.uid, "a command that may have been alive is confirmed dead");
    }
    Ok(())
}

fn note(error: &StoreError) {
    tracing::debug!(%error, "strays wait for the next round");
}
