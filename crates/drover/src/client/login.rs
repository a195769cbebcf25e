//! `drover login`: the code flow, with a listener on loopback to which the provider sends the browser back.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::extract::Query;
use axum::http::StatusCode;
use drover_api::{Issuer, Session, SignInFinish, SignInRequest, SignInStart};
use drover_planner::Settings;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::connection::Connection;
use super::sessions::SessionFile;
use crate::exit::Exit;
use crate::text;

const PATIENCE: Duration = Duration::from_secs(600);
/// A browser may keep a spare connection open, which is not worth waiting for.
const LAST_ANSWER: Duration = Duration::from_secs(1);

/// What the browser brings back.
#[derive(Clone, Deserialize)]
struct Reply {
    state: String,
    code: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

pub(super) async fn login(settings: &Settings, provider: Option<String>, port: u16) -> Result<Exit> {
    let daemon = Connection::without_token(settings)?;
    let provider = match provider {
        Some(name) => name,
        None => only_one(daemon.read(&["sign-in"]).await?)?,
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on the port {port}; name another with --port"))?;
    let redirect_uri = format!("http://{}/", listener.local_addr()?);
    let step = |name| daemon.post(daemon.route(&["sign-in", &provider, name]));
    let SignInStart { url, state, verifier, nonce } =
        daemon.fetch(step("start").json(&SignInRequest { redirect_uri: redirect_uri.clone() })).await?;
    eprintln!("To sign in, open this address in a browser on this machine:\n\n{}\n", text::line(&url));
    let reply = tokio::time::timeout(PATIENCE, receive(listener, state)).await;
    let reply =
        reply.with_context(|| format!("nobody has signed in within {}", text::duration(PATIENCE)))??;
    let Some(code) = reply.code else {
        let cause = reply.error_description.or(reply.error).unwrap_or_default();
        text::complain(format_args!("the provider has not let you in: {cause}"));
        return Ok(Exit::Denied);
    };
    let session: Session = daemon
        .fetch(step("finish").json(&SignInFinish::Code { code, verifier, nonce, redirect_uri }))
        .await?;
    SessionFile::of(settings, daemon.server())?.store(&session)?;
    text::print(format_args!(
        "You are signed in as {} ({}).",
        text::line(&session.caller.name),
        <&str>::from(session.caller.role)
    ))?;
    if settings.token.is_some() || settings.token_file.is_some() {
        crate::input::warn(&[
            "the token of DROVER_TOKEN or token_file is used in place of this sign-in".to_owned()
        ]);
    }
    Ok(Exit::Ready)
}

pub(super) fn logout(settings: &Settings) -> Result<Exit> {
    let session = SessionFile::of(settings, Connection::without_token(settings)?.server())?;
    match session.exists() {
        true => session.remove().and_then(|()| Ok(text::print("You are signed out.")?))?,
        false => text::print("You were not signed in.")?,
    }
    Ok(Exit::Ready)
}

fn only_one(providers: Vec<Issuer>) -> Result<String> {
    match &Vec::from_iter(providers.into_iter().map(|provider| provider.name))[..] {
        [] => bail!("the daemon's settings have no provider at which people sign in, so it needs a token"),
        [name] => Ok(name.clone()),
        names => bail!("name one of the daemon's providers: {}", names.join(", ")),
    }
}

/// Any page can send a browser here, so only a reply with this `state` counts.
async fn receive(listener: TcpListener, state: String) -> Result<Reply> {
    let (sender, mut replies) = watch::channel(None);
    let mut answered = sender.subscribe();
    let take = async move |Query(reply): Query<Reply>| match reply.state == state {
        true => {
            sender.send_replace(Some(reply));
            (StatusCode::OK, "You can close this page, and go back to the terminal.")
        }
        false => (StatusCode::BAD_REQUEST, "This is not the sign-in that the terminal waits for."),
    };
    let server = axum::serve(listener, axum::Router::new().route("/", axum::routing::get(take)));
    let server = tokio::spawn(
        server.with_graceful_shutdown(async move { _ = answered.changed().await }).into_future(),
    );
    replies.changed().await?;
    _ = tokio::time::timeout(LAST_ANSWER, server).await;
    replies.borrow().clone().context("the browser has brought nothing back")
}
