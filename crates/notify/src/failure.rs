//! Why a receiver has not taken a message, and what its answer asks of the sender.

use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Response, StatusCode};

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) kind: FailureKind,
    pub(crate) cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// Another try may pass.
    Passing,
    /// The receiver wants no message for a while, and may have said how long that is.
    Busy(Option<Duration>),
    /// It will never take this message, but may take others.
    Rejected,
    /// It wants no message ever again.
    Gone,
}

impl Failure {
    pub(crate) fn of_answer(response: &Response) -> Self {
        let status = response.status();
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let asked = asked.and_then(|text| retry_after(text, jiff::Timestamp::now()));
        let kind = match status {
            StatusCode::GONE => FailureKind::Gone,
            _ if asked.is_some() => FailureKind::Busy(asked),
            StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT => FailureKind::Busy(None),
            StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNSUPPORTED_MEDIA_TYPE
            | StatusCode::UNPROCESSABLE_ENTITY => FailureKind::Rejected,
            _ => FailureKind::Passing,
        };
        let remark = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        Self { kind, cause: format!("it answered {status}{remark}") }
    }

    pub(crate) fn of_silence(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self { kind: FailureKind::Passing, cause: causes.last().map(ToString::to_string).unwrap_or_default() }
    }
}

/// The header has a number of seconds, or a date.
fn retry_after(text: &str, now: jiff::Timestamp) -> Option<Duration> {
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(date.duration_since(now).try_into().unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2030-03-04T22:14:07Z".parse().unwrap();
        for (text, seconds) in [
            ("60", Some(60)),
            ("Mon, 04 Mar 2030 22:16:07 GMT", Some(120)),
            ("Mon, 04 Mar 2030 22:00:00 GMT", Some(0)),
            ("soon", None),
        ] {
            assert_eq!(retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
