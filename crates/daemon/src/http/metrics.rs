//! Metrics for Prometheus.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use drover_model::{DeploymentState, Ledger, NodeState, Timestamp};
use drover_query::Totals;
use drover_remote::{Party, SeenWorker, Zone};
use drover_runner::Observer;
use drover_store::Commit;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use strum::VariantArray;
use tokio::time::timeout;

use super::Api;
use super::error::ApiError;
use crate::handle::Tallies;
use crate::health::Link;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Well within Prometheus's default of 10 s for a scrape.
const TOTALS_DEADLINE: Duration = Duration::from_secs(3);

type Label = [(&'static str, &'static str); 1];

/// What this daemon's runners have done.
pub(crate) struct Metrics {
    commit_duration: Histogram,
    task_duration: Family<Label, Histogram, fn() -> Histogram>,
    deployments_ended: Family<Label, Counter>,
    /// Those of them that a schedule had started, and that could not begin in time.
    late_runs: Counter,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let deployments_ended = Family::default();
        // An alert on a counter's increase misses a first increase from nothing.
        for state in [DeploymentState::Ready, DeploymentState::Error] {
            deployments_ended.get_or_create_owned(&[("state", state.into())]);
        }
        Self {
            commit_duration: Histogram::new(exponential_buckets(0.0005, 2.0, 15)),
            task_duration: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.01, 3.0, 14))
            }),
            deployments_ended,
            late_runs: Counter::default(),
        }
    }

    fn register(&self, registry: &mut Registry) {
        let (commits, tasks) = (self.commit_duration.clone(), self.task_duration.clone());
        registry.register_with_unit(
            "commit_duration",
            "How long storing a commit took",
            Unit::Seconds,
            commits,
        );
        registry.register_with_unit(
            "task_duration",
            "How long a task took, retries included",
            Unit::Seconds,
            tasks,
        );
        registry.register("deployments_ended", "Deployments that ended here", self.deployments_ended.clone());
    }
}

impl Observer for Metrics {
    fn committed(&self, ledger: &Ledger, commit: &Commit, took: Duration) {
        self.commit_duration.observe(took.as_secs_f64());
        for &(status, duration) in commit.task_durations() {
            self.task_duration.get_or_create(&[("status", status.into())]).observe(duration.as_secs_f64());
        }
        if ledger.has_ended() {
            self.deployments_ended.get_or_create(&[("state", ledger.state().into())]).inc();
            self.late_runs.inc_by(ledger.has_ended_for_lateness().into());
        }
    }
}

/// Read metrics for Prometheus
#[utoipa::path(
    get, path = "/metrics", tag = "daemon",
    responses((status = OK, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")),
)]
pub(super) async fn read_metrics(State(api): State<Api>) -> impl IntoResponse {
    let mut registry = Registry::with_prefix("drover");
    api.metrics.register(&mut registry);
    let broker = api.has_broker.then_some(("broker", &Link::OF_THE_BROKER[..]));
    let services = broker.into_iter().chain([("database", &[Link::Database][..])]);
    let links = services.map(|(service, links)| (service, api.daemon.health.are_up(links).into()));
    let connections = ConstGauge::new(api.executor.connections() as i64);
    registry.register("node_connections", "Open connections to nodes", connections);
    registry.register("connection_up", "Whether this daemon reaches the service", gauges("service", links));
    let is_writable = ConstGauge::new(i64::from(api.daemon.health.are_up(&[Link::Writes])));
    registry.register(
        "database_writable",
        "Whether the database has taken this daemon's latest writes",
        is_writable,
    );
    register_jobs(&api, &mut registry);
    register_zones(&api.zones, &mut registry);
    // An outage of the database is when the rest is needed most.
    let (totals, guards, backlogs) = tokio::join!(
        timeout(TOTALS_DEADLINE, api.reader.totals()),
        timeout(TOTALS_DEADLINE, super::guards::survey(&api)),
        timeout(TOTALS_DEADLINE, api.reader.backlogs()),
    );
    if let Ok(Ok(totals)) = totals {
        register_totals(&totals, &mut registry);
    }
    if let Ok(Ok(guards)) = guards {
        register_guards(&guards, &mut registry);
    }
    if let Ok(Ok(backlogs)) = backlogs {
        let of = |pick: fn((u32, u32)) -> u32| {
            let names = api.daemon.notifier.webhooks.iter().map(|webhook| webhook.name.as_str());
            gauges(
                "webhook",
                names.map(|name| (name, pick(backlogs.get(name).copied().unwrap_or_default()).into())),
            )
        };
        registry.register("notifications_waiting", "What a webhook has yet to take", of(|backlog| backlog.0));
        registry.register(
            "notifications_given_up",
            "What a webhook has refused for good, or not taken within a day",
            of(|backlog| backlog.1),
        );
    }
    page(&registry)
}

pub(crate) fn page(registry: &Registry) -> impl IntoResponse + use<> {
    let mut text = String::new();
    encode(&mut text, registry)
        .map(|()| ([(header::CONTENT_TYPE, CONTENT_TYPE)], text))
        .map_err(ApiError::internal)
}

fn register_zones(zones: &[Arc<Zone>], registry: &mut Registry) {
    let seen = Vec::from_iter(zones.iter().map(|zone| (&*zone.post().identity().zone, zone.workers())));
    let mut add = |name, help, count: fn(&SeenWorker) -> usize| {
        let sums =
            seen.iter().map(|(zone, workers)| (*zone, workers.iter().map(count).sum::<usize>() as i64));
        registry.register(name, help, gauges("zone", sums));
    };
    add("zone_workers", "Workers that serve this daemon", |worker| worker.serves().into());
    add("zone_refused_workers", "Workers with another key, release or mode", |worker| {
        worker.refusal.is_some().into()
    });
    add("zone_connections", "Open connections from workers to nodes", |worker| worker.connections);
}

fn register_totals(totals: &Totals, registry: &mut Registry) {
    let count = |state| totals.deployments.get(state).copied().unwrap_or(0);
    let deployments = DeploymentState::VARIANTS.iter().map(|state| (state.into(), count(state)));
    registry.register("deployments", "Stored deployments", gauges("state", deployments));
    let nodes = NodeState::VARIANTS.iter().map(|&state| (state.into(), totals.nodes.of(state).into()));
    registry.register("nodes", "Nodes of the deployments that have not ended", gauges("state", nodes));
    for (name, help, value) in [
        (
            "set_aside_deployments",
            "Deployments that cannot be run, and wait for an operator",
            totals.set_aside,
        ),
        ("deployments_awaiting_approval", "Deployments that wait for approvals", totals.awaiting_approval),
        ("held_nodes", "Nodes held for a command that may be alive", totals.held_nodes),
        ("drifted_hosts", "Hosts that a job's last check would change", totals.drifted_hosts),
        ("parked_bodies", "Messages that could not be answered", totals.parked),
        ("outbox_depth", "Parts of reports that the broker has not confirmed", totals.outbox_depth),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let age = ConstGauge::new(totals.outbox_oldest.as_secs_f64());
    registry.register_with_unit(
        "outbox_oldest_age",
        "How long the oldest report has waited",
        Unit::Seconds,
        age,
    );
}

fn register_jobs(api: &Api, registry: &mut Registry) {
    let Tallies { launches, skips, refused_sign_ins } = &api.daemon.tallies;
    registry.register(
        "launches",
        "Jobs that were launched here, by people or by schedules",
        launches.clone(),
    );
    let skips = ConstCounter::new(skips.get() + api.metrics.late_runs.get());
    registry.register("schedule_skips", "How often a job that was due has started nothing", skips);
    registry.register("refused_sign_ins", "Tokens and sign-ins that were refused", refused_sign_ins.clone());
    let projects = api.daemon.planner.projects();
    let are_up =
        projects.settings().map(|(name, _)| (name, projects.listing(name).borrow().problem.is_none().into()));
    registry.register("project_up", "Whether its last fetch has given jobs", gauges("project", are_up));
    let reader = api.daemon.planner.inventory_reader();
    if let Some(reading) = reader.last_good().filter(|_| reader.is_dynamic()) {
        let age = ConstGauge::new(Timestamp::from(SystemTime::now()).since(reading.at).as_secs_f64());
        registry.register_with_unit(
            "inventory_age",
            "How old a script's last good reading is",
            Unit::Seconds,
            age,
        );
    }
}

fn register_guards(guards: &[drover_api::Guard], registry: &mut Registry) {
    let mut add = |name, help, count: fn(&drover_api::Guard) -> usize| {
        registry.register(
            name,
            help,
            gauges("guard", guards.iter().map(|guard| (guard.name.as_str(), count(guard) as i64))),
        );
    };
    add("guard_hosts_down", "Hosts that are being worked on, or are broken", |guard| guard.down.len());
    add("guard_hosts_broken", "Hosts that stay down until a repair", |guard| {
        guard.down.iter().filter(|host| host.broken).count()
    });
    add("guard_max_down", "How many hosts may be down", |guard| {
        guard.max_down.unwrap_or(guard.size) as usize
    });
    add("guard_waiting", "Deployments that wait for it", |guard| guard.waiting.len());
    add("guard_closed", "Whether it is frozen, or outside its windows", |guard| {
        guard.closed.is_some().into()
    });
}

/// The encoder writes a label's value as it is.
fn gauges<'a>(
    label: &'static str,
    values: impl Iterator<Item = (&'a str, i64)>,
) -> Family<[(&'static str, String); 1], Gauge> {
    let family = Family::<_, Gauge>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name.replace(['"', '\\', '\n'], "_"))]).set(value);
    }
    family
}
