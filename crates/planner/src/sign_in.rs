//! The OpenID providers of the settings, and what their claims grant.

use std::collections::BTreeMap;
use std::path::PathBuf;

use drover_api::{Grant, Role};
use serde::Deserialize;
use serde_json::Value;
use url::{Host, Url};

use crate::SettingsError;

/// A `[sign_in.NAME]` table in the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignInSettings {
    pub issuer: String,
    pub client_id: String,
    pub client_secret_file: Option<PathBuf>,
    #[serde(default = "subject")]
    pub name_claim: String,
    /// To ask for, beside `openid`.
    pub scopes: Option<Vec<String>>,
    pub grants: Vec<GrantSettings>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GrantSettings {
    claim: String,
    value: String,
    /// Further claims, each with the value that it must have too.
    #[serde(default)]
    and: BTreeMap<String, String>,
    role: Role,
    jobs: Option<Vec<String>>,
}

fn subject() -> String {
    "sub".to_owned()
}

impl SignInSettings {
    pub fn check(&self, name: &str) -> Result<(), SettingsError> {
        let key = |key: &str| format!("sign_in.{name}.{key}");
        if !self.issuer.parse().is_ok_and(|url| Self::is_private(&url)) {
            return Err(SettingsError::invalid(
                key("issuer"),
                "expected an https:// URL, or http:// on loopback",
            ));
        } else if self.grants.is_empty() {
            return Err(SettingsError::invalid(key("grants"), "without any, nobody is let in"));
        }
        for grant in &self.grants {
            crate::token::grant(&key("grants"), grant.role, grant.jobs.as_deref())?;
        }
        Ok(())
    }

    /// Whether nobody on the way can read or change what goes there.
    pub fn is_private(url: &Url) -> bool {
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        url.scheme() == "https" || url.scheme() == "http" && is_loopback
    }

    /// Many providers let people type any address, and say so.
    pub fn believes_email(claims: &Value) -> bool {
        claims["email_verified"] != false && claims["email_verified"] != "false"
    }

    pub fn grants_for(&self, claims: &Value) -> Vec<Grant> {
        let holds = |grant: &&GrantSettings| {
            grant
                .and
                .iter()
                .chain([(&grant.claim, &grant.value)])
                .all(|(name, value)| has(claims, name, value))
        };
        self.grants.iter().filter(holds).map(|it| Grant { role: it.role, jobs: it.jobs.clone() }).collect()
    }
}

/// A name with dots is a claim's own, or else a path such as `realm_access.roles`.
fn has(claims: &Value, name: &str, value: &str) -> bool {
    let claim = claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |inner, part| &inner[part]));
    let is_it = |item: &Value| match item {
        Value::String(text) => text == value,
        Value::Bool(_) | Value::Number(_) => value.parse::<Value>().is_ok_and(|value| value == *item),
        _ => false,
    };
    let is_believed = name != "email" || SignInSettings::believes_email(claims);
    is_believed && claim.as_array().map_or_else(|| is_it(claim), |items| items.iter().any(is_it))
}
