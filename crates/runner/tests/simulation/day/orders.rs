//! Each way of starting work. These do what the daemon's routes do before they store a deployment.

use std::sync::Arc;

use drover_engine::Engine;
use drover_model::playbook::Strategy;
use drover_model::{Plan, Program, Retry, Terms, Timestamp};

use super::Day;
use super::books::{self, Book};
use super::diary::{Cause, MINUTE, Mode, Order, Time};
use crate::fleet::{Flaw, RELEASE, Rollback, arrival};
use crate::playbooks;

/// How long a schedule's run may wait for its beginning.
const LATENESS: Time = MINUTE;

impl Day {
    pub(super) fn submit(&mut self, mode: Mode) {
        let order = self.new_order(mode);
        self.accept(books::plan(&order), order);
    }

    pub(super) fn launch(&mut self) {
        let order = Order { is_launched: true, ..self.new_order(Mode::Deploy) };
        self.accept(books::plan(&order), order);
    }

    /// A due time is skipped while the run before it has not ended.
    pub(super) fn become_due(&mut self) {
        if self.open_orders().iter().all(|&order| self.diary.orders[order].begin_by.is_none()) {
            let order = Order {
                is_launched: true,
                begin_by: Some(self.now() + LATENESS),
                ..self.new_order(Mode::Deploy)
            };
            self.accept(books::plan(&order), order);
        }
    }

    fn new_order(&mut self, mode: Mode) -> Order {
        let (at, number, chance) = (self.now(), self.diary.orders.len(), &mut self.chance);
        let book = match mode {
            Mode::Deploy => Book::random(["site.yml", "site.yml", "patch.yml"][chance.usize(..3)], chance),
            Mode::Check => Book { has_note: true, ..Book::random("site.yml", chance) },
            Mode::Exec | Mode::HarmlessExec => Book::EXEC,
        };
        let hosts = ["web", "w1:w2", "w2:w3", "w1:w2:w3", "w3:w4", "w1", "w2", "w4:lb"];
        let on_failure = [None, None, None, Some(Book::UNDO.file), Some("redeploy")][chance.usize(..5)];
        Order {
            at,
            by: "alice",
            cause: if chance.u8(..12) == 0 { Cause::Repair } else { Cause::Submit },
            mode,
            book,
            hosts: hosts[chance.usize(..hosts.len())],
            is_for_staging: chance.u8(..12) == 0,
            release: (book.file == "site.yml").then_some(number),
            on_failure: on_failure.filter(|_| mode == Mode::Deploy),
            overrides: None,
            is_launched: false,
            begin_by: None,
        }
    }

    pub(super) fn redeploy(&mut self) {
        let is_whole = |order: &&Order| order.mode == Mode::Deploy && order.cause == Cause::Submit;
        if let Some(original) = self.chance.choice(Vec::from_iter(self.diary.orders.iter().filter(is_whole)))
        {
            let order = Order { cause: Cause::Redeploy, begin_by: None, ..original.clone() };
            self.accept(books::plan(&order), order);
        }
    }

    pub(super) fn retry(&mut self) {
        let may_be_retried = |&order: &usize| {
            let ledger = &self.fleet().deployments[order].ledger;
            let retries_it = |other: &Order| matches!(other.cause, Cause::Retry { of, .. } if of == order);
            ledger.has_ended() && ledger.reason().is_some() && !self.diary.orders.iter().any(retries_it)
        };
        let candidates = Vec::from_iter((0..self.worlds.len()).filter(may_be_retried));
        let Some(of) = self.chance.choice(candidates) else { return };
        let (is_forced, from_failure, id) =
            (self.chance.u8(..5) == 0, self.chance.bool(), self.worlds[of].id);
        let is_judged = !is_forced && self.diary.orders[of].mode != Mode::Check;
        if is_judged && !self.fleet().overtaken(id, id).is_empty() {
            return;
        }
        let Some(mut plan) = self.remainder(of) else { return };
        if let Program::Playbook(playbook) = &mut plan.program {
            let inherited = Arc::make_mut(playbook).inherited.as_mut().unwrap();
            inherited.from_failure = from_failure;
            if self.fleet().flaw == Some(Flaw::RetryForgetsCanary) {
                inherited.canaries.clear();
            }
        }
        let cause = Cause::Retry { of, is_forced, from_failure };
        self.accept(plan, Order { cause, begin_by: None, ..self.diary.orders[of].clone() });
    }

    fn remainder(&self, order: usize) -> Option<Plan> {
        let world = &self.worlds[order];
        let listener =
            drover_playbook::listener(&world.plan, &playbooks::playbook_runtime()).unwrap().unwrap();
        let mut engine = Engine::new(world.id, Arc::clone(&world.plan)).with_evaluator(listener);
        for entry in &world.state().tables.journal {
            entry.events.iter().for_each(|event| engine.apply(entry.at, event).unwrap());
        }
        engine.remainder()
    }

    fn accept(&mut self, mut plan: Plan, order: Order) {
        let (by, overrides) = (["alice", "bob"][self.chance.usize(..2)], self.chance.u8(..15) == 0);
        let order = Order { at: self.now(), by, overrides: overrides.then_some("shop"), ..order };
        let flaw = self.fleet().flaw;
        plan.terms.job = order.is_launched.then(|| "shop/release".to_owned());
        let mut plan = plan.on_terms(&Terms {
            begin_by: order.begin_by.map(|moment| Timestamp(moment * 1000)),
            submitter: Some(by.into()),
            labels: order.release.iter().map(|number| (RELEASE.into(), number.to_string())).collect(),
            overrides: order.overrides.iter().map(|&guard| guard.into()).collect(),
            repairs: matches!(order.cause, Cause::Repair | Cause::Redeploy)
                || order.mode == Mode::Exec && flaw == Some(Flaw::ExecRepairs),
            retry: match order.cause {
                Cause::Retry { of, is_forced, .. } => Some(Retry { original: self.worlds[of].id, is_forced }),
                _ => None,
            },
            ..Terms::default()
        });
        if order.mode == Mode::Check || self.vet(&mut plan) {
            self.fleet().accept(plan);
            self.diary.orders.push(order);
            self.start();
        }
    }

    /// Notes the approvals that the plan needs. False if one of its batches could never get its room.
    fn vet(&self, plan: &mut Plan) -> bool {
        let guards = Arc::clone(&self.fleet().guards);
        let (playbook, members) =
            (plan.playbook().unwrap(), guards.names(plan, plan.members().map(|it| it.0)));
        let binding = Vec::from_iter(guards.over(&members, &plan.terms.overrides));
        let fits = matches!(playbook.plays[0].strategy, Strategy::Window(_))
            || playbook.batches.iter().all(|batch| {
                let hosts = guards.names(plan, batch.hosts.iter().copied());
                binding.iter().all(|guard| guard.misfit(hosts.iter().copied()).is_none())
            });
        plan.terms.quorums = binding.iter().filter_map(|guard| guard.quorum.clone()).collect();
        fits
    }

    pub(super) fn take_up_rollbacks(&mut self) {
        let rollbacks = std::mem::take(&mut self.fleet().rollbacks);
        for Rollback { id, of, repeats } in rollbacks {
            let (of, orders) = (arrival(of), &self.diary.orders);
            let (book, release) = repeats
                .map(|good| &orders[arrival(good)])
                .map_or((Book::UNDO, None), |it| (it.book, it.release));
            assert_eq!(arrival(id), orders.len());
            let (at, cause) = (self.now(), Cause::Rollback { of });
            self.diary.orders.push(Order {
                at,
                cause,
                book,
                release,
                on_failure: None,
                begin_by: None,
                ..orders[of].clone()
            });
            self.start();
        }
    }
}
