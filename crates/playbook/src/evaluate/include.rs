//! Takes a host into an included file or role.

use std::sync::Arc;

use drover_model::playbook::{Call, Growth, Judgement, Move, Status, StepIx};
use serde_json::{Value as Json, json};

use super::keywords::Arguments;
use super::task::Evaluation;
use crate::actions::Raw;
use crate::compile::{self, Request};
use crate::format1::not_packed;
use crate::jinja::json::shown;
use crate::project::Cache;

/// The parts that have been compiled, until the playbook has them.
pub(super) type Known = Cache<(StepIx, String), Arc<Growth>>;

impl Evaluation<'_> {
    pub(super) fn include(&self, arguments: &Arguments) -> Result<Move, String> {
        let target = arguments.get("file").or(arguments.get("name")).map(shown).unwrap_or_default();
        let mut raw = Raw::default().with("include", target.as_str()).with("include_args", json!({}));
        raw.result.calls.push(Call { branch: 0, variables: self.loop_variables.clone() });
        if let Some(foreseen) = &self.definition.foreseen {
            raw.result.calls[0].branch =
                *foreseen.branches.get(&target).ok_or_else(|| not_packed(&target))?;
            return Ok(Move::Judged(self.judge(raw)));
        }
        let name = match arguments.get("file") {
            Some(_) => self.world.project.relative(target.as_ref()).to_string_lossy().into_owned(),
            None => Json::from(arguments.clone()).to_string(),
        };
        let growth = self.growth(&name, arguments)?;
        raw.result.message = Some(format!("included {target}"));
        Ok(match self.judge(raw) {
            Judgement::Done(result) if result.status == Status::Ok => Move::Call { name, growth, result },
            other => Move::Judged(other),
        })
    }

    /// None if the playbook has the part.
    fn growth(&self, name: &str, arguments: &Arguments) -> Result<Option<Arc<Growth>>, String> {
        let (known, site) = (&self.interpreter.shared.parts, self.scene.step);
        let key = (site, name.to_owned());
        if self.world.has_part(site, name) {
            known.forget(&key);
            return Ok(None);
        }
        let request = Request {
            definition: self.definition,
            site,
            name,
            arguments,
            host: self.context.view.host.clone().unwrap_or_default(),
        };
        let compile = || compile::part(self.world, request).map(Arc::new);
        known.find_with_leave(key, || self.context.take_time_to_read(), compile).map(Some)
    }
}
