//! Seeded, so that a run can be repeated. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer or another one.

use drover_inventory::{Inventory, yaml};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::Value;

const YAML_PIECES: &[&str] = &[
    "a", "b", "é", ": ", ":", "- ", "\n", "\n", "\n  ", "\n    ", "[", "]", "{", "}", ", ", "&x ", "*x",
    "<<: ", "!!int ", "!v ", "'", "\"", "|", ">", "#", "? ", "---", "0", "1", ".", "_", "e+", "0x", "~",
    "\t", "all", "hosts", "children", "vars",
];
const INI_PIECES: &[&str] = &[
    "a",
    "b",
    "é",
    "\n",
    "\n",
    "\n[a]\n",
    "\n[b:children]\n",
    "\n[a:children]\n",
    "\n[a:vars]\n",
    "all",
    "ungrouped",
    "[",
    "]",
    ":",
    "[1:3]",
    "[a:c]",
    "0",
    "9",
    " ",
    " x=",
    " ansible_port=",
    "=",
    "'",
    "\"",
    "\\",
    "#",
    "(",
    ")",
    "{",
    "}",
    ",",
    "-",
    ".",
];
const PATTERN_PIECES: &[&str] = &[
    "a", "b", "g", "é", "all", ":", ",", "&", "!", "~", "*", "?", "[", "]", "(", ")", "-", "0", "1", " ",
    "\\",
];

fn seeded() -> ProptestConfig {
    let config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { rng_seed, cases: config.cases.max(2000), ..config }
}

fn text_of(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..16).prop_map(|pieces| pieces.concat())
}

fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "[ -~é\n]{0,8}".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("[a-c<1 ]{0,3}", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn yaml_is_refused_with_a_place_or_gives_the_same_json_both_ways(text in text_of(YAML_PIECES)) {
        match yaml::parse(&text) {
            Ok(root) => prop_assert_eq!(serde_json::from_str::<Value>(&root.to_json_text())?, root.to_json()),
            Err(error) => prop_assert!(error.at.is_some()),
        }
    }

    #[test]
    fn json_read_as_yaml_is_itself(value in json()) {
        prop_assert_eq!(yaml::parse(&format!("{value:#}"))?.to_json(), value);
    }

    #[test]
    fn an_accepted_inventory_has_every_host_in_all_and_survives_storage(
        text in prop_oneof![text_of(INI_PIECES), text_of(YAML_PIECES)],
    ) {
        if let Ok(inventory) = Inventory::parse(&text) {
            prop_assert_eq!(inventory.select("all")?.len(), inventory.hosts().len());
            prop_assert!(inventory.hosts().all(|host| inventory.target(host) != Ok(None)));
            prop_assert_eq!(crate::restored(&crate::stored(&inventory)), inventory);
        }
    }

    #[test]
    fn windows_line_ends_and_a_byte_order_mark_change_no_inventory(text in text_of(INI_PIECES)) {
        prop_assert_eq!(Inventory::parse(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), Inventory::parse(&text));
    }

    #[test]
    fn a_pattern_selects_each_host_once_at_most(pattern in text_of(PATTERN_PIECES)) {
        if let Ok(mut hosts) = Inventory::parse("a\n[g]\nb\nab\n[ga]\nb\n")?.select(&pattern) {
            hosts.sort_unstable();
            prop_assert!(hosts.windows(2).all(|pair| pair[0] != pair[1]));
        }
    }
}
