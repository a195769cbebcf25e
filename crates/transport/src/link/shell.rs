//! What drover says to a node's shell before any request.

use std::sync::LazyLock;
use std::time::SystemTime;

use drover_model::{Boot, Escalation, EscalationMethod, Target};
use uuid::Uuid;

use crate::settings::Settings;
use crate::sh::{compact, quote};

/// Follows a command's own output, with the name of its record after it.
pub(crate) const END_OF_OUTPUT: &str = "\x1eend of ";
/// On standard error, it ends what was printed before the shell began to become another user.
pub(super) const LOGGED_IN: &str = "\x1elogged in\n";

const ANY_PYTHON: &str =
    r#""$(command -v /usr/bin/python3 || command -v /usr/libexec/platform-python || echo python)""#;

static LOGIN: LazyLock<String> = LazyLock::new(|| compact(include_str!("login.sh")));
static NODE: LazyLock<String> = LazyLock::new(|| {
    compact(concat!(
        include_str!("node/record.sh"),
        include_str!("node/start.sh"),
        include_str!("node/launcher.sh"),
        include_str!("node/freshness.sh"),
        include_str!("node/halt.sh"),
        include_str!("node/deployment.sh"),
        include_str!("node/transfer.sh"),
        include_str!("node/main.sh"),
    ))
});

/// A word that nobody can guess, and that is safe in a file name.
pub(crate) fn token() -> String {
    Uuid::new_v4().simple().to_string()
}

/// Makes the shell say hello, and then become the target's user.
pub(super) fn greeting(tag: &str, target: &Target, needs_terminal: bool) -> String {
    let switch = target.run_as.as_ref().map_or(String::new(), |user| {
        let mut escalation = target.escalation.as_deref().cloned().unwrap_or_default();
        if needs_terminal {
            let program = escalation.program.as_deref().unwrap_or(escalation.method.into());
            escalation.program =
                Some(format!("{ANY_PYTHON} -c {} {program}", quote(include_str!("terminal.py"))));
        }
        become_user(user, &escalation, tag)
    });
    format!("{{ tag={tag}\n{}{switch}}}\n", *LOGIN)
}

fn become_user(
    user: &str,
    Escalation { method, program, flags, password, even_to_same_user }: &Escalation,
    tag: &str,
) -> String {
    // The tag goes in halves, because these arguments show in process lists.
    let (left, right) = tag.split_at(tag.len() / 2);
    let greet = format!(r#"printf "\036became %s%s\n" {left} {right}"#);
    let (user, shell, program) =
        (quote(user), quote(&format!("{greet}; exec /bin/sh")), program.as_deref().unwrap_or(method.into()));
    let flags = flags.as_deref().unwrap_or(if *method == EscalationMethod::Sudo { "-H" } else { "" });
    let flags =
        Vec::from_iter(flags.split(' ').filter(|flag| !matches!(*flag, "-n" | "--non-interactive" | "-S")))
            .join(" ");
    let run = |own_flags: &str, command: &str| match method {
        EscalationMethod::Sudo => format!("{program} {own_flags} {flags} -u {user} -- /bin/sh -c {command}"),
        EscalationMethod::Doas => format!("{program} -n {flags} -u {user} /bin/sh -c {command}"),
        EscalationMethod::Su => {
            format!("{program} {flags} {user} -c {}", quote(&format!("exec /bin/sh -c {command}")))
        }
    };
    let needs_none = match method {
        EscalationMethod::Su => r#"[ "$(id -u)" = 0 ]"#.to_owned(),
        _ => run("-k -n", ":") + " </dev/null >/dev/null 2>&1",
    };
    // A password that nobody asks for would reach the shell, and with a wrong one the program would wait for another.
    let switch = match (method, password) {
        (EscalationMethod::Sudo | EscalationMethod::Doas, None) => format!("exec {}", run("-n", &shell)),
        (EscalationMethod::Doas, Some(_)) => format!(
            "{needs_none} || {{ echo 'doas takes a password only from a terminal; allow nopass' >&2; exit 1; }}; exec {}",
            run("", &shell)
        ),
        (_, password) => {
            let (answer, asking) = (
                format!("printf '%s\\n' {}", quote(password.as_ref().map_or("", |secret| &secret.0))),
                "-k -S -p ''",
            );
            format!(
                "! {needs_none} || exec {}; {answer} | {} >/dev/null || exit 1; {{ {answer}; exec cat; }} | {}; exit",
                run("-n", &shell),
                run(asking, ":"),
                run(asking, &shell)
            )
        }
    };
    let logged_in = quote(LOGGED_IN);
    let unless = if *even_to_same_user { String::new() } else { format!("[ \"$(id -un)\" = {user} ] || ") };
    format!("{unless}{{ printf %s {logged_in} >&2; {switch}; }}\n{greet}\n")
}

pub(super) fn functions(settings: &Settings, tag: &str, boot: &Boot) -> String {
    let folder = quote(settings.record_folder.strip_prefix("~/").unwrap_or(&settings.record_folder));
    let keep_minutes = settings.claim_retention_seconds.get().div_ceil(60);
    let today = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / (24 * 3600);
    let (home, boot, ender) = (quote(&boot.home), quote(&boot.boot_id), quote(END_OF_OUTPUT));
    format!(
        "tag={tag} boot={boot} login_home={home} folder={folder} ender={ender} keep_minutes={keep_minutes} today={today}\n{}",
        *NODE
    )
}
