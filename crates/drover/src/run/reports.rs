//! `--reports`: the wire reports, one JSON object a line.

use std::path::Path;

use anyhow::Context;
use async_trait::async_trait;
use drover_runner::{SendError, Sink};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;

pub(super) struct ReportFile {
    /// None once writing has failed.
    file: Mutex<Option<Box<dyn AsyncWrite + Send + Unpin>>>,
}

pub(super) fn is_standard_output(path: &Path) -> bool {
    path == "-"
}

impl ReportFile {
    /// Appends, so that a continued run adds to what the killed one wrote.
    pub(super) async fn open(path: &Path) -> anyhow::Result<Self> {
        let file: Box<dyn AsyncWrite + Send + Unpin> = if is_standard_output(path) {
            Box::new(tokio::io::stdout())
        } else {
            let opened = tokio::fs::File::options().create(true).append(true).open(path).await;
            Box::new(opened.with_context(|| format!("cannot write reports to {}", path.display()))?)
        };
        Ok(Self { file: Mutex::new(Some(file)) })
    }
}

#[async_trait]
impl Sink for ReportFile {
    /// A pipe that has closed will not open again, so a failure ends the reports and not the run.
    async fn send(&self, report: &[u8]) -> Result<(), SendError> {
        let mut slot = self.file.lock().await;
        let Some(file) = slot.as_mut() else {
            return Ok(());
        };
        let written = async {
            file.write_all(&[report, b"\n"].concat()).await?;
            file.flush().await
        };
        if let Err(error) = written.await {
            tracing::error!(%error, "no further report is written");
            *slot = None;
        }
        Ok(())
    }
}
