//! OAuth's code flow with PKCE, for the dashboard and the terminal alike. The daemon keeps nothing between its two steps,
//! so any daemon can take the second.

use drover_api::{Session, SignInFinish, SignInStart};
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AuthUrl, AuthorizationCode, Client, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet,
    ExtraTokenFields, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError,
    Scope, StandardRevocableToken, StandardTokenResponse, TokenResponse, TokenUrl,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::documents::Discovery;
use super::{Issuer, SignInError};

/// Each is asked for if the provider has it, unless the settings name the scopes.
const USUAL_SCOPES: [&str; 4] = ["email", "profile", "groups", "offline_access"];

#[derive(Debug, Serialize, Deserialize)]
struct IdToken {
    id_token: Option<String>,
}

impl ExtraTokenFields for IdToken {}

type OpenIdClient<Endpoint> = Client<
    BasicErrorResponse,
    StandardTokenResponse<IdToken, BasicTokenType>,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    Endpoint,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    Endpoint,
>;

impl Issuer {
    pub(crate) async fn start(&self, redirect_uri: String) -> Result<SignInStart, SignInError> {
        let documents = self.provider.documents(|_| true).await?;
        let supported = documents
            .discovery
            .scopes_supported
            .iter()
            .filter(|scope| USUAL_SCOPES.contains(&scope.as_str()));
        let scopes = self.settings.scopes.clone().unwrap_or_else(|| supported.cloned().collect());
        let ((challenge, verifier), nonce) =
            (PkceCodeChallenge::new_random_sha256(), CsrfToken::new_random().into_secret());
        let client = self.client(&documents.discovery)?.set_redirect_uri(redirect(redirect_uri)?);
        let request = client.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge);
        let scopes =
            ["openid".to_owned()].into_iter().chain(scopes.into_iter().filter(|scope| scope != "openid"));
        let (url, state) = request.add_scopes(scopes.map(Scope::new)).add_extra_param("nonce", &nonce).url();
        Ok(SignInStart {
            url: url.into(),
            state: state.into_secret(),
            verifier: verifier.into_secret(),
            nonce,
        })
    }

    pub(crate) async fn finish(&self, asked: SignInFinish) -> Result<Session, SignInError> {
        let client = self.client(&self.provider.documents(|_| true).await?.discovery)?;
        let (answer, nonce, earlier) = match asked {
            SignInFinish::Code { code, verifier, nonce, redirect_uri } => {
                let client = client.set_redirect_uri(redirect(redirect_uri)?);
                let request = client.exchange_code(AuthorizationCode::new(code));
                (
                    request
                        .set_pkce_verifier(PkceCodeVerifier::new(verifier))
                        .request_async(&self.provider)
                        .await,
                    Some(nonce),
                    None,
                )
            }
            SignInFinish::Renewal { refresh_token } => {
                let token = RefreshToken::new(refresh_token);
                (client.exchange_refresh_token(&token).request_async(&self.provider).await, None, Some(token))
            }
        };
        let answer = answer.map_err(|error| match error {
            RequestTokenError::Request(unreachable) => unreachable.into(),
            RequestTokenError::ServerResponse(refusal) => {
                SignInError::refused(format!("the provider says {refusal}"))
            }
            _ => SignInError::refused("the provider's answer cannot be read"),
        })?;
        let token = answer
            .extra_fields()
            .id_token
            .clone()
            .ok_or_else(|| SignInError::refused("the provider has sent no ID token"))?;
        let claims = self.verify(&token).await?;
        if nonce.is_some_and(|nonce| claims["nonce"] != nonce) {
            return Err(SignInError::refused("the provider's token is for another sign-in"));
        }
        Ok(Session {
            issuer: self.name.clone(),
            expires_at: drover_api::Time(super::expiry(&claims)),
            refresh_token: answer.refresh_token().cloned().or(earlier).map(RefreshToken::into_secret),
            caller: self.caller(&claims)?,
            token,
        })
    }

    /// Whether people can sign in there. While the provider is away, that is taken for granted.
    pub(crate) async fn is_for_people(&self) -> bool {
        self.provider
            .documents(|_| true)
            .await
            .map_or(true, |documents| self.client(&documents.discovery).is_ok())
    }

    fn client(&self, discovery: &Discovery) -> Result<OpenIdClient<EndpointSet>, SignInError> {
        let endpoints = discovery.authorization_endpoint.clone().zip(discovery.token_endpoint.clone());
        let (authorization, token) =
            endpoints.ok_or_else(|| SignInError::refused("this provider only issues tokens to programs"))?;
        let mut client = OpenIdClient::<EndpointNotSet>::new(ClientId::new(self.settings.client_id.clone()));
        if let Some(secret) = &self.client_secret {
            client = client.set_client_secret(ClientSecret::new(secret.expose_secret().to_owned()));
        }
        Ok(client.set_auth_uri(AuthUrl::from_url(authorization)).set_token_uri(TokenUrl::from_url(token)))
    }
}

fn redirect(address: String) -> Result<RedirectUrl, SignInError> {
    RedirectUrl::new(address).map_err(|_| SignInError::refused("redirect_uri is no URL"))
}
