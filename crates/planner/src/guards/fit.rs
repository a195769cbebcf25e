//! Whether a plan's units could ever get their room.

use drover_guard::Guards;
use drover_model::playbook::{Playbook, Strategy};
use drover_model::{NodeIx, Plan, Program};

pub(super) fn check_fit(plan: &Plan, guards: &Guards, overrides: &[String]) -> Result<(), String> {
    let misfit = |unit: &[NodeIx]| {
        let hosts = guards.names(plan, unit.iter().copied());
        let found = guards
            .over(&hosts, overrides)
            .find_map(|guard| Some((guard.name.clone(), guard.misfit(hosts.iter().copied())?)));
        found.map(|(name, misfit)| format!("guard {name} {misfit}"))
    };
    let found = match &plan.program {
        Program::Graph(graph) => drover_engine::units_of_graph(plan, graph, guards)
            .iter()
            .find_map(|unit| misfit(unit))
            .map(|misfit| format!("{misfit}, because their tasks wait for each other in both directions")),
        Program::Playbook(playbook) => playbook.batches.iter().find_map(|batch| {
            let play = &playbook.plays[batch.play];
            if play.is_harmless || matches!(play.strategy, Strategy::Window(_)) {
                return None;
            }
            let misfit = misfit(&batch.hosts)?;
            let remedy = remedy(plan, playbook, batch.play, guards, overrides);
            Some(format!(
                "{misfit} in play \"{}\"; give it {remedy}, \
                 or `drover_harmless: true` if it takes no host down",
                play.name
            ))
        }),
    };
    found.map_or(Ok(()), Err)
}

fn remedy(plan: &Plan, playbook: &Playbook, play: usize, guards: &Guards, overrides: &[String]) -> String {
    let batches = playbook.batches.iter().filter(|batch| batch.play == play);
    let hosts = guards.names(plan, batches.flat_map(|batch| batch.hosts.iter().copied()));
    let serial = guards.over(&hosts, overrides).filter_map(|guard| guard.max_down).min();
    match guards.over(&hosts, overrides).find_map(|guard| guard.one_at_a_time.as_ref()) {
        None => format!("`serial: {}`", serial.unwrap_or(1)),
        Some(variable) => {
            let serial = serial.map(|serial| format!(" with `serial: {serial}`")).unwrap_or_default();
            format!("`serial: 1`, or `drover_batch_by: {variable}`{serial}")
        }
    }
}
