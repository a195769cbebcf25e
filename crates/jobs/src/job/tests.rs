use super::*;

const RELEASE: &str = "jobs:
  release:
    playbook: site.yml
    inputs:
      version: {required: true, pattern: '[0-9.]+|latest', label: true}
      step: {type: int, default: 2, min: 1, max: 9}
      drain: {type: bool, default: yes}
      tier: {choices: [gold, 'no']}
      token: {type: secret}
      where: {type: hosts, within: web}
";

fn order(given: Value) -> Result<Order, String> {
    read_jobs(RELEASE.as_bytes()).unwrap().get("release").unwrap().order("shop", given.as_object().unwrap())
}

#[test]
fn inputs_get_their_types_and_defaults_and_no_text_is_a_template() {
    let Order { selection, labels } = order(json!({"version": "1.10", "step": " 3", "tier": null})).unwrap();
    assert_eq!(
        Value::from(selection.variables),
        json!({"version": {UNSAFE: "1.10"}, "step": 3, "drain": true})
    );
    assert_eq!(json!(labels), json!({"job": "shop/release", "version": "1.10"}));
}

#[test]
fn a_wrong_input_is_named_and_not_quoted() {
    for (name, value, problem) in [
        ("version", json!(null), "input version: it is required"),
        ("version", json!(" "), "input version: it is empty"),
        ("version", json!(1.10), "input version: it must be text"),
        ("version", json!("1.0\n; reboot"), "input version: it must match the pattern [0-9.]+|latest"),
        ("version", json!("1.0\n"), "input version: it must match the pattern [0-9.]+|latest"),
        ("step", json!("10"), "input step: it must be at most 9"),
        ("step", json!(1.5), "input step: it must be a whole number"),
        ("drain", json!("perhaps"), "input drain: it must be true or false"),
        ("tier", json!("tin"), "input tier: it must be one of gold, no"),
        (
            "token",
            json!("abc"),
            "input token: a secret needs 6 characters or more, or it could not be masked",
        ),
        ("where", json!(""), "input where: it is empty"),
        ("versoin", json!("1"), "the job has no input \"versoin\"; did you mean `version`?"),
    ] {
        let mut given = json!({"version": "1"});
        given[name] = value;
        assert_eq!(order(given).err().as_deref(), Some(problem));
    }
}

#[test]
fn a_wrong_file_names_its_line_and_its_key() {
    for (line, problem) in [
        ("limt: web", "a job has no key `limt`; did you mean `limit`?"),
        ("limit:", "`limit` is empty"),
        ("playbook: other.yml", "playbook"),
        ("inventory: ../other/hosts", "in `inventory`: expected a path within the repository"),
        ("check: maybe", "in `check`: expected true or false"),
        ("labels: {job: mine}", "only the daemon sets the label job"),
        ("labels: {version: 1.10}", "expected text, in quotes, found a number"),
        ("inputs: {a-b: {}}", "an input's name is a variable's"),
        ("inputs: {a: {type: float}}", "`type` must be str, int, bool, secret or hosts"),
        ("inputs: {a: {default: 1.10}}", "in `default`: expected text, in quotes"),
        ("inputs: {a: {type: int, max: 3, default: 4}}", "in `default`: it must be at most 3"),
        ("inputs: {a: {type: secret, label: true}}", "`label` does not go with this type"),
        ("inputs: {a: {pattern: 'a)|(b'}}", "`pattern` is no regular expression"),
        ("schedule: {cron: '0 3 * * *'}", "expected either `cron` and `zone`, or `every`"),
        ("schedule: {cron: '0 0 3 * * *', zone: UTC}", "`cron` must be a minute"),
        ("schedule: {cron: '0 3 30 2 *', zone: UTC}", "`cron` names a day that never comes"),
        ("schedule: {cron: '0 3 * * *', zone: Berlin}", "`zone` must be a time zone"),
        ("schedule: {every: 0}", "`every` must be a number of seconds"),
    ] {
        let text = format!("jobs:\n  one:\n    playbook: site.yml\n    {line}\n");
        let error = read_jobs(text.as_bytes()).err().unwrap_or_else(|| panic!("{line} is taken")).to_string();
        assert!(error.starts_with("drover-jobs.yml:4:") && error.contains(problem), "{line}: {error}");
    }
}

#[test]
fn a_file_from_windows_is_the_same() {
    let saved = format!("\u{feff}{}", RELEASE.replace('\n', "\r\n"));
    let inputs = |text: &str| read_jobs(text.as_bytes()).unwrap().get("release").unwrap().inputs.clone();
    assert_eq!(inputs(&saved), inputs(RELEASE));
}
