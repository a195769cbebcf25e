use std::path::Path;

use drover_inventory::{Bundle, Disk, Files, MAX_FILE_BYTES};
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
fn a_file_past_the_limit_is_refused_unread() {
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
    assert_eq!(Disk::default().read(sparse.path()).unwrap_err().message, "is larger than 512 MiB");
}
