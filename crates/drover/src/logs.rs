//! Logs go to standard error, as text or as JSON.

use std::time::Duration;

use anyhow::Context;
use drover_planner::{LogFormat, Settings};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::MakeWriter;

/// lapin and sqlx report each failed try, which drover itself says once, with the cause.
const QUIET_LIBRARIES: &str = "lapin=off,amq_protocol=off,tcp_stream=off,sqlx=error";
const MOST_QUEUED_LINES: usize = 16_384;
const PAUSE_BETWEEN_COUNTS: Duration = Duration::from_secs(10);

pub(crate) fn start(settings: &Settings, default_level: &str) -> anyhow::Result<()> {
    write_to(std::io::stderr, settings, default_level)
}

/// For a daemon, which must go on while nobody reads its log. Dropping the guard writes what is still queued.
pub(crate) fn start_queued(settings: &Settings, default_level: &str) -> anyhow::Result<WorkerGuard> {
    let queue = NonBlockingBuilder::default().buffered_lines_limit(MOST_QUEUED_LINES).lossy(true);
    let (queue, guard) = queue.finish(std::io::stderr());
    tokio::spawn(tell_of_losses(queue.error_counter()));
    write_to(queue, settings, default_level).map(|()| guard)
}

async fn tell_of_losses(counter: ErrorCounter) {
    let mut told = 0;
    loop {
        tokio::time::sleep(PAUSE_BETWEEN_COUNTS).await;
        let lines = counter.dropped_lines();
        if std::mem::replace(&mut told, lines) != lines {
            tracing::warn!(
                lines,
                "the log was not read in time, and has lost this many lines since the start"
            );
        }
    }
}

fn write_to(
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
    settings: &Settings,
    default_level: &str,
) -> anyhow::Result<()> {
    let level = settings.log_level.as_deref().unwrap_or(default_level);
    let filter = EnvFilter::try_new(format!("{QUIET_LIBRARIES},{level}")).context("log_level")?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(writer).with_target(false);
    match settings.log_format {
        LogFormat::Text => logs.with_ansi(console::colors_enabled_stderr()).init(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}
