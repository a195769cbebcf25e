//! The HTTP API.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::handle::Handle;

pub(crate) async fn serve(listener: TcpListener, handle: Arc<Handle>) -> std::io::Result<()> {
    let routes = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness));
    axum::serve(listener, routes.with_state(handle)).await
}

async fn readiness(State(handle): State<Arc<Handle>>) -> (StatusCode, String) {
    match handle.health.faults() {
        faults if faults.is_empty() => (StatusCode::OK, "ready\n".to_owned()),
        faults => (StatusCode::SERVICE_UNAVAILABLE, faults.join("\n") + "\n"),
    }
}
