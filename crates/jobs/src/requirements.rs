//! The roles and collections that a project names in its `requirements.yml`, installed once for each version of those files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_access::{Limits, Rights, run};
use drover_inventory::{Bundle, Disk, Files, SourceError};
use drover_model::Blob;
use drover_project::REQUIREMENTS;

use crate::git::within_size;
use crate::repository::remove_tree;
use crate::{RepositoryError, Snapshot};

/// Where a snapshot has them.
const FOLDER: &str = ".drover-requirements";
/// The repository's own files must not stand in for Ansible's modules.
const GALAXY: &str = "import sys; sys.path[:] = filter(None, sys.path); sys.argv[0] = 'ansible-galaxy'; \
    from ansible.cli.galaxy import main; main()";
const VERSIONS_KEPT: usize = 4;
const MAX_OUTPUT_BYTES: u64 = 8 << 20;

/// A file, and whether to install its `role`s or its `collection`s.
type Step = (&'static str, &'static str);

pub(crate) struct Requirements<'a> {
    pub(crate) work_tree: &'a Path,
    pub(crate) cache: &'a Path,
    pub(crate) rights: &'a Rights,
    pub(crate) timeout: Duration,
}

impl Requirements<'_> {
    /// The folder that has them, unless there are none.
    pub(crate) fn install(
        &self,
        python: &dyn Fn() -> Result<PathBuf, String>,
    ) -> Result<Option<PathBuf>, RepositoryError> {
        let account = &self.rights.account;
        let (steps, contents) = account.act(|| self.read())?;
        let Some((first, _)) = steps.first() else { return Ok(None) };
        let (installed, draft) =
            (self.cache.join(Blob::new(contents).digest.to_string()), self.cache.join("draft"));
        if account.act(|| installed.exists()) {
            return Ok(Some(installed));
        }
        let python = python().map_err(|problem| SourceError::new(problem).in_file(Path::new(first)))?;
        account.act(|| {
            remove_tree(&draft).and_then(|()| fs::create_dir_all(&draft)).and_then(|()| self.make_room())
        })?;
        for (file, kind) in steps {
            let (mut galaxy, target) = (within_size(account, &python), draft.join(format!("{kind}s")));
            self.rights.add_variables(&mut galaxy);
            galaxy.args(["-c", GALAXY, kind, "install", "-r", file, "-p"]).arg(&target);
            // What this machine has installed must not count, since another daemon may lack it.
            galaxy.env(format!("ANSIBLE_{}S_PATH", kind.to_uppercase()), &target);
            galaxy.env("ANSIBLE_COLLECTIONS_SCAN_SYS_PATH", "false").env("LC_ALL", "C.UTF-8");
            galaxy.current_dir(self.work_tree).env("GIT_TERMINAL_PROMPT", "0");
            let installation =
                run(&mut galaxy, account, Limits { time: self.timeout, output_bytes: MAX_OUTPUT_BYTES });
            installation.map_err(|cause| RepositoryError::Galaxy { file, cause })?;
        }
        account.act(|| fs::rename(&draft, &installed))?;
        Ok(Some(installed))
    }

    pub(crate) fn add(snapshot: &mut Snapshot, installed: &Bundle) -> Result<(), SourceError> {
        for (path, packed) in installed.entries() {
            snapshot.files.pack(&Path::new(FOLDER).join(path), packed.clone())?;
        }
        let folder = |name| installed.kind(Path::new(name)).map(|_| Path::new(FOLDER).join(name));
        (snapshot.roles, snapshot.collections) = (folder("roles"), folder("collections"));
        Ok(())
    }

    /// With the text of all files.
    fn read(&self) -> Result<(Vec<Step>, String), SourceError> {
        let (disk, mut steps, mut contents) = (Disk::at(self.work_tree), Vec::new(), String::new());
        for file in REQUIREMENTS.into_iter().filter(|file| disk.kind(Path::new(file)).is_some()) {
            let root = disk.yaml(Path::new(file))?;
            let has_some = |list: Option<&drover_inventory::yaml::Node>| {
                list.is_some_and(|it| !it.is_null() && it.as_list() != Some(&[]))
            };
            let roles = if root.as_map().is_some() { root.get("roles") } else { Some(&root) };
            steps.extend(has_some(roles).then_some((file, "role")));
            steps.extend(has_some(root.get("collections")).then_some((file, "collection")));
            contents += &format!("{file}\0{}\0", root.to_json());
        }
        Ok((steps, contents))
    }

    fn make_room(&self) -> io::Result<()> {
        let dated = fs::read_dir(self.cache)?
            .flatten()
            .filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path())));
        let mut folders = Vec::from_iter(dated);
        folders.sort_unstable();
        folders.iter().rev().skip(VERSIONS_KEPT).try_for_each(|(_, path)| remove_tree(path))
    }
}
