//! Several deployments, each with daemons of its own, on one fleet that two guards protect.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_guard::{Guard, Guards};
use drover_model::{Event, Plan, TaskStatus};
use drover_testkit::graphs::PlanBuilder;
use fastrand::Rng;
use futures_util::future::join_all;

use crate::conductor::{Daemons, storm};
use crate::fleet::{Flaw, Fleet};
use crate::world::{Climate, World};
use crate::{playbooks, verdict};

const DEPLOYMENTS: u8 = 4;
/// Each has two hosts.
const RACKS: [&str; 5] = ["a", "b", "c", "d", "e"];
/// Enough for all that can go on to do so.
const CALM: Duration = Duration::from_secs(900);

/// Tells from the deployments' tasks alone which hosts are down.
#[derive(Default)]
pub(crate) struct VariableSource {
    down: BTreeSet<String>,
}

impl VariableSource {
    /// A host goes down with its first command, and is up once a task called `restore` has passed.
    pub(crate) fn see(&mut self, guards: &Guards, plan: &Plan, event: &Event) {
        match *event {
            Event::AttemptStarted { node, .. } => _ = self.down.insert(plan.node(node).uid.clone()),
            Event::TaskEnded { node: Some(node), task, status: TaskStatus::Ready, .. }
                if plan.task_name(task).starts_with("restore") =>
            {
                self.down.remove(&plan.node(node).uid);
            }
            _ => {}
        }
        for guard in &guards.list {
            let zones = Vec::from_iter(self.down.iter().filter_map(|uid| guard.hosts.get(uid)));
            let fits =
                zones.len() <= guard.max_down.unwrap() as usize && zones.iter().all(|&zone| zone == zones[0]);
            assert!(fits, "more hosts are down than the guard allows: {:?}", self.down);
        }
    }
}

/// True if a deployment had to wait for room.
pub(crate) fn simulate(seed: u64, flaw: Option<Flaw>) -> bool {
    println!("SEED={seed}");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(conduct(Rng::with_seed(seed), flaw))
}

async fn conduct(mut chance: Rng, flaw: Option<Flaw>) -> bool {
    let mut fleet = Fleet::new(guards(&mut chance), flaw);
    fleet.variable_source = Some(VariableSource::default());
    let fleet = Arc::new(Mutex::new(fleet));
    let world = |_| {
        let id = fleet.lock().unwrap().accept(plan(&mut chance));
        Arc::new(World::among(id, Climate::HARSH, chance.fork(), Arc::clone(&fleet)))
    };
    let worlds = Vec::from_iter((0..DEPLOYMENTS).map(world));
    let mut daemons = Vec::from_iter(worlds.iter().map(|world| Daemons::new(world, &mut chance)));
    let operator = async {
        join_all(worlds.iter().map(|world| storm(world))).await;
        for _ in 0..100 {
            tokio::time::sleep(CALM).await;
            let open = Vec::from_iter(worlds.iter().filter(|world| !world.state().tables.has_ended()));
            let mut fleet = fleet.lock().unwrap();
            assert!(
                open.iter().all(|world| fleet.deployment(world.id).says_why_it_waits()),
                "a deployment waits for no named reason"
            );
            let mut broken = fleet.broken_hosts();
            broken.retain(|uid| fleet.hosts[uid].down.busy_in.is_none());
            assert!(!broken.is_empty(), "deployments wait for each other");
            for uid in broken {
                fleet.release(&uid);
                fleet.variable_source.as_mut().unwrap().down.remove(&uid);
            }
        }
    };
    tokio::select! {
        biased;
        () = operator => panic!("the deployments did not end after all hosts were repaired"),
        _ = join_all(daemons.iter_mut().map(Daemons::until_settled)) => {}
    }
    join_all(daemons.iter_mut().map(Daemons::wake_the_frozen)).await;
    worlds.iter().for_each(|world| verdict::judge(world));
    let fleet = fleet.lock().unwrap();
    assert!(!fleet.has_room_out(), "room was never given back");
    fleet.has_refused_room
}

fn guards(chance: &mut Rng) -> Guards {
    let mut guard = |name: &str, racks: &[&str], by_rack: bool| {
        let hosts = racks.iter().flat_map(|rack| {
            [1, 2].map(|number| (format!("{rack}{number}"), if by_rack { rack } else { "" }.to_owned()))
        });
        Guard {
            name: name.into(),
            hosts: hosts.collect(),
            max_down: Some(chance.u32(2..4)),
            one_at_a_time: by_rack.then(|| "rack".into()),
            ..Guard::default()
        }
    };
    Guards::new(
        vec![guard("service", &RACKS[..4], false), guard("storage", &RACKS[2..], true)],
        Arc::default(),
    )
}

/// No unit is more than a rack.
fn plan(chance: &mut Rng) -> Plan {
    let first = chance.usize(..RACKS.len());
    let racks = Vec::from_iter(RACKS.iter().cycle().skip(first).take(chance.usize(1..3)));
    let hosts = Vec::from_iter(racks.iter().flat_map(|rack| [1, 2].map(|number| format!("{rack}{number}"))));
    if chance.bool() {
        let play = |chance: &mut Rng| {
            let pace = ["serial: 1", "serial: 2", "serial: 2, strategy: free", "vars: {drover_window: 3}"]
                [chance.usize(..4)];
            let more = ["", "", ", meta: clear_host_errors"][chance.usize(..3)];
            format!(
                "- {{hosts: all, gather_facts: false, {pace}, tasks: [{{name: drain, command: work}}, {{name: restore, command: work}}{more}]}}\n"
            )
        };
        return playbooks::compiled([
            ("site.yml", String::from_iter((0..chance.usize(1..3)).map(|_| play(chance)))),
            ("hosts.ini", hosts.join("\n")),
        ]);
    }
    let mut chains = Vec::from_iter(hosts.iter().map(|host| format!("{host}/drain > {host}/restore")));
    for rack in &racks {
        chains.extend(chance.bool().then(|| format!("{rack}1/drain > {rack}2/restore")));
        chains.extend(chance.bool().then(|| format!("{rack}2/drain > {rack}1/restore")));
    }
    chains.extend(
        (racks.len() > 1 && chance.bool()).then(|| format!("{}2/drain > {}1/restore", racks[1], racks[0])),
    );
    PlanBuilder::of(&chains).group("all", &hosts, Some(9)).plan()
}
