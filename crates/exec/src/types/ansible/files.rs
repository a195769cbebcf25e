//! `copy`, `template`, `file` and `stat`.

use drover_model::playbook::ArgumentKind::{Bool, Mode, OneOf, Text};
use drover_model::playbook::{ActionSpec, Argument, Choice, NamedFile};
use serde_json::json;

use super::action::{NodeAction, arg, changes};
use super::scripted;

const MODE: Argument = arg("mode", Mode);
const OWNER: Argument = arg("owner", Text);
const GROUP: Argument = arg("group", Text);
const DEST: Argument = arg("dest", Text).required();
const PATH: Argument = arg("path", Text).or(&["dest", "name"]).required();
const SRC: Argument = arg("src", Text);
const FORCE: Argument = arg("force", Bool);
const BACKUP: Argument = arg("backup", Bool);
const VALIDATE: Argument = arg("validate", Text);

const SOURCE: NamedFile = NamedFile { argument: "src", name_in: |src| src, unless: None, is_template: false };

const COPY_SCRIPT: &str = concat!(include_str!("may_move.sh"), include_str!("copy.sh"));

pub(super) const COPY: NodeAction = NodeAction {
    spec: ActionSpec {
        choice: Some(Choice { arguments: ["src", "content"], is_required: true }),
        lacks: &["diff", "md5sum", "src"],
        file: Some(NamedFile { unless: Some("remote_src"), ..SOURCE }),
        ..ActionSpec::new(
            "copy",
            &[
                DEST,
                SRC,
                arg("content", Text),
                arg("remote_src", Bool),
                FORCE,
                BACKUP,
                VALIDATE,
                MODE,
                OWNER,
                GROUP,
            ],
        )
    },
    execute: |run, call| Box::pin(scripted::execute(run, call, COPY_SCRIPT)),
    simulate: changes,
};

pub(super) const TEMPLATE: NodeAction = NodeAction {
    spec: ActionSpec {
        lacks: &["diff", "md5sum", "src"],
        file: Some(NamedFile { is_template: true, ..SOURCE }),
        ..ActionSpec::new("template", &[SRC.required(), DEST, FORCE, BACKUP, VALIDATE, MODE, OWNER, GROUP])
    },
    ..COPY
};

pub(super) const FILE: NodeAction = NodeAction {
    spec: ActionSpec {
        lacks: &["diff"],
        ..ActionSpec::new(
            "file",
            &[
                PATH,
                arg("state", OneOf(&["file", "directory", "link", "hard", "touch", "absent"])),
                SRC,
                FORCE,
                arg("recurse", Bool),
                MODE,
                OWNER,
                GROUP,
            ],
        )
    },
    execute: |run, call| Box::pin(scripted::execute(run, call, include_str!("file.sh"))),
    simulate: changes,
};

pub(super) const STAT: NodeAction = NodeAction {
    spec: ActionSpec {
        is_harmless: true,
        lacks: &[
            "stat.attr_flags",
            "stat.attributes",
            "stat.block_size",
            "stat.blocks",
            "stat.charset",
            "stat.device_type",
            "stat.mimetype",
            "stat.version",
        ],
        ..ActionSpec::new(
            "stat",
            &[
                PATH,
                arg("follow", Bool),
                arg("get_checksum", Bool),
                arg("checksum_algorithm", OneOf(&["md5", "sha1", "sha256", "sha512"]))
                    .or(&["checksum", "checksum_algo"]),
            ],
        )
    },
    execute: |run, call| Box::pin(scripted::execute(run, call, include_str!("stat.sh"))),
    simulate: |_, _| json!({"changed": false, "stat": {"exists": false}}),
};
