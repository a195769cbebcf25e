//! How the API says no: a status, and a JSON body with one sentence.

use axum::Json;
use axum::body::to_bytes;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use drover_api::Problem;
use drover_runner::RunError;
use drover_store::StoreError;
use tokio::task::JoinError;

/// Far more than any of axum's own complaints has.
const MAX_COMPLAINT_BYTES: usize = 64 * 1024;

pub(super) type Answer<T> = Result<Json<T>, ApiError>;

#[derive(Clone, Debug)]
pub(super) struct ApiError(pub(super) StatusCode, pub(super) String);

impl ApiError {
    pub(super) fn bad_request(message: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, message.into())
    }

    pub(super) fn not_found(message: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, message.into())
    }

    pub(super) fn conflict(message: impl Into<String>) -> Self {
        Self(StatusCode::CONFLICT, message.into())
    }

    pub(super) fn internal(error: impl std::fmt::Display) -> Self {
        tracing::error!(%error, "an HTTP request failed");
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NoSuchDeployment(_) => Self::not_found(error.to_string()),
            _ if error.is_transient() => {
                Self(StatusCode::SERVICE_UNAVAILABLE, format!("the database is unavailable: {error}"))
            }
            _ => Self::internal(error),
        }
    }
}

impl From<RunError> for ApiError {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Store(error) => error.into(),
            _ => Self::internal(error),
        }
    }
}

impl From<JoinError> for ApiError {
    fn from(error: JoinError) -> Self {
        Self::internal(error)
    }
}

/// Gives axum's own rejections, which are plain text, the shape of all other errors.
pub(super) async fn as_problem(response: Response) -> Response {
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let complaint = to_bytes(body, MAX_COMPLAINT_BYTES).await.unwrap_or_default();
    let error = match &*complaint {
        [] => parts.status.to_string(),
        text => String::from_utf8_lossy(text).into_owned(),
    };
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    (parts, Json(Problem { error })).into_response()
}
