//! In which order deployments get a host that several want: that of their arrival, but for a repair.

use drover_model::{DeploymentId, Plan, Purpose};

use crate::{Guards, Situation};

/// A deployment that has one of another's hosts, or has asked for it earlier.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rival {
    pub deployment: DeploymentId,
    /// It holds the host, or is the next to get it whatever happens.
    pub has_host: bool,
    pub standing: Standing,
    pub work: Option<String>,
}

/// A deployment's place among its rivals.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The positions of those that it has to wait for.
    pub blockers: Vec<usize>,
    /// One that came earlier with the same work, and that it passes only in order to mend a host.
    pub passed: Option<DeploymentId>,
}

/// Why a deployment that has a place in line does not take its hosts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// It takes them as soon as it can.
    #[default]
    Due,
    /// All its guards, which are these, were closed when it last looked.
    Closed(Vec<String>),
    AwaitsRepair,
}

impl Rival {
    /// Whether both are parts of the same work, which is known.
    fn has_playbook_of(&self, work: Option<&str>) -> bool {
        self.work
            .as_deref()
            .zip(work)
            .is_some_and(|(own, other)| Purpose::whole_of(own) == Purpose::whole_of(other))
    }
}

impl Guards {
    /// The uids of the guarded, broken hosts that the deployment is going to mend. One that has any is a repair.
    pub fn mendable<'a>(&self, situation: &'a Situation, deployment: DeploymentId) -> Vec<&'a str> {
        let own = situation.broken_members.iter().filter(|member| member.deployment == deployment);
        let mended = own.filter(|member| {
            let down = situation
                .down
                .get(&member.uid)
                .filter(|down| down.broken_in.is_some_and(|id| id != deployment));
            down.is_some_and(|down| member.purpose.mends(down.broken_by.as_deref()))
                && self.hosts.contains(&member.uid)
                && !self.identify(&member.uid, &member.address).is_namesake
        });
        mended.map(|member| member.uid.as_str()).collect()
    }

    /// The rivals come latest first.
    pub fn find_place(
        &self,
        situation: &Situation,
        id: DeploymentId,
        plan: &Plan,
        rivals: &[Rival],
    ) -> Place {
        let is_repair = |deployment| !self.mendable(situation, deployment).is_empty();
        let is_closed = |name: &String| self.find(name).is_some_and(|guard| guard.is_closed(situation));
        let repairs = is_repair(id);
        // The rival would later put its older release over this one. Only an override is urgent enough for that.
        let would_be_undone = |rival: &Rival, closed: &[String]| {
            rival.has_playbook_of(plan.terms.playbook.as_deref())
                && !closed.iter().any(|name| plan.terms.overrides.contains(name))
        };
        let is_passed = |rival: &Rival| match &rival.standing {
            _ if rival.has_host => false,
            Standing::Closed(guards) if guards.iter().all(is_closed) && !would_be_undone(rival, guards) => {
                true
            }
            Standing::AwaitsRepair => repairs || !plan.terms.overrides.is_empty(),
            Standing::Due | Standing::Closed(_) => repairs && !is_repair(rival.deployment),
        };
        // A retry and a rollback bring back what is older than any rival's.
        let is_newer = repairs && plan.terms.retry.is_none() && plan.terms.rolls_back.is_none();
        let work = plan.purpose().work.filter(|_| is_newer);
        let is_older = |rival: &&Rival| {
            rival.has_playbook_of(work.as_deref()) && !matches!(rival.standing, Standing::Closed(_))
        };
        Place {
            blockers: (0..rivals.len()).filter(|&rival| !is_passed(&rivals[rival])).collect(),
            passed: rivals.iter().find(is_older).map(|rival| rival.deployment),
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_model::Timestamp;

    use super::*;
    use crate::{Freeze, Guard};

    #[test]
    fn a_later_release_passes_a_frozen_one_of_its_playbook_only_by_overriding_that_guard() {
        let guards = Guards::new(vec![Guard { name: "edge".into(), ..Guard::default() }], Default::default());
        let freeze = Freeze { actor: "on-call".into(), reason: None, since: Timestamp(0) };
        let situation = Situation { freezes: [("edge".into(), freeze)].into(), ..Situation::default() };
        let rivals = [Rival {
            deployment: DeploymentId::random(),
            has_host: false,
            standing: Standing::Closed(vec!["edge".into()]),
            work: Some("site.yml".into()),
        }];
        for (playbook, overrides, passes) in
            [("site.yml", "shop", false), ("site.yml", "edge", true), ("patch.yml", "shop", true)]
        {
            let mut plan = Plan::empty();
            (plan.terms.playbook, plan.terms.overrides) = (Some(playbook.into()), vec![overrides.into()]);
            let place = guards.find_place(&situation, DeploymentId::random(), &plan, &rivals);
            assert_eq!(place.blockers.is_empty(), passes, "{playbook}, overriding {overrides}");
        }
    }
}
