//! What a deployment's tasks have written into its project, as `fetch` does.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use drover_access::Account;
use drover_api::WrittenFile;
use drover_inventory::Bundle;
use drover_model::DeploymentId;
use serde::Deserialize;
use tokio::task::spawn_blocking;
use tokio_util::io::ReaderStream;
use utoipa::IntoParams;

use super::Api;
use super::error::{Answer, ApiError};
use super::subjects::{DeploymentPath, Named};

const MOST_LISTED: usize = 100_000;

struct Folder {
    root: PathBuf,
    account: Account,
    snapshot: Bundle,
}

/// List the files that a deployment's tasks have written into its project
///
/// They are on the machine of the daemon that ran it, until the deployment expires. A retry and a rollback share them.
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/files", tag = "playbooks", params(DeploymentPath),
    responses((status = OK, description = "By path", body = Vec<WrittenFile>)),
)]
pub(super) async fn list_files(State(api): State<Api>, Named(id): Named) -> Answer<Vec<WrittenFile>> {
    let Some(folder) = Folder::of(&api, id).await? else { return Ok(Json(Vec::new())) };
    Ok(Json(spawn_blocking(move || folder.account.act(|| folder.written())).await?))
}

#[derive(Deserialize, IntoParams)]
pub(super) struct FileQuery {
    /// As it is listed.
    path: String,
}

/// Read one of those files
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/file", tag = "playbooks", params(DeploymentPath, FileQuery),
    responses((status = OK, description = "Its content", content_type = "application/octet-stream")),
)]
pub(super) async fn read_file(
    State(api): State<Api>,
    Named(id): Named,
    Query(FileQuery { path }): Query<FileQuery>,
) -> Result<Body, ApiError> {
    let missing = ApiError::not_found(format!("deployment {} has written no file {path}", id.short()));
    let folder = Folder::of(&api, id).await?.ok_or_else(|| missing.clone())?;
    let file = spawn_blocking(move || folder.account.act(|| folder.open(&path))).await?.ok_or(missing)?;
    Ok(Body::from_stream(ReaderStream::new(tokio::fs::File::from_std(file))))
}

impl Folder {
    async fn of(api: &Api, id: DeploymentId) -> Result<Option<Self>, ApiError> {
        let (plan, runtime) = (api.daemon.store.plan(id).await?, api.daemon.planner.playbook_runtime());
        let find = move || {
            let Some((name, snapshot)) = drover_playbook::snapshot_of(&plan) else { return Ok(None) };
            let access = drover_playbook::setup_of(&plan).and_then(|setup| setup.access);
            let account = Account::find(access.as_ref().and_then(|it| it.account.as_deref()))
                .map_err(ApiError::internal)?;
            Ok(Some(Self { root: runtime.projects_of(&account).join(name), account, snapshot }))
        };
        spawn_blocking(find).await?
    }

    fn written(&self) -> Vec<WrittenFile> {
        let stored = HashMap::<_, _>::from_iter(self.snapshot.entries());
        let mut walk = ignore::WalkBuilder::new(&self.root);
        walk.standard_filters(false)
            .sort_by_file_path(Path::cmp)
            .filter_entry(|entry| entry.file_name() != "__pycache__");
        let file = |entry: ignore::DirEntry| {
            let about = entry.metadata().ok().filter(|about| about.is_file())?;
            let path = entry.path().strip_prefix(&self.root).ok()?.to_str()?;
            (!stored.contains_key(path)).then(|| WrittenFile { path: path.to_owned(), bytes: about.len() })
        };
        walk.build().flatten().filter_map(file).take(MOST_LISTED).collect()
    }

    /// No link leads anywhere else.
    fn open(&self, path: &str) -> Option<File> {
        let whole = self.root.canonicalize().ok()?.join(path);
        let is_plain =
            Path::new(path).is_relative() && whole.canonicalize().ok()?.as_os_str() == whole.as_os_str();
        let is_written = self.snapshot.entries().all(|(stored, _)| stored != path);
        (is_plain && is_written && whole.is_file()).then(|| File::open(whole).ok())?
    }
}
