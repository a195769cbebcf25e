//! What people do, other than starting work.

use drover_model::{Command, CommandKind, Hold, HoldKind};
use fastrand::Rng;

use super::Day;
use super::books::{self, HOSTS};
use super::diary::{Mode, Remark, Rule};

pub(super) fn first_rules(chance: &mut Rng) -> [Rule; 2] {
    let shop = HOSTS[..chance.usize(2..5)].to_vec();
    let edge = HOSTS[chance.usize(3..5)..].to_vec();
    [("shop", shop), ("edge", edge)].map(|(name, hosts)| Rule {
        name,
        hosts,
        max_down: chance.usize(1..3),
        needs_approval: chance.u8(..6) == 0,
        has_windows: chance.u8(..4) == 0,
        is_frozen: false,
    })
}

type Habit = fn(&mut Day);

/// All that people do, each with how often.
const HABITS: [(usize, Habit); 17] = [
    (12, |day| day.submit(Mode::Deploy)),
    (4, Day::launch),
    (4, Day::become_due),
    (2, |day| day.submit(Mode::Check)),
    (4, |day| day.submit(Mode::Exec)),
    (1, |day| day.submit(Mode::HarmlessExec)),
    (16, Day::retry),
    (2, Day::redeploy),
    (24, Day::answer_a_hold),
    (10, Day::interrupt),
    (3, Day::release_any),
    (6, |day| day.edit_any(|rule| rule.is_frozen ^= true)),
    (3, |day| day.edit_any(|rule| rule.is_frozen = false)),
    (2, |day| day.edit_any(|rule| rule.max_down = 3 - rule.max_down)),
    (2, |day| day.edit_any(|rule| rule.needs_approval ^= true)),
    (2, |day| day.edit_any(|rule| rule.has_windows ^= true)),
    (5, Day::edit_inventory),
];

/// What a day draws from. Each leaves some habits out and overdoes others, which meets rare cases sooner than an even
/// mix does. There is always something to submit.
pub(super) fn habits(chance: &mut Rng) -> Vec<Habit> {
    let mut habits = Vec::new();
    for (ix, (weight, habit)) in HABITS.into_iter().enumerate() {
        let zeal = [0, 1, 1, 3][chance.usize(usize::from(ix == 0)..4)];
        habits.extend(std::iter::repeat_n(habit, weight * zeal));
    }
    habits
}

impl Day {
    /// Does what each hold says would end it. False if none says anything of the kind.
    pub(super) fn take_what_is_offered(&mut self) -> bool {
        let mut has_helped = false;
        for (order, hold) in self.holds() {
            match hold.kind {
                _ if hold.approval.is_some() => self.tell(order, CommandKind::Approve, "carol", Some(&hold)),
                _ if hold.ends_by_resume() => self.tell(order, CommandKind::Resume, "carol", Some(&hold)),
                HoldKind::Freeze => {
                    self.edit(usize::from(hold.name.ends_with("edge")), |rule| rule.is_frozen = false)
                }
                HoldKind::Window => {}
                // The evening's operator has only the words to go by, as a real one has.
                _ if hold.reason.contains("stop it") => self.tell(order, CommandKind::Stop, "carol", None),
                _ if hold.reason.contains("drover release") => {
                    let broken = self.fleet().broken_hosts();
                    broken.into_iter().filter(|it| hold.reason.contains(it)).for_each(|it| self.release(it));
                }
                _ => continue,
            }
            has_helped = true;
        }
        has_helped
    }

    fn holds(&self) -> Vec<(usize, Hold)> {
        let fleet = self.fleet();
        let all = fleet.deployments.iter().enumerate();
        all.flat_map(|(order, own)| own.holds().map(move |hold| (order, hold.clone()))).collect()
    }

    /// Now and then it is the wrong person or the wrong answer, which must end nothing.
    fn answer_a_hold(&mut self) {
        let mut holds = self.holds();
        holds.retain(|(_, hold)| hold.approval.is_some() || hold.ends_by_resume());
        let Some((order, hold)) = self.chance.choice(holds) else { return };
        let kind = match (self.chance.u8(..8), hold.approval.is_some()) {
            (0 | 1, true) => CommandKind::Reject,
            (0, false) => CommandKind::Stop,
            (2, true) | (2.., false) => CommandKind::Resume,
            _ => CommandKind::Approve,
        };
        let by = ["alice", "bob", "carol", "carol"][self.chance.usize(..4)];
        self.tell(order, kind, by, Some(&hold));
    }

    fn interrupt(&mut self) {
        use CommandKind::{Kill, Pause, PauseAfterHost, Stop, StopAfterHost};
        let kind = [Pause, Pause, PauseAfterHost, Stop, StopAfterHost, Kill][self.chance.usize(..6)];
        let open = self.open_orders();
        self.chance.choice(open).into_iter().for_each(|order| self.tell(order, kind, "bob", None));
    }

    fn tell(&mut self, order: usize, kind: CommandKind, by: &'static str, hold: Option<&Hold>) {
        self.worlds[order]
            .give(Command { hold: hold.map(|it| it.name.clone()), ..Command::new(kind, by, None) });
        let hold = hold.map(|hold| (hold.kind, hold.name.clone()));
        self.diary.remarks.push(Remark { at: self.now(), by, order, kind, hold });
    }

    /// A host joins a guard's group, or leaves it.
    fn edit_inventory(&mut self) {
        let host = HOSTS[self.chance.usize(..HOSTS.len())];
        self.edit_any(|rule| match rule.hosts.contains(&host) {
            true => rule.hosts.retain(|&other| other != host),
            false => rule.hosts.push(host),
        });
    }

    fn edit_any(&mut self, change: impl FnOnce(&mut Rule)) {
        let guard = self.chance.usize(..2);
        self.edit(guard, change);
    }

    fn edit(&mut self, guard: usize, change: impl FnOnce(&mut Rule)) {
        let mut rules = self.diary.rules.last().unwrap().1.clone();
        let was_frozen = rules[guard].is_frozen;
        change(&mut rules[guard]);
        match rules[guard].is_frozen {
            is_frozen if is_frozen != was_frozen => self.fleet().set_frozen(rules[guard].name, is_frozen),
            _ => self.fleet().set_guards(books::guards(&rules)),
        }
        self.diary.rules.push((self.now(), rules));
    }

    fn release_any(&mut self) {
        let broken = self.fleet().broken_hosts();
        self.chance.choice(broken).into_iter().for_each(|host| self.release(host));
    }

    fn release(&mut self, host: String) {
        self.fleet().release(&host);
        self.diary.releases.push((self.now(), host));
    }
}
