//! Chooses the files of a snapshot, and packs them.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use drover_inventory::{Bundle, Packed, SourceError};
use drover_model::Blob;
use drover_model::text::some_of;

use super::ignores::{IGNORE_FILE, Ignores, Listing, has_within, work_tree_of};
use super::snapshot::{MAX_BYTES, MAX_FILES, too_much};

const LEFT_OUT_NAMED: usize = 20;
const NEVER_SENT: [&str; 2] = [".git", "__pycache__"];
/// Ansible looks into folders of these names by itself, and into those that end in `_plugins`.
const FOLDERS_OF_CODE: [&str; 5] = ["roles", "collections", "ansible_collections", "library", "module_utils"];
const FOLDERS_OF_VARIABLES: [&str; 2] = ["group_vars", "host_vars"];

/// All paths are absolute.
#[derive(Default)]
pub struct Wanted {
    /// Of these, what git ignores stays behind.
    pub projects: BTreeSet<PathBuf>,
    /// Files and whole folders that the run needs, whatever git says.
    pub needed: BTreeSet<PathBuf>,
    /// The same, but that Ansible reads no hidden file in these.
    pub inventories: BTreeSet<PathBuf>,
    /// These stay behind, under whichever name.
    pub withheld: Vec<PathBuf>,
    /// It is a fresh checkout, in which git ignores nothing. No program is then started.
    pub is_checkout: bool,
}

pub struct Gathered {
    pub files: Bundle,
    /// What has stayed behind though `.droverignore` does not list it, for the user to read. Empty if nothing has.
    pub left_out: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    #[default]
    None,
    VisibleFiles,
    All,
}

/// What holds for an entry, and passes on to those in it.
#[derive(Clone, Copy, Default)]
struct Standing {
    need: Need,
    /// A pattern of git's names it, or a folder above.
    is_ignored: bool,
    /// It lies behind a link that leads out of the project.
    is_outside: bool,
    /// The user is told already that a folder above is left out.
    is_told: bool,
}

struct Gatherer<'a> {
    root: &'a Path,
    wanted: &'a Wanted,
    /// All that is needed, inventories included.
    needed: BTreeSet<PathBuf>,
    /// These three are real paths, without links.
    real_projects: BTreeSet<PathBuf>,
    real_withheld: Vec<PathBuf>,
    open_folders: Vec<PathBuf>,
    ignores: Ignores,
    files: Bundle,
    packed: BTreeSet<PathBuf>,
    left_out: BTreeSet<PathBuf>,
    bytes: u64,
}

impl Wanted {
    pub fn tops(&self) -> BTreeSet<&PathBuf> {
        self.projects.iter().chain(&self.needed).chain(&self.inventories).collect()
    }
}

/// Packs what is wanted, all of which lies below `root`.
pub fn gather(root: &Path, wanted: &Wanted) -> Result<Gathered, SourceError> {
    let real = |path: &PathBuf| fs::canonicalize(path).ok();
    let mut gatherer = Gatherer {
        root,
        wanted,
        needed: wanted.needed.union(&wanted.inventories).cloned().collect(),
        real_projects: wanted.projects.iter().filter_map(real).collect(),
        real_withheld: wanted.withheld.iter().filter_map(real).collect(),
        open_folders: Vec::new(),
        ignores: Ignores::new(fs::canonicalize(root).map_err(unreadable(root))?, !wanted.is_checkout),
        files: Bundle::default(),
        packed: BTreeSet::new(),
        left_out: BTreeSet::new(),
        bytes: 0,
    };
    for top in wanted.tops() {
        let real = fs::canonicalize(top).map_err(unreadable(top))?;
        if !gatherer.packed.contains(top) && !gatherer.real_withheld.contains(&real) {
            let need = gatherer.need_of(top, &real, Need::None);
            gatherer.pack(top)?;
            gatherer.enter(top, real, Standing { need, ..Standing::default() })?;
        }
    }
    let Gatherer { files, packed, left_out, .. } = gatherer;
    let described = |path: &PathBuf| {
        let part = if has_within(&packed, path) { "the rest of " } else { "" };
        format!(
            "{part}{}{}",
            path.strip_prefix(root).unwrap_or(path).display(),
            if path.is_dir() { "/" } else { "" }
        )
    };
    let left_out = Vec::from_iter(left_out.difference(&packed).map(described));
    let left_out = some_of(left_out.iter().map(String::as_str), LEFT_OUT_NAMED);
    Ok(Gathered { files, left_out })
}

impl Gatherer<'_> {
    /// A link that leads back up has nothing more to pack.
    fn enter(&mut self, path: &Path, real: PathBuf, standing: Standing) -> Result<(), SourceError> {
        if !real.is_dir() || self.open_folders.contains(&real) {
            return Ok(());
        }
        let names =
            fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let names: BTreeSet<_> = match names {
            Err(_) if standing.is_told => return Ok(()),
            names => names.map_err(unreadable(path))?,
        };
        self.open_folders.push(real.clone());
        for name in names.iter().filter(|&name| NEVER_SENT.iter().all(|never| name != never)) {
            self.consider(&path.join(name), &real.join(name), standing)?;
        }
        self.open_folders.pop();
        Ok(())
    }

    /// `place` is `path` without the links above it.
    fn consider(&mut self, path: &Path, place: &Path, above: Standing) -> Result<(), SourceError> {
        let (is_link, is_folder) = (place.is_symlink(), place.is_dir());
        let listing = self.ignores.listing(path, is_folder)?;
        // A link that dangles has nothing to pack.
        let real = if is_link { fs::canonicalize(place).ok() } else { Some(place.to_owned()) };
        let Some(real) = real.filter(|real| !self.is_withheld(real) && !self.open_folders.contains(real))
        else {
            return Ok(());
        };
        let need = match listing {
            Some(Listing::Ignored) => return Ok(()),
            Some(Listing::BroughtBack) => Need::All,
            None if above.need == Need::None
                && (above.is_ignored || above.is_outside)
                && !self.needed.contains(path) =>
            {
                Need::None
            }
            None => self.need_of(path, &real, above.need),
        };
        let mut standing = Standing { need, ..above };
        standing.is_ignored |= self.ignores.git_has_pattern_for(place, is_folder)?;
        let is_ignored = standing.is_ignored && !self.ignores.git_tracks(place)?;
        let mut stays = is_ignored || standing.is_outside;
        if is_link && need == Need::None && !stays {
            standing.is_outside = !self.is_inside(&real);
            if standing.is_outside && !has_within(&self.needed, path) {
                let problem = format!(
                    "this link leads out of the project, to {}; name it in {IGNORE_FILE} to leave it out, or there \
                     behind a `!` to send what it leads to",
                    real.display()
                );
                return Err(SourceError::new(problem).in_file(path));
            }
            standing.is_ignored = self.lies_in_what_git_ignores(&real)?;
            stays = standing.is_outside || standing.is_ignored && !self.ignores.git_tracks(&real)?;
        }
        if need != Need::None || !stays {
            self.pack(path)?;
            return self.enter(path, real, Standing { is_told: false, ..standing });
        }
        self.left_out.extend((!above.is_told).then(|| path.to_owned()));
        if is_folder && self.ignores.may_bring_back(path)? {
            self.enter(path, real, Standing { is_told: true, ..standing })?;
        }
        Ok(())
    }

    /// A folder such as `roles_path = .` holds a project too, and is no reason to send all of that.
    fn need_of(&self, path: &Path, real: &Path, above: Need) -> Need {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_code = real.is_dir() && (FOLDERS_OF_CODE.contains(&&*name) || name.ends_with("_plugins"));
        match above {
            _ if has_within(&self.real_projects, real) => Need::None,
            Need::All => Need::All,
            _ if self.wanted.needed.contains(path) || is_code => Need::All,
            _ if self.wanted.inventories.contains(path) || FOLDERS_OF_VARIABLES.contains(&&*name) => {
                Need::VisibleFiles
            }
            Need::VisibleFiles if !name.starts_with('.') => Need::VisibleFiles,
            _ => Need::None,
        }
    }

    /// A project may itself lie in a folder that is withheld, such as that of drover's state.
    fn is_withheld(&self, real: &Path) -> bool {
        let is_in =
            |withheld: &PathBuf| real.starts_with(withheld) && !has_within(&self.real_projects, withheld);
        self.real_withheld.iter().any(is_in)
    }

    /// The rest of a project's work tree counts as inside.
    fn is_inside(&self, real: &Path) -> bool {
        self.real_projects.iter().any(|project| real.starts_with(work_tree_of(project).unwrap_or(project)))
    }

    fn lies_in_what_git_ignores(&mut self, real: &Path) -> Result<bool, SourceError> {
        for path in real.ancestors() {
            if has_within(&self.real_projects, path) {
                break;
            } else if self.ignores.git_has_pattern_for(path, path.is_dir())? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn pack(&mut self, path: &Path) -> Result<(), SourceError> {
        let about = fs::metadata(path).map_err(unreadable(path))?;
        if path == self.root || !(about.is_file() || about.is_dir()) || !self.packed.insert(path.to_owned()) {
            return Ok(());
        }
        self.bytes += if about.is_file() { about.len() } else { 0 };
        if self.bytes > MAX_BYTES || self.packed.len() > MAX_FILES {
            let problem = format!(
                "with this the project has {}; name what it does not need in {IGNORE_FILE}",
                too_much()
            );
            return Err(SourceError::new(problem).in_file(path));
        }
        let blob =
            about.is_file().then(|| fs::read(path)).transpose().map_err(unreadable(path))?.map(Blob::new);
        self.files
            .pack(path.strip_prefix(self.root).unwrap_or(path), Packed { blob, mode: about.mode() & 0o777 })
    }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> SourceError {
    move |error| {
        SourceError::new(format!("cannot be read: {error}; name it in {IGNORE_FILE} to leave it out"))
            .in_file(path)
    }
}

#[cfg(test)]
mod tests;
