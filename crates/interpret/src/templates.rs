//! Renders a template file, if drover can by itself.

use std::path::Path;
use std::sync::Arc;

use drover_inventory::Files;
use drover_jinja::{self as jinja, Fault, Form, Template};
use drover_model::text;
use drover_project::folder_of;
use drover_project::places_for;
use drover_variables::context::Context;
use serde_json::Value as Json;

use crate::Interpreter;
use crate::files::version;
use crate::task::Evaluation;

/// ansible-core's `template` has these, and drover's does not.
const OF_ANSIBLES_TEMPLATES: [&str; 4] =
    ["template_host", "template_mtime", "template_run_date", "template_uid"];

impl Evaluation<'_> {
    /// What `template` makes of the file `name`.
    pub(super) fn rendered(&self, name: &str, destination: &Json) -> jinja::Result<String> {
        let path = self.find_file("templates", name)?;
        let (interpreter, own_folder) = (self.interpreter.clone(), folder_of(&path).to_owned());
        let folders = Vec::from_iter(self.context.search_path().into_iter().chain([own_folder]));
        let template = interpreter.template(&path)?;
        let find = move |name: &str| {
            if name.starts_with('/') || name.contains("..") {
                return jinja::unsupported("such a name of a template");
            }
            let used = interpreter.world.project.first_file(places_for(&folders, "templates", name));
            used.map(|path| interpreter.template(&path)).transpose()
        };
        // One with places for a date or a file is for ansible-core to fill.
        let managed = Some(self.world.setup.configuration.text("MANAGED").unwrap_or("Ansible managed"))
            .filter(|text| !text.contains(['{', '%']));
        let managed = managed.filter(|_| matches!(self.context.find("ansible_managed"), Ok(None)));
        let context: Context = self.context.with(|view| {
            view.locals.extend(managed.map(|text| ("ansible_managed".to_owned(), text.into())));
            let about = [
                ("template_destpath", destination.into()),
                ("template_path", name.into()),
                ("template_fullpath", self.world.project.absolute(&path).into()),
            ];
            view.locals.extend(about.map(|(name, value)| (name.to_owned(), value)));
            view.templates = Some(Arc::new(find));
        });
        context.render(&template).map_err(|fault| match fault {
            Fault::Unsupported(what) => Fault::Unsupported(format!("in {}, {what}", path.display())),
            Fault::Final(_) | Fault::WouldBlock(_) => fault,
            other => Fault::Wrong(format!("{}:{}: {other}", path.display(), context.effort.line())),
        })
    }
}

impl Interpreter {
    fn template(&self, path: &Path) -> jinja::Result<Arc<Template>> {
        let project = &self.world.project;
        let read = || {
            Ok(text::from_bytes(&project.read(path).map_err(|error| error.to_string())?)
                .replace("\r\n", "\n")
                .into())
        };
        let text = version(project, path).and_then(|version| self.shared.files.texts.find(version, read))?;
        let template = project.parse(Form::File, &text)?;
        match template.names.iter().find(|name| OF_ANSIBLES_TEMPLATES.contains(&&***name)) {
            Some(name) => jinja::unsupported(format!("the variable `{name}`")),
            None => Ok(template),
        }
    }
}
