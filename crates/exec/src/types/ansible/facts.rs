//! Turns what `setup.sh` found into facts.

use std::net::Ipv4Addr;

use drover_transport::attempt::output::Report;
use serde_json::{Value, json};

use super::action::{Data, object};

/// The `ID` of os-release, and Ansible's names for the distribution and its family.
const DISTRIBUTIONS: [(&str, &str, &str); 16] = [
    ("debian", "Debian", "Debian"),
    ("ubuntu", "Ubuntu", "Debian"),
    ("linuxmint", "Linux Mint", "Debian"),
    ("rhel", "RedHat", "RedHat"),
    ("centos", "CentOS", "RedHat"),
    ("fedora", "Fedora", "RedHat"),
    ("rocky", "Rocky", "RedHat"),
    ("almalinux", "AlmaLinux", "RedHat"),
    ("ol", "OracleLinux", "RedHat"),
    ("amzn", "Amazon", "RedHat"),
    ("sles", "SLES", "Suse"),
    ("opensuse-leap", "openSUSE Leap", "Suse"),
    ("suse", "SuSE", "Suse"),
    ("alpine", "Alpine", "Alpine"),
    ("arch", "Archlinux", "Archlinux"),
    ("gentoo", "Gentoo", "Gentoo"),
];

/// The fields of `date_time`, in the order in which `setup.sh` prints them.
const DATE_FIELDS: &str = "year month day hour minute second weekday weekday_number weeknumber epoch date time tz \
                           tz_offset iso8601_basic_short iso8601";

pub(super) fn read(report: &Report) -> Data {
    let found = |name| report.get(name).unwrap_or_default();
    let number = |name| found(name).parse::<u64>().ok();
    let nodename = found("nodename");
    let fqdn = if found("fqdn").is_empty() { nodename } else { found("fqdn") };
    let pairs = found("env").split('\x1f').filter_map(|entry| entry.split_once('='));
    let env: Data = pairs.map(|(name, value)| (name.to_owned(), value.into())).collect();
    let date = DATE_FIELDS.split(' ').zip(found("date").split(' '));
    let date: Data = date.map(|(name, value)| (name.to_owned(), value.into())).collect();
    let mut facts = object(json!({
        "nodename": nodename,
        "hostname": nodename.split('.').next(),
        "fqdn": fqdn,
        "domain": fqdn.split_once('.').map_or("", |(_, domain)| domain),
        "system": found("system"),
        "kernel": found("kernel"),
        "machine": found("machine"),
        "architecture": if matches!(found("machine"), "i486" | "i586" | "i686") { "i386" } else { found("machine") },
        "machine_id": found("machine_id"),
        "memtotal_mb": number("memory").map(|kib| kib / 1024),
        "processor_vcpus": number("processors"),
        "user_id": found("user"),
        "user_uid": number("uid"),
        "user_gid": number("gid"),
        "user_dir": env.get("HOME"),
        "service_mgr": found("service_mgr"),
        "pkg_mgr": found("pkg_mgr"),
        "interfaces": found("interfaces").split_whitespace().collect::<Vec<_>>(),
        "date_time": date,
        "env": env,
    }));
    facts.extend(distribution(found("os_release"), found("debian_version")));
    facts.extend(network(found("addresses"), found("route4"), found("route6")));
    prefixed(facts)
}

pub(super) fn simulated(uid: &str) -> Data {
    let mut facts = object(json!({
        "nodename": uid, "hostname": uid.split('.').next(), "fqdn": uid, "domain": "",
        "system": "Linux", "kernel": "6.1.0", "machine": "x86_64", "architecture": "x86_64", "machine_id": "",
        "memtotal_mb": 4096, "processor_vcpus": 2,
        "user_id": "root", "user_uid": 0, "user_gid": 0, "user_dir": "/root",
        "service_mgr": "systemd", "pkg_mgr": "apt", "interfaces": ["lo", "eth0"],
        "date_time": DATE_FIELDS.split(' ').map(|name| (name.to_owned(), Value::from("0"))).collect::<Data>(),
        "env": {"HOME": "/root", "USER": "root", "PATH": "/usr/bin:/bin"},
    }));
    facts.extend(distribution("ID=debian\nVERSION_ID=12\nVERSION_CODENAME=bookworm", ""));
    facts.extend(network("2: eth0 inet 192.0.2.2/24", "default via 192.0.2.1 dev eth0", ""));
    prefixed(facts)
}

fn prefixed(facts: Data) -> Data {
    facts.into_iter().map(|(name, value)| (format!("ansible_{name}"), value)).collect()
}

fn distribution(os_release: &str, debian_version: &str) -> Data {
    let field = |name: &str| {
        let value = os_release.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value.map(|value| value.trim().trim_matches(['"', '\'']))
    };
    let known = |id: &str| DISTRIBUTIONS.iter().find(|(known, ..)| *known == id);
    let id = field("ID").unwrap_or_default();
    let name = known(id).map(|(_, name, _)| *name).or(field("NAME")).unwrap_or("NA");
    let relatives = std::iter::once(id).chain(field("ID_LIKE").unwrap_or_default().split(' '));
    let family = relatives.filter_map(known).next().map_or(name, |(.., family)| family);
    // Debian keeps its point release out of os-release.
    let point_release =
        Some(debian_version).filter(|text| id == "debian" && text.starts_with(char::is_numeric));
    let version = point_release.or(field("VERSION_ID")).unwrap_or("NA");
    let bracketed = field("VERSION").and_then(|text| text.split_once('(')?.1.strip_suffix(')'));
    object(json!({
        "distribution": name,
        "distribution_version": version,
        "distribution_major_version": version.split('.').next(),
        "distribution_release": field("VERSION_CODENAME").or(bracketed).unwrap_or("NA"),
        "os_family": family,
    }))
}

struct Address<'a> {
    interface: &'a str,
    family: &'a str,
    address: &'a str,
    prefix: &'a str,
}

/// From `ip -o addr`, and the default routes.
fn network(listing: &str, route4: &str, route6: &str) -> Data {
    let addresses: Vec<_> = listing.lines().filter_map(Address::parse).collect();
    let outward = |family| {
        let is_outward = |each: &&Address| {
            each.family == family && each.address != "::1" && !each.address.starts_with("127.")
        };
        addresses.iter().filter(is_outward).map(|each| each.address).collect::<Vec<_>>()
    };
    let default = |family, route: &str| {
        let after = |word| route.lines().next()?.split_whitespace().skip_while(|each| *each != word).nth(1);
        let carries = |each: &&Address| {
            each.family == family
                && Some(each.interface) == after("dev")
                && after("src").is_none_or(|src| src == each.address)
        };
        addresses.iter().find(carries).map_or_else(Data::new, |found| found.described(after("via")))
    };
    object(json!({
        "all_ipv4_addresses": outward("inet"),
        "all_ipv6_addresses": outward("inet6"),
        "default_ipv4": default("inet", route4),
        "default_ipv6": default("inet6", route6),
    }))
}

impl<'a> Address<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_whitespace().skip(1);
        let (interface, family, address) = (words.next()?, words.next()?, words.next()?);
        let (address, prefix) = address.split_once('/').unwrap_or((address, "32"));
        Some(Self { interface, family, address, prefix })
    }

    fn described(&self, gateway: Option<&str>) -> Data {
        let mut facts =
            object(json!({"address": self.address, "interface": self.interface, "prefix": self.prefix}));
        facts.extend(gateway.map(|gateway| ("gateway".to_owned(), gateway.into())));
        if let (Ok(address), Ok(prefix @ 0..=32)) =
            (self.address.parse::<Ipv4Addr>(), self.prefix.parse::<u32>())
        {
            let netmask = Ipv4Addr::from(u32::MAX.checked_shl(32 - prefix).unwrap_or(0));
            facts.extend(object(json!({"netmask": netmask, "network": address & netmask})));
        }
        facts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_distribution_has_the_family_of_the_one_that_it_is_like() {
        let facts = distribution(
            "NAME=\"Own OS\"\nID=own\nID_LIKE=\"x rhel\"\nVERSION_ID=\"9.4\"\nVERSION=\"9 (Jay)\"",
            "",
        );
        let facts: Vec<_> = facts.values().collect();
        assert_eq!(facts, ["Own OS", "9.4", "9", "Jay", "RedHat"]);
    }

    #[test]
    fn the_default_address_is_the_one_that_the_default_route_uses() {
        let listing = "1: lo inet 127.0.0.1/8\n2: a inet 10.0.0.2/8\n3: b inet 192.0.2.7/24\n3: b inet 192.0.2.9/25 scope";
        let facts = network(listing, "default via 192.0.2.1 dev b src 192.0.2.9\ndefault dev a", "");
        assert_eq!(facts["all_ipv4_addresses"], json!(["10.0.0.2", "192.0.2.7", "192.0.2.9"]));
        assert_eq!(facts["default_ipv4"]["address"], "192.0.2.9");
        assert_eq!(facts["default_ipv4"]["netmask"], "255.255.255.128");
        assert_eq!(facts["default_ipv6"], json!({}));
    }
}
