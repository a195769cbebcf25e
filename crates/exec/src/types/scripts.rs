//! The two kinds of script that task types make.

use std::sync::LazyLock;

use drover_transport::attempt::{Script, Starter};
use drover_transport::sh::{compact, quote_in_one_line, quote_path, reporting};

/// A script that may use the functions of `helpers.sh`.
pub(super) fn script(text: &str) -> Script {
    static HELPERS: LazyLock<String> = LazyLock::new(|| compact(include_str!("helpers.sh")));
    Script::new([&HELPERS, text].concat())
}

/// A command of the user's, which sees nothing of `helpers.sh`.
pub(super) fn command(cmd: &str, cwd: &str) -> Script {
    let (cmd, cwd) = (quote_in_one_line(cmd), quote_path(cwd));
    let refuse = reporting("cause", &format!("'cannot enter the folder '{cwd}"));
    Script {
        starter: Starter::ShellWithBash,
        ..Script::new(format!("cd {cwd} || {{ {refuse}; exit 1; }}; eval {cmd}"))
    }
}
