//! How a task reaches its host, and as whom it runs. As in Ansible, a variable outranks a keyword, and that a setting.

use std::cell::RefCell;

use drover_helper::PluginLogin;
use drover_inventory::tagged::{harmless, untagged};
use drover_inventory::{target_from, zone_from};
use drover_jinja::{self as jinja, Fault, json};
use drover_model::{Connection, Node, Secret, Ssh, Target, ZONE_VARIABLE};
use drover_project::releases::Change;
use drover_project::{Configuration, Project, short_name};
use serde_json::Value as Json;

use crate::context::Context;

/// The settings that stand in for a variable. The first that is set holds.
fn settings_for(variable: &str) -> &'static [&'static str] {
    match variable {
        "ansible_connection" => &["TRANSPORT"],
        "ansible_user" => &["REMOTE_USER"],
        "ansible_port" => &["REMOTE_PORT"],
        "ansible_private_key_file" => &["PRIVATE_KEY_FILE"],
        "ansible_host_key_checking" => &["SSH_HOST_KEY_CHECKING", "HOST_KEY_CHECKING"],
        "ansible_ssh_timeout" => &["SSH_TIMEOUT", "TIMEOUT"],
        "ansible_ssh_retries" => &["SSH_RETRIES"],
        "ansible_ssh_args" => &["SSH_ARGS"],
        "ansible_ssh_common_args" => &["SSH_COMMON_ARGS"],
        "ansible_ssh_extra_args" => &["SSH_EXTRA_ARGS"],
        "ansible_ssh_executable" => &["SSH_EXECUTABLE"],
        "ansible_become" => &["BECOME"],
        "ansible_become_user" => &["BECOME_USER"],
        "ansible_become_method" => &["BECOME_METHOD"],
        "ansible_become_exe" => &["BECOME_EXE"],
        "ansible_become_flags" => &["BECOME_FLAGS"],
        _ => &[],
    }
}

#[derive(Clone)]
pub struct HostLogin {
    pub target: Target,
    /// A connection that is not drover's. Ansible's plugin makes it, from drover's own machine.
    pub plugin: Option<PluginLogin>,
}

impl HostLogin {
    /// What an action plugin is told of it, with what the project's credentials add.
    pub fn for_a_plugin(&self, project: &Project) -> PluginLogin {
        let (own, held) = (self.as_written(), &project.rights.values);
        let held_key = project.key_files.as_ref().and_then(|keys| keys.paths.first());
        PluginLogin {
            key_file: held_key.map(|path| path.to_string_lossy().into_owned()).or(own.key_file),
            password: own.password.or_else(|| held.ssh_password.clone()),
            become_password: own.become_password.or_else(|| held.become_password.clone()),
            ..own
        }
    }

    fn as_written(&self) -> PluginLogin {
        if let Some(login) = &self.plugin {
            return login.clone();
        }
        let escalation = self.target.escalation.as_deref().cloned().unwrap_or_default();
        let (connection, ssh) = match &self.target.connection {
            Connection::Ssh(ssh) => ("ssh", ssh.clone()),
            Connection::Local => ("local", Ssh::default()),
        };
        PluginLogin {
            connection: connection.to_owned(),
            host: Some(ssh.host).filter(|host| !host.is_empty()),
            port: ssh.port.map(i64::from),
            user: ssh.user,
            key_file: ssh.private_key_file,
            password: ssh.password,
            run_as: self.target.run_as.clone(),
            becomes: self.target.run_as.is_some(),
            become_method: <&str>::from(escalation.method).to_owned(),
            become_password: escalation.password,
            ..PluginLogin::default()
        }
    }

    pub fn passwords(&self) -> impl Iterator<Item = &Secret> {
        let of_plugin =
            self.plugin.iter().flat_map(|login| login.password.iter().chain(&login.become_password));
        self.target.passwords().chain(of_plugin)
    }
}

/// The plugins of the connection and of `become` read all further variables by themselves.
fn plugin_login(connection: String, find: impl Fn(&str) -> Option<Json>) -> jinja::Result<PluginLogin> {
    let text = |name: &str| find(name).map(untagged).as_ref().and_then(json::text);
    let becomes = find("ansible_become").as_ref().map_or(Some(false), json::truth);
    let becomes = becomes.ok_or("`ansible_become`: expected true or false")?;
    let of_become = |name: &str| becomes.then(|| text(name))?;
    Ok(PluginLogin {
        connection,
        port: find("ansible_port").as_ref().and_then(json::integer),
        user: text("ansible_user"),
        key_file: text("ansible_private_key_file"),
        password: text("ansible_password").map(Secret),
        becomes,
        run_as: of_become("ansible_become_user"),
        become_method: of_become("ansible_become_method").unwrap_or_else(|| "sudo".to_owned()),
        become_password: of_become("ansible_become_password").map(Secret),
        become_exe: of_become("ansible_become_exe"),
        become_flags: of_become("ansible_become_flags"),
        ..PluginLogin::default()
    })
}

pub fn configured<'c>(configuration: &'c Configuration, variable: &str) -> Option<&'c str> {
    settings_for(variable).iter().find_map(|setting| configuration.text(setting))
}

/// From the section of the way of becoming, such as `[sudo_become_plugin]`.
fn configured_for_method<'c>(
    configuration: &'c Configuration,
    variable: &str,
    method: impl Fn() -> Option<Json>,
) -> Option<&'c str> {
    let option =
        variable.strip_prefix("ansible_become_").filter(|it| ["user", "exe", "flags"].contains(it))?;
    let method = method();
    let method =
        method.as_ref().and_then(Json::as_str).and_then(|name| name.rsplit('.').next()).unwrap_or("sudo");
    ["sudo", "su", "doas"]
        .contains(&method)
        .then(|| configuration.text(&format!("{method}_{option}").to_uppercase()))?
}

pub(crate) fn is_about_login(name: &str) -> bool {
    let starts = [
        "ssh_",
        "become",
        "sudo_",
        "su_",
        "doas_",
        "private_key",
        "host",
        "port",
        "user",
        "password",
        "connection",
    ];
    name.strip_prefix("ansible_").is_some_and(|rest| {
        starts.iter().any(|start| rest.starts_with(start))
            && !rest.starts_with("user_")
            && rest != "hostname"
            && !rest.starts_with("ssh_host_key_")
    })
}

pub fn is_password(name: &str) -> bool {
    is_about_login(name) && (name.ends_with("_pass") || name.ends_with("_password"))
}

/// `of_runner` has the variables of the host on which the task runs, and `keyword` gives the value of the keyword for
/// which a variable stands. Without `becomes` it is the login alone.
pub fn host_login(
    of_runner: &Context,
    keyword: impl Fn(&str) -> jinja::Result<Option<Json>>,
    becomes: bool,
) -> jinja::Result<HostLogin> {
    let (setup, fault) = (&of_runner.world.setup, RefCell::new(None));
    let variable = of_runner.finder();
    let written = |name: &str| {
        let found = variable(name).and_then(|tree| tree.map_or(Ok(None), |tree| of_runner.value(&tree)));
        match found {
            Ok(None | Some(Json::Null)) => keyword(name),
            found => found,
        }
        .unwrap_or_else(|found| {
            fault.borrow_mut().get_or_insert(found.within(name));
            None
        })
        .filter(|json| !json.is_null())
    };
    let set = |name: &str| configured(&setup.configuration, name).map(Json::from);
    let method = || written("ansible_become_method").or_else(|| set("ansible_become_method"));
    let find = |name: &str| {
        let given = || match name {
            "ansible_password" => setup.ssh_password.clone(),
            "ansible_become_password" => setup.become_password.clone(),
            _ => None,
        };
        let found = written(name)
            .or_else(|| configured_for_method(&setup.configuration, name, method).map(Json::from))
            .or_else(|| set(name))
            .or_else(|| given().map(|secret| secret.0.into()));
        found.map(|found| if is_password(name) { harmless(found) } else { found })
    };
    let kind = find("ansible_connection").as_ref().and_then(json::text);
    let plugin = kind.filter(|kind| match short_name(kind) {
        "" | "local" | "ssh" | "smart" => false,
        "paramiko" | "paramiko_ssh" => setup.has(Change::FewerFallbacks),
        _ => true,
    });
    let host = of_runner.view.host.as_deref().unwrap_or_default();
    // It would inherit the zone of the group `all`.
    let is_own_machine = Node::is_shared(host) && !of_runner.world.variables.inventory.lists(host);
    let find = |name: &str| match name {
        "ansible_become" if !becomes => None,
        ZONE_VARIABLE if is_own_machine => None,
        _ => find(name),
    };
    let resets = of_runner.host_vars().and_then(|host_vars| host_vars.resets);
    let plugin = plugin.map(|connection| plugin_login(connection, find)).transpose()?;
    let plugin = plugin.map(|login| PluginLogin { resets, ..login });
    if let (Some(plugin), Ok(Some(zone))) = (&plugin, zone_from(find)) {
        return Err(Fault::Final(format!(
            "the workers of zone {zone} have no ansible-core, which the connection `{}` needs",
            plugin.connection
        )));
    }
    let target = if plugin.is_some() { Ok(Target::LOCAL) } else { target_from(host, find) };
    let mut target =
        fault.into_inner().map_or_else(|| target.map_err(|error| Fault::Wrong(error.to_string())), Err)?;
    if let Connection::Ssh(ssh) = &mut target.connection {
        ssh.resets = resets;
    }
    if target.run_as.is_some() && setup.configuration.flag("BECOME_ALLOW_SAME_USER") == Some(true) {
        target.escalation.get_or_insert_default().even_to_same_user = true;
    }
    target.access.clone_from(&setup.access);
    Ok(HostLogin { target, plugin })
}
