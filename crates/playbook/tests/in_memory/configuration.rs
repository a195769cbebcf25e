//! `ansible.cfg`, as Ansible reads it.

use std::path::{Path, PathBuf};

use drover_inventory::{Bundle, SourceError};
use drover_playbook::Configuration;

fn read(text: &str) -> Result<Configuration, SourceError> {
    let mut files = Bundle::default();
    files.insert("site/ansible.cfg", text).unwrap();
    Configuration::read(&files, Some(Path::new("site/ansible.cfg")), &Default::default())
}

#[test]
fn no_way_of_writing_a_setting_hides_it_or_its_neighbour() {
    for text in [
        "[defaults]\nRemote_User = bob\nFORKS=7",
        "[defaults]\n  remote_user = bob\n  forks = 7",
        "[defaults]\n  # who\nremote_user = bob\n  ; how many\nforks = 7",
        "[defaults] # ours\nremote_user = bob\t; who\nforks: 7",
        "[DEFAULT]\nremote_user = bob\nforks = 1\n[defaults]\nforks = 7",
        "[defaults]\nansible_managed = a\\\nremote_user = 'bob'\nforks =\n  7",
    ] {
        let settings = read(text).unwrap();
        assert_eq!((settings.text("REMOTE_USER"), settings.count("FORKS")), (Some("bob"), Some(7)), "{text}");
    }
}

#[test]
fn a_path_starts_from_the_file_unless_it_names_another_start() {
    let settings =
        read("[defaults]\ninventory =\n  a;b,\n  # old,\n\n  {{CWD}}/c, $HOME/d, ${HOME}/e").unwrap();
    let home = std::env::home_dir().unwrap();
    assert_eq!(
        settings.paths("INVENTORY"),
        [PathBuf::from("site/a;b"), "c".into(), home.join("d"), home.join("e")]
    );
}

#[test]
fn what_ansible_refuses_is_refused_with_its_line() {
    for (text, expected) in [
        ("forks = 7", "1:1: invalid INI: expected a section first"),
        ("[defaults]\nnocows\nforks = 7", "2:1: invalid INI: expected key = value"),
        ("[defaults]\nforks = 7\nForks = 8", "3:1: invalid INI: the key `forks` is given twice"),
        ("[defaults]\n[tags]\n[defaults]", "3:1: invalid INI: the section [defaults] is given twice"),
    ] {
        let problem = read(text).map(drop).unwrap_err().to_string();
        assert!(problem.starts_with(&format!("site/ansible.cfg:{expected}")), "{problem}");
    }
}
