//! From the names in a path or query to what they stand for.

use std::str::FromStr;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use drover_api::{Caller, Permission};
use drover_model::DeploymentId;
use drover_query::NodeRow;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::Api;
use super::access::{Need, require};
use super::error::ApiError;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct DeploymentPath {
    /// A deployment's id, a unique prefix of it, or its `task_uuid`.
    id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct NodePath {
    /// A node's uid.
    pub(super) uid: String,
}

/// The deployment that the path names. One that the caller may not see does not exist.
pub(super) struct Named(pub(super) DeploymentId);

/// The deployment that the path names, and one of its nodes.
pub(super) struct Member(pub(super) DeploymentId, pub(super) NodeRow);

impl FromRequestParts<Api> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        let DeploymentPath { id: name } = path(parts).await?;
        let guarded = parts.extensions.get::<Caller>().zip(parts.extensions.get::<Need>());
        let (caller, need) = guarded.ok_or_else(|| ApiError::internal("the route has no guard"))?;
        let (store, mut visible) = (&api.daemon.store, Vec::new());
        for id in store.find(&name).await? {
            let job = if caller.may(need.permission(), None) { None } else { store.job_of(id).await? };
            visible.extend(caller.may(Permission::Read, job.as_deref()).then_some((id, job)));
        }
        match &visible[..] {
            [] => Err(ApiError::not_found(format!("there is no deployment {name}"))),
            [(id, job)] => require(caller, need.permission(), job.as_deref()).map(|()| Self(*id)),
            several => {
                let ids: Vec<_> = several.iter().map(|(id, _)| id.to_string()).collect();
                Err(ApiError::bad_request(format!("{name} could mean {}", ids.join(" or "))))
            }
        }
    }
}

impl FromRequestParts<Api> for Member {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        let Named(id) = Named::from_request_parts(parts, api).await?;
        let NodePath { uid } = path(parts).await?;
        Ok(Self(id, member(api, id, &uid).await?))
    }
}

pub(super) async fn member(api: &Api, id: DeploymentId, uid: &str) -> Result<NodeRow, ApiError> {
    let missing = || ApiError::not_found(format!("deployment {} has no node {uid}", id.short()));
    api.reader.node(id, uid).await?.ok_or_else(missing)
}

async fn path<T: DeserializeOwned + Send>(parts: &mut Parts) -> Result<T, ApiError> {
    let path = Path::from_request_parts(parts, &()).await;
    path.map(|Path(names)| names).map_err(|rejection| ApiError::bad_request(rejection.body_text()))
}

/// Reads a filter such as `error,stopped`.
pub(super) fn variants<T: FromStr>(parameter: &str, list: Option<&str>) -> Result<Vec<T>, ApiError> {
    let names =
        list.into_iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty());
    names
        .map(|name| {
            name.parse().map_err(|_| ApiError::bad_request(format!("there is no {parameter} \"{name}\"")))
        })
        .collect()
}

/// The values of a parameter that may be given several times.
pub(super) fn repeated(pairs: &[(String, String)], parameter: &str) -> impl Iterator<Item = String> {
    pairs.iter().filter(move |(name, _)| name == parameter).map(|(_, value)| value.clone())
}
