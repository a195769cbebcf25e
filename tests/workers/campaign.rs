//! Random faults, where the daemons have no route to the hosts, and the workers none to the database.
//!
//! `FAULTS=1000` strikes more often, and `SEED=7` in another order.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Daemon, Host, Marks, Port, Postgres, Process, RabbitMq, Signal, Site, wait_for};
use fastrand::Rng;
use serde_json::Map;

use crate::{DROVER, SHORT_LEASE};

const QUICK_TASKS: usize = 5;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillWorker,
    FreezeWorker,
    CutOffWorker,
    KillDaemons,
    FreezeDaemon,
    CutOffDaemons,
    KillBroker,
    FreezeBroker,
    MemoryAlarm,
}

const FAULTS: [Fault; 9] = [
    Fault::KillWorker,
    Fault::FreezeWorker,
    Fault::CutOffWorker,
    Fault::KillDaemons,
    Fault::FreezeDaemon,
    Fault::CutOffDaemons,
    Fault::KillBroker,
    Fault::FreezeBroker,
    Fault::MemoryAlarm,
];

/// A daemon or a worker, with its own way to the broker.
struct Member {
    process: Daemon,
    cable: Process,
    _port: Port,
}

struct Campaign {
    daemons: [Member; 2],
    workers: [Member; 2],
    hosts: Vec<Host>,
    site: Site,
    broker: RabbitMq,
    chance: Rng,
}

impl Member {
    fn start(site: &Site, broker: &RabbitMq, program: &Command, reaches: &[SocketAddr]) -> Self {
        let (port, real, mut socat) = (Port::reserve(), broker.port().address(), site.home.command("socat"));
        socat
            .arg(format!("TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,nodelay"))
            .arg(format!("TCP:{real},nodelay"));
        let cable = Process::spawn(socat, site.home.join("cables.log"));
        let reached = Vec::from_iter(reaches.iter().chain([&port.address()]).map(ToString::to_string));
        let mut isolated = site.home.command("bash");
        isolated.arg(site.home.join("isolated.sh")).arg(reached.join(" "));
        isolated.arg(program.get_program()).args(program.get_args());
        isolated.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        isolated
            .env("DROVER_AMQP_URL", site.amqp_url.replace(&real.to_string(), &port.address().to_string()));
        Self { process: Daemon::start(isolated, &site.home), cable, _port: port }
    }
}

impl Campaign {
    fn new(seed: u64) -> Self {
        let (broker, hosts) = (RabbitMq::start(), Host::fleet(3));
        let site = Site::on(DROVER, Postgres::shared(), &broker);
        site.home.write("isolated.sh", include_str!("isolated.sh"));
        site.home.write("drover.toml", site.zone("eu") + SHORT_LEASE);
        site.list(
            hosts
                .iter()
                .enumerate()
                .map(|(uid, host)| host.inventory_line(&uid.to_string()) + " drover_zone=eu"),
        );
        let mut serve = site.serve_command();
        serve.args(["--config", "drover.toml"]);
        let daemons =
            [(); 2].map(|()| Member::start(&site, &broker, &serve, &[Postgres::shared().port().address()]));
        let (work, addresses) = (site.worker_command("eu"), Vec::from_iter(hosts.iter().map(Host::address)));
        let workers = [(); 2].map(|()| Member::start(&site, &broker, &work, &addresses));
        Self { daemons, workers, hosts, site, broker, chance: Rng::with_seed(seed) }
    }

    /// One deployment. Before each fault all hosts are let through a gate, to a burst of quick tasks and the next gate.
    fn deploy_through(&mut self, faults: &[Fault]) {
        let marks = &self.hosts[0];
        let round = |round| {
            let quick = quick_names(round).map(|name| shell(&name, marks.mark(&name)));
            [shell(&gate(round), marks.held(&gate(round)))].into_iter().chain(quick)
        };
        let tasks = |uid: usize| {
            (uid.to_string(), chain(&uid.to_string(), (0..=faults.len()).flat_map(round)).into())
        };
        let request = deploy(Map::from_iter((0..self.hosts.len()).map(tasks)).into());
        self.site.home.write("request.json", request.to_string());
        let id = self.site.ask(&self.daemons[0].process, &["submit", "request.json"]);
        self.await_gate(0);
        for (round, &fault) in faults.iter().enumerate() {
            println!("{fault:?}");
            self.site.await_workers(&self.daemons[0].process, 2);
            self.hosts.iter().for_each(|host| host.release(&gate(round)));
            std::thread::sleep(Duration::from_millis(self.chance.u64(..120)));
            self.strike(fault, round + 1);
            self.await_gate(round + 1);
        }
        self.hosts.iter().for_each(|host| host.release(&gate(faults.len())));
        self.site.await_status(&self.daemons[0].process, &id, "ready");
        for host in &self.hosts {
            for round in 0..=faults.len() {
                assert_eq!(host.runs(&gate(round)), (1, 1), "{}", gate(round));
                quick_names(round).for_each(|name| assert_eq!(host.count(&name), 1, "{name}"));
            }
            host.run("rm /var/tmp/gate-* /var/tmp/quick-*");
        }
    }

    fn await_gate(&self, round: usize) {
        self.hosts.iter().for_each(|host| host.await_mark(&gate(round)));
    }

    /// Where a second worker or daemon is left, the fault lasts until that has done the round's work.
    fn strike(&mut self, fault: Fault, next_round: usize) {
        let one = self.chance.usize(..2);
        let await_loss =
            |campaign: &Self, left| campaign.site.await_workers(&campaign.daemons[0].process, left);
        match fault {
            Fault::KillWorker | Fault::FreezeWorker | Fault::CutOffWorker => {
                let Member { process, cable, .. } = &mut self.workers[one];
                match fault {
                    Fault::KillWorker => process.crash(),
                    Fault::FreezeWorker => process.signal(Signal::STOP),
                    _ => cable.signal_group(Signal::STOP),
                }
                await_loss(self, 1);
                self.await_gate(next_round);
                let Member { process, cable, .. } = &mut self.workers[one];
                cable.signal_group(Signal::CONT);
                if matches!(fault, Fault::KillWorker) {
                    process.restart()
                } else {
                    process.signal(Signal::CONT)
                }
            }
            Fault::KillDaemons => self.daemons.iter_mut().for_each(|daemon| daemon.process.restart()),
            Fault::FreezeDaemon => {
                let owner = "deployments JOIN owners ON owner = owners.id WHERE NOT settled";
                let described =
                    |site: &Site| site.database.query(&format!("SELECT description FROM {owner}")).concat();
                let before = described(&self.site);
                let is_owner =
                    |daemon: &Member| before.ends_with(&format!("process {}", daemon.process.id()));
                let frozen = self.daemons.iter().position(is_owner).unwrap_or(one);
                self.daemons[frozen].process.signal(Signal::STOP);
                wait_for("a takeover", || described(&self.site) != before);
                self.await_gate(next_round);
                self.daemons[frozen].process.signal(Signal::CONT);
            }
            Fault::CutOffDaemons => {
                self.daemons.iter_mut().for_each(|daemon| daemon.cable.crash());
                await_loss(self, 0);
                self.daemons.iter_mut().for_each(|daemon| daemon.cable.respawn());
            }
            Fault::KillBroker => self.broker.restart(),
            Fault::FreezeBroker => {
                self.broker.signal(Signal::STOP);
                await_loss(self, 0);
                self.broker.signal(Signal::CONT);
            }
            Fault::MemoryAlarm => {
                self.broker.block_publishers();
                await_loss(self, 0);
                self.broker.unblock_publishers();
            }
        }
    }
}

fn gate(round: usize) -> String {
    format!("gate-{round}")
}

fn quick_names(round: usize) -> impl Iterator<Item = String> {
    (0..QUICK_TASKS).map(move |step| format!("quick-{round}-{step}"))
}

#[test]
fn each_task_runs_once_while_workers_daemons_and_the_broker_fail() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<usize>().expect("a number"));
    let mut campaign = Campaign::new(number("SEED").unwrap_or(0) as u64);
    for _ in 0..number("FAULTS").unwrap_or(1).div_ceil(FAULTS.len()) {
        let mut faults = FAULTS;
        campaign.chance.shuffle(&mut faults);
        campaign.deploy_through(&faults);
    }
}
