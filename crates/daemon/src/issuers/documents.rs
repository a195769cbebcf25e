//! What an OpenID provider publishes, and the requests that go to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_planner::SignInSettings;
use futures_util::future::BoxFuture;
use jsonwebtoken::jwk::Jwk;
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::redirect::Policy;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;
/// A key that is withdrawn counts for this long.
const KEPT_FOR: Duration = Duration::from_secs(600);
/// The same while the provider cannot be reached.
const KEPT_IN_AN_OUTAGE: Duration = Duration::from_secs(24 * 3600);
/// Tokens with unknown keys must not make the daemon flood the provider.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unreachable(String);

#[derive(Deserialize)]
pub(super) struct Discovery {
    issuer: String,
    jwks_uri: Url,
    /// A provider for CI has neither.
    pub(super) authorization_endpoint: Option<Url>,
    pub(super) token_endpoint: Option<Url>,
    #[serde(default)]
    pub(super) scopes_supported: Vec<String>,
}

pub(super) struct Documents {
    pub(super) discovery: Discovery,
    pub(super) keys: Vec<Jwk>,
    read_at: Instant,
}

pub(super) struct Provider {
    issuer: String,
    http: reqwest::Client,
    last_good: parking_lot::Mutex<Option<Arc<Documents>>>,
    /// When it was last asked, and why that has failed if it has. It is locked while it is asked.
    asked: Mutex<Option<(Instant, Option<Unreachable>)>>,
}

impl Provider {
    pub(super) fn new(issuer: &str) -> reqwest::Result<Self> {
        let http = reqwest::Client::builder().redirect(Policy::none()).timeout(DEADLINE);
        let http = if issuer.starts_with("http:") { http.no_proxy().tls_certs_only([]) } else { http };
        Ok(Self {
            issuer: issuer.to_owned(),
            http: http.build()?,
            last_good: Default::default(),
            asked: Mutex::default(),
        })
    }

    /// They are read again if they are old, or if they do not `suffice`.
    pub(super) async fn documents(
        &self,
        suffice: impl Fn(&Documents) -> bool,
    ) -> Result<Arc<Documents>, Unreachable> {
        let known =
            |age| self.last_good.lock().clone().filter(|it| it.read_at.elapsed() < age && suffice(it));
        let mut asked = match (known(KEPT_FOR), known(KEPT_IN_AN_OUTAGE), self.asked.try_lock()) {
            (Some(known), ..) | (_, Some(known), Err(_)) => return Ok(known),
            (.., Ok(asked)) => asked,
            (.., Err(_)) => self.asked.lock().await,
        };
        if asked.as_ref().is_none_or(|(at, _)| at.elapsed() >= SHORTEST_PAUSE) {
            let read = self.read().await.map(|documents| *self.last_good.lock() = Some(Arc::new(documents)));
            *asked = Some((Instant::now(), read.err()));
        }
        match asked.as_ref().and_then(|(_, failure)| failure.clone()) {
            Some(failure) => known(KEPT_IN_AN_OUTAGE).ok_or(failure),
            None => Ok(self.last_good.lock().clone().expect("a reading has succeeded")),
        }
    }

    async fn read(&self) -> Result<Documents, Unreachable> {
        #[derive(Deserialize)]
        struct Keys {
            keys: Vec<Value>,
        }
        let address = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let discovery: Discovery = self.get(&address).await?;
        let endpoints = discovery.authorization_endpoint.iter().chain(&discovery.token_endpoint);
        if discovery.issuer != self.issuer {
            return Err(Unreachable(format!(
                "{address} calls the issuer {:.200}, and so must the settings",
                discovery.issuer
            )));
        } else if let Some(open) =
            endpoints.chain([&discovery.jwks_uri]).find(|url| !SignInSettings::is_private(url))
        {
            return Err(Unreachable(format!("{address} names {:.200}, which has no TLS", open.as_str())));
        }
        // One key of an unknown kind must not hide the others.
        let Keys { keys } = self.get(discovery.jwks_uri.as_str()).await?;
        let keys = keys.into_iter().filter_map(|key| serde_json::from_value(key).ok()).collect();
        Ok(Documents { discovery, keys, read_at: Instant::now() })
    }

    async fn get<T: DeserializeOwned>(&self, address: &str) -> Result<T, Unreachable> {
        let failed = |cause: &dyn std::fmt::Display| Unreachable(format!("{address}: {cause:.200}"));
        let request = oauth2::http::Request::get(address).body(Vec::new()).map_err(|error| failed(&error))?;
        let response = self.send(request).await?;
        match response.status() {
            status if status.is_success() => {
                serde_json::from_slice(response.body()).map_err(|error| failed(&error.to_string()))
            }
            status => Err(failed(&status.to_string())),
        }
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Unreachable> {
        let address = request.uri().to_string();
        let failed = |error: reqwest::Error| {
            let root = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
            Unreachable(match root.filter(|_| !error.is_timeout()) {
                Some(cause) => format!("{address}: {cause}"),
                None => format!("{address}: no answer within {} s", DEADLINE.as_secs()),
            })
        };
        let mut response = self.http.execute(request.try_into().map_err(failed)?).await.map_err(failed)?;
        let mut answer = HttpResponse::default();
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        while let Some(piece) = response.chunk().await.map_err(failed)? {
            answer.body_mut().extend(piece);
            if answer.body().len() > MAX_BYTES {
                return Err(Unreachable(format!(
                    "{address}: the answer is larger than {} MiB",
                    MAX_BYTES >> 20
                )));
            }
        }
        Ok(answer)
    }
}

impl<'c> AsyncHttpClient<'c> for Provider {
    type Error = Unreachable;
    type Future = BoxFuture<'c, Result<HttpResponse, Unreachable>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}
