//! A play's own variables: `vars`, `vars_prompt` and `vars_files`.

use std::path::PathBuf;
use std::sync::Arc;

use drover_helper::Question;
use drover_inventory::yaml::Node;
use drover_inventory::{Files, Position, SourceError};
use drover_jinja::json;
use drover_model::Secret;
use drover_project::hosts;
use drover_variables::context::Io;
use drover_variables::parents::Inherited;
use drover_variables::source::{PlaySource, Scope};
use drover_variables::tree::{self, Layer, Tree};
use serde_json::Value as Json;

use crate::whole::CompileOutput;
use crate::{Compiler, Mode, Prompt};

impl Compiler {
    /// Opens the play's scope. Gives the layer of its magic variables.
    pub(super) fn play_variables(
        &mut self,
        node: &Node,
        outer: &Inherited,
        output: &mut CompileOutput<'_>,
    ) -> usize {
        let (project, setup, folder) =
            (self.project(), Arc::clone(&self.world.setup), self.play.folder.clone());
        let known = self.world.variables.inventory.vars_folders().count();
        let inventory = self.world_mut().inventory_mut();
        let read = hosts::read_beside(&project, inventory, &folder).and_then(|()| {
            project
                .helper
                .as_ref()
                .map_or(Ok(()), |_| hosts::add_plugins_variables(&project, &setup, inventory, known))
        });
        self.checked(read);

        let about =
            self.add_layer(Layer::from([("playbook_dir".to_owned(), Tree::Path(folder.as_path().into()))]));
        let own = node.get("vars").map(|vars| self.keyword_variables(vars)).unwrap_or_default();
        // Of nested imports of playbooks, the outermost wins.
        let vars = [self.add_layer(own)].into_iter().chain(outer.vars.iter().rev().copied()).collect();
        let scope = Scope { vars, params: vec![about], ..Scope::default() };
        self.world_mut().variables.plays.push_back_mut(Arc::new(PlaySource {
            folder,
            scope,
            ..PlaySource::default()
        }));
        for prompt in node.get("vars_prompt").into_iter().flat_map(Node::one_or_more) {
            let answer = self.prompt(prompt, output).unwrap_or_default();
            let layer = self.add_layer(answer);
            self.play_source().scope.vars.push(layer);
        }
        let files = node.get("vars_files").filter(|files| !files.is_null());
        files.into_iter().flat_map(Node::one_or_more).for_each(|names| self.vars_file(names));
        about
    }

    /// With a `playbook_vars_root` other than `top`, a task has the `group_vars` and `host_vars` of its own folders.
    pub(super) fn read_vars_beside(&mut self, search_path: &[PathBuf], at: Position) {
        let (project, setup) = (self.project(), Arc::clone(&self.world.setup));
        for folder in setup.vars_roots(None, search_path) {
            let has_vars =
                || ["group_vars", "host_vars"].iter().any(|part| project.kind(&folder.join(part)).is_some());
            if self.world.variables.inventory.vars_folders().any(|known| known == folder) || !has_vars() {
                continue;
            } else if self.mode == Mode::Part {
                let problem =
                    "were not read before the run; for `playbook_vars_root`, include it by a plain name";
                return self.refuse(at, format!("the variables in {} {problem}", folder.display()));
            }
            let read = hosts::read_beside(&project, self.world_mut().inventory_mut(), folder);
            self.checked(read);
        }
    }

    /// An entry that is a list stands for the first of its files that exists.
    fn vars_file(&mut self, written: &Node) {
        let (tree, project) = (self.tree(written), self.project());
        let names = self
            .context(None, None, Io::Allowed)
            .json(&tree)
            .ok()
            .as_ref()
            .and_then(json::names)
            .unwrap_or_default();
        let path = drover_project::find_vars_file(&project, &self.play.folder, &names);
        let layer = path.as_ref().and_then(|path| self.within(path, written.at, Self::variables));
        let layer = self.add_layer(layer.unwrap_or_default());
        self.play_source().scope.vars.push(layer);
        let is_chosen = tree.literal().is_none();
        let may_be_rewritten = self.world.variables.plays.len() > 1 && !project.is_inline;
        self.seen.has_unknown_reader |= is_chosen;
        if is_chosen || may_be_rewritten {
            self.play_source().chosen_files.push((layer, tree));
        }
        let may_be_the_daemons = self.mode == Mode::ForADaemon
            && names.iter().any(|name| project.kind(name.as_ref()).is_none() && name.starts_with('/'));
        if path.is_none() && !is_chosen && !may_be_the_daemons {
            // A folder that may not be entered looks empty.
            let is_outside = names.iter().any(|name| name.starts_with('/'));
            let doubt = if is_outside { " that this account can see" } else { "" };
            let problem = format!("there is no file `{}`{doubt}", names.join("` or `"));
            if may_be_rewritten {
                self.seen.has_unknown_reader = true;
                self.warn(written.at, format!("{problem}, unless an earlier play writes it"));
            } else if self.world.setup.excuses_vars_file(&names) {
                self.warn(written.at, format!("{problem}, so the play goes on without its variables"));
            } else {
                self.refuse(written.at, problem);
            }
        }
    }

    /// An extra variable of its name makes the question needless.
    fn prompt(&mut self, node: &Node, output: &mut CompileOutput<'_>) -> Option<Layer> {
        let tree = self.tree(node);
        let entry = self
            .context(None, None, Io::Allowed)
            .json(&tree)
            .map_err(|problem| SourceError::at(node.at, problem.to_string()));
        let entry = self.checked(entry).filter(|entry| !entry.is_null())?;
        let (text, flag) =
            (|key: &str| json::text(entry.get(key)?), |key: &str| json::truth(entry.get(key)?));
        let name = self.checked(text("name").ok_or_else(|| node.expected("a question with a `name`")))?;
        (!output.selection.variables.contains_key(&name)).then_some(())?;
        let is_private = flag("private").unwrap_or(true);
        let prompt = Prompt {
            text: text("prompt").unwrap_or(name.clone()),
            default: text("default"),
            is_private,
            needs_confirming: flag("confirm") == Some(true),
        };
        let known = output.selection.answers.get(&name).map(|answer| answer.0.clone());
        let Some(answer) = known
            .or_else(|| output.options.prompt?(&prompt))
            .filter(|answer| !answer.is_empty() || prompt.default.is_none())
        else {
            if output.options.prompt.is_none() {
                self.warn(
                    node.at,
                    format!("nobody is there to ask for `{name}`, so it has its default; set it with -e"),
                );
            }
            return Some(Layer::from([(
                name,
                tree::fixed(entry.get("default").cloned().unwrap_or_else(|| "None".into())),
            )]));
        };
        output.selection.answers.insert(name.clone(), Secret(answer.clone()));
        output.selection.secrets.extend(is_private.then(|| Secret(answer.clone())));
        let value = match text("encrypt").filter(|_| self.mode != Mode::ForADaemon) {
            Some(scheme) => {
                let (salt, salt_size) = (entry.get("salt"), entry.get("salt_size"));
                let question = Question::Encrypt { text: &answer, scheme: &scheme, salt, salt_size };
                tree::fixed(
                    self.checked(
                        self.project()
                            .ask::<Json>("`encrypt`", &question)
                            .map_err(|problem| SourceError::at(node.at, problem.to_string())),
                    )?,
                )
            }
            None if flag("unsafe") == Some(true) => tree::fixed(answer),
            None => Json::from(answer).into(),
        };
        Some(Layer::from([(name, value)]))
    }
}
