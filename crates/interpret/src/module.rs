//! Calls one of Ansible's plain modules. Its code is built once, and after that no Python runs here for any host.

use std::path::PathBuf;
use std::sync::Arc;

use drover_compile::Resolved;
use drover_helper::Question;
use drover_inventory::tagged::untagged;
use drover_jinja as jinja;
use drover_jinja::python::json_text;
use drover_model::playbook::{Launch, MODULE_ACTION};
use drover_model::{Blob, text};
use drover_project::releases::Change;
use drover_project::{Cache, secrets_in};
use drover_variables::source::Route;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::launch::long_content;
use crate::resolved::Arguments;
use crate::task::Run;

/// None for an action that needs a plugin.
pub(super) type Known = Cache<(String, Vec<String>), Option<Arc<Built>>>;

pub(super) struct Built {
    code: Blob,
    /// Those that Ansible gives every module.
    arguments: Arguments,
}

impl Run<'_> {
    /// None if only a plugin can run it.
    pub(super) fn module(&self, action: &Resolved, arguments: &Arguments) -> jinja::Result<Option<Launch>> {
        if action.route == Route::Plugin
            || self.task.detached_job().is_some()
            || self.connection()?.1.plugin.is_some()
        {
            return Ok(None);
        }
        let Some((built, mut call)) = self.built(&action.name)?.zip(self.interpreter_call()?) else {
            return Ok(None);
        };
        let own = [
            ("_ansible_check_mode", self.task.is_check.into()),
            ("_ansible_diff", self.task.shows_diff.into()),
            ("_ansible_no_log", self.task.is_secret.into()),
            ("_ansible_verbosity", self.world.setup.verbosity.into()),
        ];
        let all = Json::from_iter(
            arguments
                .clone()
                .into_iter()
                .chain(built.arguments.clone())
                .chain(own.map(|(name, json): (&str, Json)| (name.to_owned(), json))),
        );
        let mut input = json!({"ANSIBLE_MODULE_ARGS": untagged(all)});
        let declares_secrets = self.world.setup.has(Change::DeclaredSecrets);
        if declares_secrets {
            // The module keeps them out of its node's log.
            input["secrets"] = secrets_in(&self.world.project.secrets(), &input.to_string()).into();
        }
        call.insert("content".to_owned(), text::to_json_escapes(json_text(&input, None)).into());
        let file = long_content(&mut call);
        let parameters = json!({
            "args": call, "file": file, "code": built.code, "declares_secrets": declares_secrets,
            "environment": self.task.environment,
        });
        self.attempt(MODULE_ACTION, parameters, file.into_iter().chain([built.code.clone()]).collect())
            .map(Some)
    }

    fn built(&self, name: &str) -> jinja::Result<Option<Arc<Built>>> {
        #[derive(Deserialize)]
        struct Answer {
            code: PathBuf,
            arguments: Arguments,
        }
        let (known, collections) = (&self.interpreter.shared.modules, &self.definition.settings.collections);
        let build = || {
            let answer: Option<Answer> =
                self.world.project.ask("a module", &Question::Build { name, collections })?;
            let built = |Answer { code, arguments }| {
                Ok(Arc::new(Built {
                    code: Blob::new(
                        self.world
                            .project
                            .rights
                            .account
                            .act(|| std::fs::read(code))
                            .map_err(|error| format!("cannot read the module's code: {error}"))?,
                    ),
                    arguments,
                }))
            };
            answer.map(built).transpose()
        };
        let key = (name.to_owned(), collections.clone());
        known.find_if_allowed(key, || self.context.effort.require_io(), build)
    }

    /// The node's Python, if a variable or a setting names it.
    pub(super) fn named_python(&self) -> jinja::Result<Option<String>> {
        let (of_runner, about) = (self.of_runner(), self.world.setup.ansible.as_ref());
        let named = of_runner
            .variable("ansible_python_interpreter")
            .map_err(|fault| fault.within("ansible_python_interpreter"))?;
        let named =
            named.as_ref().and_then(Json::as_str).map(str::to_owned).or_else(|| about?.interpreter.clone());
        let is_gone = |name: &str| name.contains("legacy") && self.world.setup.has(Change::FewerFallbacks);
        Ok(named.filter(|name| !name.is_empty() && (!name.starts_with("auto") || is_gone(name))))
    }

    /// As a word for the shell.
    fn discovered_python(&self) -> Option<String> {
        let of_runner = self.of_runner();
        let path =
            of_runner.host_vars()?.facts.content.get("discovered_interpreter_python")?.to_json().ok()??;
        Some(format!("'{}'", path.as_str()?.replace('\'', "")))
    }

    /// None if only Ansible's own discovery can find the node's Python.
    fn interpreter_call(&self) -> jinja::Result<Option<Arguments>> {
        let candidates =
            || Some(("candidates", self.world.setup.ansible.as_ref()?.candidates.clone()?.into()));
        let call: Option<(_, Json)> = self
            .named_python()?
            .or_else(|| self.discovered_python())
            .map(|python| ("interpreter", python.into()))
            .or_else(candidates);
        Ok(call.map(|(name, json)| Arguments::from_iter([(name.to_owned(), json)])))
    }
}
