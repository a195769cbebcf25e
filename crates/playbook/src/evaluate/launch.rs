//! Turns a task into an action for a node.

use std::path::Path;
use std::sync::Arc;

use drover_model::playbook::{Launch, TASK_TYPE_PREFIX};
use drover_model::{Action, NodeIx};
use serde_json::{Map, Value as Json, json};

use super::Evaluation;
use crate::jinja::value;
use crate::{actions, connection};

type Arguments = Map<String, Json>;

pub(super) fn not_packed(name: &str) -> String {
    format!("`{name}` is not among the files that were found for this task before the run")
}

impl Evaluation<'_> {
    pub(super) fn launch(&self, mut arguments: Arguments) -> Result<Launch, String> {
        let (definition, source) = (self.definition, &self.interpreter.source);
        let action = self.attach_content(&mut arguments)?;
        let parameters = json!({
            "args": arguments,
            "environment": self.environment()?,
            "capture": definition.register.is_some() || source.reads_failed_result,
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
        if action == "reboot" && self.interpreter.plan.node(on).target.is_local() {
            return Err("`reboot` is refused on drover's own machine".to_owned());
        }
        Ok(Launch {
            on,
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

    fn environment(&self) -> Result<Arguments, String> {
        let mut environment = Map::new();
        for tree in &self.definition.settings.environment {
            let read = |json: &Json| json.as_object().cloned();
            let entries = match self.keyword("environment", Some(tree), (read, "a mapping")) {
                // It may need the very facts that are being gathered.
                Err(_) if self.definition.action == "setup" => None,
                entries => entries?,
            };
            for (name, json) in entries.unwrap_or_default() {
                environment.insert(name, value::from_json(&json).to_string().into());
            }
        }
        Ok(environment)
    }

    /// Puts the bytes of the file that the task names into its arguments, and says which action carries them.
    fn attach_content(&self, arguments: &mut Arguments) -> Result<&str, String> {
        let action = self.definition.action.as_str();
        let path_of = |name: &str| self.definition.files.get(name).ok_or_else(|| not_packed(name));
        let bytes_of = |name: &str| {
            let bytes = self.interpreter.source.files.get(path_of(name)?);
            bytes.map(|bytes| Json::from(bytes.as_str())).ok_or_else(|| not_packed(name))
        };
        let written = |name| arguments.get(name).and_then(Json::as_str).map(str::to_owned);
        let is_remote = arguments.get("remote_src").is_some_and(|remote| remote == true);
        let src = match (action, written("cmd"), written("src")) {
            ("script", Some(command), _) => {
                let (name, script_arguments) = actions::split_script(&command);
                arguments.shift_remove("cmd");
                arguments.insert("content_base64".to_owned(), bytes_of(name)?);
                arguments.insert("arguments".to_owned(), script_arguments.into());
                return Ok(action);
            }
            ("copy", _, Some(src)) if !is_remote => {
                arguments.insert("content_base64".to_owned(), bytes_of(&src)?);
                src
            }
            ("template", _, Some(src)) => {
                let destination = written("dest").unwrap_or_default();
                let context = self.context.with_local("template_destpath", destination.into());
                let content =
                    context.with_local("template_path", src.as_str().into()).render_file(path_of(&src)?)?;
                arguments.insert("content".to_owned(), content.into());
                src
            }
            _ => return Ok(action),
        };
        arguments.insert(
            "src".to_owned(),
            Path::new(&src).file_name().unwrap_or_default().to_string_lossy().into(),
        );
        Ok("copy")
    }
}
