//! An action's arguments: its `module_defaults`, then its `args`, and then those that are written out.

use drover_jinja::{self as jinja, is_template};
use drover_project::releases::Change;
use drover_variables::keywords::Kind;
use drover_variables::tree::Tree;
use serde_json::{Map, Value as Json};

use crate::resolved::Arguments;
use crate::task::Evaluation;

impl Evaluation<'_> {
    /// What `module_defaults` has for an action: first from its groups, and then under its own name.
    pub(super) fn defaults(&self, action: &str) -> jinja::Result<Arguments> {
        let gathers = self.definition.is_implicit && action == "setup";
        let is_named = |name: &String| name == action || gathers && name == "gather_facts";
        let all = self.definition.settings.module_defaults.iter();
        let mut entries = Vec::from_iter(all.filter(|(_, (actions, _))| actions.iter().any(is_named)));
        entries.sort_by_key(|(name, _)| !name.starts_with("group/"));
        let mut defaults = Map::new();
        for (_, (_, tree)) in entries {
            self.merge(&mut defaults, "module_defaults", tree)?;
        }
        Ok(defaults)
    }

    /// An entry that is omitted takes the earlier one of its name with it.
    fn merge(&self, arguments: &mut Arguments, keyword: &str, tree: &Tree) -> jinja::Result<()> {
        let Some(Json::Object(entries)) = self.read(keyword, std::slice::from_ref(tree), Kind::Mapping)?
        else {
            return Ok(());
        };
        if arguments.keys().any(|name| !entries.contains_key(name)) {
            self.context.written_keys(tree)?.iter().for_each(|name| _ = arguments.shift_remove(name));
        }
        arguments.extend(entries);
        Ok(())
    }

    /// One that is omitted is left out, even if it has a default.
    pub(super) fn arguments(&self, action: &str) -> jinja::Result<Arguments> {
        let (definition, mut arguments) = (self.definition, self.defaults(action)?);
        definition.more_arguments.iter().try_for_each(|tree| self.merge(&mut arguments, "args", tree))?;
        let keeping_marks = std::cell::LazyCell::new(|| self.context.keeping_marks());
        let is_late = |name: &str| {
            name == "apply"
                && definition.passed_on.is_some()
                && !self.world.setup.follows(Change::ResolvedIncludes)
        };
        for (name, tree) in definition.arguments.iter().filter(|(name, _)| !is_late(name)) {
            let sets_variables = matches!(action, "set_fact" | "add_host")
                || definition.passed_on.is_some() && name == "apply";
            let context = if sets_variables { &*keeping_marks } else { &self.context };
            let json = context.value(tree).map_err(|fault| fault.within(format_args!("in `{name}`")))?;
            let name = if is_template(name) && action == "set_fact" {
                self.context.text(&Json::from(name.as_str()).into())?
            } else {
                name.clone()
            };
            match json {
                Some(json) => arguments.insert(name, json),
                None => arguments.shift_remove(&name),
            };
        }
        Ok(arguments)
    }
}
