//! The one decision whether a unit may begin: its approvals, its windows and freezes, and its room. A unit gets room
//! from all its guards or from none, in the order of asking.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{DeploymentId, Hold, HoldKind, Quorum, text};

use crate::{Applicant, Guard, Guards, Situation, Unit, UnitKind};

/// Why a unit may not begin now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait {
    obstacle: Obstacle,
    /// A position in [`Guards::list`].
    pub guard: usize,
}

/// The first four do not pass as other units end, so a unit that meets one holds up nobody behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    Unapproved,
    TooLarge,
    Closed,
    Broken,
    Full,
    Behind(DeploymentId),
}

/// One guard's room, as the units in line take it.
struct Tally<'a> {
    guard: &'a Guard,
    is_closed: bool,
    down: Load<'a>,
    awaiting_repair: Load<'a>,
    /// The deployments that wait for its room.
    line: BTreeSet<DeploymentId>,
}

/// Hosts, each with its zone.
#[derive(Default)]
struct Load<'a> {
    hosts: BTreeSet<&'a str>,
    zones: BTreeSet<&'a str>,
}

impl Guards {
    /// For each unit of each applicant, why it waits. One that does not may begin, and has its room.
    pub fn decide(&self, situation: &Situation) -> Vec<Vec<Option<Wait>>> {
        let mut tallies = Vec::from_iter(self.list.iter().map(|guard| Tally::new(guard, situation)));
        let mut waits =
            Vec::from_iter(situation.applicants.iter().map(|applicant| vec![None; applicant.units.len()]));
        let mut line =
            Vec::from_iter(situation.applicants.iter().zip(&mut waits).flat_map(|(applicant, waits)| {
                applicant.units.iter().zip(waits).map(move |(unit, wait)| (applicant, unit, wait))
            }));
        line.sort_by_key(|(applicant, unit, _)| {
            (unit.kind != UnitKind::Begun, unit.since, applicant.deployment)
        });
        for (applicant, unit, wait) in line {
            let obstacles = tallies.iter().enumerate().filter_map(|(guard, tally)| {
                Some(Wait { guard, obstacle: tally.obstacle(applicant, unit, situation)? })
            });
            *wait = obstacles.min();
            for tally in &mut tallies {
                let needed = tally.needed(unit);
                match wait {
                    None => tally.down.extend(needed),
                    Some(wait)
                        if wait.obstacle >= Obstacle::Full
                            && !needed.is_empty()
                            && tally.binds(applicant) =>
                    {
                        _ = tally.line.insert(applicant.deployment)
                    }
                    Some(_) => {}
                }
            }
        }
        waits
    }

    /// The approvals that one of the units waits for.
    pub fn lacking_quorum(&self, waits: &[Option<Wait>]) -> Option<&Quorum> {
        let wait = waits.iter().flatten().find(|wait| wait.obstacle == Obstacle::Unapproved)?;
        self.list[wait.guard].quorum.as_ref()
    }

    fn explain(&self, situation: &Situation, unit: &Unit, wait: Wait) -> Hold {
        let guard = &self.list[wait.guard];
        let down = |only_broken: bool| {
            let own = situation.down.iter().filter(|(host, down)| {
                guard.hosts.contains_key(*host) && (!only_broken || down.awaits_repair())
            });
            text::some_of(own.map(|(host, _)| host.as_str()), text::HOSTS_NAMED)
        };
        let predicate = match wait.obstacle {
            Obstacle::Closed if let Some(closure) = guard.closure(situation) => return closure,
            Obstacle::Unapproved => "needs approvals".to_owned(),
            Obstacle::TooLarge => {
                format!(
                    "{}, so this never fits; stop it, and lower `serial`",
                    guard.misfit(unit.hosts.iter().map(String::as_str)).unwrap_or_default()
                )
            }
            Obstacle::Broken => format!(
                "has no room until a repair mends {}, or an operator runs `drover release`, after which this \
                 goes on; `drover stop` ends it instead",
                down(true)
            ),
            Obstacle::Behind(other) => format!("serves deployment {} first", other.short()),
            Obstacle::Closed | Obstacle::Full => match down(false) {
                hosts if hosts.is_empty() => "has promised its room to others".to_owned(),
                hosts => format!("has no room while these are down: {hosts}"),
            },
        };
        guard.hold(HoldKind::Room, &predicate)
    }

    /// One hold for each guard that keeps one of the units waiting.
    pub fn holds(&self, situation: &Situation, units: &[Unit], waits: &[Option<Wait>]) -> Vec<Hold> {
        let firsts =
            units.iter().zip(waits).rev().filter_map(|(unit, &wait)| Some((wait?.guard, (unit, wait?))));
        BTreeMap::from_iter(firsts)
            .into_values()
            .map(|(unit, wait)| self.explain(situation, unit, wait))
            .collect()
    }
}

impl Wait {
    /// Whether it ends by itself, as soon as other units have.
    pub fn is_routine(self) -> bool {
        self.obstacle >= Obstacle::Full
    }

    pub fn is_for_a_repair(self) -> bool {
        self.obstacle == Obstacle::Broken
    }

    pub fn is_for_an_opening(self) -> bool {
        self.obstacle == Obstacle::Closed
    }
}

impl<'a> Tally<'a> {
    fn new(guard: &'a Guard, situation: &'a Situation) -> Self {
        let mut tally = Self {
            guard,
            is_closed: guard.is_closed(situation),
            down: Load::default(),
            awaiting_repair: Load::default(),
            line: BTreeSet::new(),
        };
        for (host, down) in &situation.down {
            let own = guard.hosts.get(host).map(|zone| (host.as_str(), zone.as_str()));
            tally.down.extend(own);
            tally.awaiting_repair.extend(own.filter(|_| down.awaits_repair()));
        }
        tally
    }

    fn binds(&self, applicant: &Applicant) -> bool {
        !applicant.overrides.contains(&self.guard.name)
    }

    /// Work on a host that is down already needs no room.
    fn needed(&self, unit: &'a Unit) -> Vec<(&'a str, &'a str)> {
        let own =
            unit.hosts.iter().filter_map(|host| Some((host.as_str(), self.guard.hosts.get(host)?.as_str())));
        own.filter(|(host, _)| !self.down.hosts.contains(host)).collect()
    }

    fn obstacle(&self, applicant: &Applicant, unit: &'a Unit, situation: &Situation) -> Option<Obstacle> {
        let own = || unit.hosts.iter().filter(|&host| self.guard.hosts.contains_key(host));
        let is_concerned = own().next().is_some() || unit.visits.contains(&self.guard.name);
        if !is_concerned || !self.binds(applicant) || unit.kind == UnitKind::Begun {
            return None;
        }
        let needed = self.needed(unit);
        // A host such as `master` is never claimed, so another deployment may have it down.
        let rival = own().find_map(|host| {
            situation.down.get(host)?.busy_in.filter(|&other| other != applicant.deployment)
        });
        // The unit does not give back the room that it has already.
        let is_too_large = || {
            let is_kept = |host: &&String| {
                situation.down.get(*host).is_some_and(|down| down.busy_in == Some(applicant.deployment))
            };
            let mut kept = Load::default();
            kept.extend(own().filter(is_kept).map(|host| (host.as_str(), self.guard.hosts[host].as_str())));
            !kept.has_room(self.guard, &needed)
        };
        if self.guard.quorum.is_some() && applicant.lacks_approval_of(&self.guard.name) {
            Some(Obstacle::Unapproved)
        } else if unit.kind == UnitKind::Harmless {
            None
        } else if self.is_closed {
            Some(Obstacle::Closed)
        } else if needed.is_empty() {
            rival.map(Obstacle::Behind)
        } else if is_too_large() {
            Some(Obstacle::TooLarge)
        } else if !self.awaiting_repair.has_room(self.guard, &needed) {
            Some(Obstacle::Broken)
        } else if !self.down.has_room(self.guard, &needed) {
            Some(Obstacle::Full)
        } else {
            // A deployment's own units may overtake each other, since it has only so many.
            rival
                .or(self.line.iter().copied().find(|&other| other != applicant.deployment))
                .map(Obstacle::Behind)
        }
    }
}

impl<'a> Load<'a> {
    fn extend(&mut self, hosts: impl IntoIterator<Item = (&'a str, &'a str)>) {
        for (host, zone) in hosts {
            self.hosts.insert(host);
            self.zones.insert(zone);
        }
    }

    fn has_room(&self, guard: &Guard, needed: &[(&str, &str)]) -> bool {
        let mut zones = self.zones.iter().copied().chain(needed.iter().map(|&(_, zone)| zone));
        let first = zones.next();
        guard.max_down.is_none_or(|most| self.hosts.len() + needed.len() <= most as usize)
            && zones.all(|zone| Some(zone) == first)
    }
}

#[cfg(test)]
mod tests {
    use drover_model::Timestamp;

    use super::*;
    use crate::{Down, Freeze};

    /// A host's zone is its first letter.
    fn guard(name: &str, hosts: &str, max_down: u32, has_zones: bool) -> Guard {
        let hosts = hosts
            .split(' ')
            .map(|host| (host.to_owned(), host[..usize::from(has_zones)].to_owned()))
            .collect();
        Guard {
            name: name.into(),
            hosts,
            max_down: Some(max_down),
            one_at_a_time: has_zones.then(|| "rack".into()),
            ..Guard::default()
        }
    }

    /// Each unit is another deployment's, in the order of asking. A host that is down and ends in `!` is broken.
    fn situation(down: &[&str], units: &[&str]) -> Situation {
        let down = down.iter().map(|host| {
            let (is_broken, other) = (host.ends_with('!'), DeploymentId::random());
            (
                host.replace('!', ""),
                Down {
                    busy_in: (!is_broken).then_some(other),
                    broken_in: is_broken.then_some(other),
                    ..Down::default()
                },
            )
        });
        let applicants = (0..).zip(units).map(|(since, hosts)| {
            let hosts = hosts.split(' ').map(Into::into).collect();
            let unit = Unit { hosts, since: Timestamp(since), ..Unit::default() };
            Applicant { units: vec![unit], ..Applicant::new(DeploymentId::random(), Vec::new()) }
        });
        Situation { down: down.collect(), applicants: applicants.collect(), ..Situation::default() }
    }

    fn granted(guards: &[Guard], situation: &Situation) -> Vec<bool> {
        Guards::new(guards.to_vec(), Default::default())
            .decide(situation)
            .iter()
            .map(|waits| waits[0].is_none())
            .collect()
    }

    #[test]
    fn a_small_unit_does_not_starve_a_large_one_that_asked_first() {
        let guards = [guard("web", "a b c d", 2, false)];
        assert_eq!(granted(&guards, &situation(&["a"], &["b c", "d"])), [false, false]);
        assert_eq!(granted(&guards, &situation(&[], &["b c", "d"])), [true, false]);
    }

    #[test]
    fn a_unit_that_waits_for_a_repair_holds_up_neither_the_repair_nor_what_fits() {
        let guards = [guard("web", "a b c d", 2, false)];
        assert_eq!(granted(&guards, &situation(&["a!"], &["b c", "d", "a"])), [false, true, true]);
    }

    #[test]
    fn room_comes_from_all_guards_or_none_and_a_frozen_one_holds_up_only_its_own() {
        let guards = [guard("web", "a b", 1, false), guard("db", "a c", 1, false)];
        assert_eq!(granted(&guards, &situation(&["c"], &["a", "b"])), [false, false]);
        let mut frozen = situation(&[], &["a", "b"]);
        frozen
            .freezes
            .insert("db".into(), Freeze { actor: "on-call".into(), reason: None, since: Timestamp(0) });
        assert_eq!(granted(&guards, &frozen), [false, true]);
    }

    #[test]
    fn the_hosts_that_are_down_share_one_zone() {
        let guards = [guard("store", "a1 a2 b1 b2", 9, true)];
        assert_eq!(granted(&guards, &situation(&["a1"], &["a2", "b1"])), [true, false]);
        assert_eq!(granted(&guards, &situation(&[], &["a1 b1", "b2"])), [false, true]);
    }

    #[test]
    fn a_visit_obeys_a_freeze_and_takes_no_room_and_only_harmless_or_begun_work_passes_the_freeze() {
        let guards = [guard("web", "a b", 1, false)];
        let mut situation = situation(&["a"], &["", "", "b"]);
        let kinds = [UnitKind::Changing, UnitKind::Harmless, UnitKind::Begun];
        for (applicant, kind) in situation.applicants.iter_mut().zip(kinds) {
            (applicant.units[0].visits, applicant.units[0].kind) = (vec!["web".into()], kind);
        }
        assert_eq!(granted(&guards, &situation), [true, true, true]);
        let freeze = Freeze { actor: "on-call".into(), reason: None, since: Timestamp(0) };
        situation.freezes.insert("web".into(), freeze);
        assert_eq!(granted(&guards, &situation), [false, true, true]);
    }

    #[test]
    fn a_unit_that_has_some_of_its_room_and_can_never_get_the_rest_is_told_so() {
        let mut situation = situation(&["a"], &["a b"]);
        situation.applicants[0].deployment = situation.down["a"].busy_in.unwrap();
        let waits = Guards::new(vec![guard("web", "a b", 1, false)], Default::default()).decide(&situation);
        assert_eq!(waits, [[Some(Wait { obstacle: Obstacle::TooLarge, guard: 0 })]]);
    }

    #[test]
    fn an_override_passes_and_still_counts_against_the_others() {
        let mut situation = situation(&[], &["a b", "c"]);
        situation.applicants[0].overrides.push("web".into());
        assert_eq!(granted(&[guard("web", "a b c", 1, false)], &situation), [true, false]);
    }
}
