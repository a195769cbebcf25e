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
        "text/css":
            "styles/actions.css", "styles/base.css", "styles/deployment.css", "styles/grid.css",
            "styles/jobs.css", "styles/lists.css", "styles/panel.css", "styles/states.css";
        "text/javascript":
            "address.js", "api.js", "dom.js", "format.js", "main.js", "parts.js", "permissions.js", "poll.js",
            "provider.js",
            "actions/deployment.js", "actions/dialog.js", "actions/fleet.js", "actions/hosts.js",
            "actions/jobs.js", "actions/outbox.js", "actions/repeats.js", "actions/tray.js",
            "deployment/failures.js", "deployment/grid.js", "deployment/heading.js", "deployment/node.js",
            "deployment/output.js", "deployment/page.js", "deployment/recap.js", "deployment/request.js",
            "deployment/side.js", "deployment/task.js", "deployment/terminal.js", "deployment/timeline.js",
            "job/form.js", "job/preview.js",
            "pages/audit.js", "pages/drift.js", "pages/fleet.js", "pages/guards.js", "pages/host.js",
            "pages/job.js", "pages/jobs.js", "pages/list.js", "pages/sign-in.js", "pages/webhooks.js",
            "pages/workers.js";
    };
    assets.into_iter().chain([page]).fold(Router::new(), |router, (path, content_type, content)| {
        let headers = [(header::CONTENT_TYPE, format!("{content_type}; charset=utf-8"))];
        router.route(path, get((headers, content)))
    })
}
