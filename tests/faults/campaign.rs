//! A deployment that a fault can strike again and again, at moments that differ.

use std::time::Duration;

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Marks, Site, Transcript, wait_for};
use serde_json::{Map, Value};

const NODES: [&str; 3] = ["1", "2", "3"];
const QUICK_TASKS: usize = 6;

/// In each round every node is held at a gate, and then runs a burst of quick tasks.
pub(crate) struct Campaign {
    pub(crate) request: Value,
    rounds: usize,
    next_round: usize,
}

impl Campaign {
    pub(crate) fn begin(site: &Site, rounds: usize) -> Self {
        let tasks = |uid| {
            let round = move |round| {
                let gate = shell(&gate(round), site.home.held(&gate(round)));
                let quick = quick_names(uid, round).map(|name| shell(&name, site.home.mark(&name)));
                [gate].into_iter().chain(quick)
            };
            // One round more than is struck, so that no fault comes after the end.
            chain(uid, (0..=rounds).flat_map(round))
        };
        let graph: Map<_, _> = NODES.into_iter().map(|uid| (uid.to_owned(), tasks(uid).into())).collect();
        let campaign = Self { request: deploy(graph.into()), rounds, next_round: 0 };
        site.controller.send(&campaign.request);
        campaign.await_gate(site);
        campaign
    }

    /// Sets off the next burst, and returns somewhere in it. Each round returns a little later.
    pub(crate) fn stir(&mut self, site: &Site) {
        self.await_gate(site);
        site.home.finish(&gate(self.next_round));
        std::thread::sleep(Duration::from_millis(13) * self.next_round as u32);
        self.next_round += 1;
    }

    /// Waits until all nodes have got through the last burst.
    pub(crate) fn await_gate(&self, site: &Site) {
        let gate = gate(self.next_round);
        wait_for(&format!("all nodes to reach {gate}"), || site.home.count(&gate) >= NODES.len());
    }

    /// Lets the deployment end, and checks that each task ran exactly once and was reported so.
    pub(crate) fn conclude(self, site: &mut Site) -> Transcript {
        assert_eq!(self.next_round, self.rounds, "not every round was struck");
        site.home.release(&gate(self.rounds));
        let transcript = site.controller.await_end(&self.request);
        assert_eq!(transcript.outcome(), "ready: 1=ready 2=ready 3=ready", "{}", transcript.error());
        for round in 0..=self.rounds {
            assert_eq!(site.home.runs(&gate(round)), (NODES.len(), NODES.len()), "{}", gate(round));
            for name in NODES.into_iter().flat_map(|uid| quick_names(uid, round)) {
                assert_eq!(site.home.count(&name), 1, "{name}");
            }
        }
        let passed = transcript.tasks.values().filter(|&status| status == "ready").count();
        assert_eq!(passed, NODES.len() * (self.rounds + 1) * (QUICK_TASKS + 1));
        transcript
    }
}

fn gate(round: usize) -> String {
    format!("gate-{round}")
}

fn quick_names(uid: &str, round: usize) -> impl Iterator<Item = String> {
    (0..QUICK_TASKS).map(move |step| format!("quick-{uid}-{round}-{step}"))
}
