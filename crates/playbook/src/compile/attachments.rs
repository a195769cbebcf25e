//! The files that tasks name. A plan holds all that its run can need, so a name that is a template is worked out
//! for each host beforehand, or else stands for every file that it could come to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use drover_inventory::yaml::Node;
use drover_inventory::{FileKind, Files, Position, SourceError, refuse_vault};
use drover_model::playbook::NamedFile;
use drover_model::{Blob, NodeIx};
use regex::Regex;
use serde_json::Value as Json;

use super::action::Invocation;
use super::keywords::Inherited;
use super::reader::tidy;
use super::task::Sketch;
use super::{Compiler, folder_of};
use crate::jinja::{Form, TemplateFile, is_template, value};
use crate::tree::Tree;

/// A request carries its files, and is held in memory while it is planned.
const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_TOTAL_BYTES: usize = 256 << 20;
/// Stands for the part of a name that only the run can tell. No path has it.
const UNKNOWN: char = '\0';
/// How many parts the path may have that an unknown name stands for.
const MAX_GUESSED_DEPTH: usize = 4;

pub(super) struct Found {
    /// As the task will name it.
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) is_guess: bool,
}

impl Compiler<'_> {
    pub(super) fn attach_files(&mut self, sketch: &mut Sketch<'_>, invocation: &Invocation) {
        let is_set = |flag| {
            sketch.definition.arguments.get(flag).and_then(Tree::literal).as_ref().and_then(value::truth)
        };
        let file = invocation.spec.file.filter(|file| file.unless.and_then(is_set) != Some(true));
        let Some(NamedFile { argument, name_in, is_template, .. }) = file else { return };
        let kind = if is_template { "templates" } else { "files" };
        let Some(written) = invocation.get(argument).map(|entry| &entry.value) else { return };
        for Found { name, path, is_guess } in self.possible_files(sketch, kind, written, name_in) {
            match kind {
                "files" => self.attach_file(&path, written.at),
                _ if is_guess && self.reader.text(&path).is_err() => continue,
                _ => self.attach_template(&sketch.own, path.clone(), written.at),
            }
            sketch.definition.files.insert(name, key(&path));
        }
    }

    fn attach_file(&mut self, path: &Path, at: Position) {
        let is_new = !self.files.contains_key(&key(path));
        if let Some(bytes) = is_new.then(|| self.checked(self.reader.read(path))).flatten()
            && self.may_attach(path, &bytes, at)
        {
            self.files.insert(key(path), Blob::new(bytes));
        }
    }

    fn may_attach(&mut self, path: &Path, bytes: &[u8], at: Position) -> bool {
        let problem = if bytes.len() > MAX_FILE_BYTES {
            format!("{} is larger than {} MiB; let the host fetch it", path.display(), MAX_FILE_BYTES >> 20)
        } else if self.attached_bytes + bytes.len() > MAX_TOTAL_BYTES {
            format!("the playbook's files come to more than {} MiB", MAX_TOTAL_BYTES >> 20)
        } else if let Err(error) = refuse_vault(bytes) {
            format!("{} {error}", path.display())
        } else {
            self.attached_bytes += bytes.len();
            return true;
        };
        self.refuse(at, problem);
        false
    }

    /// Also attaches the templates that it uses.
    fn attach_template(&mut self, inherited: &Inherited, first: PathBuf, at: Position) {
        let mut unread = vec![first];
        while let Some(path) = unread.pop() {
            let is_new = !self.templates.contains_key(&key(&path));
            let text = is_new.then(|| self.checked(self.reader.text(&path))).flatten();
            let Some(text) = text.filter(|text| self.may_attach(&path, text.as_bytes(), at)) else {
                continue;
            };
            let mut findings = self.examine(Form::File, &text);
            if text.starts_with("#jinja2:") {
                findings.faults.push((1, "this header is not supported".to_owned()));
            }
            let mut template = TemplateFile { text, ..TemplateFile::default() };
            for (line, name, is_required) in findings.references {
                let folders =
                    [folder_of(&path).to_owned()].into_iter().chain(self.search_path(inherited, "templates"));
                match self.reader.first_file(folders.map(|folder| folder.join(&name))) {
                    Some(used) => {
                        template.references.insert(name, key(&used));
                        unread.push(used);
                    }
                    None => findings
                        .faults
                        .extend(is_required.then(|| (line, format!("there is no template `{name}`")))),
                }
            }
            for (line, fault) in findings.faults {
                self.report(SourceError::at(Position { line, column: 1 }, fault).in_file(&path));
            }
            self.templates.insert(key(&path), template);
        }
    }

    /// Where a file of this kind is looked for: in the roles, beside the task's own file, and beside the playbook.
    fn search_path(&self, inherited: &Inherited, kind: &str) -> Vec<PathBuf> {
        let own = self.open_files.last().map(|file| folder_of(file));
        let roles = inherited.roles.iter().rev().map(|role| role.folder.as_path());
        let folders = roles.chain(own).chain([self.play.folder.as_path()]);
        let folders = folders.flat_map(|folder| [folder.join(kind), folder.to_owned()]);
        own.filter(|_| kind == "tasks").map(Path::to_owned).into_iter().chain(folders).collect()
    }

    fn look_for(&self, inherited: &Inherited, kind: &str, name: &str) -> Option<PathBuf> {
        self.reader.first_file(self.search_path(inherited, kind).into_iter().map(|folder| folder.join(name)))
    }

    pub(super) fn find_file(
        &mut self,
        inherited: &Inherited,
        kind: &str,
        name: &str,
        at: Position,
    ) -> Option<PathBuf> {
        let found = self.look_for(inherited, kind, name);
        if found.is_none() {
            let is_folder = |folder: &PathBuf| self.reader.kind(&folder.join(name)) == Some(FileKind::Folder);
            let problem = match self.search_path(inherited, kind).iter().any(is_folder) {
                true => format!("`{name}` is a folder, and only single files are supported"),
                false => format!("there is no file `{name}` in {kind}/ or beside the playbook"),
            };
            self.refuse(at, problem);
        }
        found
    }

    /// `name_in` picks the file's name out of the argument.
    pub(super) fn possible_files(
        &mut self,
        sketch: &Sketch<'_>,
        kind: &str,
        written: &Node,
        name_in: fn(&str) -> &str,
    ) -> Vec<Found> {
        let (own, Some(text)) = (&sketch.own, value::text(&written.to_json())) else { return Vec::new() };
        let is_plain = !is_template(name_in(&text));
        let Some(names) = (if is_plain {
            Some([name_in(&text).to_owned()].into())
        } else {
            let names = self.foresee(sketch, &Json::from(text.as_str()).into(), self.play.hosts.iter());
            names.map(|names| names.iter().map(|text| name_in(text).to_owned()).collect::<BTreeSet<_>>())
        }) else {
            let guesses = self.guess(own, kind, name_in(&self.blur(own, &text)));
            if guesses.is_empty() && !self.play.hosts.is_empty() {
                self.refuse(
                    written.at,
                    format!("this name is only known during the run, and no file in {kind}/ fits it"),
                );
            }
            return guesses;
        };
        // A condition may keep those hosts away for which there is no file.
        let must_exist = is_plain || (own.settings.when.is_empty() && !own.is_included);
        let found = names.into_iter().filter_map(|name| {
            let path = if must_exist {
                self.find_file(own, kind, &name, written.at)
            } else {
                self.look_for(own, kind, &name)
            };
            Some(Found { name, path: path?, is_guess: false })
        });
        found.collect()
    }

    /// The names that a value comes to for these hosts and their items, unless only the run can tell.
    pub(super) fn foresee<'h>(
        &self,
        sketch: &Sketch<'_>,
        tree: &Tree,
        hosts: impl Iterator<Item = &'h NodeIx>,
    ) -> Option<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for &node in hosts {
            let context = self.context(Some(node), Some(&sketch.own.scope));
            let contexts = match &sketch.definition.repeat {
                None => vec![context.clone()],
                Some(repeat) => {
                    let items = repeat.list(&context).unwrap_or_default().into_iter().enumerate();
                    items
                        .map(|(index, item)| context.with_variables(&repeat.variables(index, &item)))
                        .collect()
                }
            };
            names.extend(contexts.iter().filter_map(|context| value::text(&context.json(tree).ok()?)));
            if context.met_unknowable() {
                return None;
            }
        }
        (!self.play.hosts.is_empty()).then_some(names)
    }

    /// The text with [`UNKNOWN`] in place of each expression, except those that name the playbook's own folders.
    fn blur(&self, inherited: &Inherited, text: &str) -> String {
        static TEMPLATE: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
            Regex::new(r"(?s)\{\{(.*?)\}\}|\{%.*%\}").expect("the pattern is valid")
        });
        let blurred = TEMPLATE.replace_all(text, |found: &regex::Captures<'_>| {
            let folder = found
                .get(1)
                .map(|name| name.as_str().trim())
                .filter(|name| ["role_path", "playbook_dir"].contains(name));
            let folder =
                folder.and_then(|name| self.context(None, Some(&inherited.scope)).variable(name).ok()?);
            folder.as_ref().and_then(value::text).unwrap_or_else(|| UNKNOWN.to_string())
        });
        blurred.into_owned()
    }

    /// The files that fit a blurred name. An unknown part stands for part of one name, or by itself for a path, and
    /// never for a hidden file.
    fn guess(&self, inherited: &Inherited, kind: &str, blurred: &str) -> Vec<Found> {
        // A name of which nothing is known would otherwise fit all that lies beside the playbook.
        let is_searched =
            |folder: &PathBuf| blurred.contains(|c| c != UNKNOWN && c != '/') || folder.ends_with(kind);
        let depths = 1..=if blurred.chars().eq([UNKNOWN]) { MAX_GUESSED_DEPTH } else { 1 };
        let mut names = BTreeSet::new();
        for folder in self.search_path(inherited, kind).into_iter().filter(is_searched) {
            let fit = |known: Vec<String>, part: &str| {
                known
                    .iter()
                    .flat_map(|start| self.fitting(&folder, start, part))
                    .map(|name| name + "/")
                    .collect()
            };
            let mut fitting = vec![String::new()];
            for _ in depths.clone() {
                fitting = blurred.split('/').fold(fitting, fit);
                names.extend(fitting.iter().cloned());
            }
        }
        let found = names.into_iter().filter_map(|mut name| {
            name.pop();
            Some(Found { path: self.look_for(inherited, kind, &name)?, name, is_guess: true })
        });
        found.collect()
    }

    /// `start` followed by each name there that fits `part`.
    fn fitting(&self, folder: &Path, start: &str, part: &str) -> Vec<String> {
        if !part.contains(UNKNOWN) {
            return vec![format!("{start}{part}")];
        }
        let pattern = part.split(UNKNOWN).map(regex::escape).collect::<Vec<_>>().join(".*");
        let pattern = Regex::new(&format!("^{pattern}$")).ok();
        let fits = |name: &String| {
            !name.starts_with('.') && pattern.as_ref().is_some_and(|pattern| pattern.is_match(name))
        };
        let names = self.reader.list(&tidy(&folder.join(start))).unwrap_or_default();
        names.into_iter().filter(fits).map(|name| format!("{start}{name}")).collect()
    }
}

fn key(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
