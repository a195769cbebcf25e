use drover_inventory::Inventory;

const FLEET: &str = "lone\n[web]\nw3\nw1\nw2\n[db]\nd1\nw2\n[canary]\nw1\n[v6]\nfe80::1\n";

#[test]
fn a_pattern_selects_hosts_in_its_own_order() {
    let inventory = Inventory::parse(FLEET).unwrap();
    for (pattern, expected) in [
        ("all", "lone w3 w1 w2 d1 fe80::1"),
        ("*", "lone w3 w1 w2 d1 fe80::1"),
        ("ungrouped", "lone"),
        ("db:web", "d1 w2 w3 w1"),
        ("d1, canary,lone", "d1 w1 lone"),
        ("d1, canary:lone", "d1"),
        ("&db:web", "w2"),
        ("!canary:web:db", "w3 w2 d1"),
        ("!web", "lone d1 fe80::1"),
        ("web[0]", "w3"),
        ("web[-1]", "w2"),
        ("web[0:1]", "w3 w1"),
        ("web[1:]:d1", "w1 w2 d1"),
        ("web:!web[0]", "w1 w2"),
        ("web[7]", ""),
        ("?1", "w1 d1"),
        ("[!w]1", "d1"),
        ("can*", "w1"),
        ("~(w|d)1{1,2}", "w1 d1"),
        ("~1", ""),
        ("fe80::1,d1", "fe80::1 d1"),
        ("localhost", "localhost"),
        ("local*", ""),
        ("nobody", ""),
    ] {
        assert_eq!(inventory.select(pattern).unwrap().join(" "), expected, "{pattern}");
    }
}

#[test]
fn groups_can_be_nested_as_deep_as_there_are_groups() {
    let chain: String = (0..50_000).map(|level| format!("[g{level}:children]\ng{}\n", level + 1)).collect();
    let inventory = Inventory::parse(&format!("{chain}[g50000]\nh\n")).unwrap();
    assert_eq!(inventory.select("g*").unwrap(), ["h"]);
}

#[test]
fn a_broken_regular_expression_is_an_error() {
    assert_eq!(Inventory::default().select("~w(").unwrap_err().term, "~w(");
}

#[test]
fn a_term_that_matches_nothing_is_found_however_the_pattern_is_split() {
    let inventory = Inventory::parse(&format!("{FLEET}[empty]")).unwrap();
    assert_eq!(inventory.unmatched("web[0]:wbe:!bd:empty"), ["wbe", "bd"]);
    assert_eq!(inventory.unmatched("fe80::1, canary:lone"), ["canary:lone"]);
}
