//! All that comes before the first play: the configuration, the inventory, and the variables that outrank all others.

use std::path::PathBuf;
use std::sync::Arc;

use drover_inventory::{Files, HashBehaviour, Inventory, SourceError};
use drover_project::{Configuration, Project, Setup, folder_of, hosts};
use drover_variables::tree::{self, Layer, Tree};
use regex::Regex;
use serde_json::json;

use crate::{Compiler, Mode, Options, Selection, bounds};

const SYSTEMS_INVENTORY: &str = "/etc/ansible/hosts";

pub(super) fn set_up(
    project: &Project,
    selection: &Selection,
    options: &Options<'_>,
) -> Result<Setup, SourceError> {
    let configuration =
        Configuration::read(project, selection.configuration.as_deref(), &selection.environment)?;
    let mut environment = selection.environment.clone();
    environment.extend(
        selection
            .configuration
            .iter()
            .map(|file| ("ANSIBLE_CONFIG".to_owned(), file.to_string_lossy().into_owned())),
    );
    let systems = Some(PathBuf::from(SYSTEMS_INVENTORY)).filter(|path| project.kind(path).is_some());
    let fallbacks = [
        Vec::from_iter(options.inventory.clone()),
        configuration.paths("INVENTORY"),
        Vec::from_iter(systems),
    ];
    let fallbacks = fallbacks.into_iter().filter(|_| !options.is_for_a_daemon);
    let tags = |own: &[String], setting| [configuration.words(setting), own.to_vec()].concat();
    Ok(Setup {
        environment,
        vault: selection.vault_passwords.clone(),
        ssh_password: selection.ssh_password.clone(),
        become_password: selection.become_password.clone(),
        inventories: [selection.inventories.clone()]
            .into_iter()
            .chain(fallbacks)
            .find(|sources| !sources.is_empty())
            .unwrap_or_default(),
        limit: selection.limit.clone(),
        tags: tags(&selection.tags, "RUN_TAGS"),
        skip_tags: tags(&selection.skip_tags, "SKIP_TAGS"),
        extra_vars: selection.extra_vars.clone(),
        is_check: selection.check,
        shows_diffs: selection.diff || configuration.flag("DIFF_ALWAYS") == Some(true),
        verbosity: configuration.count("VERBOSITY").unwrap_or(0),
        simulated: options.simulated,
        configuration,
        ..Setup::default()
    })
}

impl Compiler {
    pub(super) fn begin(&mut self, selection: &Selection, options: &Options<'_>) -> Result<(), SourceError> {
        let (project, setup) = (Arc::clone(&self.world.project), Arc::clone(&self.world.setup));
        if selection.playbooks.is_empty() == selection.ad_hoc.is_none() {
            return Err(SourceError::new(if selection.ad_hoc.is_none() {
                "no playbook is named"
            } else {
                "an ad hoc task takes no playbook"
            }));
        }
        selection
            .playbooks
            .iter()
            .for_each(|playbook| self.note_plugins(&project.relative(folder_of(playbook))));
        let mut inventory = match hosts::read(&project, &setup) {
            Err(error)
                if self.mode == Mode::ForADaemon
                    && error.kind == drover_inventory::SourceErrorKind::NeedsAnsible =>
            {
                Inventory::default()
            }
            read => read?,
        };
        let must_have_hosts =
            self.flag("INVENTORY_UNPARSED_FAILED") == Some(true) && self.mode != Mode::ForADaemon;
        if must_have_hosts && inventory.hosts().next().is_none() {
            return Err(SourceError::new(
                "no host was read from any inventory, and `unparsed_is_failed` is set",
            ));
        }
        if setup.hash_behaviour() == HashBehaviour::Merge && !self.has_ansible() {
            return Err(SourceError::new(drover_helper::needs_ansible("`hash_behaviour = merge`")));
        }
        self.check_inventory_is_meant(&inventory, selection, options)?;
        hosts::add_plugins_variables(&project, &setup, &mut inventory, 0)
            .or_else(|error| if self.mode == Mode::ForADaemon { Ok(()) } else { Err(error) })?;
        let setup = Arc::new(bounds::narrowed(&setup, &inventory, selection, options)?);
        self.world_mut().setup = Arc::clone(&setup);
        *self.world_mut().inventory_mut() = inventory;
        self.world_mut().variables.overriding = Arc::new(overriding(&project, &setup, selection).into());
        let glob = |name: &String| {
            Regex::new(&format!("^(?s:{})$", regex::escape(name).replace(r"\*", ".*").replace(r"\?", ".")))
        };
        self.awaited_task = selection
            .start_at_task
            .as_ref()
            .map(glob)
            .transpose()
            .map_err(|_| SourceError::new("the name of the first task is too long"))?;
        self.check_limit();
        Ok(())
    }
}

/// The extra variables, and the magic ones that are the same for the whole run.
fn overriding(project: &Project, setup: &Setup, selection: &Selection) -> Layer {
    let path = |path: &PathBuf| {
        if project.kind(path).is_some() {
            Tree::Path(path.as_path().into())
        } else {
            tree::fixed(path.to_string_lossy())
        }
    };
    let magic = [
        ("ansible_check_mode", tree::fixed(setup.is_check)),
        ("ansible_diff_mode", tree::fixed(setup.shows_diffs)),
        ("ansible_verbosity", tree::fixed(setup.verbosity)),
        ("ansible_forks", tree::fixed(setup.configuration.count("FORKS").unwrap_or(5))),
        (
            "ansible_run_tags",
            tree::fixed(if setup.tags.is_empty() { json!(["all"]) } else { json!(setup.tags) }),
        ),
        ("ansible_skip_tags", tree::fixed(json!(setup.skip_tags))),
        ("ansible_inventory_sources", Tree::List(setup.inventories.iter().map(path).collect())),
        ("ansible_config_file", selection.configuration.as_ref().map_or(tree::fixed(()), path)),
    ];
    let limit = setup.limit.as_deref().map(|limit| ("ansible_limit", tree::fixed(limit)));
    let mut layer = tree::layer(&selection.variables);
    layer.extend(magic.into_iter().chain(limit).map(|(name, tree)| (name.to_owned(), tree)));
    layer
}
