//! The shells that drover keeps as the users whom tasks become. `usermod` and `userdel` refuse a user who has a process,
//! so such a shell ends before its node runs a task as anyone else.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::OutputRemover;
use crate::link::{Pool, Route};

/// Their routes, by the uid of their node.
#[derive(Default)]
pub struct OtherUsers(Mutex<HashMap<Option<String>, HashSet<Route>>>);

impl OtherUsers {
    /// The route is about to be used. Root has processes in any case.
    pub fn note(&self, route: &Route) {
        if route.target().run_as.as_deref().is_some_and(|user| user != "root") {
            self.0.lock().entry(route.uid.clone()).or_default().insert(route.clone());
        }
    }

    pub async fn make_way_for(&self, route: &Route, pool: &Pool, output_remover: &OutputRemover) {
        let known = self.0.lock().remove(&route.uid).unwrap_or_default();
        for other in known.iter().filter(|other| *other != route) {
            output_remover.hurry(other).await;
            pool.close(other).await;
        }
        self.note(route);
    }
}
