//! Turns a task into an action for a node.

use std::sync::Arc;

use drover_model::playbook::{ActionSpec, Launch, TASK_TYPE_PREFIX};
use drover_model::{Action, Blob, NodeIx, text};
use serde_json::{Map, Value as Json, json};

use super::Evaluation;
use crate::connection;
use crate::jinja::value;
use crate::source::not_packed;

/// Longer `content` is stored once and named by its digest, and not written into each host's attempt.
const MAX_INLINE_BYTES: usize = 4096;

type Arguments = Map<String, Json>;

impl Evaluation<'_> {
    pub(super) fn launch(&self, spec: &ActionSpec, mut arguments: Arguments) -> Result<Launch, String> {
        let (definition, source, action) = (self.definition, &self.interpreter.source, spec.name);
        let file = self.file(spec, &mut arguments)?;
        let parameters = json!({
            "args": arguments,
            "file": file,
            "environment": self.environment(spec)?,
            "capture": self.is_captured(),
            "no_log": self.is_secret(),
        });
        let parameters = serde_json::value::to_raw_value(&parameters).map_err(|error| error.to_string())?;
        let runner = self.delegate()?.unwrap_or(self.scene.node);
        let of_runner = self.context.with(|view| view.node = Some(runner));
        let is_elsewhere = !self.interpreter.plan.node(runner).target.is_local();
        let on = match is_elsewhere && connection::is_local(&of_runner, &definition.settings)? {
            true => source.local.ok_or("the inventory gives drover's own machine no local connection")?,
            false => runner,
        };
        if spec.needs_other_machine && self.interpreter.plan.node(on).target.is_local() {
            return Err(format!("`{action}` is refused on drover's own machine"));
        }
        Ok(Launch {
            on,
            blobs: Vec::from_iter(file.filter(|file| file.content.is_some())),
            action: Arc::new(Action { task_type: format!("{TASK_TYPE_PREFIX}{action}"), parameters }),
            run_as: connection::run_as(&self.context, &of_runner, &definition.settings)?,
            timeout: self
                .seconds("timeout", definition.settings.timeout.as_ref())?
                .filter(|span| !span.is_zero()),
        })
    }

    fn delegate(&self) -> Result<Option<NodeIx>, String> {
        let delegate = self.definition.settings.delegate_to.as_ref();
        let name = self.keyword("delegate_to", delegate, (value::text, "the name of a host"))?;
        let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(None) };
        if let Some(problem) = self.interpreter.source.unusable.get(&name) {
            return Err(format!("the delegate {name} cannot be reached: {problem}"));
        }
        self.interpreter
            .world
            .find(&name)
            .map(Some)
            .ok_or_else(|| format!("the delegate {name} is not in the inventory"))
    }

    fn environment(&self, spec: &ActionSpec) -> Result<Arguments, String> {
        let mut environment = Map::new();
        for tree in &self.definition.settings.environment {
            let read = |json: &Json| json.as_object().cloned();
            let entries = match self.keyword("environment", Some(tree), (read, "a mapping")) {
                // It may need the very facts that are being gathered.
                Err(_) if spec.gathers_facts => None,
                entries => entries?,
            };
            for (name, json) in entries.unwrap_or_default() {
                environment.insert(name, value::from_json(&json).to_string().into());
            }
        }
        Ok(environment)
    }

    /// What the action takes to its node, unless that is short enough to be its `content`.
    fn file(&self, spec: &ActionSpec, arguments: &mut Arguments) -> Result<Option<Blob>, String> {
        if let Some((file, name)) = spec.file.and_then(|file| Some((file, file.name(arguments)?))) {
            let path = self.definition.files.get(name).ok_or_else(|| not_packed(name))?;
            if !file.is_template {
                return self
                    .interpreter
                    .source
                    .files
                    .get(path)
                    .cloned()
                    .map(Some)
                    .ok_or_else(|| not_packed(name));
            }
            let destination = arguments.get("dest").and_then(Json::as_str).unwrap_or_default();
            let context = self.context.with_local("template_destpath", destination.into());
            let content = context.with_local("template_path", name.into()).render_file(path)?;
            arguments.insert("content".to_owned(), content.into());
        }
        Ok(match arguments.get_mut("content") {
            Some(Json::String(content)) if content.len() > MAX_INLINE_BYTES => {
                Some(Blob::new(text::to_bytes(std::mem::take(content))))
            }
            _ => None,
        })
    }
}
