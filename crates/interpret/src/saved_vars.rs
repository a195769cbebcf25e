//! Hosts' facts and registered values, on their way from a deployment to its retry.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_jinja::Value;
use drover_model::playbook::Source;
use drover_variables::source::SavedHostVars;
use drover_variables::stored;
use drover_variables::world::{HostVars, World};

pub(super) fn gather(world: &World) -> Source {
    let plain = |(name, value): (&String, &Value)| Some((name.clone(), value.to_json().ok()??));
    let saved = |host_vars: &HostVars| SavedHostVars {
        variables: host_vars
            .variables
            .iter()
            .filter_map(|(name, value)| plain((name, &value.content)))
            .collect(),
        included: host_vars.included.content.clone(),
        facts: host_vars.facts.content.iter().filter_map(plain).collect(),
        has_few_facts: host_vars.has_few_facts,
    };
    let all =
        BTreeMap::from_iter(world.saved_vars().map(|(host, host_vars)| (host.to_owned(), saved(host_vars))));
    stored::write_host_vars(&all).expect("JSON's own values can be written")
}

pub(super) fn restore(world: &mut World, saved_vars: &Source) -> Result<(), String> {
    for (host, SavedHostVars { variables, included, facts, has_few_facts }) in
        stored::read_host_vars(saved_vars)?
    {
        let host_vars = world.host_vars_mut(&host);
        host_vars.set(
            variables
                .iter()
                .map(|(name, json)| (name.clone(), drover_variables::tree::Stamped::from(Value::from(json)))),
        );
        (host_vars.included, host_vars.has_few_facts) = (Arc::new(included.into()), has_few_facts);
        host_vars.add_facts(&facts);
    }
    Ok(())
}
