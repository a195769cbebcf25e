//! Gives a runner the evaluator of its playbook, and clears the projects' folders away afterwards.

use std::sync::Arc;

use async_trait::async_trait;
use drover_model::playbook::{Evaluator, Unready};
use drover_model::{Access, Blob, DeploymentId, Plan};
use drover_playbook::{PlaybookRuntime, ProjectFolder};
use drover_runner::{Evaluators, patiently};
use drover_store::{Life, Store};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

pub(crate) struct Playbooks {
    pub(crate) playbook_runtime: Arc<PlaybookRuntime>,
    pub(crate) store: Store,
    /// Those that keep snapshots in their own homes.
    pub(crate) accounts: Vec<String>,
}

/// For a thread that may block.
pub(crate) fn stored_file(store: &Store, blob: &Blob) -> Result<Vec<u8>, String> {
    Handle::current().block_on(patiently(|| store.blob(blob))).map_err(|error| error.to_string())
}

#[async_trait]
impl Evaluators for Playbooks {
    async fn prepare(
        &self,
        id: DeploymentId,
        plan: &Arc<Plan>,
    ) -> Result<Option<Box<dyn Evaluator>>, Unready> {
        let (plan, playbook_runtime, store) =
            (Arc::clone(plan), Arc::clone(&self.playbook_runtime), self.store.clone());
        let prepare = move || {
            drover_playbook::evaluator(id, &plan, &playbook_runtime, &|blob| stored_file(&store, blob))
        };
        spawn_blocking(prepare).await.map_err(|error| error.to_string())?
    }

    async fn tidy(&self) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut results = Vec::new();
        for account in self.accounts.iter().cloned().map(Some).chain([None]) {
            results.push(self.tidy_those_of(account).await);
        }
        results.into_iter().collect()
    }
}

impl Playbooks {
    async fn tidy_those_of(
        &self,
        account: Option<String>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let runtime = Arc::clone(&self.playbook_runtime);
        let access = Access { account, ..Access::default() };
        let account = spawn_blocking(move || runtime.credentials.recent_rights(&access)).await??.account;
        let (projects, lister) = (self.playbook_runtime.projects_of(&account), account.clone());
        let folders = spawn_blocking(move || lister.act(|| ProjectFolder::all_in(&projects))).await??;
        let tenants = Vec::from_iter(folders.iter().flat_map(|folder| folder.tenants.iter().copied()));
        let lives = self.store.lives(&tenants).await?;
        let tidy = move |folder: &ProjectFolder| {
            let lives = Vec::from_iter(folder.tenants.iter().filter_map(|tenant| lives.get(tenant).copied()));
            match lives[..] {
                [] => folder.remove(),
                _ if lives.contains(&Life::Active) => Ok(()),
                _ => folder.remove_snapshot(),
            }
        };
        // One that cannot be removed must not keep the others.
        let results =
            spawn_blocking(move || account.act(|| Vec::from_iter(folders.iter().map(tidy)))).await?;
        Ok(results.into_iter().collect::<std::io::Result<()>>()?)
    }
}
