//! `ansible.cfg`, as Ansible reads it.

use std::path::{Path, PathBuf};

use drover_inventory::{Bundle, Disk, SourceError};
use drover_playbook::Configuration;

fn read(text: &str) -> Result<Configuration, SourceError> {
    let mut files = Bundle::default();
    files.insert("site/ansible.cfg", text).unwrap();
    Configuration::read(&files, Some(Path::new("site/ansible.cfg")), &Default::default())
}

/// Only files on a disk have a home, and an environment.
fn read_from_disk(text: &str) -> Configuration {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("site")).unwrap();
    std::fs::write(folder.path().join("site/ansible.cfg"), text).unwrap();
    Configuration::read(&Disk::at(folder.path()), Some(Path::new("site/ansible.cfg")), &Default::default())
        .unwrap()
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
        read_from_disk("[defaults]\ninventory =\n  a;b,\n  # old,\n\n  {{CWD}}/c, $HOME/d, ${HOME}/e");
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

#[test]
fn a_flag_that_is_empty_or_false_before_a_comment_is_false() {
    let settings = read("[defaults]\nhost_key_checking = False  # tests\nforce_handlers =").unwrap();
    assert_eq!(["HOST_KEY_CHECKING", "FORCE_HANDLERS"].map(|name| settings.flag(name)), [Some(false); 2]);
    // Ansible takes this one for false too, which nobody means.
    assert!(read("[defaults]\nhost_key_checking = True  # always").is_err());
}

#[test]
fn a_path_has_its_variables_expanded_if_they_are_set() {
    let settings = read_from_disk("[defaults]\nroles_path = ${CARGO_MANIFEST_DIR}/a:$NO_SUCH_VARIABLE/b");
    let known = std::env::var("CARGO_MANIFEST_DIR").unwrap();
    assert_eq!(settings.roles_path(), [Path::new(&known).join("a"), "site/$NO_SUCH_VARIABLE/b".into()]);
}

#[test]
fn a_setting_calls_for_callbacks_unless_it_has_its_usual_value() {
    let settings =
        read("[defaults]\nlog_path = run.log\nretry_files_enabled = no\nstdout_callback = default").unwrap();
    assert_eq!(Vec::from_iter(settings.for_callbacks()), ["LOG_PATH"]);
}
