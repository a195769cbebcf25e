//! Who may do what. A route that this file does not name is for those who may read everything, or if it acts for operators.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use drover_api::{Caller, Permission, Role};
use futures_util::StreamExt;

use super::error::ApiError;
use super::{Api, concealment, identity};
use crate::issuers::SignInError;

/// A stream outlives its token by no more.
const RECHECK_EVERY: Duration = Duration::from_secs(2);

/// What a route asks of its caller.
#[derive(Clone, Copy)]
pub(super) enum Need {
    /// For all that there is.
    Everywhere(Permission),
    /// For the job that the route is about. [`Named`](super::subjects::Named) and the routes of jobs see to that, and lists
    /// leave out the others.
    ForItsJob(Permission),
}

impl Need {
    fn of(method: &Method, path: &str) -> Self {
        let path = path.strip_prefix("/api/v1").unwrap_or(path);
        let of_a_job = path.strip_prefix("/deployments/{id}").or(path.strip_prefix("/jobs/{project}/{name}"));
        match (method.is_safe(), of_a_job) {
            (_, Some("/approve" | "/reject")) => Self::ForItsJob(Permission::Approve),
            (_, Some("/launch" | "/preview" | "/stop" | "/pause" | "/resume" | "/retry" | "/redeploy")) => {
                Self::ForItsJob(Permission::Launch)
            }
            (true, Some("/files" | "/file")) | (false, _) => Self::Everywhere(Permission::Operate),
            (true, Some(_)) => Self::ForItsJob(Permission::Read),
            (true, None) if ["/deployments", "/jobs", "/drift", "/me", "/openapi.json"].contains(&path) => {
                Self::ForItsJob(Permission::Read)
            }
            (true, None) => Self::Everywhere(Permission::Read),
        }
    }

    pub(super) fn permission(self) -> Permission {
        let (Self::Everywhere(permission) | Self::ForItsJob(permission)) = self;
        permission
    }
}

/// Handlers find the [`Caller`] and the [`Need`] among the request's extensions.
pub(super) async fn guard(State(api): State<Api>, mut request: Request, next: Next) -> Response {
    let challenge = |refusal: ApiError| ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response();
    let Some(token) = bearer_token(&request).map(str::to_owned) else {
        let complaint = "this needs a token, in the header `Authorization: Bearer TOKEN`";
        return challenge(ApiError(StatusCode::UNAUTHORIZED, complaint.to_owned()));
    };
    let caller = match identity::identify(&api, &token).await {
        Ok(caller) => caller,
        Err(error) => return challenge(identity::refuse(&api, error)),
    };
    let need = Need::of(request.method(), request.extensions().get().map_or("", MatchedPath::as_str));
    let is_allowed = match need {
        Need::Everywhere(permission) => caller.may(permission, None),
        Need::ForItsJob(permission) => caller.may_for_some_job(permission),
    };
    if !is_allowed {
        return forbidden(&caller, need.permission(), "this").into_response();
    }
    request.extensions_mut().insert(caller.clone());
    request.extensions_mut().insert(need);
    let mut response = next.run(request).await;
    if response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream") {
        let revoked = revoked(Api::clone(&api), token);
        response = response.map(|body| Body::from_stream(body.into_data_stream().take_until(revoked)));
    }
    if caller.may(Permission::Read, None) {
        response
    } else {
        concealment::without_others(api, caller, response)
    }
}

async fn revoked(api: Api, token: String) {
    while !matches!(identity::identify(&api, &token).await, Err(SignInError::Refused { .. })) {
        tokio::time::sleep(RECHECK_EVERY).await;
    }
}

/// `what` is the part of a request that not all who reach its route may ask for.
pub(super) fn require_operator(caller: &Caller, what: &str) -> Result<(), ApiError> {
    if caller.may(Permission::Operate, None) {
        Ok(())
    } else {
        Err(forbidden(caller, Permission::Operate, what))
    }
}

pub(super) fn require(caller: &Caller, permission: Permission, job: Option<&str>) -> Result<(), ApiError> {
    if caller.may(permission, job) { Ok(()) } else { Err(forbidden(caller, permission, "this")) }
}

fn forbidden(caller: &Caller, permission: Permission, what: &str) -> ApiError {
    let role = match caller.role {
        Role::Operator => "an operator",
        Role::Approver => "an approver",
        Role::Launcher => "a launcher",
        Role::Viewer => "a viewer",
    };
    let needed = match permission {
        Permission::Read | Permission::ReadInputs => "somebody who may read everything",
        Permission::Approve => "an operator or an approver",
        Permission::Launch => "an operator or a launcher of its job",
        Permission::Operate => "an operator",
    };
    let limit = if caller.may(Permission::Read, None) { "" } else { " for some jobs" };
    ApiError(StatusCode::FORBIDDEN, format!("{what} needs {needed}, and {} is {role}{limit}", caller.name))
}

fn bearer_token(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
