//! Logs go to standard error, as text or as JSON.

use anyhow::Context;
use drover_planner::{LogFormat, Settings};
use tracing_subscriber::EnvFilter;

/// lapin and sqlx report each failed try, which drover itself says once, with the cause.
const QUIET_LIBRARIES: &str = "lapin=off,amq_protocol=off,tcp_stream=off,sqlx=error";

pub(crate) fn start(settings: &Settings, default_level: &str) -> anyhow::Result<()> {
    let level = settings.log_level.as_deref().unwrap_or(default_level);
    let filter = EnvFilter::try_new(format!("{QUIET_LIBRARIES},{level}")).context("log_level")?;
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match settings.log_format {
        LogFormat::Text => logs.with_ansi(console::colors_enabled_stderr()).init(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}
