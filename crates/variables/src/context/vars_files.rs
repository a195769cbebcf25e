//! The entries of a play's `vars_files` that are read during the run.

use std::sync::Arc;

use drover_inventory::read_play_vars;
use drover_jinja::{self as jinja, Fault, WouldBlock, json};
use drover_project::find_vars_file;

use super::Context;
use crate::source::Scope;
use crate::tree::{self, SharedLayer, Tree};

impl Context {
    /// `read` gives the first of some files that exists. Unless it `needs_all`, an undefined name is passed over.
    pub fn with_vars_files(
        &self,
        needs_all: bool,
        read: impl Fn(&[String]) -> jinja::Result<Option<SharedLayer>>,
    ) -> jinja::Result<Self> {
        let mut context = self.clone();
        for (layer, entry) in
            self.view.play.iter().flat_map(|&play| &self.world.variables.plays[play].chosen_files)
        {
            let (names, fault) = context.before(*layer).alternatives(entry)?;
            let chosen = if names.is_empty() { None } else { read(&names)? };
            match (chosen, fault) {
                (Some(chosen), _) => context = context.with(|view| view.files.push((*layer, chosen))),
                (None, Some(Fault::Undefined(_))) if !needs_all => {}
                (None, Some(fault)) => return Err(fault.within("in `vars_files`")),
                // A task has removed it since the plan took its variables.
                (None, None)
                    if entry.literal().is_some()
                        && !self.world.variables.layers[*layer].content.is_empty() => {}
                (None, None) if entry.literal().is_some() && self.world.setup.excuses_vars_file(&names) => {}
                (None, None) => {
                    return Err(
                        format!("in `vars_files`: there is no file `{}`", names.join("` or `")).into()
                    );
                }
            }
        }
        Ok(context)
    }

    /// The first of these files that exists. It blocks.
    pub fn read_vars_file(&self, names: &[String]) -> jinja::Result<Option<SharedLayer>> {
        let (project, folder) = (&self.world.project, self.search_path().pop().unwrap_or_default());
        let Some(path) = find_vars_file(project, &folder, names) else { return Ok(None) };
        let variables = read_play_vars(&**project, &path).map_err(|error| error.to_string())?;
        Ok(Some(Arc::new(tree::layer(&variables).into())))
    }

    /// What the name of the file for this layer can see.
    fn before(&self, layer: usize) -> Self {
        self.with(|view| {
            let defaults = view.scope.iter().flat_map(|scope| scope.defaults.clone()).collect();
            (view.scope, view.naming) = (Some(Arc::new(Scope { defaults, ..Scope::default() })), Some(layer));
            (view.locals, view.fresh) = Default::default();
        })
    }

    /// The names up to the first that cannot be evaluated, and why that cannot.
    fn alternatives(&self, entry: &Tree) -> Result<(Vec<String>, Option<Fault>), WouldBlock> {
        let mut names = Vec::new();
        for written in if let Tree::List(each) = entry { &each[..] } else { std::slice::from_ref(entry) } {
            match jinja::caught(self.value(written))? {
                Ok(json) => names.extend(json.as_ref().and_then(json::names).unwrap_or_default()),
                Err(fault) => return Ok((names, Some(fault))),
            }
        }
        Ok((names, None))
    }
}
