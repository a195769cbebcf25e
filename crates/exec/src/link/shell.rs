//! What drover says to a node's shell before any request.

use std::sync::LazyLock;
use std::time::SystemTime;

use drover_model::Boot;
use uuid::Uuid;

use crate::settings::Settings;
use crate::sh::{compact, quote};

/// Follows a command's own output, with the name of its record after it.
pub(crate) const END_OF_OUTPUT: &str = "\x1eend of ";

static LOGIN: LazyLock<String> = LazyLock::new(|| compact(include_str!("login.sh")));
static NODE: LazyLock<String> = LazyLock::new(|| {
    compact(concat!(
        include_str!("node/record.sh"),
        include_str!("node/start.sh"),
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

/// Makes the shell say hello, and then become `run_as`.
pub(super) fn greeting(tag: &str, run_as: Option<&str>) -> String {
    let switch = run_as.map_or(String::new(), |user| become_user(user, tag));
    format!("{{ tag={tag}\n{}{switch}}}\n", *LOGIN)
}

fn become_user(user: &str, tag: &str) -> String {
    // The tag goes in halves, because these arguments show in process lists.
    let (left, right) = tag.split_at(tag.len() / 2);
    let greet = format!(r#"printf "\036became %s%s\n" {left} {right}"#);
    let (user, shell) = (quote(user), quote(&format!("{greet}; exec /bin/sh")));
    format!("[ \"$(id -un)\" = {user} ] || exec sudo -n -H -u {user} -- /bin/sh -c {shell}\n{greet}\n")
}

pub(super) fn functions(settings: &Settings, tag: &str, boot: &Boot) -> String {
    let folder = quote(settings.record_folder.strip_prefix("~/").unwrap_or(&settings.record_folder));
    let keep_minutes = settings.claim_retention_seconds.get().div_ceil(60);
    let today = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / (24 * 3600);
    let (boot, ender) = (quote(&boot.boot_id), quote(END_OF_OUTPUT));
    format!(
        "tag={tag} boot={boot} folder={folder} ender={ender} keep_minutes={keep_minutes} today={today}\n{}",
        *NODE
    )
}
