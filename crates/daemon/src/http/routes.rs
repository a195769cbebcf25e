//! Every route, and their description in OpenAPI.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Json, Router};
use drover_api::{Caller, Problem};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

use super::{
    Api, access, actions, audit, commands, dashboard, deployments, drift, error, feed, files, fleet, guards,
    jobs, metrics, nodes, parked, playbooks, repeats, requests, sign_in, tasks, webhooks, workers,
};

/// Only the dashboard's own files run or load, and no string can become markup or code.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Enough for all the files of a project.
const MAX_DIGESTS_BYTES: usize = 4 << 20;

#[derive(OpenApi)]
#[openapi(
    info(title = "drover", description = "Watch, explain and control deployments."),
    components(schemas(Problem)),
    security(("token" = [])),
)]
struct Description;

fn guarded_routes() -> OpenApiRouter<Api> {
    OpenApiRouter::with_openapi(Description::openapi())
        .routes(routes!(deployments::list_deployments))
        .routes(routes!(actions::submit).layer(DefaultBodyLimit::max(drover_nailgun::limits::BODY_BYTES)))
        .routes(routes!(actions::validate).layer(DefaultBodyLimit::max(drover_nailgun::limits::BODY_BYTES)))
        .routes(routes!(actions::find_missing_files).layer(DefaultBodyLimit::max(MAX_DIGESTS_BYTES)))
        .routes(routes!(deployments::read_deployment))
        .routes(routes!(deployments::read_changes))
        .routes(routes!(deployments::list_groups))
        .routes(routes!(deployments::read_timeline))
        .routes(routes!(deployments::list_attempts))
        .routes(routes!(feed::stream_events))
        .routes(routes!(nodes::list_nodes))
        .routes(routes!(nodes::read_node))
        .routes(routes!(nodes::explain_node))
        .routes(routes!(nodes::read_history))
        .routes(routes!(tasks::list_tasks))
        .routes(routes!(tasks::read_output))
        .routes(routes!(commands::stop))
        .routes(routes!(commands::kill))
        .routes(routes!(commands::pause))
        .routes(routes!(commands::resume))
        .routes(routes!(commands::abandon))
        .routes(routes!(commands::approve))
        .routes(routes!(commands::reject))
        .routes(routes!(repeats::retry).layer(DefaultBodyLimit::max(drover_nailgun::limits::BODY_BYTES)))
        .routes(routes!(repeats::redeploy, repeats::preview_redeployment))
        .routes(routes!(requests::read_request))
        .routes(routes!(playbooks::list_results))
        .routes(routes!(playbooks::list_batches))
        .routes(routes!(playbooks::read_recap))
        .routes(routes!(fleet::list_hosts))
        .routes(routes!(fleet::read_inventory))
        .routes(routes!(fleet::release_hosts))
        .routes(routes!(guards::list_guards))
        .routes(routes!(guards::freeze))
        .routes(routes!(guards::thaw))
        .routes(routes!(webhooks::list_webhooks))
        .routes(routes!(webhooks::test_webhook))
        .routes(routes!(workers::list_workers))
        .routes(routes!(workers::list_zones))
        .routes(routes!(actions::release))
        .routes(routes!(parked::list_parked))
        .routes(routes!(parked::read_parked_body))
        .routes(routes!(metrics::read_metrics))
        .routes(routes!(jobs::list_jobs))
        .routes(routes!(jobs::launch))
        .routes(routes!(jobs::preview))
        .routes(routes!(jobs::pause_schedule))
        .routes(routes!(jobs::resume_schedule))
        .routes(routes!(drift::list_drift))
        .routes(routes!(audit::list_actions))
        .routes(routes!(files::list_files))
        .routes(routes!(files::read_file))
        .routes(routes!(read_caller))
}

pub(super) fn router(api: Api) -> Router {
    let open = OpenApiRouter::new().routes(routes!(sign_in::list_issuers)).routes(routes!(sign_in::start));
    let (open, of_open) = open.routes(routes!(sign_in::finish)).split_for_parts();
    let (guarded, mut description) = guarded_routes().split_for_parts();
    description.merge(of_open);
    let description = Arc::new(complete(description));
    guarded
        .route("/openapi.json", get(Json(description)))
        .fallback(StatusCode::NOT_FOUND)
        .layer(from_fn_with_state(Api::clone(&api), await_schema))
        .layer(from_fn_with_state(Api::clone(&api), access::guard))
        .merge(open)
        .layer(map_response(error::as_problem))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .merge(dashboard::router())
        .layer(map_response(protect))
        .with_state(api)
}

/// Adds what all operations have in common.
fn complete(mut description: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    description.info.license = None;
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem =
        ResponseBuilder::new().description("What went wrong").content("application/json", problem).build();
    for operation in
        description.paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.post]).flatten()
    {
        operation.responses.responses.insert("default".to_owned(), problem.clone().into());
    }
    description
}

/// The port is open before the tables exist, so that `/readyz` can say what is wrong.
async fn await_schema(
    State(api): State<Api>,
    request: Request,
    next: Next,
) -> Result<Response, error::ApiError> {
    let path = request.uri().path();
    if api.daemon.is_migrated.load(Ordering::Relaxed) || !path.starts_with("/api/") || path == "/api/v1/me" {
        return Ok(next.run(request).await);
    }
    let faults = api.daemon.health.faults().join("; ");
    Err(error::ApiError(StatusCode::SERVICE_UNAVAILABLE, format!("the database is unavailable: {faults}")))
}

async fn protect(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Tell whose token this is
#[utoipa::path(
    get, path = "/api/v1/me", tag = "daemon",
    responses((status = OK, description = "The caller", body = Caller)),
)]
async fn read_caller(Extension(caller): Extension<Caller>) -> Json<Caller> {
    Json(caller)
}

async fn readiness(State(api): State<Api>) -> (StatusCode, String) {
    crate::health::readiness(&api.daemon.health.faults())
}
