//! A deployment's stream of updates.
//!
//! One poller keeps a picture of a deployment for all who watch it. Each viewer is sent the difference between the
//! present picture and the last that it got, so a slow one skips ahead, and nothing piles up for it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use drover_api::{Overview, Update};
use drover_model::{DeploymentId, NodeIx};
use drover_query::{NodeRow, Reader};
use drover_store::StoreError;
use futures_util::stream;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Api;
use super::error::ApiError;
use super::subjects::{DeploymentPath, Named};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Viewers take a longer silence for a lost connection.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Picture {
    /// The commit that it includes everything up to, and the overview. None until the first poll.
    head: Option<(i64, Overview)>,
    nodes: BTreeMap<NodeIx, NodeRow>,
}

/// The pictures that are being kept current. A poller takes its own out when it ends.
#[derive(Default)]
pub(super) struct Feeds(Mutex<HashMap<DeploymentId, watch::Sender<Picture>>>);

/// Stream a deployment's changes
///
/// Each event's data is an `Update`. The first has every node, or with `Last-Event-ID` those that changed after that
/// event. The stream closes after the update in which the deployment has ended. If it closes earlier, reconnect.
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/events", tag = "deployments",
    params(DeploymentPath, ("Last-Event-ID" = Option<i64>, Header, description = "The id of the last event received")),
    responses((status = OK, description = "Server-sent events", body = Update, content_type = "text/event-stream")),
)]
pub(super) async fn stream_events(
    State(api): State<Api>,
    Named(id): Named,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let seen = headers.get("last-event-id").map(|value| {
        let position = value.to_str().ok().and_then(|text| text.parse().ok());
        position.ok_or_else(|| ApiError::bad_request("Last-Event-ID is not the id of an event"))
    });
    let updates =
        stream::unfold((seen.transpose()?, subscribe(&api, id)), |(seen, mut pictures)| async move {
            let (position, update) = next_update(&mut pictures, seen).await?;
            Some((Event::default().id(position.to_string()).json_data(update), (Some(position), pictures)))
        });
    // Unless it is told so, nginx holds events back until a buffer is full.
    let unbuffered = [("x-accel-buffering", "no")];
    Ok((unbuffered, Sse::new(updates).keep_alive(KeepAlive::new().interval(KEEP_ALIVE_INTERVAL))))
}

fn subscribe(api: &Api, id: DeploymentId) -> watch::Receiver<Picture> {
    let mut feeds = api.feeds.0.lock();
    let feed = feeds.entry(id).or_insert_with(|| {
        let feed = watch::Sender::default();
        tokio::spawn(poll(Api::clone(api), id, feed.clone()));
        feed
    });
    let mut pictures = feed.subscribe();
    pictures.mark_changed();
    pictures
}

async fn next_update(pictures: &mut watch::Receiver<Picture>, seen: Option<i64>) -> Option<(i64, Update)> {
    loop {
        pictures.changed().await.ok()?;
        let picture = pictures.borrow_and_update();
        // A viewer that comes from another daemon may be ahead of this picture.
        if let Some((position, overview)) = &picture.head
            && (Some(*position) >= seen || overview.deployment.state.is_final())
        {
            let changed = picture.nodes.values().filter(|row| Some(row.position) > seen);
            let nodes = changed.map(|row| row.node.clone()).collect();
            return Some((*position, Update { deployment: overview.clone(), nodes }));
        }
    }
}

/// Without the database it ends, and its streams with it, so that no viewer takes an old picture for the present.
async fn poll(api: Api, id: DeploymentId, feed: watch::Sender<Picture>) {
    loop {
        let goes_on = refresh(&api.reader, id, &feed).await.unwrap_or_else(|error| {
            tracing::debug!(%error, deployment = %id.short(), "cannot follow a deployment for its viewers");
            false
        });
        {
            let mut feeds = api.feeds.0.lock();
            if !goes_on || feed.is_closed() {
                feeds.remove(&id);
                return;
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Returns false once the deployment has ended. The nodes are read last, so they are never behind the head.
async fn refresh(
    reader: &Reader,
    id: DeploymentId,
    feed: &watch::Sender<Picture>,
) -> Result<bool, StoreError> {
    let head = (reader.position(id).await?, reader.overview(id).await?);
    let goes_on = !head.1.deployment.state.is_final();
    let before = feed.borrow().head.clone();
    if before.as_ref() != Some(&head) {
        let changed = reader.nodes_changed(id, before.map(|(position, _)| position)).await?;
        feed.send_modify(|picture| {
            picture.head = Some(head);
            picture.nodes.extend(changed.into_iter().map(|row| (row.ix, row)));
        });
    }
    Ok(goes_on)
}
