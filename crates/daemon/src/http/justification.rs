//! Who acts and why, and on which terms a deployment is asked for.

use axum::Json;
use axum::extract::{FromRequest, Request};
use drover_api::{Caller, Justification, Permission};
use drover_model::Terms;
use drover_store::Signature;
use serde::de::DeserializeOwned;

use super::Api;
use super::error::ApiError;

const MAX_REASON_BYTES: usize = 4096;
pub(super) const MAX_NAME_BYTES: usize = 255;

/// The caller, and the body, which may be left out.
pub(super) struct Asked<T>(pub(super) Caller, pub(super) T);

pub(super) struct Justified {
    pub(super) is_operator: bool,
    pub(super) signature: Signature,
    pub(super) hold: Option<String>,
    pub(super) after_host: bool,
}

/// As [`Justified`], for an action that takes only a reason and a key.
pub(super) struct Signed(pub(super) Signature);

impl<T: DeserializeOwned + Default> FromRequest<Api> for Asked<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Api) -> Result<Self, ApiError> {
        let caller = request
            .extensions()
            .get()
            .cloned()
            .ok_or_else(|| ApiError::internal("the route has no guard"))?;
        let body = Option::<Json<T>>::from_request(request, api).await;
        Ok(Self(
            caller,
            body.map_err(|rejection| ApiError(rejection.status(), rejection.body_text()))?
                .unwrap_or_default()
                .0,
        ))
    }
}

impl FromRequest<Api> for Justified {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Api) -> Result<Self, ApiError> {
        let Asked(caller, Justification { reason, key, hold, after_host }) =
            Asked::from_request(request, api).await?;
        Ok(Self {
            is_operator: caller.may(Permission::Operate, None),
            signature: sign(caller, reason, key)?,
            hold: bounded("hold", hold, MAX_NAME_BYTES)?,
            after_host,
        })
    }
}

impl FromRequest<Api> for Signed {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Api) -> Result<Self, ApiError> {
        match Justified::from_request(request, api).await? {
            Justified { signature, hold: None, after_host: false, .. } => Ok(Self(signature)),
            _ => Err(ApiError::bad_request("this action takes only a reason and a key")),
        }
    }
}

pub(super) fn sign(
    caller: Caller,
    reason: Option<String>,
    key: Option<String>,
) -> Result<Signature, ApiError> {
    Ok(Signature {
        actor: caller.name,
        aliases: caller.aliases,
        reason: bounded("reason", reason, MAX_REASON_BYTES)?,
        key: bounded("key", key, MAX_NAME_BYTES)?,
    })
}

pub(super) fn terms(signature: &Signature, overrides: Vec<String>) -> Result<Terms, ApiError> {
    if !overrides.is_empty() && signature.reason.is_none() {
        return Err(ApiError::bad_request("overriding a guard needs a reason"));
    }
    Ok(Terms { submitter: Some(signature.actor.clone()), overrides, ..Terms::default() })
}

/// Blank text counts as none.
pub(super) fn bounded(
    what: &str,
    text: Option<String>,
    max_bytes: usize,
) -> Result<Option<String>, ApiError> {
    match text.as_deref().map(str::trim) {
        None | Some("") => Ok(None),
        Some(text) if text.len() <= max_bytes => Ok(Some(text.to_owned())),
        Some(_) => Err(ApiError::bad_request(format!("the {what} is longer than {max_bytes} bytes"))),
    }
}
