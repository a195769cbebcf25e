//! Playbooks: finds them and those that they import, and goes through their plays.

use std::path::{Path, PathBuf};

use drover_helper::Question;
use drover_inventory::yaml::{Entry, Node};
use drover_inventory::{Position, SourceError};
use drover_project::{folder_of, short_name};
use drover_variables::context::Io;
use drover_variables::keywords::Place;
use drover_variables::parents::Inherited;
use drover_variables::tree;

use crate::keywords::VarsOwner;
use crate::play::PlayState;
use crate::values::TEXT;
use crate::whole::CompileOutput;
use crate::{Compiler, Mode};

const MAX_IMPORT_DEPTH: usize = 16;

impl Compiler {
    pub(super) fn playbook(&mut self, path: &Path, output: &mut CompileOutput<'_>) {
        let mut inherited = self.configured();
        let (path, collection) = self
            .find_playbook(Path::new(""), &path.to_string_lossy())
            .unwrap_or_else(|| (path.to_owned(), None));
        inherited.settings.collections.extend(collection);
        self.playbook_file(&path, Position::START, &inherited, output);
    }

    pub(super) fn ad_hoc(&mut self, ad_hoc: &super::AdHoc, output: &mut CompileOutput<'_>) {
        let inherited = self.configured();
        self.note_plugins(Path::new(""));
        let play = drover_inventory::yaml::parse_leniently(&ad_hoc.play()).and_then(|read| read.faultless());
        let Some(play) = self.checked(play) else { return };
        self.play(&play, Path::new(""), &inherited, output);
        if self.play.hosts.is_empty() && self.mode != Mode::ForADaemon {
            self.report(SourceError::new(format!("the pattern `{}` matches no host", ad_hoc.hosts)));
        }
    }

    /// What every play inherits from the configuration.
    fn configured(&mut self) -> Inherited {
        let mut inherited = Inherited::default();
        if self.flag("ANY_ERRORS_FATAL") == Some(true) {
            inherited.settings.set("any_errors_fatal", tree::fixed(true));
        }
        if let Some(seconds) = self.world.setup.configuration.count("TASK_TIMEOUT") {
            inherited.settings.set("timeout", tree::fixed(seconds));
        }
        if self.flag("NO_LOG") == Some(true) {
            inherited.settings.set("no_log", tree::fixed(true));
            self.seen.has_secrets = true;
        }
        inherited
    }

    /// A file, or one of a collection by its full name. Either comes with the collection that it is in.
    fn find_playbook(&self, folder: &Path, name: &str) -> Option<(PathBuf, Option<String>)> {
        let project = &self.world.project;
        let of_a_collection = || {
            project
                .ask::<Option<(PathBuf, String)>>("a playbook", &Question::Playbook { name })
                .ok()
                .flatten()
        };
        let with_collection = |path: PathBuf| {
            let whole = project.absolute(&path);
            let may_be_in_one = whole.contains("/ansible_collections/");
            let ask = || project.ask("a playbook", &Question::CollectionOf { path: &whole }).ok()?;
            (path, may_be_in_one.then(ask).flatten())
        };
        project.first_file([folder.join(name)]).map(with_collection).or_else(|| {
            of_a_collection().map(|(path, collection)| (project.relative(&path), Some(collection)))
        })
    }

    fn playbook_file(
        &mut self,
        path: &Path,
        at: Position,
        outer: &Inherited,
        output: &mut CompileOutput<'_>,
    ) {
        self.note_plugins(folder_of(path));
        self.within(path, at, |this, root| {
            if root.is_null() {
                this.refuse(root.at, "the playbook is empty");
            }
            for node in this.list(root, "plays") {
                let entries = node.as_map().unwrap_or_default();
                match entries.iter().find(|entry| short_name(&entry.key) == "import_playbook") {
                    _ if !this.spend_effort_on_play(node.at) => break,
                    Some(import) => this.import_playbook(node, import, outer, output),
                    None if entries.is_empty() => this.report(node.expected("a play")),
                    None => this.play(node, folder_of(path), outer, output),
                }
            }
        });
    }

    fn import_playbook(
        &mut self,
        node: &Node,
        import: &Entry,
        outer: &Inherited,
        output: &mut CompileOutput<'_>,
    ) {
        let (mut inherited, folder) = (
            outer.clone(),
            self.open_files.last().map(|file| folder_of(file).to_owned()).unwrap_or_default(),
        );
        self.play = PlayState { index: usize::MAX, folder: folder.clone(), ..PlayState::default() };
        self.inherit_vars(&mut inherited, node, VarsOwner::Import);
        for entry in node.as_map().unwrap_or_default().iter().filter(|entry| entry.at != import.at) {
            match &*entry.key {
                "when" | "tags" => _ = self.inherit(&mut inherited, entry, Place::ImportPlaybook),
                // As in Ansible, a play's other keywords are allowed here, and do nothing.
                _ if self.inherit(&mut inherited.clone(), entry, Place::ImportPlaybook) => {}
                key => self.refuse(entry.at, format!("`{key}` does not apply to `import_playbook`")),
            }
        }
        if outer.settings.when.is_empty() {
            self.conditions_for_facts = inherited.settings.when.len();
        }
        let context = self
            .context(None, Some(&inherited), Io::Allowed)
            .with_local("playbook_dir", self.world.project.absolute(&folder).into());
        let Some(name) = self.settled(import, &context, TEXT) else { return };
        match self.find_playbook(&folder, &name) {
            _ if self.open_files.len() > MAX_IMPORT_DEPTH => self
                .refuse(import.at, format!("playbooks import each other more than {MAX_IMPORT_DEPTH} deep")),
            Some((path, collection)) => {
                collection.into_iter().for_each(|own| inherited.settings.collections = vec![own]);
                self.playbook_file(&path, import.value.at, &inherited, output)
            }
            None if self.mode == Mode::ForADaemon
                && !name.contains('/')
                && name.matches('.').count() >= 2 =>
            {
                self.seen.has_unknown_tasks = true
            }
            None => self.refuse(import.value.at, format!("there is no playbook `{name}`")),
        }
    }
}
