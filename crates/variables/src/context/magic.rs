//! The variables that Ansible sets by itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use drover_jinja::value::{Lazy, Map};
use drover_jinja::{self as jinja, Dependencies, Fault, Value};
use drover_model::LOCALHOST;
use drover_project::folder_of;

use super::{Context, View};
use crate::keywords::Keyword;
use crate::tree::{Stamped, Tree};
use crate::world::{HostVars, Roster};

const FACT_PREFIX: &str = "ansible_";
/// The small ones that belong to a host.
pub(super) const OF_A_HOST: [&str; 5] =
    ["inventory_hostname", "inventory_hostname_short", "group_names", "inventory_dir", "inventory_file"];
pub(super) const ROSTERS: [&str; 4] =
    ["ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch", "play_hosts"];
/// A task has these even where nobody has set them. Each has the names from which it takes its value.
pub(super) const IMPLIED: [(&str, &[&str]); 7] = [
    ("ansible_host", &["ansible_ssh_host", "inventory_hostname"]),
    ("ansible_ssh_host", &["ansible_host", "inventory_hostname"]),
    ("ansible_user", &["ansible_ssh_user"]),
    ("ansible_ssh_user", &["ansible_user"]),
    ("ansible_port", &["ansible_ssh_port"]),
    ("ansible_ssh_port", &["ansible_port"]),
    ("ansible_connection", &[]),
];
/// The facts that Ansible gathers and drover's own `setup` does not, but for those of each network interface.
const OTHER_FACTS: &str = "apparmor bios_date bios_vendor bios_version board_asset_tag board_name \
    board_serial board_vendor board_version chassis_asset_tag chassis_serial chassis_vendor chassis_version \
    cmdline device_links devices distribution_cpe_name \
    distribution_file_parsed distribution_file_path distribution_file_variety \
    distribution_minor_version dns effective_group_id effective_user_id fibre_channel_wwn fips flags \
    form_factor hostnqn is_chroot iscsi_iqn kernel_version loadavg local locally_reachable_ips lsb lvm \
    memfree_mb memory_mb mounts proc_cmdline processor processor_cores processor_count processor_nproc \
    processor_threads_per_core product_name product_serial product_uuid product_version python \
    python_version real_group_id real_user_id selinux selinux_python_present ssh_host_key_dsa_public \
    ssh_host_key_ecdsa_public ssh_host_key_ed25519_public ssh_host_key_rsa_public swapfree_mb swaptotal_mb \
    system_capabilities system_capabilities_enforced system_vendor systemd uptime_seconds user_gecos \
    user_shell userspace_architecture userspace_bits virtualization_role virtualization_tech_guest \
    virtualization_tech_host virtualization_type";

impl Context {
    /// Those that no variable can override.
    pub(super) fn magic(&self, name: &str) -> jinja::Result<Option<Value>> {
        Ok(match name {
            "groups" => Some(self.world.groups()),
            "hostvars" if !self.view.is_bare => Some(Value::Lazy(Arc::new(Hostvars(self.clone())))),
            "vars" if !self.view.is_bare => return jinja::unsupported("the variable `vars`"),
            "ansible_delegated_vars" => self.view.delegate.as_ref().map(|delegate| {
                Value::map([(&**delegate, Value::Lazy(Arc::new(self.of_delegate(Arc::clone(delegate)))))])
            }),
            "omit" => Some(Value::Omit),
            "ansible_search_path" if self.view.task.is_some() => {
                Some(self.search_path().iter().map(|folder| self.world.project.absolute(folder)).collect())
            }
            _ => self.roster(name).map(|roster| roster.content),
        })
    }

    /// Those that describe the host. They rank just above its facts.
    pub(super) fn about_host(&self, name: &str) -> Option<Value> {
        let (world, host) = (&self.world, self.view.host.as_ref()?);
        let source = || world.variables.inventory.source_of(host);
        let has_facts = || self.host_vars().is_some_and(|it| !it.facts.content.is_empty());
        match name {
            "inventory_hostname" => Some(Value::Text(Arc::clone(host))),
            "inventory_hostname_short" => match host.parse::<std::net::IpAddr>() {
                Ok(_) => Some(Value::Text(Arc::clone(host))),
                Err(_) => host.split('.').next().map(Value::from),
            },
            "group_names" => Some(Value::from_iter(world.variables.inventory.groups_of(host))),
            "inventory_file" => source().map(|file| world.project.absolute(file).into()),
            "inventory_dir" => source().map(|file| world.project.absolute(folder_of(file)).into()),
            "ansible_facts" if self.view.unknowable.is_none() || has_facts() => Some(self.facts()),
            _ => None,
        }
    }

    pub(super) fn roster(&self, name: &str) -> Option<Stamped<Value>> {
        let view = Some(&self.view).filter(|view| !view.is_bare)?;
        self.world.roster(match ROSTERS.iter().position(|roster| *roster == name)? {
            0 => Roster::WholePlay(view.play?),
            1 => Roster::LiveInPlay(view.play?),
            _ => Roster::LiveInBatch(view.batch?),
        })
    }

    pub(super) fn facts(&self) -> Value {
        let facts = self.host_vars().into_iter().flat_map(|host_vars| &host_vars.facts.content);
        let bare = |name: &str| {
            Arc::from(name.strip_prefix(FACT_PREFIX).filter(|&bare| bare != "local").unwrap_or(name))
        };
        let lacks = OTHER_FACTS
            .split(' ')
            .chain(["ansible_local", "lo", "eth0"])
            .filter(|_| self.host_vars().is_some_and(|host_vars| host_vars.has_few_facts));
        Value::Map(Arc::new(Map {
            entries: facts.map(|(name, fact)| (bare(name), fact.clone())).collect(),
            lacks: lacks.map(Into::into).collect(),
        }))
    }

    /// Nothing has set it. That is an error where Ansible would have.
    pub(super) fn unset(&self, name: &str) -> jinja::Result<Option<Tree>> {
        let Some(fact) = name.strip_prefix(FACT_PREFIX).filter(|_| !crate::connection::is_about_login(name))
        else {
            return if name == "environment" && self.view.task.is_some() {
                jinja::unsupported("the variable `environment`")
            } else {
                Ok(None)
            };
        };
        let is_interface = |host_vars: &HostVars| {
            let interfaces =
                host_vars.facts.content.get("ansible_interfaces").and_then(|names| names.to_json().ok()?);
            interfaces.as_ref().and_then(|names| names.as_array()).is_some_and(|names| {
                names.iter().any(|name| name.as_str().is_some_and(|name| name.replace('-', "_") == fact))
            })
        };
        match self.host_vars().filter(|host_vars| host_vars.has_few_facts) {
            _ if matches!(fact, "version" | "playbook_python") => {
                jinja::unsupported(format!("the variable `{name}`"))
            }
            Some(host_vars)
                if OTHER_FACTS.split(' ').any(|other| other == fact) || is_interface(host_vars) =>
            {
                jinja::unsupported(format!("the fact `{name}`"))
            }
            _ if self.view.unknowable.is_some() && self.view.host.is_some() => Err(Fault::Undefined(
                format!("`{name}` is only known during the run, and this is needed before").into(),
            )),
            _ => Ok(None),
        }
    }

    /// What a task sees of its connection, where no variable says otherwise.
    pub(super) fn implied(&self, name: &str) -> Option<Tree> {
        let (task, configuration) =
            (self.view.task.as_ref().filter(|_| !self.view.is_bare)?, &self.world.setup.configuration);
        let (_, others) = IMPLIED.iter().find(|(implied, _)| *implied == name)?;
        let keyword = name.replace("_ssh_", "_");
        let configured = || {
            crate::connection::configured(configuration, &keyword)
                .or((keyword == "ansible_connection").then_some("ssh"))
                .map(crate::tree::fixed)
        };
        if let Some(delegate) = &self.view.delegate {
            let own = others
                .iter()
                .filter(|other| **other != "inventory_hostname")
                .find_map(|other| self.find(other).ok()?);
            let of_delegate = self.of_delegate(Arc::clone(delegate));
            return own
                .or_else(|| Some(Tree::Data(jinja::Dependencies::variable(&of_delegate, name).ok()??)));
        }
        others
            .iter()
            .find_map(|other| self.find(other).ok()?)
            .or_else(|| task.settings.keywords.get(Keyword::behind(&keyword)?.name)?.last().cloned())
            .or_else(configured)
    }

    /// An entry of `hostvars`.
    pub(super) fn of_host(&self, name: &str) -> Option<Self> {
        self.effort.has_read_hostvars.store(true, Relaxed);
        let name = self.world.canonical(name);
        let view = View {
            host: Some(name.into()),
            play: self.view.play,
            is_bare: true,
            unknowable: self.view.unknowable.clone(),
            keeps_marks: self.view.keeps_marks,
            ..View::default()
        };
        (name == LOCALHOST || self.world.variables.inventory.lists(name))
            .then(|| Self { view: Arc::new(view), ..self.clone() })
    }
}

struct Hostvars(Context);

impl Lazy for Hostvars {
    fn get(&self, key: &str) -> jinja::Result<Option<Value>> {
        Ok(self.0.of_host(key).map(|context| Value::Lazy(Arc::new(context))))
    }

    fn keys(&self) -> jinja::Result<Vec<Arc<str>>> {
        Ok(self.0.world.variables.inventory.hosts().map(Arc::from).collect())
    }
}

impl Lazy for Context {
    fn get(&self, key: &str) -> jinja::Result<Option<Value>> {
        match key {
            "playbook_dir" => {
                Ok(self.search_path().last().map(|folder| self.world.project.absolute(folder).into()))
            }
            _ => Dependencies::variable(self, key),
        }
    }

    fn keys(&self) -> jinja::Result<Vec<Arc<str>>> {
        let mut names = self.names();
        names.extend(["groups", "playbook_dir"]);
        names.sort_unstable();
        Ok(names.into_iter().map(Arc::from).collect())
    }
}
