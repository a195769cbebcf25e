//! Takes a host into an included file or role.

use std::sync::Arc;

use drover_model::Blob;
use drover_model::playbook::{Call, Growth, Judgement, Move, Status, StepIx};
use serde_json::{Map, Value as Json, json};

use super::keywords::Arguments;
use super::task::Evaluation;
use crate::actions::Raw;
use crate::compile::{self, Items, Request, Variance};
use crate::jinja::json::shown;
use crate::project::Cache;
use crate::releases::Change;

/// The parts that have been compiled, until the playbook has them.
pub(super) type Known = Cache<(StepIx, String), Result<Arc<Growth>, Variance>>;

impl Evaluation<'_> {
    pub(super) fn include(&self, arguments: &Arguments) -> Result<Move, String> {
        let target = arguments.get("file").or(arguments.get("name")).map(shown).unwrap_or_default();
        let mut raw = Raw::default();
        if !self.world.setup.follows(Change::UniformResults) {
            raw = raw.with("include", target.as_str()).with("include_args", json!({}));
        }
        let (overridden, mut variables): (Map<_, _>, Map<_, _>) = self
            .scene
            .outer_variables()
            .into_iter()
            .partition(|(name, _)| self.definition.own_names.contains(name));
        variables.extend(self.loop_variables.clone());
        let overridden = overridden.keys().cloned().collect();
        raw.result.calls.push(Call { branch: 0, variables: self.loop_variables.clone(), overridden });
        let name = match arguments.get("file") {
            Some(_) => self.world.project.relative(target.as_ref()).to_string_lossy().into_owned(),
            None => Json::from(arguments.clone()).to_string(),
        };
        let (name, growth) = self.growth(name, arguments, &variables)?;
        raw.result.message = Some(format!("included {target}"));
        Ok(match self.judge(raw) {
            Judgement::Done(result) if result.status == Status::Ok => Move::Call { name, growth, result },
            other => Move::Judged(other),
        })
    }

    /// The part's name, and the part unless the playbook has it. All items of loops share one if they can.
    fn growth(
        &self,
        name: String,
        arguments: &Arguments,
        variables: &Map<String, Json>,
    ) -> Result<(String, Option<Arc<Growth>>), String> {
        let variance = match self.part(&name, arguments, Items::All(variables))? {
            Ok(growth) => return Ok((name, growth)),
            Err(variance) => variance,
        };
        // The handler that was added last is the one that runs, so an item that comes again adds its own again.
        let occasion = (variance == Variance::Handlers).then(|| (self.scene.batch, self.occasion().1));
        let name = format!("{name} {}", Blob::new(json!([variables, occasion]).to_string()).digest);
        let growth = self.part(&name, arguments, Items::Only(variables))?.ok().flatten();
        Ok((name, growth))
    }

    fn part(
        &self,
        name: &str,
        arguments: &Arguments,
        items: Items<'_>,
    ) -> Result<Result<Option<Arc<Growth>>, Variance>, String> {
        let (known, site) = (&self.interpreter.shared.parts, self.scene.step);
        let key = (site, name.to_owned());
        if self.world.has_part(site, name) {
            known.forget(&key);
            return Ok(Ok(None));
        }
        let host = self.context.view.host.clone().unwrap_or_default();
        let request = Request { definition: self.definition, site, name, arguments, items, host };
        let compile = || Ok(compile::part(self.world, request)?.map(Arc::new));
        Ok(known.find_with_leave(key, || self.context.take_time_to_read(), compile)?.map(Some))
    }
}
