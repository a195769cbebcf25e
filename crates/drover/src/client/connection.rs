//! Talks to a daemon's HTTP API.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use drover_api::{Page, Paging, Problem};
use drover_planner::{Settings, local_token_file, read_token};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use super::sessions::SessionFile;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// Long enough for a daemon to plan the largest request.
const SILENCE_DEADLINE: Duration = Duration::from_secs(300);

/// The daemon answered, and said no.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) message: String,
}

/// No connection was made, so nothing was done.
#[derive(Debug, thiserror::Error)]
#[error("{0} Start one with `drover serve`, or name one with --server.")]
pub(super) struct Unsent(String);

pub(super) struct Connection {
    http: reqwest::Client,
    server: Url,
    token: Token,
}

/// It is taken anew for each request, so that a long watch outlives a short-lived token.
enum Token {
    /// For signing in.
    None,
    Text(SecretString),
    File(PathBuf),
    Session(SessionFile),
}

/// A path below `/api/v1`, in segments that may hold any character, and its query.
pub(super) struct Route(Url);

impl Route {
    /// Adds a parameter once for each of its values, of which it may have none.
    pub(super) fn with(mut self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        for value in values {
            self.0.query_pairs_mut().append_pair(name, &value.to_string());
        }
        self
    }
}

impl Connection {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let open = Self::without_token(settings)?;
        Ok(Self { token: token(settings, &open.server)?, ..open })
    }

    pub(super) fn without_token(settings: &Settings) -> Result<Self> {
        let server = match &settings.server {
            Some(address) => named_server(address, settings.allow_plain_http)?,
            None => Url::parse(&format!("http://{}", reachable(settings.listen)))?,
        };
        // A redirect would take a submission's passwords along to wherever it leads.
        let mut http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_DEADLINE)
            .read_timeout(SILENCE_DEADLINE);
        if is_local(settings, &server) {
            http = http.no_proxy();
        }
        if server.scheme() == "http" {
            // A machine that never uses TLS need not have certificates.
            http = http.tls_certs_only([]);
        }
        Ok(Self { http: http.build()?, server, token: Token::None })
    }

    pub(super) fn server(&self) -> &Url {
        &self.server
    }

    pub(super) fn route(&self, segments: &[&str]) -> Route {
        let mut url = self.server.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["api", "v1"]).extend(segments);
        }
        Route(url)
    }

    pub(super) fn request(&self, method: Method, route: Route) -> RequestBuilder {
        self.http.request(method, route.0)
    }

    pub(super) fn post(&self, route: Route) -> RequestBuilder {
        self.request(Method::POST, route)
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let token = match &self.token {
            Token::None => return self.send_as_it_is(request).await,
            Token::Text(token) => token.clone(),
            Token::File(file) => read_token(file)?,
            Token::Session(file) => file.token(self).await?,
        };
        self.send_as_it_is(request.bearer_auth(token.expose_secret())).await
    }

    pub(super) async fn send_as_it_is(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| {
            let (server, is_unsent) = (self.server.origin().ascii_serialization(), error.is_connect());
            let silence = format!("no answer from a daemon at {server} ({}).", anyhow!(error).root_cause());
            if is_unsent { Unsent(silence).into() } else { anyhow!(silence) }
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let message = response.json().await.map_or_else(|_| status.to_string(), |Problem { error }| error);
        Err(Refusal { status, message }.into())
    }

    pub(super) async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request).await?.json().await.context("cannot read the daemon's answer")
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, route: Route) -> Result<T> {
        self.fetch(self.request(Method::GET, route)).await
    }

    /// As [`get`](Self::get), with no query.
    pub(super) async fn read<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<T> {
        self.get(self.route(segments)).await
    }

    /// Reads page after page, until there are `most` items.
    pub(super) async fn list<T: DeserializeOwned>(&self, route: Route, most: usize) -> Result<Vec<T>> {
        self.list_from(None, route, most).await
    }

    pub(super) async fn list_from<T: DeserializeOwned>(
        &self,
        mut cursor: Option<i64>,
        route: Route,
        most: usize,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while items.len() < most {
            let limit = (most - items.len()).min(Paging::MAX_LIMIT as usize);
            let page: Page<T> =
                self.get(Route(route.0.clone()).with("limit", Some(limit)).with("cursor", cursor)).await?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        Ok(items)
    }
}

/// Every request has a token, and some have passwords, so none leaves this machine in clear unless that is allowed.
fn named_server(address: &str, allows_plain_http: bool) -> Result<Url> {
    let parse = |text: &str| Url::parse(text).with_context(|| format!("server: {address} is not an address"));
    if !address.contains("://") {
        let plain = parse(&format!("http://{address}"))?;
        return if is_loopback(&plain) || allows_plain_http {
            Ok(plain)
        } else {
            parse(&format!("https://{address}"))
        };
    }
    let server = parse(address)?;
    match server.scheme() {
        "https" => Ok(server),
        "http" if is_loopback(&server) || allows_plain_http => Ok(server),
        "http" => bail!(
            "server: {} would get the token and any passwords in clear; use https://, or --allow-plain-http on a \
             network that you trust",
            server.origin().ascii_serialization()
        ),
        _ => bail!("server: {address} must begin with http:// or https://"),
    }
}

/// The local daemon's token is never sent to another machine.
fn token(settings: &Settings, server: &Url) -> Result<Token> {
    const ADVICE: &str = "run `drover login`, set DROVER_TOKEN, or name a file with --token-file";
    let checked = |file: PathBuf| Ok(read_token(&file).map(|_| Token::File(file))?);
    match (&settings.token_file, &settings.token, SessionFile::of(settings, server)) {
        (Some(file), ..) => checked(file.clone()),
        (None, Some(token), _) => Ok(Token::Text(token.expose_secret().trim().into())),
        (None, None, Ok(session)) if session.exists() => Ok(Token::Session(session)),
        (None, None, _) => {
            ensure!(is_local(settings, server), "another machine's daemon needs a token: {ADVICE}");
            let file = local_token_file(&settings.state_dir()?);
            ensure!(file.exists(), "there is no token in {}: start `drover serve`, {ADVICE}", file.display());
            checked(file)
        }
    }
}

fn is_local(settings: &Settings, server: &Url) -> bool {
    settings.server.is_none() || is_loopback(server)
}

fn reachable(listen: SocketAddr) -> SocketAddr {
    match listen {
        _ if !listen.ip().is_unspecified() => listen,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, listen.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, listen.port()).into(),
    }
}

fn is_loopback(server: &Url) -> bool {
    let host = server.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(server: &str, token: Option<&str>) -> Settings {
        Settings { server: Some(server.into()), token: token.map(Into::into), ..Settings::default() }
    }

    #[test]
    fn names_stay_within_their_segment_behind_any_prefix() {
        let connection = Connection::new(&settings("localhost:80/drover/", Some("t"))).unwrap();
        let route = connection.route(&["nodes", "a/b?c"]).with("group", Some("x&y"));
        assert_eq!(route.0.as_str(), "http://localhost/drover/api/v1/nodes/a%2Fb%3Fc?group=x%26y");
    }

    #[test]
    fn an_address_without_a_scheme_means_https_unless_it_is_this_machines() {
        for (address, url) in [
            ("deploy.invalid:7440", "https://deploy.invalid:7440/"),
            ("deploy.invalid:80", "https://deploy.invalid:80/"),
            ("localhost.invalid", "https://localhost.invalid/"),
            ("localhost:7440", "http://localhost:7440/"),
            ("[::1]:7440", "http://[::1]:7440/"),
        ] {
            assert_eq!(named_server(address, false).unwrap().as_str(), url);
        }
    }

    #[test]
    fn the_local_token_is_not_offered_to_another_machine() {
        let refusal = Connection::new(&settings("https://deploy.invalid", None)).err().unwrap();
        assert!(refusal.to_string().starts_with("another machine's daemon needs a token"));
    }
}
