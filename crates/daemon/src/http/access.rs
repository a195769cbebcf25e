//! Who may do what.

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use drover_api::{Caller, Role};

use super::Api;
use super::error::ApiError;

/// Lets in the holders of tokens, and only operators for anything but reading. Since that goes by the method, a new
/// route is guarded without a thought. Handlers find the [`Caller`] among the request's extensions.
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
    if !request.method().is_safe()
        && let Err(refusal) = require_operator(caller)
    {
        return refusal.into_response();
    }
    request.extensions_mut().insert(caller.clone());
    next.run(request).await
}

pub(super) fn require_operator(caller: &Caller) -> Result<(), ApiError> {
    match caller.role {
        Role::Operator => Ok(()),
        Role::Viewer => Err(ApiError(
            StatusCode::FORBIDDEN,
            format!("this needs an operator, and {} is a viewer", caller.name),
        )),
    }
}

fn bearer_token(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
