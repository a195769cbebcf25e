//! What `.droverignore` lists, and what git ignores.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use drover_inventory::{Disk, Files, SourceError};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

pub(super) const IGNORE_FILE: &str = ".droverignore";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Listing {
    Ignored,
    /// By a line that begins with `!`.
    BroughtBack,
}

/// It reads each folder's files once. All paths are absolute.
pub(super) struct Ignores {
    /// Outside a work tree, no `.gitignore` above this folder counts.
    top: PathBuf,
    heeds_git: bool,
    own: HashMap<PathBuf, Gitignore>,
    of_git: HashMap<PathBuf, Gitignore>,
    work_trees: HashMap<PathBuf, WorkTree>,
}

struct WorkTree {
    /// git ignores no file that it tracks, whatever the patterns say.
    tracked: BTreeSet<PathBuf>,
    /// The clone's own patterns, and the user's.
    excludes: [Gitignore; 2],
}

impl Ignores {
    pub(super) fn new(top: PathBuf, heeds_git: bool) -> Self {
        Self { top, heeds_git, own: HashMap::new(), of_git: HashMap::new(), work_trees: HashMap::new() }
    }

    /// What the nearest `.droverignore` that has a line for `path` says.
    pub(super) fn listing(&mut self, path: &Path, is_folder: bool) -> Result<Option<Listing>, SourceError> {
        for folder in path.ancestors().skip(1) {
            if let Some(listing) = listing_in(self.own_patterns(folder)?, path, is_folder) {
                return Ok(Some(listing));
            }
        }
        Ok(None)
    }

    /// Whether a `.droverignore` may bring back something that lies in `folder`.
    pub(super) fn may_bring_back(&mut self, folder: &Path) -> Result<bool, SourceError> {
        folder
            .ancestors()
            .try_fold(false, |may, above| Ok(may || self.own_patterns(above)?.num_whitelists() > 0))
    }

    fn own_patterns(&mut self, folder: &Path) -> Result<&Gitignore, SourceError> {
        if !self.own.contains_key(folder) {
            self.own.insert(folder.to_owned(), read_own(folder)?);
        }
        Ok(&self.own[folder])
    }

    /// Whether a pattern of git's names `path` itself, which has no link above it.
    pub(super) fn git_has_pattern_for(&mut self, path: &Path, is_folder: bool) -> Result<bool, SourceError> {
        if !self.heeds_git {
            return Ok(false);
        }
        let work_tree = path.parent().and_then(work_tree_of);
        let top = work_tree.unwrap_or(&self.top).to_owned();
        for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(&top)) {
            if !self.of_git.contains_key(folder) {
                self.of_git.insert(folder.to_owned(), read_gits(folder, &folder.join(".gitignore"))?);
            }
            if let Some(listing) = listing_in(&self.of_git[folder], path, is_folder) {
                return Ok(listing == Listing::Ignored);
            }
        }
        let Some(work_tree) = work_tree else { return Ok(false) };
        let excludes = &self.work_tree(work_tree)?.excludes;
        Ok(excludes.iter().find_map(|patterns| listing_in(patterns, path, is_folder))
            == Some(Listing::Ignored))
    }

    /// Whether git tracks `path`, or anything in it.
    pub(super) fn git_tracks(&mut self, path: &Path) -> Result<bool, SourceError> {
        let Some(root) = path.parent().and_then(work_tree_of) else { return Ok(false) };
        Ok(has_within(&self.work_tree(root)?.tracked, path))
    }

    fn work_tree(&mut self, root: &Path) -> Result<&WorkTree, SourceError> {
        if !self.work_trees.contains_key(root) {
            let listed = git(root, &["ls-files", "-z"]);
            let tracked =
                listed.split(|&byte| byte == 0).map(|name| root.join(OsStr::from_bytes(name))).collect();
            let own = git(root, &["rev-parse", "--git-path", "info/exclude"]);
            let own = read_gits(root, &root.join(OsStr::from_bytes(own.trim_ascii_end())))?;
            let excludes = [own, GitignoreBuilder::new(root).build_global().0];
            self.work_trees.insert(root.to_owned(), WorkTree { tracked, excludes });
        }
        Ok(&self.work_trees[root])
    }
}

/// Whether `paths` has `top`, or a path below it.
pub(super) fn has_within(paths: &BTreeSet<PathBuf>, top: &Path) -> bool {
    paths.range(top.to_owned()..).next().is_some_and(|path| path.starts_with(top))
}

pub(super) fn work_tree_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// Nothing, if git is missing or refuses. Then more stays behind, and the user is told what.
fn git(root: &Path, arguments: &[&str]) -> Vec<u8> {
    let output = Command::new("git").args(arguments).current_dir(root).stdin(Stdio::null()).output();
    output.map(|output| output.stdout).unwrap_or_default()
}

fn listing_in(patterns: &Gitignore, path: &Path, is_folder: bool) -> Option<Listing> {
    match patterns.matched(path, is_folder) {
        ignore::Match::None => None,
        ignore::Match::Ignore(_) => Some(Listing::Ignored),
        ignore::Match::Whitelist(_) => Some(Listing::BroughtBack),
    }
}

/// A line that is passed over would let files go that were meant to stay behind, so any fault is an error.
fn read_own(folder: &Path) -> Result<Gitignore, SourceError> {
    let file = folder.join(IGNORE_FILE);
    if !file.is_file() {
        return Ok(Gitignore::empty());
    }
    let mut patterns = GitignoreBuilder::new(folder);
    for (number, line) in (1..).zip(Disk::default().text(&file)?.lines()) {
        patterns
            .add_line(None, line)
            .map_err(|error| SourceError::new(format!("line {number}: {error}")).in_file(&file))?;
    }
    patterns.build().map_err(|error| SourceError::new(error.to_string()).in_file(&file))
}

/// git takes any bytes, has no alternatives in braces, and matches nothing with a pattern that is wrong.
fn read_gits(folder: &Path, file: &Path) -> Result<Gitignore, SourceError> {
    if !file.is_file() {
        return Ok(Gitignore::empty());
    }
    let read = || {
        let (bytes, mut patterns) = (fs::read(file)?, GitignoreBuilder::new(folder));
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').split(['\r', '\n']) {
            _ = patterns.add_line(None, &line.replace('{', "\\{").replace('}', "\\}"));
        }
        patterns.build().map_err(io::Error::other)
    };
    read().map_err(|error| SourceError::new(format!("cannot be read: {error}")).in_file(file))
}
