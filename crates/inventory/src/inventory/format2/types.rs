//! Never change these types. A test pins this file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

type Vars = Map<String, Value>;

#[derive(Serialize, Deserialize)]
pub struct Inventory {
    pub(super) hosts: IndexMap<String, Host>,
    pub(super) groups: IndexMap<String, Group>,
    pub(super) host_vars: Vec<Vars>,
    pub(super) lineages: Vec<Vec<usize>>,
    pub(super) folders: Vec<VarsFolders>,
    pub(super) sources: Vec<(usize, PathBuf)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Host {
    pub(super) vars: Vec<usize>,
    pub(super) lineage: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Group {
    pub(super) hosts: Vec<usize>,
    pub(super) children: Vec<usize>,
    pub(super) vars: Vars,
    pub(super) depth: u32,
    pub(super) priority: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct VarsFolders {
    pub(super) path: PathBuf,
    pub(super) is_playbooks: bool,
    pub(super) groups: BTreeMap<String, Vars>,
    pub(super) hosts: BTreeMap<String, Vars>,
    pub(super) unreadable: BTreeMap<String, String>,
}
