//! No setting of ansible-core goes unnoticed.

use drover_playbook::Configuration;
use drover_testkit::{Ansible, Scratch};

#[test]
fn every_setting_is_followed_refused_named_or_listed_with_each_ansible_core() {
    let lines = include_str!("other-settings.txt").lines().filter(|line| !line.starts_with('#'));
    let listed = lines
        .flat_map(str::split_whitespace)
        .map(|key| if key.contains('.') { key.to_owned() } else { format!("defaults.{key}") });
    let known = Vec::from_iter(
        Configuration::known_keys().map(|(section, key)| format!("{section}.{key}")).chain(listed),
    );
    Ansible::each(|ansible| {
        let declared: Vec<Vec<String>> =
            serde_json::from_value(crate::loader::ask(ansible, Scratch::new().path(), &["settings"]))
                .unwrap();
        assert!(declared.len() > 100);
        let unknown = Vec::from_iter(declared.iter().flatten().filter(|key| !known.contains(key)));
        assert!(unknown.is_empty(), "ansible-core {} has these too: {unknown:?}", ansible.0);
    });
}
