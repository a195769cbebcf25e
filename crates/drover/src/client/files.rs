//! `drover files`: what a deployment's tasks have written on the daemon's machine.

use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover_api::{Deployment, WrittenFile};
use reqwest::Method;

use super::Client;
use crate::text;

impl Client {
    /// A playbook chooses the names, so they replace nothing, and by default go into a new folder.
    pub(super) async fn files(&self, name: &str, into: Option<PathBuf>, only_lists: bool) -> Result<()> {
        let Deployment { id, .. } = self.daemon.read(&["deployments", name]).await?;
        let mut files: Vec<WrittenFile> =
            self.daemon.read(&["deployments", &id.to_string(), "files"]).await?;
        let folder = into.unwrap_or_else(|| id.short().into());
        for file in files.iter_mut().filter(|_| !only_lists) {
            let is_within =
                Path::new(&file.path).components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_within, "the daemon names {:?}, which lies outside the folder", file.path);
            let copy = folder.join(&file.path);
            self.download(&id.to_string(), &file.path, &copy)
                .await
                .with_context(|| copy.display().to_string())?;
            file.path = copy.display().to_string();
        }
        self.show(&files, |files| match &files[..] {
            [] => format!("Deployment {} has written no file on this daemon's machine.", id.short()),
            _ => text::table(
                ["BYTES", "FILE"],
                files.iter().map(|file| [file.bytes.to_string(), text::line(&file.path)]),
            ),
        })
    }

    /// The copy appears whole or not at all, and only its user can read it.
    async fn download(&self, id: &str, path: &str, copy: &Path) -> Result<()> {
        let route = self.daemon.route(&["deployments", id, "file"]).with("path", Some(path));
        let mut response = self.daemon.send(self.daemon.request(Method::GET, route)).await?;
        let folder = copy.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        while let Some(piece) = response.chunk().await? {
            new.write_all(&piece)?;
        }
        // Fetching the same again is no mistake.
        if fs::read(copy).is_ok_and(|present| fs::read(&new).is_ok_and(|fetched| fetched == present)) {
            return Ok(());
        }
        new.persist_noclobber(copy).map(drop).context("it is not replaced; choose another folder with --into")
    }
}
