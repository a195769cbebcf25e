//! Finds a role, and the files of its parts.

use std::path::{Path, PathBuf};

use drover_helper::Question;
use drover_inventory::{FileKind, Files, MAX_FOLDER_DEPTH, SourceError, SourceErrorKind};
use drover_project::{hint_at_requirements, within};
use drover_variables::parents::Inherited;

use super::{MAIN, PARTS, RoleUse};
use crate::{Compiler, Mode};

pub(super) struct FoundRole {
    pub(super) folder: PathBuf,
    /// What tasks, handlers and variables call it.
    pub(super) name: String,
    pub(super) collection: Option<String>,
}

fn last_part(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Compiler {
    pub(super) fn find_role(&mut self, role: &RoleUse, outer: &Inherited) -> Option<FoundRole> {
        let (project, collections) = (self.project(), &outer.settings.collections);
        if project.helper.is_some() && (role.name.matches('.').count() >= 2 || !collections.is_empty()) {
            let found = project.ask::<Option<(PathBuf, String)>>(
                "a role",
                &Question::Role { name: &role.name, collections },
            );
            if let Some((folder, collection)) =
                self.checked(found.map_err(|problem| SourceError::at(role.at, problem.to_string())))?
            {
                let name = format!("{collection}.{}", last_part(&folder));
                return Some(FoundRole {
                    folder: project.relative(&folder),
                    name,
                    collection: Some(collection),
                });
            }
        }
        let siblings = outer.roles.last().and_then(|role| role.folder.parent()).map(Path::to_owned);
        let folders = Vec::from_iter(
            [self.play.folder.join("roles")]
                .into_iter()
                .chain(self.world.setup.configuration.roles_path())
                .chain(siblings)
                .chain([self.play.folder.clone(), PathBuf::new()]),
        );
        let mut candidates =
            folders.iter().map(|folder| project.relative(&within(folder, &role.name))).enumerate();
        let found = candidates
            .find(|(_, path)| project.kind(path) == Some(FileKind::Folder) && !role.name.is_empty());
        match found {
            Some(_) => {}
            None if self.mode == Mode::ForADaemon && (role.name.contains('.') || !collections.is_empty()) => {
                self.seen.has_unknown_tasks = true
            }
            None if project.helper.is_none() && role.name.matches('.').count() >= 2 => {
                self.require_ansible(role.at, &format!("the role `{}` of a collection", role.name))
            }
            None => {
                let (name, folder) = (&role.name, folders[0].display());
                let hint = hint_at_requirements(&project, "roles/requirements.yml");
                let problem = format!("there is no role `{name}` in {folder} or on the roles' path{hint}");
                self.report(SourceError::at(role.at, problem).of_kind(SourceErrorKind::NotFound));
            }
        }
        let (position, folder) = found?;
        // As in Ansible, a path that only the current folder has is called by its last part.
        let name =
            if position == folders.len() - 1 { last_part(role.name.as_ref()) } else { role.name.clone() };
        // A snapshot has a link's files under the link's name.
        let folder = if self.mode == Mode::ForADaemon { folder } else { project.without_links(folder) };
        Some(FoundRole { folder, name, collection: None })
    }

    /// The files of one of [`PARTS`]. Variables may be in a folder of them.
    pub(super) fn role_files(&mut self, folder: &Path, role: &RoleUse, part: usize) -> Vec<PathBuf> {
        let (folder, entrance) = (folder.join(PARTS[part]), role.entrances[part].as_deref());
        let name = entrance.unwrap_or(MAIN);
        let is_folder = part >= 2 && self.world.project.kind(&folder.join(name)) == Some(FileKind::Folder);
        match self.role_file(&folder, name) {
            Some(path) if path.starts_with(&folder) => vec![path],
            None if is_folder => self.files_below(&folder.join(name), 0),
            _ => {
                if let Some(entrance) = entrance {
                    self.refuse(role.at, format!("the role has no file {}/{entrance}", PARTS[part]));
                }
                Vec::new()
            }
        }
    }

    fn files_below(&self, folder: &Path, depth: usize) -> Vec<PathBuf> {
        let names = self
            .world
            .project
            .list(folder)
            .unwrap_or_default()
            .into_iter()
            .filter(|name| !name.starts_with('.') && !name.ends_with('~'));
        let files = |path: PathBuf| match (
            self.world.project.kind(&path),
            path.extension().and_then(|extension| extension.to_str()),
        ) {
            (Some(FileKind::Folder), None) if depth < MAX_FOLDER_DEPTH => self.files_below(&path, depth + 1),
            (Some(FileKind::File), None | Some("yml" | "yaml" | "json")) => vec![path],
            _ => Vec::new(),
        };
        names.map(|name| folder.join(name)).flat_map(files).collect()
    }

    pub(super) fn role_file(&self, folder: &Path, name: &str) -> Option<PathBuf> {
        let endings =
            if name == MAIN { [".yml", ".yaml", ".json", ""] } else { ["", ".yml", ".yaml", ".json"] };
        self.world.project.first_file(endings.map(|ending| folder.join(format!("{name}{ending}"))))
    }
}
