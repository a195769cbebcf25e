//! Who may do what.

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use drover_api::{Caller, Role};

use super::Api;
use super::error::ApiError;

const FOR_APPROVERS: [&str; 2] = ["/api/v1/deployments/{id}/approve", "/api/v1/deployments/{id}/reject"];

/// Lets in the holders of tokens, and only operators for anything but reading and approving. Since that goes by the
/// method, a new route is guarded without a thought.
/// Handlers find the [`Caller`] among the request's extensions.
pub(super) async fn guard(State(api): State<Api>, mut request: Request, next: Next) -> Response {
    let token = bearer_token(&request);
    let Some(caller) = token.and_then(|token| api.tokens.holder_of(token)) else {
        let complaint = match token {
            Some(_) => "the token is not one that this daemon knows",
            None => "this needs a token, in the header `Authorization: Bearer TOKEN`",
        };
        let refusal = ApiError(StatusCode::UNAUTHORIZED, complaint.to_owned());
        return ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response();
    };
    let is_approval = request
        .extensions()
        .get::<axum::extract::MatchedPath>()
        .is_some_and(|path| FOR_APPROVERS.contains(&path.as_str()));
    if !(request.method().is_safe() || is_approval && caller.role == Role::Approver)
        && let Err(refusal) = require_operator(caller)
    {
        return refusal.into_response();
    }
    request.extensions_mut().insert(caller.clone());
    next.run(request).await
}

pub(super) fn require_operator(caller: &Caller) -> Result<(), ApiError> {
    let role = match caller.role {
        Role::Operator => return Ok(()),
        Role::Approver => "an approver",
        Role::Viewer => "a viewer",
    };
    Err(ApiError(StatusCode::FORBIDDEN, format!("this needs an operator, and {} is {role}", caller.name)))
}

fn bearer_token(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
