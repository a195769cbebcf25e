//! Takes a host into an included file or role.

use std::sync::Arc;

use drover_actions::Raw;
use drover_compile::{self as compile, CompiledPart, Request};
use drover_inventory::tagged::{harmless, untagged};
use drover_jinja as jinja;
use drover_jinja::json::shown;
use drover_model::Blob;
use drover_model::playbook::{Call, Growth, Judgement, Move, Status, StepIx};
use drover_project::Cache;
use drover_project::releases::Change;
use serde_json::{Value as Json, json};

use crate::resolved::Arguments;
use crate::task::Run;

/// The parts that have been compiled, until the playbook has them.
pub(super) type Known = Cache<(StepIx, String), CompiledPart>;

/// Mappings that differ only in their order have the same.
fn digest_of(mut json: Json) -> u64 {
    json.sort_all_objects();
    u64::from_le_bytes(*Blob::new(json.to_string()).digest.0.first_chunk().expect("a digest is longer"))
}

impl Run<'_> {
    /// `given` has the arguments as they came, and `adapted` under their own names.
    pub(super) fn include(&self, given: Arguments, mut adapted: Arguments) -> jinja::Result<Move> {
        let target = adapted.get("file").or(adapted.get("name")).map(shown).unwrap_or_default();
        let rendered = adapted.shift_remove("apply").map(harmless);
        // Ansible evaluates each item of a loop on a copy of the task, and takes what a file gets from the original.
        let stays_as_written = !self.world.setup.follows(Change::ResolvedIncludes)
            || self.position.items.is_some() && adapted.contains_key("file");
        let written = self.definition.arguments.get("apply").filter(|_| stays_as_written);
        let applied = written.cloned().map(Json::from).or_else(|| rendered.clone());
        let mut name = match adapted.get("file") {
            Some(_) => self.world.project.relative(target.as_ref()).to_string_lossy().into_owned(),
            None => Json::from(adapted.clone()).to_string(),
        };
        if let Some(applied) = applied.filter(|applied| !applied.is_null()) {
            name = format!("{name} {:x}", digest_of(applied.clone()));
            adapted.insert("apply".to_owned(), applied);
        }
        let label = jinja::caught(self.context.innermost(self.control("label")))?.unwrap_or_default();
        let key = digest_of(json!([name, self.loop_variables, label, rendered]));
        let (name, growth) = self.growth(name, &adapted)?;
        let mut raw = self.result_of_include(given, &target);
        raw.result.calls.push(Call {
            branch: 0,
            variables: self.loop_variables.clone(),
            overridden: Vec::new(),
            key: Some(key),
        });
        Ok(match self.conclude(raw)? {
            result if result.status == Status::Ok => Move::Call { name, growth, result },
            result => Move::Judged(Judgement::Done(result)),
        })
    }

    fn result_of_include(&self, mut given: Arguments, target: &str) -> Raw {
        let mut raw = Raw::saying(format!("included {target}"));
        if !self.world.setup.follows(Change::UniformResults) {
            raw.is_complete = true;
            if given.shift_remove("file").is_some() {
                raw.set("include", target);
            }
            raw.set("include_args", untagged(given.into()));
            if self.position.items.is_none() {
                raw.set("changed", false);
            }
        }
        raw
    }

    /// The part's name, and the part unless the playbook has it. All items of loops share one if they can.
    fn growth(&self, name: String, arguments: &Arguments) -> jinja::Result<(String, Option<Arc<Growth>>)> {
        let variables = Vec::from_iter(
            self.position.calls.iter().map(|call| &call.variables).chain([&self.loop_variables]),
        );
        match self.part(&name, arguments)? {
            Some(part) if part.depends_on_items && variables.iter().any(|it| !it.is_empty()) => {
                let name = format!("{name} {:x}", digest_of(json!(variables)));
                let part = self.part(&name, arguments)?;
                Ok((name, part.map(|part| part.growth)))
            }
            part => Ok((name, part.map(|part| part.growth))),
        }
    }

    fn part(&self, name: &str, arguments: &Arguments) -> jinja::Result<Option<CompiledPart>> {
        let (known, site, view) = (&self.interpreter.shared.parts, self.position.step, &self.context.view);
        let key = (site, name.to_owned());
        if self.world.has_part(site, name) {
            known.forget(&key);
            return Ok(None);
        }
        let compile = || {
            let (definition, own_loop) = (self.definition, &self.loop_variables);
            let (outer_loops, locals, host) =
                (view.loops.clone(), view.locals.clone(), view.host.clone().unwrap_or_default());
            compile::part(
                self.world,
                Request { definition, site, name, arguments, outer_loops, locals, own_loop, host },
            )
        };
        known.find_if_allowed(key, || self.context.require_read(), compile).map(Some)
    }
}
