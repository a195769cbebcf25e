use std::fs;
use std::path::Path;

use drover_inventory::{Bundle, Disk, Files, Inventory, MAX_FILE_BYTES};
use serde_json::json;

use crate::bundle;

#[test]
fn no_path_leaves_a_bundle() {
    let files = bundle(&[("a/b", "inside")]);
    assert_eq!(files.text(Path::new("./a/../a//b")).unwrap(), "inside");
    for path in ["../a/b", "/a/b", "a/../../a/b"] {
        assert!(files.read(Path::new(path)).unwrap_err().message.contains("out of the bundle"));
        assert!(serde_json::from_value::<Bundle>(json!({path: ""})).is_err());
    }
}

#[test]
fn a_bundle_carries_text_as_it_is_and_other_bytes_as_base64() {
    let mut files = bundle(&[("text", "é\r\n")]);
    files.insert("binary", [0, 255]).unwrap();
    let wire = serde_json::to_value(&files).unwrap();
    assert_eq!(wire, json!({"binary": {"base64": "AP8="}, "text": "é\r\n"}));
    assert_eq!(serde_json::from_value::<Bundle>(wire).unwrap(), files);
}

#[test]
fn what_was_read_from_the_disk_reads_the_same_from_its_bundle() {
    let scratch = tempfile::tempdir().unwrap();
    let [playbook, hosts] = ["play/site.yml", "play/../prod/hosts"].map(|path| scratch.path().join(path));
    for (path, text) in
        [("play/site.yml", ""), ("prod/hosts", "h"), ("prod/host_vars/h", "x: 1"), ("prod/other", "")]
    {
        let path = scratch.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let disk = Disk::recording();
    disk.read(&playbook).unwrap();
    let inventory = Inventory::read(&disk, &hosts).unwrap();
    let (files, entrances) = disk.into_bundle(&[&playbook, &hosts]).unwrap();
    assert_eq!(files.paths().collect::<Vec<_>>(), ["play/site.yml", "prod/host_vars/h", "prod/hosts"]);
    assert_eq!(Inventory::read(&files, &entrances[1]).unwrap(), inventory);
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
    assert_eq!(Disk::default().read(sparse.path()).unwrap_err().message, "is larger than 512 MiB");
}
