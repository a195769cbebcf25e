//! How a playbook's action describes itself to the compiler. Each description stands beside the action's code.
//!
//! An action receives every argument under its own name, never an alias, rendered and converted to its
//! [`ArgumentKind`].

use serde_json::{Map, Value};

/// What an action's name is prefixed with to make its task type.
pub const TASK_TYPE_PREFIX: &str = "ansible.";

/// The actions that run one of Ansible's own modules, and one step of an action plugin. No playbook can name them.
pub const MODULE_ACTION: &str = "module";
pub const STEP_ACTION: &str = "step";
/// Is in the data of a step that has made a temporary folder. The folder goes with that step's record.
pub const MADE_FOLDER: &str = "_drover_made_folder";
/// In the result of a command that has not started, these keys have the error of its program, or of its `chdir`.
pub const PROGRAM_ERROR: &str = "_drover_program_error";
pub const FOLDER_ERROR: &str = "_drover_folder_error";
/// The format of `start` and other times in results.
pub const PYTHONS_TIME: &str = "%Y-%m-%d %H:%M:%S.%6f";
/// Each is the only key of a mapping that stands for a number which JSON cannot hold. Its text is `inf`, `-inf` or
/// `nan` for a float, and the digits for a whole number of more than 64 bits.
pub const FLOAT_TAG: &str = "__drover_float";
pub const INTEGER_TAG: &str = "__drover_integer";

#[derive(Debug)]
pub struct ActionSpec {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub arguments: &'static [Argument],
    /// The argument that takes whatever of the short form is no `key=value`.
    pub free_form: Option<&'static str>,
    pub choice: Option<Choice>,
    pub file: Option<NamedFile>,
    pub gathers_facts: bool,
    /// It does and gives just what Ansible's does, so it is used even where ansible-core is at hand. Any other is for
    /// where there is no ansible-core, or no Python on the node.
    pub is_exact: bool,
    /// The fields of Ansible's result that its own lacks, such as `stat.mimetype`.
    pub lacks: &'static [&'static str],
    /// It only looks, so it also runs in a check.
    pub is_harmless: bool,
    /// It would take drover down with its node.
    pub needs_other_machine: bool,
}

/// Two arguments that exclude each other.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub arguments: [&'static str; 2],
    pub is_required: bool,
}

/// A file of the playbook that the action takes to its node.
#[derive(Clone, Copy, Debug)]
pub struct NamedFile {
    pub argument: &'static str,
    /// Picks the file's name out of the argument.
    pub name_in: fn(&str) -> &str,
    /// A flag which says that the file is on the node already.
    pub unless: Option<&'static str>,
    /// It is looked for in `templates/` rather than `files/`, and is rendered.
    pub is_template: bool,
}

impl NamedFile {
    /// The file's name, if these arguments name one of the playbook's.
    pub fn name<'a>(&self, arguments: &'a Map<String, Value>) -> Option<&'a str> {
        let is_remote = self.unless.and_then(|flag| arguments.get(flag)).is_some_and(|flag| flag == true);
        arguments.get(self.argument)?.as_str().map(self.name_in).filter(|_| !is_remote)
    }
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
    /// Whatever it comes to.
    Any,
    Text,
    Bool,
    /// A whole number that is not negative.
    Integer,
    /// Any number, without its fraction. One below 0 counts as 0.
    WholePart,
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
    pub const fn new(name: &'static str, arguments: &'static [Argument]) -> Self {
        Self {
            name,
            aliases: &[],
            arguments,
            free_form: None,
            choice: None,
            file: None,
            gathers_facts: false,
            is_exact: false,
            lacks: &[],
            is_harmless: false,
            needs_other_machine: false,
        }
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.aliases.contains(&name)
    }

    /// The argument that has this name or alias.
    pub fn argument(&self, name: &str) -> Option<&'static Argument> {
        self.arguments.iter().find(|argument| argument.name == name || argument.aliases.contains(&name))
    }
}
