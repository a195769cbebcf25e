//! The dashboard's files, which are part of the binary. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

macro_rules! assets {
    ($($content_type:literal: $($name:literal),+;)+) => {
        [$($((concat!("/assets/", $name), $content_type, include_str!(concat!("../../dashboard/", $name)))),+),+]
    };
}

pub(super) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = ("/", "text/html", include_str!("../../dashboard/index.html"));
    let assets = assets! {
        "image/svg+xml": "icon.svg";
        "text/css": "base.css", "deployment.css", "nodes.css";
        "text/javascript": "actions.js", "api.js", "deployment.js", "dom.js", "format.js", "grid.js", "list.js",
            "main.js", "node.js", "parts.js", "side.js", "timeline.js";
    };
    assets.into_iter().chain([page]).fold(Router::new(), |router, (path, content_type, content)| {
        let headers = [(header::CONTENT_TYPE, format!("{content_type}; charset=utf-8"))];
        router.route(path, get((headers, content)))
    })
}
