//! Sign-in by OpenID Connect. A provider's signed token says who somebody is, and the settings what that grants. drover
//! keeps no table of people.

mod documents;
mod flow;

use drover_api::Caller;
use drover_planner::{Settings, SettingsError, SignInSettings, read_secret};
use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use secrecy::SecretString;
use serde_json::Value;

use self::documents::{Provider, Unreachable};

/// For clocks that differ.
const LEEWAY_SECONDS: u64 = 5;
const MAX_NAME_BYTES: usize = 255;

pub(crate) struct Issuers(Vec<Issuer>);

pub(crate) struct Issuer {
    pub(crate) name: String,
    settings: SignInSettings,
    client_secret: Option<SecretString>,
    provider: Provider,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SignInError {
    /// `person` is set only if the provider vouches for it.
    #[error("{cause}")]
    Refused { cause: String, person: Option<String> },
    #[error("the provider for signing in cannot be used: {0}")]
    Unreachable(#[from] Unreachable),
}

impl SignInError {
    pub(crate) fn refused(cause: impl Into<String>) -> Self {
        Self::Refused { cause: cause.into(), person: None }
    }
}

impl Issuers {
    pub(crate) fn new(settings: &Settings) -> Result<Self, SettingsError> {
        let issuer = |(name, settings): (&String, &SignInSettings)| {
            settings.check(name)?;
            let key = |key: &str| format!("sign_in.{name}.{key}");
            Ok(Issuer {
                name: name.clone(),
                client_secret: read_secret(
                    &key("client_secret_file"),
                    settings.client_secret_file.as_deref(),
                )?,
                provider: Provider::new(&settings.issuer)
                    .map_err(|error| SettingsError::invalid(key("issuer"), error))?,
                settings: settings.clone(),
            })
        };
        settings.sign_in.iter().map(issuer).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Issuer> {
        self.0.iter()
    }

    /// Whose token it is. None unless it claims to be from one of the providers.
    pub(crate) async fn bearer(&self, token: &str) -> Option<Result<Caller, SignInError>> {
        let claimed: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
        let mut named =
            Vec::from_iter(self.0.iter().filter(|issuer| claimed["iss"] == issuer.settings.issuer));
        // One provider may have several clients.
        named.sort_by_key(|issuer| !audiences(&claimed).contains(&issuer.settings.client_id.as_str().into()));
        let issuer = named.first()?;
        Some(issuer.verify(token).await.and_then(|claims| issuer.caller(&claims)))
    }
}

impl Issuer {
    /// How many keys the provider has.
    pub(crate) async fn examine(&self) -> Result<usize, SignInError> {
        Ok(self.provider.documents(|_| true).await?.keys.len())
    }

    async fn verify(&self, token: &str) -> Result<Value, SignInError> {
        // With a shared secret, whoever can read the provider's keys could sign.
        let header = jsonwebtoken::decode_header(token)
            .ok()
            .filter(|header| header.alg.family() != AlgorithmFamily::Hmac);
        let header =
            header.ok_or_else(|| SignInError::refused("the token is not signed with a private key"))?;
        let documents = self
            .provider
            .documents(|known| known.keys.iter().any(|key| may_have_signed(key, &header)))
            .await?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[&self.settings.client_id]);
        validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        (validation.leeway, validation.validate_nbf) = (LEEWAY_SECONDS, true);
        for key in documents.keys.iter().filter(|key| may_have_signed(key, &header)) {
            let verified = DecodingKey::from_jwk(key)
                .and_then(|key| jsonwebtoken::decode::<Value>(token, &key, &validation));
            let fault = match verified.as_ref().map_err(|error| error.kind()) {
                Ok(token) => return Ok(token.claims.clone()),
                Err(ErrorKind::ExpiredSignature) => "has expired".to_owned(),
                Err(ErrorKind::ImmatureSignature) => "is not valid yet".to_owned(),
                Err(ErrorKind::InvalidAudience) => {
                    format!("is for another audience than {}", self.settings.client_id)
                }
                Err(ErrorKind::MissingRequiredClaim(claim)) => format!("lacks the claim {claim}"),
                Err(_) => continue,
            };
            return Err(SignInError::refused(format!("the token {fault}")));
        }
        Err(SignInError::refused("the token is not signed by its issuer"))
    }

    fn caller(&self, claims: &Value) -> Result<Caller, SignInError> {
        let (settings, claim) = (&self.settings, &self.settings.name_claim);
        let email = claims["email"].as_str().filter(|_| SignInSettings::believes_email(claims));
        let name = if claim == "email" { email } else { claims[claim].as_str() };
        let name = name
            .filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control));
        let name = name.ok_or_else(|| {
            SignInError::refused(format!("the token has no claim {claim} that is verified and a name"))
        })?;
        let subject = format!("{} {}", settings.issuer, claims["sub"].as_str().unwrap_or_default());
        let aliases = [subject].into_iter().chain(email.map(str::to_owned));
        Caller::new(name.to_owned(), settings.grants_for(claims), aliases).ok_or_else(|| {
            SignInError::Refused {
                cause: format!("no grant of sign_in.{} is for {name}", self.name),
                person: Some(name.to_owned()),
            }
        })
    }
}

fn may_have_signed(key: &Jwk, header: &Header) -> bool {
    key.common.public_key_use != Some(PublicKeyUse::Encryption)
        && header.kid.as_ref().is_none_or(|id| key.common.key_id.as_ref() == Some(id))
}

fn audiences(claims: &Value) -> &[Value] {
    claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice)
}

fn expiry(claims: &Value) -> Timestamp {
    Timestamp::from_second(claims["exp"].as_f64().unwrap_or_default() as i64).unwrap_or(Timestamp::MAX)
}
