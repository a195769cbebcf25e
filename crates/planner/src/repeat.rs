//! Plans that repeat a stored one: a retry of what did not pass, and a redeployment of all of it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use drover_inventory::Vars;
use drover_model::{Labels, Plan, Program, Reporting, Timestamp, read_label, text};
use drover_playbook::{Inputs, Submission};

use crate::{Planner, Refusal};

/// What a retry does otherwise than its original.
#[derive(Default)]
pub struct Mending {
    pub from_failure: bool,
    /// Another run has replaced what the original's `run_once` tasks did.
    pub repeats_run_once: bool,
    pub variables: Vars,
    pub files: Option<Submission>,
}

/// These block.
impl Planner {
    /// `remainder` is what the original's engine has left.
    pub fn retry(
        &self,
        mut remainder: Plan,
        Mending { from_failure, repeats_run_once, variables, files }: Mending,
    ) -> Result<Plan, Refusal> {
        refuse_a_controllers_own(&remainder)?;
        // A time that has passed would keep the retry from ever running.
        let is_ahead = |moment: &Timestamp| *moment > SystemTime::now().into();
        let times = (remainder.terms.at.filter(is_ahead), remainder.terms.not_after.filter(is_ahead));
        (remainder.terms.at, remainder.terms.not_after) = times;
        let is_mended = files.is_some() || !variables.is_empty();
        if is_mended && let Some(job) = &remainder.terms.job {
            return Err(Refusal::new(format_args!(
                "it is the job {job}, which runs only its repository's files and its inputs; launch it again"
            )));
        }
        let Some(mut inherited) = remainder.playbook().and_then(|playbook| playbook.inherited.clone()) else {
            return if is_mended {
                Err(Refusal::new("it is a graph, which has no playbook and no variables"))
            } else {
                Ok(remainder)
            };
        };
        let mut plan = remainder;
        plan.terms.labels.remove(drover_model::SCHEDULE_LABEL);
        if is_mended {
            let older = || {
                Refusal::new(
                    "an older drover accepted it, and kept no files or variables to change; submit it with --limit",
                )
            };
            let mut inputs = Inputs::of(&plan).ok_or_else(older)?;
            let earlier = inputs.selection.variables.clone();
            if let Some(files) = files {
                inputs = inputs.mend(files).map_err(Refusal::new)?;
            }
            inputs.selection.variables.extend(variables);
            follow_variables(&mut plan.terms.labels, &earlier, &inputs.selection.variables)?;
            let mended = self.compile(inputs)?;
            plan = Self::on_hosts_of(&plan, mended)?;
            (plan.terms.at, plan.terms.not_after) = times;
        }
        inherited.from_failure = from_failure;
        if repeats_run_once {
            inherited.hosts.values_mut().for_each(|progress| progress.once.clear());
        }
        if let Program::Playbook(playbook) = &mut plan.program {
            if let Some(misfit) = playbook.misfit(&inherited) {
                return Err(Refusal::new(misfit));
            }
            Arc::make_mut(playbook).inherited = Some(inherited);
        }
        Ok(plan)
    }

    /// The same files and variables, on the inventory as it is now. A `limit` takes the place of the original's.
    pub fn redeployment(&self, original: &Plan, limit: Option<String>) -> Result<Plan, Refusal> {
        refuse_a_controllers_own(original)?;
        let Some(mut inputs) = Inputs::of(original) else {
            return limit.map_or_else(|| Ok(original.clone()), |limit| self.part_of(original, &limit));
        };
        if let Some(folder) = inputs.folder() {
            return Err(Refusal::new(format_args!(
                "`drover run` read its files from {}, and they are not stored",
                folder.display()
            )));
        }
        // A retry or a rollback has had only some of the hosts that its inputs name.
        let is_partial =
            limit.is_none() && original.playbook().is_some_and(|playbook| playbook.inherited.is_some());
        inputs.selection.limit = limit.clone().or(inputs.selection.limit);
        let in_force = inputs.selection.limit.clone();
        let mut plan = self.compile(inputs)?;
        refuse_unknown_terms(&drover_playbook::unknown_terms(&plan, limit.as_deref().unwrap_or_default()))?;
        if plan.members().next().is_none() {
            let within = in_force.map(|limit| format!(" within the limit `{limit}`")).unwrap_or_default();
            return Err(Refusal::new(format_args!(
                "none of its plays has a host{within}, so nothing would run"
            )));
        }
        plan.terms.labels.clone_from(&original.terms.labels);
        plan.terms.labels.remove(drover_model::SCHEDULE_LABEL);
        if is_partial { Self::on_hosts_of(original, plan) } else { Ok(plan) }
    }

    fn on_hosts_of(earlier: &Plan, mut plan: Plan) -> Result<Plan, Refusal> {
        let [wanted, known] = [earlier, &plan]
            .map(|plan| HashSet::<_>::from_iter(plan.members().map(|(_, node)| node.uid.clone())));
        let lost = earlier.members().map(|(_, node)| node.uid.as_str()).filter(|uid| !known.contains(*uid));
        let lost = text::some_of(lost, text::HOSTS_NAMED);
        plan.terms.labels.clone_from(&earlier.terms.labels);
        plan.terms.undone_labels.clone_from(&earlier.terms.undone_labels);
        let restricted = plan.restricted(|uid| wanted.contains(uid)).filter(|_| lost.is_empty());
        restricted.ok_or_else(|| {
            Refusal::new(format_args!("no play takes {lost} from the inventory now; submit it with --limit"))
        })
    }

    fn part_of(&self, original: &Plan, limit: &str) -> Result<Plan, Refusal> {
        let mut inventory = Arc::unwrap_or_clone(self.inventory().map_err(Refusal::new)?);
        original.members().for_each(|(_, node)| inventory.add_host(&node.uid, &[], Vars::new()));
        let selected = HashSet::<_>::from_iter(inventory.select(limit).map_err(Refusal::new)?);
        let part = match &original.program {
            Program::Graph(graph) => {
                drover_engine::part_of_graph(original, graph, |uid| selected.contains(uid))
            }
            Program::Playbook(_) => original.restricted(|uid| selected.contains(uid)),
        };
        let part =
            part.ok_or_else(|| Refusal::new(format_args!("the limit `{limit}` matches none of its nodes")))?;
        refuse_unknown_terms(&inventory.unmatched(limit)).map(|()| part)
    }
}

/// A misspelt name would leave its host out, or after a `!` take it in.
fn refuse_unknown_terms(terms: &[&str]) -> Result<(), Refusal> {
    match terms.first() {
        Some(term) => Err(Refusal::new(format_args!("`{term}` in the limit matches no host or group"))),
        None => Ok(()),
    }
}

/// A repeat reports to nobody, and could erase a machine that its controller has since put to use again.
fn refuse_a_controllers_own(plan: &Plan) -> Result<(), Refusal> {
    match &plan.reporting {
        Reporting::Own(reply) => Err(Refusal::new(format_args!(
            "{} is never repeated; ask the controller for a new one",
            reply.method
        ))),
        Reporting::Tasks(_) | Reporting::Failures => Ok(()),
    }
}

/// A label that has stated a variable's value must not go on stating the old one.
fn follow_variables(labels: &mut Labels, earlier: &Vars, variables: &Vars) -> Result<(), Refusal> {
    let text = |variables: &Vars, key: &str| {
        let value = drover_inventory::tagged::untagged(variables.get(key)?.clone());
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    for (key, label) in labels.iter_mut().filter(|(key, label)| text(earlier, key).as_ref() == Some(label)) {
        let value = text(variables, key).unwrap_or_default();
        (_, *label) = read_label(&format!("{key}={value}")).map_err(Refusal::new)?;
    }
    Ok(())
}
