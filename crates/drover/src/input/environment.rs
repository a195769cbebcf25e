//! Which of the user's `ANSIBLE_*` variables are stored with a deployment.

use drover_model::Secret;

/// Only Ansible's other programs read the variables that begin so. Any other may be an option of some collection's plugin.
const OF_OTHER_PROGRAMS: [&str; 9] =
    ["BUILDER_", "CONSOLE_", "DOC_", "GALAXY_", "HUB_", "LINT_", "NAVIGATOR_", "RUNNER_", "TEST_"];
/// How the names of credentials end.
const CREDENTIALS: [&str; 11] = [
    "_ACCESS_KEY",
    "_API_KEY",
    "_PASS",
    "_PASSPHRASE",
    "_PASSWD",
    "_PASSWORD",
    "_PRIVATE_KEY",
    "_SECRET",
    "_SECRET_ID",
    "_SECRET_KEY",
    "_TOKEN",
];

/// Those that can affect a run.
pub(super) fn for_a_run() -> Vec<(String, String)> {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    all.filter(|(name, _)| can_affect_a_run(name)).collect()
}

pub(super) fn credentials(variables: &[(String, String)]) -> Vec<Secret> {
    let given = variables.iter().filter(|(name, value)| is_a_credential(name) && !value.is_empty());
    given.map(|(_, value)| Secret(value.clone())).collect()
}

fn can_affect_a_run(name: &str) -> bool {
    let Some(setting) = name.strip_prefix("ANSIBLE_") else { return false };
    // Ansible has no such setting. It is for a script that prints Vault's password, and that has run by now.
    let is_vaults_password = setting.starts_with("VAULT_") && is_a_credential(name);
    setting != "CONFIG"
        && !is_vaults_password
        && !OF_OTHER_PROGRAMS.iter().any(|start| setting.starts_with(start))
}

fn is_a_credential(name: &str) -> bool {
    !name.contains("_ASK_") && CREDENTIALS.iter().any(|ending| name.ends_with(ending))
}
