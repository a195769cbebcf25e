//! The playbook actions that run on a node, and the arguments that each accepts.
//!
//! The compiler refuses whatever this table lacks, and the executor implements all that it lists. The executor
//! receives every argument under its own name, never an alias, rendered and converted to its [`ArgumentKind`].

use ArgumentKind::{Bool, Integer, List, Mode, OneOf, Text};

/// What an action's name is prefixed with to make its task type.
pub const TASK_TYPE_PREFIX: &str = "ansible.";

#[derive(Debug, PartialEq, Eq)]
pub struct ActionSpec {
    pub name: &'static str,
    pub arguments: &'static [Argument],
}

#[derive(Debug, PartialEq, Eq)]
pub struct Argument {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub kind: ArgumentKind,
    pub required: bool,
}

/// The JSON that an argument reaches the executor as. One that is null or omitted is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    Text,
    Bool,
    /// A whole number that is not negative.
    Integer,
    /// A list of strings.
    List,
    /// A string that `chmod` accepts: octal digits, or symbolic clauses such as `u=rw,g+r`.
    Mode,
    /// One of these strings.
    OneOf(&'static [&'static str]),
}

impl Argument {
    pub const fn new(name: &'static str, kind: ArgumentKind) -> Self {
        Self { name, aliases: &[], kind, required: false }
    }

    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub const fn or(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }
}

impl ActionSpec {
    pub fn find(name: &str) -> Option<&'static Self> {
        ACTIONS.iter().find(|action| action.name == name)
    }

    /// The argument that has this name or alias.
    pub fn argument(&self, name: &str) -> Option<&'static Argument> {
        self.arguments.iter().find(|argument| argument.name == name || argument.aliases.contains(&name))
    }
}

const fn arg(name: &'static str, kind: ArgumentKind) -> Argument {
    Argument::new(name, kind)
}

const CHDIR: Argument = arg("chdir", Text);
const CREATES: Argument = arg("creates", Text);
const REMOVES: Argument = arg("removes", Text);
const EXECUTABLE: Argument = arg("executable", Text);
const STDIN: Argument = arg("stdin", Text);
const STDIN_ADD_NEWLINE: Argument = arg("stdin_add_newline", Bool);
const MODE: Argument = arg("mode", Mode);
const OWNER: Argument = arg("owner", Text);
const GROUP: Argument = arg("group", Text);
const UNIT_STATE: Argument = arg("state", OneOf(&["started", "stopped", "restarted", "reloaded"]));
const ENABLED: Argument = arg("enabled", Bool);

pub const ACTIONS: &[ActionSpec] = &[
    ActionSpec {
        name: "shell",
        arguments: &[
            arg("cmd", Text).required(),
            CHDIR,
            CREATES,
            REMOVES,
            EXECUTABLE,
            STDIN,
            STDIN_ADD_NEWLINE,
        ],
    },
    // Exactly one of `cmd` and `argv` is given.
    ActionSpec {
        name: "command",
        arguments: &[arg("cmd", Text), arg("argv", List), CHDIR, CREATES, REMOVES, STDIN, STDIN_ADD_NEWLINE],
    },
    ActionSpec { name: "raw", arguments: &[arg("cmd", Text).required(), EXECUTABLE] },
    // The executor gets `content_base64` and `arguments` (one string, for a shell to split) in place of `cmd`.
    ActionSpec {
        name: "script",
        arguments: &[arg("cmd", Text).required(), CHDIR, CREATES, REMOVES, EXECUTABLE],
    },
    // The executor gets `content` or `content_base64`. `src` is then only the file's base name, for a `dest` that is
    // a directory. With `remote_src` it gets neither, and `src` is a file on the node.
    ActionSpec {
        name: "copy",
        arguments: &[
            arg("dest", Text).required(),
            arg("src", Text),
            arg("content", Text),
            arg("remote_src", Bool),
            arg("force", Bool),
            arg("backup", Bool),
            arg("validate", Text),
            MODE,
            OWNER,
            GROUP,
        ],
    },
    ActionSpec {
        name: "file",
        arguments: &[
            arg("path", Text).or(&["dest", "name"]).required(),
            arg("state", OneOf(&["file", "directory", "link", "hard", "touch", "absent"])),
            arg("src", Text),
            arg("force", Bool),
            arg("recurse", Bool),
            MODE,
            OWNER,
            GROUP,
        ],
    },
    ActionSpec {
        name: "stat",
        arguments: &[
            arg("path", Text).or(&["dest", "name"]).required(),
            arg("follow", Bool),
            arg("get_checksum", Bool),
            arg("checksum_algorithm", OneOf(&["md5", "sha1", "sha256", "sha512"]))
                .or(&["checksum", "checksum_algo"]),
        ],
    },
    ActionSpec { name: "service", arguments: &[arg("name", Text).required(), UNIT_STATE, ENABLED] },
    ActionSpec {
        name: "systemd",
        arguments: &[
            arg("name", Text).or(&["service", "unit"]),
            UNIT_STATE,
            ENABLED,
            arg("masked", Bool),
            arg("daemon_reload", Bool).or(&["daemon-reload"]),
            arg("no_block", Bool),
        ],
    },
    ActionSpec {
        name: "wait_for",
        arguments: &[
            arg("host", Text),
            arg("port", Integer),
            arg("path", Text),
            arg("search_regex", Text),
            arg("state", OneOf(&["started", "stopped", "present", "absent", "drained"])),
            arg("delay", Integer),
            arg("sleep", Integer),
            arg("timeout", Integer),
            arg("connect_timeout", Integer),
            arg("msg", Text),
        ],
    },
    ActionSpec {
        name: "reboot",
        arguments: &[
            arg("reboot_timeout", Integer),
            arg("reboot_command", Text),
            arg("test_command", Text),
            arg("pre_reboot_delay", Integer),
            arg("post_reboot_delay", Integer),
            arg("msg", Text),
        ],
    },
    ActionSpec { name: "ping", arguments: &[arg("data", Text)] },
    // Its result has `ansible_facts`, whose keys carry the prefix: `ansible_hostname`, `ansible_os_family`.
    ActionSpec { name: "setup", arguments: &[] },
];
