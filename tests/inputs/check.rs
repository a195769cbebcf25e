use drover_testkit::Scratch;

use crate::{DROVER, INVENTORY, PLAYBOOK, REQUEST, answer, drover};

#[test]
fn a_valid_request_shows_its_budgets_and_its_longest_chain() {
    let checked = drover(&[("r.yml", REQUEST), ("hosts", INVENTORY)], "check r.yml -i hosts");
    assert_eq!(checked.status, 0);
    insta::assert_snapshot!(checked.out, @"
    task_deploy: 4 nodes, 5 tasks, 4 edges

    GROUP      NODES  MAY FAIL  MEMBERS
    web        3      1         web1, web2, web3
    ungrouped  1      0         db

    Longest chain: 3 tasks, 2 with work to do
    NODE  TASK         TYPE
    db    migrate      shell
    web1  mise à jour  shell

    r.yml is valid
    ");
}

#[test]
fn a_valid_playbook_shows_its_plays_and_their_batches() {
    let checked = drover(&[("p.yml", PLAYBOOK), ("hosts", INVENTORY)], "check p.yml -i hosts");
    assert_eq!(checked.status, 0);
    insta::assert_snapshot!(checked.out, @"
    p.yml: 3 nodes, 2 plays

    GROUP  NODES  MAY FAIL  MEMBERS
    web    3      2         web1, web2, web3

    Play 1: Roll out (linear, pauses after batch 1)
    BATCH  NODES  MAY FAIL  MEMBERS
    1      1      0         web1
    2      2      1         web2, web3

    Play 2: cache (linear)
    No host matches.

    p.yml is valid
    ");
}

#[test]
fn all_the_problems_of_a_playbook_are_listed_at_once() {
    let playbook =
        "- hosts: web\n  tasks:\n    - apt: {name: x}\n    - shell: !odd x\n    - {shell: x, regster: y}\n";
    let checked = drover(&[("p.yml", playbook)], "check p.yml");
    let places = ["p.yml:3:", "p.yml:4:", "p.yml:5:"];
    assert!(checked.status == 4 && places.iter().all(|place| checked.errors.contains(place)), "{checked:?}");
}

#[test]
fn a_file_that_is_empty_or_is_not_what_its_name_says_is_refused_as_that() {
    assert!(drover(&[("r.yml", "\n")], "check r.yml").errors.contains("r.yml: the file is empty"));
    assert!(drover(&[("r.json", "// note\n{}")], "check r.json").errors.contains("r.json:1: invalid JSON"));
}

#[test]
fn a_missing_request_with_dots_in_its_name_is_not_taken_for_a_collections_playbook() {
    let checked = drover(&[], "check release-1.2.json");
    assert!(checked.errors.starts_with("drover: release-1.2.json: cannot be read"), "{checked:?}");
}

#[test]
fn without_an_inventory_it_says_what_it_could_not_check() {
    let checked = drover(&[("r.yml", REQUEST)], "check r.yml");
    assert!(
        checked.status == 0 && checked.out.contains("nodes and site types were not checked"),
        "{checked:?}"
    );
}

#[test]
fn a_dry_run_is_shown_in_full() {
    let dry = format!("{REQUEST}  dry_run: true\n");
    assert_eq!(drover(&[("r.yml", &dry)], "check r.yml"), drover(&[("r.yml", REQUEST)], "check r.yml"));
}

#[test]
fn a_mistake_is_refused_with_its_line_node_task_and_field() {
    for (right, wrong, expected) in [
        (
            "timeout: 60",
            "timeout: soon",
            "r.yml:12: node \"web1\", task \"mise à jour\": parameters.timeout: must",
        ),
        (
            "requires: [{name: migrated",
            "requires: [{name: x",
            "r.yml:13: node \"web1\", task \"mise à jour\": requires",
        ),
        ("web3: *web", "web4: *web", "r.yml:15: node \"web4\": is not in the inventory"),
        ("cmd: upgrade", "cmd: !vault upgrade", "r.yml:12:27: the YAML tag !vault is not supported"),
    ] {
        let checked = drover(
            &[("r.yml", &REQUEST.replace(right, wrong)), ("hosts", INVENTORY)],
            "check r.yml -i hosts",
        );
        assert!(
            checked.status == 4 && checked.out.is_empty() && checked.errors.contains(expected),
            "{checked:?}"
        );
    }
}

#[test]
fn every_wrong_member_of_a_list_is_named() {
    let list = "[{\"method\": \"one\", \"args\": {\"task_uuid\": 1}},\n{\"method\": \"two\", \"args\": {\"task_uuid\": 2}}]";
    let errors = drover(&[("r.json", list)], "check r.json").errors;
    assert!(
        errors.contains("r.json:1: method: \"one\"") && errors.contains("r.json:2: method: \"two\""),
        "{errors}"
    );
}

#[test]
fn files_saved_on_windows_give_the_same_answer() {
    let check = |save: fn(&str) -> String| {
        let [request, hosts, settings] =
            [REQUEST, INVENTORY, "inventory = \"hosts\"\nmax_busy = \"5\"\n"].map(save);
        drover(
            &[("r.yml", &request), ("hosts", &hosts), ("s.toml", &settings)],
            "check r.yml --config s.toml",
        )
    };
    let clean = check(str::to_owned);
    assert_eq!(clean.status, 0);
    assert_eq!(check(|text| format!("\u{feff}{}", text.replace('\n', "\r\n"))), clean);
}

#[test]
fn a_file_in_another_encoding_is_refused_by_that_name() {
    let home = Scratch::new();
    home.write("r.yml", REQUEST.chars().map(|c| c as u8).collect::<Vec<_>>());
    let checked = answer(home.command(DROVER).args(["check", "r.yml"]));
    assert!(checked.status == 4 && checked.errors.contains("r.yml:10:18: this is not UTF-8"), "{checked:?}");
}

#[test]
fn a_mistake_in_the_settings_is_placed_without_quoting_a_secret() {
    for (settings, place) in
        [("\ndatabase_url = postgres://u:hunter2@h/db", "line 2"), ("[tokens]\nci = 'hunter2'", "tokens.ci")]
    {
        let checked = drover(&[("r.yml", REQUEST), ("s.toml", settings)], "check r.yml --config s.toml");
        assert!(checked.errors.contains(place) && !checked.errors.contains("hunter2"), "{checked:?}");
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let checked = drover(&[("r.yml", &REQUEST.replace("mise à jour", r#""a\e[2J\ab""#))], "check r.yml");
    assert!(checked.status == 0 && !checked.out.contains(['\x1b', '\x07']), "{checked:?}");
}
