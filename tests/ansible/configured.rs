//! What single settings of `ansible.cfg` and flags do to a run.

use drover_testkit::Scratch;

use crate::{expect, run, write_play};

/// Runs `play.yml` on h1 with this `ansible.cfg`, and gives what it printed.
fn run_configured(home: &Scratch, status: i32, configuration: &str, flags: &str) -> String {
    home.write("ansible.cfg", configuration);
    expect(status, run(home, &format!("play.yml -l h1{flags}")).env("ANSIBLE_CONFIG", "ansible.cfg"))
}

#[test]
fn a_rescue_that_tags_have_emptied_catches_nothing() {
    let home = crate::local_checkout();
    write_play(
        &home,
        "    - {block: [{fail: {}, tags: own}], rescue: [debug: {}]}\n    - {raw: touch later, tags: own}",
    );
    run_configured(&home, 2, "", " --tags own");
    assert!(!home.join("later").exists());
}

#[test]
fn smart_gathering_goes_by_gathering_and_cleared_facts_leave_the_cache() {
    let home = crate::local_checkout();
    let configuration =
        "[defaults]\ngathering = smart\nfact_caching = jsonfile\nfact_caching_connection = cache";
    let gathers = |before: &str| {
        home.write("play.yml", format!("[{{hosts: all, gather_facts: false, tasks: [{before}]}}]"));
        run_configured(&home, 0, configuration, "");
        home.write("play.yml", "[{hosts: all, gather_subset: [min], tasks: [debug: {}]}]");
        run_configured(&home, 0, configuration, "").contains("Gathering Facts")
    };
    assert_eq!(
        ["setup: {gather_subset: '!all'}", "debug: {}", "meta: clear_facts"].map(gathers),
        [true, false, true]
    );
}

#[test]
fn settings_of_output_and_of_the_nodes_temporary_folder_are_followed() {
    let home = crate::local_checkout();
    write_play(&home, "    - {debug: {}, when: false}\n    - copy: {content: text, dest: copied}");
    let configuration = "[defaults]\ndisplay_skipped_hosts = no\nremote_tmp = $HOME/own tmp";
    let printed = run_configured(&home, 0, configuration, "");
    assert!(printed.contains("skipped=1") && !printed.contains("skipping"), "{printed}");
    assert!(home.join("own tmp").is_dir() && !home.join("$HOME").exists());
}

#[test]
fn what_ansible_would_stop_at_is_refused_with_its_cause() {
    let home = crate::local_checkout();
    home.write("empty.yml", "");
    home.write("filter_plugins/broken.py", "import a_missing_library");
    write_play(&home, "    - debug: {msg: '{{ 1 | from_the_broken_one }}'}");
    assert!(run_configured(&home, 2, "", "").contains("a_missing_library"));
    assert!(run_configured(&home, 4, "", " -e @empty.yml").contains("empty.yml: is empty"));
    home.write("inventory.ini", "");
    assert!(
        run_configured(&home, 4, "[inventory]\nunparsed_is_failed = true", "").contains("unparsed_is_failed")
    );
}

#[test]
fn a_command_without_a_locale_reads_characters_as_under_ansible() {
    let home = crate::local_checkout();
    write_play(
        &home,
        "    - {shell: printf Zürich | wc -m > count, environment: {LC_ALL: '', LC_CTYPE: '', LANG: ''}}",
    );
    run_configured(&home, 0, "", "");
    assert_eq!(home.read("count").trim(), "6");
}

#[test]
fn a_folder_without_sources_within_an_inventory_is_passed_over_by_ansibles_plugins_too() {
    let home = crate::local_checkout();
    home.write("more/credentials/token.creds", "[not a source");
    home.write("more/hosts", "[db]\nh1");
    write_play(&home, "    - assert: {that: \"'db' in group_names\"}");
    run_configured(&home, 0, "[defaults]\ninventory_ignore_extensions = .creds", " -i more");
    assert!(
        run_configured(&home, 4, "[defaults]\nhash_behaviour = merge", " -i more").contains("token.creds")
    );
}
