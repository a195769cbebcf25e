//! Keeps each project's list of jobs, and the daemon's inventory, up to date.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;

use crate::handle::Handle;

/// So soon is a server that was away tried again, at the latest.
const LONGEST_PAUSE_AFTER_A_FAILURE: Duration = Duration::from_secs(15);

/// Each project has its own, so a slow one delays no other.
pub(crate) async fn keep_fetching(handle: &Handle, project: &str, interval: Duration) -> Infallible {
    let (listing, mut told) = (handle.planner.projects().listing(project), None);
    loop {
        let (planner, name) = (Arc::clone(&handle.planner), project.to_owned());
        _ = spawn_blocking(move || planner.projects().refresh(&name)).await;
        let problem = listing.borrow().problem.clone();
        match &problem {
            _ if problem == told => {}
            Some(problem) => tracing::warn!(project, problem, "a project's jobs cannot be launched"),
            None => tracing::info!(project, "a project's jobs can be launched again"),
        }
        told = problem;
        tokio::time::sleep(if told.is_some() {
            interval.min(LONGEST_PAUSE_AFTER_A_FAILURE)
        } else {
            interval
        })
        .await;
    }
}

/// It does nothing while the inventory is files, whose changes show by themselves.
pub(crate) async fn keep_reading_the_inventory(handle: &Handle, interval: Duration) -> Infallible {
    loop {
        tokio::time::sleep(interval).await;
        if handle.planner.inventory_reader().is_dynamic()
            && let Err(error) = read_the_inventory(handle).await
        {
            tracing::debug!(%error, "the inventory's reading waits for the database");
        }
    }
}

pub(crate) async fn read_the_inventory(handle: &Handle) -> Result<(), drover_store::StoreError> {
    let (reader, zones) = (handle.planner.inventory_reader(), handle.planner.guards().zone_variables());
    let planner = Arc::clone(&handle.planner);
    let _keeps_its_problem = spawn_blocking(move || planner.inventory().map(drop)).await;
    reader.share(&handle.store, &zones).await
}
