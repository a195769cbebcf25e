//! Gives a runner the evaluator of its playbook.

use std::sync::Arc;

use async_trait::async_trait;
use drover_model::playbook::Evaluator;
use drover_model::{Blob, Plan};
use drover_playbook::Equipment;
use drover_runner::{Evaluators, patiently};
use drover_store::Store;
use tokio::runtime::Handle;

pub(crate) struct Playbooks {
    pub(crate) equipment: Arc<Equipment>,
    pub(crate) store: Store,
}

/// For a thread that may block.
pub(crate) fn stored_file(store: &Store, blob: &Blob) -> Result<Vec<u8>, String> {
    Handle::current().block_on(patiently(|| store.blob(blob))).map_err(|error| error.to_string())
}

#[async_trait]
impl Evaluators for Playbooks {
    async fn prepare(&self, plan: &Arc<Plan>) -> Result<Option<Box<dyn Evaluator>>, String> {
        if plan.playbook().is_none() {
            return Ok(None);
        }
        let (plan, equipment, store) = (Arc::clone(plan), Arc::clone(&self.equipment), self.store.clone());
        let prepare =
            move || drover_playbook::evaluator(&plan, &equipment, &|blob| stored_file(&store, blob));
        tokio::task::spawn_blocking(prepare).await.map_err(|error| error.to_string())?
    }
}
