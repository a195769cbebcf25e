//! Who a bearer token stands for, and the record of those that are refused.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use drover_api::Caller;
use drover_model::ActionKind;
use drover_store::{Signature, Subject};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Api;
use super::error::ApiError;
use crate::issuers::SignInError;

/// Anybody who reaches the port can be refused, and must not be able to fill the database.
const RECORDED_AT_ONCE: u32 = 10;
const RECORDED_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Refusals(Mutex<Allowance>);

struct Allowance {
    left: u32,
    renewed_at: Instant,
    unrecorded: u64,
}

impl Default for Refusals {
    fn default() -> Self {
        Self(Mutex::new(Allowance { left: RECORDED_AT_ONCE, renewed_at: Instant::now(), unrecorded: 0 }))
    }
}

impl Refusals {
    /// How many have gone unrecorded before this one, if it may be recorded.
    fn admit(&self, now: Instant) -> Option<u64> {
        let mut allowance = self.0.lock();
        let earned = now.duration_since(allowance.renewed_at).div_duration_f64(RECORDED_EVERY) as u32;
        if earned > 0 {
            (allowance.left, allowance.renewed_at) =
                (allowance.left.saturating_add(earned).min(RECORDED_AT_ONCE), now);
        }
        let Some(left) = allowance.left.checked_sub(1) else {
            allowance.unrecorded += 1;
            return None;
        };
        allowance.left = left;
        Some(std::mem::take(&mut allowance.unrecorded))
    }
}

pub(super) async fn identify(api: &Api, secret: &str) -> Result<Caller, SignInError> {
    match api
        .tokens
        .find(secret)
        .map(|token| (&token.holder, token.expires.filter(|at| *at <= Timestamp::now())))
    {
        Some((holder, None)) => Ok(holder.clone()),
        Some((holder, Some(at))) => Err(SignInError::Refused {
            cause: format!("the token has expired at {at}"),
            person: Some(holder.name.clone()),
        }),
        None => match api.issuers.bearer(secret).await {
            Some(bearer) => bearer,
            None => Err(SignInError::refused("the token is not one that this daemon knows")),
        },
    }
}

/// It does not wait for the database, so that a refusal is prompt during an outage too.
pub(super) fn refuse(api: &Api, error: SignInError) -> ApiError {
    let SignInError::Refused { cause, person } = error else {
        return ApiError(StatusCode::SERVICE_UNAVAILABLE, error.to_string());
    };
    api.daemon.tallies.refused_sign_ins.inc();
    if let Some(unrecorded) = api.refusals.admit(Instant::now()) {
        let others = if unrecorded > 0 {
            format!("; {unrecorded} refusals before it are not recorded")
        } else {
            String::new()
        };
        let signature = Signature::new(
            person.unwrap_or_else(|| "somebody".to_owned()),
            Some(format!("{cause:.300}{others}")),
        );
        let store = api.daemon.store.clone();
        tracing::warn!(actor = signature.actor, cause = signature.reason, "a sign-in is refused");
        tokio::spawn(async move {
            store.record_action(ActionKind::RefuseSignIn, Subject::None, &signature).await
        });
    }
    ApiError(StatusCode::UNAUTHORIZED, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_burst_one_refusal_a_minute_is_recorded_with_the_count_of_the_others() {
        let (refusals, now) = (Refusals::default(), Instant::now());
        assert_eq!((0..100).filter_map(|_| refusals.admit(now)).count(), 10);
        assert_eq!([(); 2].map(|()| refusals.admit(now + RECORDED_EVERY)), [Some(90), None]);
    }
}
