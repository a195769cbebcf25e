//! A node as Nailgun describes it, turned into the fields of a Cobbler system.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::fields::{Checked, Fields};

/// Nailgun's description has much else, which is for the provisioning agent.
const PLAIN_FIELDS: &str = "profile image owners status comment server proxy hostname gateway name_servers \
    name_servers_search netboot_enabled enable_gpxe kickstart kernel_options_post power_type power_address \
    power_user power_pass power_id ipv6_default_device ipv6_autoconfiguration mgmt_classes mgmt_parameters \
    boot_files fetchable_files template_files repos_enabled virt_path virt_type virt_cpus virt_file_size \
    virt_disk_driver virt_ram virt_auto_boot";
const INTERFACE_FIELDS: &str = "mac_address ip_address netmask dns_name static mtu management dhcp_tag \
    static_routes interface_type interface_master bonding_opts bridge_opts virt_bridge ipv6_address \
    ipv6_secondaries ipv6_mtu ipv6_static_routes ipv6_default_gateway";

#[derive(Serialize, Deserialize)]
pub(in crate::types::fuel) struct System {
    pub(in crate::types::fuel) name: String,
    pub(super) macs: Vec<String>,
    /// In the order in which they are set.
    pub(super) fields: Vec<(String, Value)>,
}

pub(super) fn name(node: &Fields<'_>) -> Checked<String> {
    let name = node.required("slave_name")?;
    let is_fit = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte));
    if is_fit { Ok(name) } else { Err(node.fault("slave_name", "must be letters, digits and _-.: only")) }
}

impl System {
    pub(in crate::types::fuel) fn read(node: &Fields<'_>) -> Checked<Self> {
        node.required("profile")?;
        let stated = |key: &str| Some((key.to_owned(), node.get(key)?.clone()));
        let mut fields: Vec<_> = PLAIN_FIELDS.split(' ').filter_map(stated).collect();
        let mut ks_meta = options(node, "ks_meta")?;
        for (interface, extra) in by_interface(node, "interfaces_extra")? {
            let named = |(key, value)| option(&format!("interface_extra_{interface}_{key}"), value);
            ks_meta.extend(extra.values().iter().map(named));
        }
        for (key, words) in [("kernel_options", options(node, "kernel_options")?), ("ks_meta", ks_meta)] {
            fields.extend((!words.is_empty()).then(|| (key.to_owned(), words.join(" ").into())));
        }
        let (mut macs, mut interfaces) = (Vec::new(), Map::new());
        for (name, interface) in by_interface(node, "interfaces")? {
            macs.extend(mac(&interface)?);
            let stated = |key: &str| Some((format!("{key}-{name}"), interface.get(key)?.clone()));
            interfaces.extend(INTERFACE_FIELDS.split(' ').filter_map(stated));
        }
        fields.extend((!interfaces.is_empty()).then(|| ("modify_interface".to_owned(), interfaces.into())));
        Ok(Self { name: name(node)?, macs, fields })
    }
}

fn by_interface<'a>(node: &Fields<'a>, key: &str) -> Checked<Vec<(&'a String, Fields<'a>)>> {
    if node.get(key).is_none() {
        return Ok(Vec::new());
    }
    let all = node.object(key)?;
    all.values().keys().map(|name| Ok((name, all.object(name)?))).collect()
}

/// Cobbler searches by patterns, and whatever matches this is removed.
fn mac(interface: &Fields<'_>) -> Checked<Option<String>> {
    match interface.text("mac_address")? {
        Some(mac) if !mac.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b':') => {
            Err(interface.fault("mac_address", "must be a MAC address"))
        }
        mac => Ok(mac),
    }
}

fn options(node: &Fields<'_>, key: &str) -> Checked<Vec<String>> {
    match node.get(key) {
        None => Ok(Vec::new()),
        Some(Value::String(words)) => Ok(vec![words.clone()]),
        Some(Value::Object(options)) => Ok(options.iter().map(|(key, value)| option(key, value)).collect()),
        Some(_) => Err(node.fault(key, "must be text or an object")),
    }
}

/// Cobbler splits these as a shell would. Nailgun has put its own quotes around text that needs them.
fn option(key: &str, value: &Value) -> String {
    match value {
        Value::Null => format!("{key}="),
        Value::String(text) => format!("{key}={text}"),
        Value::Bool(_) | Value::Number(_) => format!("{key}={value}"),
        Value::Array(_) | Value::Object(_) => format!("{key}={}", Value::from(value.to_string())),
    }
}
