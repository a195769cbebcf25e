//! One receiver, and one try at telling it something.

use std::time::Duration;

use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::{DeploymentId, Occasion};
use reqwest::{Client, Url, redirect};
use secrecy::{ExposeSecret, SecretString};

use crate::Format;
use crate::failure::Failure;

/// Standard Webhooks asks for 15 to 30 s, and for keys of this length.
pub(crate) const ANSWER_DEADLINE: Duration = Duration::from_secs(25);
const MIN_KEY_BYTES: usize = 24;
const SECRET_PREFIX: &str = "whsec_";

pub struct Webhook {
    pub name: String,
    pub occasions: Vec<Occasion>,
    pub format: Format,
    url: Url,
    dashboard: Option<Url>,
    key: Option<hmac::Key>,
    http: Client,
}

impl Webhook {
    /// An error names the setting that is wrong, and quotes no value.
    pub fn new(
        name: &str,
        url: &SecretString,
        occasions: Vec<Occasion>,
        format: Format,
        dashboard: Option<&str>,
        secret: Option<&SecretString>,
    ) -> Result<Self, (&'static str, String)> {
        let parse = |setting, url: &str| {
            let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.ok_or((setting, "expected a URL that begins with https:// or http://".to_owned()))
        };
        let url = parse("url", url.expose_secret())?;
        let dashboard = dashboard.map(|url| parse("dashboard_url", url)).transpose()?;
        let key = secret.map(|secret| {
            let bytes = secret
                .expose_secret()
                .trim()
                .strip_prefix(SECRET_PREFIX)
                .and_then(|key| BASE64_STANDARD.decode(key).ok());
            let key = bytes
                .filter(|bytes| bytes.len() >= MIN_KEY_BYTES)
                .map(|bytes| hmac::Key::new(hmac::HMAC_SHA256, &bytes));
            let expected = format!(
                "expected {SECRET_PREFIX} and then a key of {MIN_KEY_BYTES} bytes or more, in Base64"
            );
            key.ok_or(("secret_file", expected))
        });
        let mut http = Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(ANSWER_DEADLINE)
            .user_agent("drover");
        if url.scheme() == "http" {
            // A machine that never uses TLS need not have certificates.
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|error| ("url", error.to_string()))?;
        Ok(Self { name: name.to_owned(), occasions, format, url, dashboard, key: key.transpose()?, http })
    }

    pub(crate) fn link_to(&self, deployment: DeploymentId) -> Option<Url> {
        self.dashboard.as_ref()?.join(&format!("#/deployments/{deployment}")).ok()
    }

    /// The rest of the URL may be a secret.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Tells one URL from another, and can be stored.
    pub(crate) fn url_digest(&self) -> String {
        BASE64_STANDARD.encode(digest::digest(&digest::SHA256, self.url.as_str().as_bytes()))
    }

    /// Sends a message that is about no deployment.
    pub(crate) async fn test(&self, actor: &str) -> Result<(), Failure> {
        let now = jiff::Timestamp::now();
        self.send(&format!("test_{}", now.as_microsecond()), self.format.test(actor, now)).await
    }

    /// With the headers of Standard Webhooks. A repeat has the same `id`.
    pub(crate) async fn send(&self, id: &str, body: String) -> Result<(), Failure> {
        let timestamp = jiff::Timestamp::now().as_second();
        let mut request = self.http.post(self.url.clone()).header("content-type", "application/json");
        request = request.header("webhook-id", id).header("webhook-timestamp", timestamp);
        if let Some(key) = &self.key {
            let signature = hmac::sign(key, format!("{id}.{timestamp}.{body}").as_bytes());
            request =
                request.header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        }
        let response = request.body(body).send().await.map_err(Failure::of_silence)?;
        if response.status().is_success() { Ok(()) } else { Err(Failure::of_answer(&response)) }
    }
}
