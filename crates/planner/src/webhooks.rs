//! The webhooks of the settings.

use std::path::PathBuf;

use drover_model::Occasion;
use drover_notify::{Format, Webhook};
use drover_store::Subscription;
use secrecy::SecretString;
use serde::Deserialize;

use crate::{Settings, SettingsError, read_secret};

/// A `[webhooks.NAME]` table in the settings. A chat's URL is itself a secret.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookSettings {
    pub url: Option<SecretString>,
    pub url_file: Option<PathBuf>,
    #[serde(default = "usual_occasions")]
    pub on: Vec<Occasion>,
    #[serde(default)]
    pub format: Format,
    /// Where people reach the dashboard, for the links of a chat.
    pub dashboard_url: Option<String>,
    pub secret_file: Option<PathBuf>,
}

fn usual_occasions() -> Vec<Occasion> {
    vec![
        Occasion::Started,
        Occasion::Waiting,
        Occasion::Resumed,
        Occasion::Ready,
        Occasion::Error,
        Occasion::Skipped,
    ]
}

impl Settings {
    pub(crate) fn subscriptions(&self) -> Vec<Subscription> {
        self.webhooks
            .iter()
            .map(|(name, webhook)| Subscription { webhook: name.clone(), occasions: webhook.on.clone() })
            .collect()
    }

    pub fn webhooks(&self) -> Result<Vec<Webhook>, SettingsError> {
        let webhook = |(name, settings): (&String, &WebhookSettings)| {
            let key = |key: &str| format!("webhooks.{name}.{key}");
            let url = match (&settings.url, read_secret(&key("url_file"), settings.url_file.as_deref())?) {
                (Some(url), None) => url.clone(),
                (None, Some(url)) => url,
                _ => return Err(SettingsError::invalid(key("url"), "give either this or url_file")),
            };
            let secret = read_secret(&key("secret_file"), settings.secret_file.as_deref())?;
            Webhook::new(
                name,
                &url,
                settings.on.clone(),
                settings.format,
                settings.dashboard_url.as_deref(),
                secret.as_ref(),
            )
            .map_err(|(wrong, problem)| SettingsError::invalid(key(wrong), problem))
        };
        self.webhooks.iter().map(webhook).collect()
    }
}
