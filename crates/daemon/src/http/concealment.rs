//! Keeps other jobs' deployments out of what a caller with only some jobs is told.
//!
//! Its own deployments wait for others, and say so in reasons, holds, causes and errors. All of those pass here, so a new
//! message cannot forget it.

use std::collections::HashSet;
use std::sync::LazyLock;

use axum::body::{Body, Bytes};
use axum::http::{StatusCode, header};
use axum::response::Response;
use drover_api::{Caller, Permission};
use drover_store::StoreError;
use futures_util::TryStreamExt;
use regex::bytes::{Captures, Regex};

use super::Api;

/// The ways in which drover's own words name a deployment. Each has the id in its second group.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(deployment |drover (?:status|abandon|run --continue) |\(in |"waiting_for":")([0-9a-f]{8})(?:[-0-9a-f]{28}"|(?-u:\b))"#)
        .expect("the pattern is valid")
});
/// Tasks print such words too, and each costs a query.
const MOST_LOOKED_UP: usize = 200;

/// Each piece of a body is a whole answer or a whole event.
pub(super) fn without_others(api: Api, caller: Caller, mut response: Response) -> Response {
    // It repeats what the caller has named, and must be the same whether or not that exists.
    if response.status() == StatusCode::NOT_FOUND {
        return response;
    }
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.map(|body| {
        Body::from_stream(body.into_data_stream().and_then(move |piece| {
            let (api, caller) = (Api::clone(&api), caller.clone());
            async move { conceal(&api, &caller, piece).await.map_err(axum::Error::new) }
        }))
    })
}

async fn conceal(api: &Api, caller: &Caller, text: Bytes) -> Result<Bytes, StoreError> {
    let mentioned = HashSet::<_>::from_iter(MENTION.captures_iter(&text).map(|found| found[2].to_vec()));
    let mut harmless = HashSet::new();
    for prefix in mentioned.into_iter().take(MOST_LOOKED_UP) {
        let mut is_harmless = true;
        for id in api.daemon.store.find(&String::from_utf8_lossy(&prefix)).await? {
            is_harmless &= caller.may(Permission::Read, api.daemon.store.job_of(id).await?.as_deref());
        }
        harmless.extend(is_harmless.then_some(prefix));
    }
    let hidden = |found: &Captures<'_>| match &found[1] {
        _ if harmless.contains(&found[2]) => found[0].to_vec(),
        br#""waiting_for":""# => br#""waiting_for":null"#.to_vec(),
        words => [words, b"(hidden)", if found[0].ends_with(b"\"") { b"\"" } else { b"" }].concat(),
    };
    Ok(MENTION.replace_all(&text, hidden).into_owned().into())
}
