//! The routes by which people get a token. They need none.

use axum::Json;
use axum::extract::{Path, State};
use drover_api::{Session, SignInFinish, SignInRequest, SignInStart};
use futures_util::future::join_all;
use serde::Deserialize;
use utoipa::IntoParams;

use super::error::{Answer, ApiError};
use super::{Api, identity};
use crate::issuers::Issuer;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct IssuerPath {
    /// A provider's name in the settings.
    name: String,
}

/// List the providers at which people can sign in
#[utoipa::path(
    get, path = "/api/v1/sign-in", tag = "sign-in", security(()),
    responses((status = OK, description = "By name", body = Vec<drover_api::Issuer>)),
)]
pub(super) async fn list_issuers(State(api): State<Api>) -> Json<Vec<drover_api::Issuer>> {
    let are_for_people = join_all(api.issuers.iter().map(Issuer::is_for_people)).await;
    let listed = api.issuers.iter().zip(are_for_people).filter(|(_, is_for_people)| *is_for_people);
    Json(listed.map(|(issuer, _)| drover_api::Issuer { name: issuer.name.clone() }).collect())
}

/// Begin to sign in
#[utoipa::path(
    post, path = "/api/v1/sign-in/{name}/start", tag = "sign-in", security(()), params(IssuerPath), request_body = SignInRequest,
    responses((status = OK, description = "Where to send the browser", body = SignInStart)),
)]
pub(super) async fn start(
    State(api): State<Api>,
    Path(path): Path<IssuerPath>,
    Json(asked): Json<SignInRequest>,
) -> Answer<SignInStart> {
    named(&api, &path)?
        .start(asked.redirect_uri)
        .await
        .map(Json)
        .map_err(|error| identity::refuse(&api, error))
}

/// Get a token for the code that the browser has brought back, or for a refresh token
#[utoipa::path(
    post, path = "/api/v1/sign-in/{name}/finish", tag = "sign-in", security(()), params(IssuerPath), request_body = SignInFinish,
    responses((status = OK, description = "The token, and whose it is", body = Session)),
)]
pub(super) async fn finish(
    State(api): State<Api>,
    Path(path): Path<IssuerPath>,
    Json(asked): Json<SignInFinish>,
) -> Answer<Session> {
    named(&api, &path)?.finish(asked).await.map(Json).map_err(|error| identity::refuse(&api, error))
}

fn named<'a>(api: &'a Api, IssuerPath { name }: &IssuerPath) -> Result<&'a Issuer, ApiError> {
    let found = api.issuers.iter().find(|issuer| issuer.name == *name);
    found.ok_or_else(|| ApiError::not_found(format!("there is no provider {name} for signing in")))
}
