//! From ansible-core 2.22 on, a module prints its `no_log` parameters, and names them for the controller to hide.

use drover_model::{Secret, text};
use drover_transport::attempt::Finished;
use serde_json::Value;

use super::module::untag;

const KEY: &str = r#""_ansible_new_secrets":"#;

/// Those that the module has named in its result, or in the line that drover adds to its errors, which is removed.
///
/// They are looked for in the text, since a result that cannot be read is shown too.
pub(super) fn take(finished: &mut Finished) -> Vec<Secret> {
    let mut secrets = Vec::from_iter(named(&finished.stdout).chain(named(&finished.stderr)));
    if let Some(start) = finished.stderr.rfind(&format!("\n{{{KEY}")) {
        let end = finished.stderr[start + 1..].find('\n').map_or(finished.stderr.len(), |at| start + at + 2);
        finished.stderr.replace_range(start..end, "");
    }
    secrets.sort();
    secrets.dedup();
    secrets
}

fn named(printed: &str) -> impl Iterator<Item = Secret> {
    let list = |(at, _)| {
        let json = text::from_json_escapes(&printed[at + KEY.len()..]);
        let mut list = serde_json::Deserializer::from_str(&json).into_iter::<Value>().next()?.ok()?;
        untag(&mut list);
        serde_json::from_value::<Vec<String>>(list).ok()
    };
    printed.match_indices(KEY).filter_map(list).flatten().map(Secret::declared)
}
